"""A model recognises what it was trained on, from digests alone."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

import skvision as sv
from skvision.cli import main
from skvision.evaluation import Labelled
from skvision.inference import assess
from skvision.selection import fit_for_use


@pytest.fixture(scope="module")
def tiles():
    temple = load_sample_images().images[0]
    return np.array([temple[130 + 70 * i :, 70 * j :][:64, :64] for i, j in np.ndindex(4, 6)])


def trained(X, names=None):
    recipe = sv.make_recipe("pixels-softmax").set_params(features__size=8)
    return fit_for_use(recipe, Labelled(X, np.arange(len(X)) % 2, None), 0, 1, group_names=names)


def leaked(model, images, groups=None):
    return assess(model, Labelled(images, np.arange(len(images)) % 2, groups)).leaked.tolist()


def compressed(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=90)
    return np.asarray(Image.open(file))


def enlarged(pixels):
    return np.asarray(Image.fromarray(pixels).resize((128, 128), Image.Resampling.LANCZOS))


pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training images")


@pytest.mark.parametrize("change", [np.copy, np.fliplr, np.rot90, compressed, enlarged])
def test_copies_are_recognised_and_other_images_are_not(tiles, change):
    found = leaked(trained(tiles[::2]), [change(it) for it in tiles])
    assert sum(found[::2]) >= (10 if change is compressed else 11)  # faint detail is lost
    assert not any(found[1::2])


def test_the_frames_of_a_fixed_camera_are_not_copies(tiles):
    frames = (tiles[8] + np.random.default_rng(0).normal(0, 1, (24, 64, 64, 3))).clip(0, 255)
    frames = frames.astype(np.uint8)
    assert leaked(trained(frames[:12]), frames) == [True] * 12 + [False] * 12


def test_groups_are_recognised_but_not_named(tiles):
    model = trained(tiles[:12], np.array(["Smith", "Jones"]))
    groups = np.array(["Smith", "Brown", "Jones"])
    assert leaked(model, tiles[12:15], groups) == [True, False, True]
    assert b"Smith" not in pickle.dumps(model).replace(b"\0", b"")


def test_evaluate_knows_a_patient_in_another_spelling(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    old = [f"P{i}" for i in range(10)] + [f"{i:03}" for i in range(10)]
    for name, patients in ("old", old), ("new", ["p1", "7.0", "P77", "78"]):
        rows = [f"{name}{i}.png,{'ab'[i % 2]},{it}\n" for i, it in enumerate(patients)]
        (tmp_path / f"{name}.csv").write_text("".join(["file,label,patient\n", *rows]))
        for i in range(len(patients)):
            Image.fromarray(rng.integers(0, 255, (8, 8), "u1")).save(f"{name}{i}.png")
    assert main(["train", "old.csv", "--model=pixels-softmax", "--jobs=1", "-o", "m.skv"]) == 0
    assert main(["evaluate", "m.skv", "new.csv"]) == 0
    assert "leaves out 2 " in capsys.readouterr().out


def test_evaluate_leaves_out_crops_of_the_training_part(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)

    def photo(path):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 255, (16, 16), "u1"))
        coarse.resize((96, 96), Image.Resampling.BICUBIC).save(path)

    for i in range(10):
        photo(f"d/train/{'ab'[i % 2]}/{i}.png")
    assert main(["train", "d", "--model=pixels-softmax", "--jobs=1", "-o", "m.skv"]) == 0
    for path in "d/test/a/1.png", "d/test/b/2.png", "d/train/a/later.png":
        photo(path)
    for name in "0", "later":  # the model has never seen the second
        Image.open(f"d/train/a/{name}.png").crop((8, 8, 90, 90)).save(f"d/test/a/crop{name}.png")
    assert main(["evaluate", "m.skv", "d"]) == 0
    assert "leaves out 1 " in capsys.readouterr().out
