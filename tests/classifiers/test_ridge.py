"""The recipes' head for a number, and the choice of a penalty when samples come in groups."""

import numpy as np
import pytest
from onnxruntime import InferenceSession
from sklearn.linear_model import Ridge

import skvision as sv
from skvision.classifiers import ScaledRidgeCV
from skvision.recipes import RECIPES, description_of, listed_recipes


def noisy(count, features, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count, features))
    return X, X[:, :3].sum(axis=1) + noise * rng.normal(size=count)


@pytest.mark.parametrize("features", [10, 200])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_scale_offset_and_precision_change_nothing(features, scale):
    X, y = noisy(60, features)
    plain = ScaledRidgeCV().fit(X, y)
    expected = Ridge(plain.alpha_).fit(X, y).predict(X).clip(y.min(), y.max())
    np.testing.assert_allclose(plain.predict(X), expected)
    other = ((X + 100) * scale).astype(np.float32)
    predicted = ScaledRidgeCV().fit(other, y + 1e9).predict(other)
    np.testing.assert_allclose(predicted - 1e9, plain.predict(X), atol=1e-2)


def test_predictions_stay_within_the_training_values_also_in_onnx(tmp_path):
    shades = np.tile(np.arange(60, 200, 10, dtype=np.uint8), 2)
    X, y = np.broadcast_to(shades[:, None, None], (28, 4, 4)), (shades - 60) / 130
    model = sv.make_recipe("pixels-softmax", target="number").fit(X, y)
    new = np.stack([np.full((4, 4), shade, np.uint8) for shade in (0, 125, 255)])
    np.testing.assert_allclose(model.predict(new), [0, 0.5, 1], atol=1e-5)
    sv.export_onnx(model, tmp_path / "model.onnx")
    (found,) = InferenceSession(tmp_path / "model.onnx").run(["number"], {"images": new[..., None]})
    np.testing.assert_allclose(found, [0, 0.5, 1], atol=1e-5)


def test_duplicates_in_one_group_do_not_weaken_the_ridge():
    X, y = noisy(560, 60, noise=3)
    groups = np.tile(np.arange(60), 3)
    models = [ScaledRidgeCV().fit(X[groups], y[groups], it) for it in (None, groups)]
    blind, grouped = (np.mean((it.predict(X[60:]) - y[60:]) ** 2) for it in models)
    assert grouped < 0.7 * blind


def test_duplicates_in_one_group_do_not_weaken_the_linear_classifier():
    X, y = noisy(60, 40, noise=3)
    groups, model = np.tile(np.arange(60), 3), sv.LinearClassifier(alpha="auto", random_state=0)
    alphas = [model.fit(X[groups], y[groups] > 0, groups=it).alpha_ for it in (None, groups)]
    assert alphas[1] > 10 * alphas[0]


@pytest.mark.parametrize("groups", [np.arange(60)[::-1], np.arange(60) % 2], ids=["own", "class"])
def test_groups_that_cannot_be_split_or_hold_one_sample_change_nothing(groups):
    y = np.arange(60) % 2
    X, model = noisy(60, 40)[0] + y[:, None], sv.LinearClassifier(alpha="auto", random_state=0)
    assert model.fit(X, y).alpha_ == model.fit(X, y, groups=groups).alpha_


def test_every_recipe_predicts_a_number_or_is_refused_by_name():
    refused = {"mlp", "cnn", "cnn-features", "dinov2-regions", "fine-tuned"}
    assert set(listed_recipes(["all"], "number")) == set(RECIPES) - refused - {"auto", "pixels-svm"}
    for name in refused:
        for text in (name, f"bovw+{name}"):
            with pytest.raises(ValueError, match=f"'{name}'.*number.*fisher"):
                sv.make_recipe(text, target="number")
    for name in listed_recipes(["all", "bovw+polar", "owner/network"], "number"):
        assert isinstance(sv.make_recipe(name, target="number")["regressor"], ScaledRidgeCV)
        assert "classifier" not in description_of(name, "number")
    with pytest.raises(ValueError, match="target"):
        sv.make_recipe("bovw", target="regression")


@pytest.mark.parametrize("name", ["polar", "pixels-svm"])
def test_recipes_on_pixels_predict_the_brightness(name):
    rng = np.random.default_rng(0)
    y = rng.uniform(0, 100, 40)
    X = rng.integers(50, 60, (40, 12, 12), np.uint8)
    X[:, 4:8, 4:8] += y.astype(np.uint8)[:, None, None]
    assert sv.make_recipe(name, target="number").fit(X[:30], y[:30]).score(X[30:], y[30:]) > 0.9


def test_a_path_with_a_plus_sign_is_no_join(tmp_path):
    (path := tmp_path / "a+b.onnx").touch()
    assert description_of(str(path)) == description_of("owner/network")
