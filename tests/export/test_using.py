"""The command, and the manual's programs that use its file without skvision."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision.cli import main
from tests.export.helpers import metadata, run

PACKAGES = Path(__file__).parent / "js" / "node_modules"
PAGE = (Path(__file__).parents[2] / "docs" / "exporting.md").read_text("utf-8")


def swapped_profile():
    """sRGB, but with red for blue."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


each_kind = pytest.mark.parametrize(
    "trained", ["colour", "grey", "transparent", "profile"], indirect=True
)


@pytest.fixture(scope="module")
def trained(request, striped, photo, tmp_path_factory):
    """A folder with a model and an image of which it is unsure, and what the model says of that."""
    kind, X, y = getattr(request, "param", "colour"), striped[0][:, :, :20], striped[1]
    image = photo[200:224, 200:220]
    if kind == "grey":
        X, image = X[..., 0], image[..., 0]
    if kind == "transparent":
        image = np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])
        image[:3, :3] = 0
    features = sv.RawPixels(6)
    if kind == "grey":  # this one takes one size only
        features = sv.FisherVector(n_words=4, random_state=0)
    recipe = make_pipeline(features, sv.LinearClassifier(alpha=0.1))
    model = sv.CalibratedClassifier(recipe, max_folds=1, random_state=0).fit(X, y)
    root = tmp_path_factory.mktemp("exported")
    (root / "new").mkdir()
    file = root / "new" / "00.png"
    Image.fromarray(image).save(file, icc_profile=swapped_profile() * (kind == "profile"))
    sv.save(model, root / "model.skv")
    sv.export_onnx(model, root / "model.onnx", check=[file])
    probabilities = model.predict_proba([file])[0]
    assert probabilities.max() < 0.98
    return root, model.classes_[probabilities.argmax()], probabilities.max()


def example(heading):
    return re.search(rf"^## {heading}.*?^```\w+\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[1]


def assert_says(text, label, confidence):
    said, number = text.split()
    assert (said, float(number)) == (label, pytest.approx(confidence, abs=0.003))


@each_kind
def test_from_python_without_skvision(trained, monkeypatch, capsys):
    folder, label, confidence = trained
    monkeypatch.chdir(folder)
    for name in "skvision", "sklearn", "cv2":
        monkeypatch.setitem(sys.modules, name, None)
    exec(example("From Python"), {})
    assert_says(capsys.readouterr().out, label, confidence)


@each_kind
@pytest.mark.slow
@pytest.mark.skipif(not PACKAGES.is_dir(), reason="needs npm install --prefix tests/export/js")
def test_from_javascript(trained):
    root = trained[0]
    (root / "node_modules").symlink_to(PACKAGES, target_is_directory=True)
    (root / "classify.mjs").write_text(example("From JavaScript"))
    command = ["node", "classify.mjs", "model.onnx", "new/00.png"]
    assert_says(subprocess.check_output(command, cwd=root, text=True), *trained[1:])


@pytest.fixture
def export(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trained[0] / "model.skv", tmp_path)

    def call(*arguments):
        try:
            status = main(["export", "model.skv", *map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


def test_the_command_prints_the_agreement(export, folder):
    status, out, errors = export("-o", "model.onnx")
    assert (status, errors) == (0, "")
    assert "Wrote model.onnx" in out and "16 synthetic images: the same label for 100.0%" in out
    assert metadata("model.onnx")["input"]["shape"] == [None, None, 3]

    flags = "--size", "24x24", "--channels", 4, "--check", folder / "flat", folder / "upright"
    status, out, _ = export("-o", "model.onnx", *flags)
    assert status == 0 and "uint8 of shape (N, 24, 24, 4)" in out and "on 24 images" in out


def test_the_command_refuses_and_loses_nothing(export, tmp_path):
    Image.fromarray(np.zeros((4, 4), np.uint8)).save("a.png")
    Path("broken.png").write_text("no image")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, message in [
        (["-o", "model.skv"], "model.skv"),
        (["-o", "a.png", "--check", "."], "a.png"),
        (["-o", "nowhere/model.onnx"], "no folder"),
        (["-o", "model.onnx", "--check", "broken.png"], "broken.png"),
        (["-o", "model.onnx", "--size", "4x0"], "HEIGHTxWIDTH"),
        (["-o", "model.onnx", "--dtype", "uint16"], "not trained on uint16"),
    ]:
        status, out, errors = export(*arguments)
        assert status in (1, 2) and not out and message in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_python_program_does_not_clip_a_deep_image(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trained[0] / "model.onnx", tmp_path)
    Path("new").mkdir()
    Image.fromarray(np.full((24, 20), 3000, np.uint16)).save("new/00.png")
    with pytest.raises(ValueError, match="8-bit"):
        exec(example("From Python"), {})


def test_the_check_compares_with_what_the_model_says_of_the_file(photo, tmp_path):
    """The model decodes a large JPEG at a reduced size, and the graph is given all its pixels."""
    files = [tmp_path / f"{number}.jpg" for number in range(2)]
    for file, band in zip(files, (0, 2), strict=True):
        Image.fromarray(np.tile(photo[..., band], (3, 2))[:1001, :1003]).save(file)
    model = make_pipeline(sv.RawPixels(16), sv.LinearClassifier(alpha=0.1)).fit(files, [0, 1])
    agreement = sv.export_onnx(model, tmp_path / "model.onnx", check=files)
    pixels = np.stack([np.asarray(Image.open(file)) for file in files])[..., None]
    difference = abs(run(tmp_path / "model.onnx", pixels) - model.predict_proba(files)).max()
    assert difference > 1e-5
    assert agreement.largest_difference == pytest.approx(difference, abs=2e-6)
