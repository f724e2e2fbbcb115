"""Whole models: recipes, their wrappers, released files, and what is refused."""

import math
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import skvision as sv
from skvision import nn
from skvision.datasets import load_image_folder
from skvision.evaluation import Labelled
from skvision.export import _steps
from skvision.export._models import _HEADS
from skvision.recipes import RECIPES, set_everywhere
from skvision.selection import fit_for_use
from tests.export.helpers import crops, exported, metadata, run
from tests.persistence.make_samples import outputs

RELEASED = Path(__file__).parents[1] / "persistence" / "format1"
SLOW = {"pretrained", "dinov2", "dinov2-regions", "dinov2-words", "fine-tuned"}


@pytest.fixture(scope="module")
def data(photo):
    """Labels that cannot be learned, so that the probabilities stay far from 0 and 1."""
    return crops(photo, (20, 24), 19)[1:], np.repeat(["a", "b", "ç"], [9, 5, 4])


def pixels_and(classifier):
    return make_pipeline(sv.RawPixels(4), classifier)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in SLOW else [])
        for name in [*RECIPES, "polar+cnn"]
        if name != "auto"
    ],
)
def test_recipes_as_train_leaves_them(name, striped, photo, tmp_path):
    recipe = sv.make_recipe(name)
    for setting, value in {"n_words": 8, "width": 4, "n_jobs": 1, "alpha": 0.01}.items():
        set_everywhere(recipe, setting, value)
    set_everywhere(recipe, "max_iter", 2)
    if name in SLOW:
        set_everywhere(recipe, "size", 56)
    model = fit_for_use(recipe, Labelled(striped[0][::2], striped[1][::2], None), 0, max_folds=1)
    X, path = np.concatenate([striped[0][1::6], crops(photo, (24, 24))[1:]]), tmp_path / "m.onnx"
    agreement = sv.export_onnx(model, path, check=X[:2])
    assert (agreement.same_label, agreement.within_tolerance) == (1, 1)
    np.testing.assert_allclose(run(path, X), model.predict_proba(X), atol=0.02)

    file = onnx.load(path)
    onnx.checker.check_model(file, full_check=True)
    assert [(it.domain, it.version) for it in file.opset_import] == [("", 18)]
    assert [it.name for it in (*file.graph.input, *file.graph.output)] == [
        "images",
        "probabilities",
        "label",
        *["heat_map"] * (name == "dinov2-regions"),
    ]
    np.testing.assert_allclose(run(path, X[3:4]), run(path, X)[3:4], atol=1e-4)


TINY = [nn.Conv2D(3, 3), nn.BatchNorm(), nn.ReLU(), nn.MaxPool(4)]
LINEAR = sv.LinearClassifier(alpha=0.1)
CLASSIFIERS = {
    "linear": pixels_and(sv.LinearClassifier(alpha=0.1, remove_prior=True)),
    "mlp": pixels_and(sv.MLPClassifier((5, 4), "tanh", 0.2, max_iter=3, remove_prior=True)),
    "cnn": sv.CNNClassifier(TINY, max_iter=3, remove_prior=True, average_mirrored=True),
    "cropping cnn": sv.CNNClassifier(TINY, 10, shorter_side=13, max_iter=3),
    "polar cnn": make_pipeline(sv.PolarWarp(8), sv.CNNClassifier(TINY, max_iter=3)),
    "polar linear": make_pipeline(sv.PolarWarp(2), sv.LinearClassifier(alpha=0.1)),
    "nested": make_pipeline(
        make_pipeline(sv.RawPixels(4), None), make_pipeline(sv.LinearClassifier(alpha=0.1))
    ),
    "calibrated": sv.CalibratedClassifier(
        pixels_and(sv.LinearClassifier("hinge", 0.1)), max_folds=1
    ),
    "calibrated twice": pixels_and(
        sv.CalibratedClassifier(sv.CalibratedClassifier(LINEAR, max_folds=1), max_folds=1)
    ),
    "search": GridSearchCV(pixels_and(LINEAR), {"rawpixels__size": [2, 3]}, cv=2),
    "inner search": pixels_and(GridSearchCV(sv.LinearClassifier(), {"alpha": [1, 0.1]}, cv=2)),
    "auto": sv.AutoClassifier(recipes=["pixels-softmax"], duplicates="ignore", n_jobs=1),
}


@pytest.mark.filterwarnings("ignore:.*(least populated|fewer)")
@pytest.mark.parametrize(
    ("name", "binary"),
    [(name, False) for name in CLASSIFIERS]
    + [(name, True) for name in ("linear", "mlp", "cnn", "calibrated", "calibrated twice")],
)
def test_probabilities(name, binary, data, tmp_path):
    X, y = data[0], data[1] == "a" if binary else data[1]
    model = set_everywhere(clone(CLASSIFIERS[name]), "random_state", 0).fit(X, y)
    np.testing.assert_allclose(exported(model, X, tmp_path), model.predict_proba(X), atol=1e-4)
    assert metadata(tmp_path / "model.onnx")["classes"] == model.classes_.tolist()


@pytest.mark.parametrize("binary", [False, True])
def test_scores_where_there_are_no_probabilities(binary, data, tmp_path):
    X, y = data[0], data[1] == "a" if binary else data[1]
    model = pixels_and(sv.LinearClassifier("hinge", 0.1)).fit(X, y)
    scores = exported(model, X, tmp_path)
    assert scores.shape == (len(X), len(model.classes_))
    found = scores[:, 1] - scores[:, 0] if binary else scores
    np.testing.assert_allclose(found, model.decision_function(X), atol=1e-4)
    assert onnx.load(tmp_path / "model.onnx").graph.output[0].name == "scores"


def test_a_named_size_is_in_the_metadata(photo, tmp_path):
    X = [photo[:height, :width] for height, width in [(10, 90), (40, 50), (300, 20)]]
    model = pixels_and(sv.LinearClassifier()).fit(X, [0, 1, 0])
    agreement = sv.export_onnx(model, tmp_path / "model.onnx", (40, 50), check=X)
    assert metadata(tmp_path / "model.onnx")["input"] == {
        "dtype": "uint8",
        "shape": [40, 50, 3],
        "height": 40,
        "width": 50,
        "channels": 3,
        "value_range": [0, 255],
    }
    assert (agreement.n_images, agreement.n_resized, agreement.same_label_as_originals) == (3, 2, 1)
    assert "2 had another size" in str(agreement)


def test_flat_rows_with_an_image_shape_become_images(digits, tmp_path):
    X, y = digits
    rows = X.reshape(len(X), -1)
    model = make_pipeline(sv.RawPixels(image_shape=(8, 8)), sv.LinearClassifier()).fit(rows, y)
    assert sv.export_onnx(model, tmp_path / "model.onnx", check=rows[:40]).n_images == 40
    found = run(tmp_path / "model.onnx", X[..., None])
    np.testing.assert_allclose(found, model.predict_proba(rows), atol=1e-4)


def test_a_classifier_of_plain_arrays_takes_them_as_they_are(digits, tmp_path):
    X, y = digits
    model = sv.LinearClassifier().fit(X, y)
    found = exported(model, X, tmp_path, dtype=np.uint8)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-4)
    with pytest.raises(ValueError, match=r"resizes nothing.*\(8, 8\)"):
        sv.export_onnx(model, tmp_path / "model.onnx", 16)
    with pytest.raises(ValueError, match=r"takes an array, float32 of shape \(N, 8, 8\)"):
        sv.export_onnx(model, tmp_path / "model.onnx", check=["photo.png"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "name", [file.stem for file in sorted(RELEASED.glob("*.skv")) if file.stem != "keypoints"]
)
def test_released_files(name, tmp_path):
    model = sv.load(RELEASED / f"{name}.skv")
    with np.load(RELEASED / "expected.npz") as kept:
        X, expected = kept[f"{name}/input"], kept[f"{name}/output"]
    is_image = X.ndim == 4
    sv.export_onnx(model, tmp_path / "model.onnx", 16 if is_image else None)
    found = run(tmp_path / "model.onnx", X if is_image else X.astype(np.float32))
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(found, outputs(model, X), rtol=2e-3, atol=2e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_old_files_take_any_size_or_ask_for_one(version, tmp_path):
    folder, path = RELEASED.with_name(f"format{version}"), tmp_path / "model.onnx"
    with pytest.raises(ValueError, match="does not record the sizes.*--size"):
        sv.export_onnx(sv.load(folder / "fisher.skv"), path)
    for name in "pixels", "pretrained":
        sv.export_onnx(sv.load(folder / f"{name}.skv"), path)
        assert metadata(path)["input"]["shape"] == [None, None, 3]


def test_a_file_holds_no_path_group_or_training_features(folder, tmp_path):
    X, y = load_image_folder(folder, return_X_y=True)
    groups = [f"patient-{index % 6}" for index in range(len(X))]
    model = sv.CalibratedClassifier(pixels_and(sv.LinearClassifier(alpha=0.1)), max_folds=1)
    sv.export_onnx(model.fit(X, y, groups), tmp_path / "model.onnx", check=X[:2])
    content = (tmp_path / "model.onnx").read_bytes()
    assert not any(text.encode() in content for text in ("patient", ".png", folder.name))
    # Of this length there is only the mean image, and the weights of the three classes.
    sizes = [math.prod(it.dims) for it in onnx.load(tmp_path / "model.onnx").graph.initializer]
    assert sorted(size for size in sizes if size >= 48) == [48, 3 * 48]


class MyReLU(nn.ReLU):
    pass


class MyPixels(sv.RawPixels):
    pass


class MySIFT(sv.DenseSIFT):
    pass


class MySearch(GridSearchCV):
    pass


REFUSED = {
    "MySearch": MySearch(pixels_and(sv.LinearClassifier(alpha=1)), {}, cv=2),
    "FixedThresholdClassifier": pixels_and(FixedThresholdClassifier(sv.LinearClassifier(alpha=1))),
    "KeypointSIFT": make_union(sv.RawPixels(2), sv.BagOfVisualWords(sv.KeypointSIFT(), 1, 0)),
    "MyReLU": sv.CNNClassifier([nn.Residual([MyReLU()])], 4, max_iter=1),
    "MyPixels": sv.CalibratedClassifier(make_pipeline(MyPixels(2), sv.LinearClassifier())),
    "MySIFT": sv.VLAD(MySIFT(), 2),
    "PCA, SVC": make_pipeline(sv.RawPixels(2), PCA(2), SVC()),
    "FunctionTransformer": make_pipeline(FunctionTransformer(np.sqrt), sv.RawPixels(2)),
    "refit=False": GridSearchCV(pixels_and(sv.LinearClassifier()), {}, cv=2, refit=False),
}


@pytest.mark.filterwarnings("ignore:.*no descriptors")
@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_exported_is_named(name, data, tmp_path):
    model, path = REFUSED[name].fit(data[0], data[1] == "a"), tmp_path / "model.onnx"
    path.write_text("the last export")
    with pytest.raises(ValueError, match=f"Cannot export.* {name}"):
        sv.export_onnx(model, path)
    assert path.read_text() == "the last export" and list(tmp_path.iterdir()) == [path]


def test_precomputed_descriptors_are_refused(tmp_path):
    model = sv.VLAD("precomputed", 2).fit([np.eye(4), np.eye(4)])
    with pytest.raises(ValueError, match="precomputed"):
        sv.export_onnx(model, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "size must be"),
        ({"size": (4, 4, 3)}, "size must"),
        ({"size": 10**6}, "at most 16,384"),
        ({"channels": 0}, "channels must be"),
        ({"channels": 5}, "Expected 3 channels"),
        ({"dtype": "bytes"}, "dtype must be"),
        ({"dtype": np.float32}, "not trained on float32"),
        ({"check": np.zeros((2, 9, 9, 3), np.uint16)}, "it is uint16, but the graph takes uint8"),
        ({"check": []}, "no images"),
        ({"check": "photo.png"}, "single image"),
    ],
)
def test_wrong_arguments(options, message, data, tmp_path):
    model = pixels_and(sv.LinearClassifier(alpha=1)).fit(*data)
    with pytest.raises(ValueError, match=message):
        sv.export_onnx(model, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())


def test_no_fitted_model_and_no_extra(tmp_path, monkeypatch):
    path = tmp_path / "model.onnx"
    with pytest.raises(NotFittedError):
        sv.export_onnx(sv.make_recipe("bovw"), path)
    with pytest.raises(ValueError, match="fitted model and then a path"):
        sv.export_onnx("model.skv", path)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match="'onnx' extra"):
        sv.export_onnx(sv.RawPixels(), path)


def test_a_graph_that_differs_is_noticed(tmp_path, monkeypatch):
    X = np.repeat([0, 255], [2, 1]).astype(np.uint8).reshape(3, 1, 1, 1)
    model = make_pipeline(sv.RawPixels(center=False), sv.LinearClassifier(alpha=1e-4))
    model.fit(X, X.ravel() > 0)
    path = tmp_path / "model.onnx"

    def wrong_for_white(x, linear):
        return _steps.linear_scores(x * 0, linear)

    monkeypatch.setitem(_HEADS, sv.LinearClassifier, wrong_for_white)
    for check in X[-1:], np.concatenate([np.tile(X[:1], (300, 1, 1, 1)), X[-1:]]):
        with pytest.raises(RuntimeError, match="differs from the model, so it was not written"):
            sv.export_onnx(model, path, check=check)
    with pytest.raises(RuntimeError, match="synthetic"):
        sv.export_onnx(model, path)
    assert not path.exists()
