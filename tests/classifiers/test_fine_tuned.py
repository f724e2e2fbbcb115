"""The fine-tuned network, on the first block of a ResNet with random weights."""

import pickle

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import skvision as sv
from skvision.classifiers._warping import Warp
from skvision.cli import main
from skvision.nn import leaves
from tests.export.helpers import exported

DRAWS = st.lists(st.floats(0, 1, exclude_max=True), min_size=9, max_size=9).map(np.array)
NOTHING = {"flip": False, "rotation": 0, "jitter": 0, "zoom": 0, "brightness": 0}
IMAGE = np.random.default_rng(0).random((9, 9, 3), np.float32)


@pytest.fixture
def model(resnet_folder, short_resnet):
    return sv.FineTunedClassifier(size=24, weights=resnet_folder, max_iter=3, random_state=0)


def changed(draws, **settings):
    """The image, given some of the nine draws by their index. The others change nothing."""
    all_draws = np.array([draws.get(index, 0.5) for index in range(9)])
    return Warp(**NOTHING | settings)(IMAGE, all_draws)


def test_each_change_is_what_its_name_says():
    for found, expected in [
        (changed(dict.fromkeys(range(9), 0.0)), IMAGE),
        (changed({0: 0, 1: 0}, flip="horizontal"), IMAGE[:, ::-1]),
        (changed({0: 0, 1: 0}, flip="vertical"), IMAGE[::-1]),
        (changed({0: 0, 1: 0}, flip="both"), IMAGE[::-1, ::-1]),
        (changed({0: 0.9, 1: 0}, flip="both"), IMAGE[::-1]),
        (changed({2: 0}, rotation=90), np.rot90(IMAGE)),
        (changed({3: 0}, zoom=0.5)[2:7, 2:7], IMAGE[::2, ::2]),
        (changed({4: 0, 5: 0}, brightness=0.25), 0.75 * IMAGE),
        (changed({4: 0}, brightness=0.25), 0.75 * IMAGE + 0.25 * IMAGE.mean()),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-5)


@given(DRAWS, st.sampled_from([(0, 0), (0, 118), (78, 0), (78, 118)]))
def test_by_default_a_speck_in_a_corner_stays_there_and_the_light_is_kept(draws, corner):
    settings = sv.FineTunedClassifier().get_params()
    image = np.full((80, 120, 3), 0.25, np.float32)
    image[corner[0] : corner[0] + 2, corner[1] : corner[1] + 2] = 1
    found = Warp(**{name: settings[name] for name in NOTHING})(image, draws)[..., 0]
    assert found.max() > 0.9 and np.median(found) == pytest.approx(0.25)
    place = np.unravel_index(found.argmax(), found.shape)
    assert np.abs(np.subtract(place, corner)).max() <= 10


@given(DRAWS, st.sampled_from([slice(6, 18), slice(102, 114)]))
def test_the_ends_of_an_oblong_image_stay_in_the_frame_as_it_turns(draws, end):
    image = np.zeros((40, 120, 3), np.float32)
    image[14:26, end] = 1
    assert Warp(**NOTHING | {"rotation": 180})(image, draws).max() > 0.9


def test_after_few_steps_prediction_runs_the_network_that_was_trained(model):
    X, y = np.repeat(np.uint8([120, 136, 120, 136]), 24 * 24).reshape(4, 24, 24), [0, 1, 0, 1]
    model.set_params(max_iter=20, jitter=0, label_smoothing=0).fit(X, y)
    loss = -model.predict_log_proba(X)[np.arange(4), y].mean()
    assert loss == pytest.approx(model.history_["loss"][-1], abs=0.02)


def test_it_learns_a_direction_unless_it_is_told_that_flips_keep_the_label(model, striped):
    slanted = striped[0][striped[1] == "slanted"]
    X, y = np.concatenate([slanted, slanted[:, :, ::-1]]), np.repeat(["rising", "falling"], 12)
    assert model.set_params(max_iter=15).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) == 1
    scores = model.set_params(flip="horizontal", max_iter=1).fit(X, y).decision_function(X)
    np.testing.assert_allclose(scores[:12], scores[12:], atol=1e-5)


def test_a_rare_class_is_found(model, striped):
    X, y = striped
    rows = [*range(12), *range(24, 36), 12, 13]
    assert set(model.set_params(max_iter=15).fit(X[rows], y[rows]).predict(X[14:24])) == {"slanted"}


@pytest.mark.parametrize("stages", [0, 1])
def test_frozen_layers_give_the_published_network_s_output(model, striped, stages):
    X, y = striped
    model.set_params(frozen_stages=stages).fit(X, y)
    published = sv.PretrainedFeatures(weights=model.weights).fit(X)
    before = dict(leaves({"params": published.params_, "state": published.state_}))
    for path, array in leaves({"params": model.params_, "state": model.state_}):
        if path in before:
            assert np.array_equal(array, before[path]) == (stages or "layer1" not in path), path
    standardized = (X / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.25, 0.3]
    np.testing.assert_allclose(model.activations(X, "standardize"), standardized, atol=1e-5)


def test_the_seed_alone_decides(model, striped):
    model.set_params(flip="both", rotation=180, zoom=0.1, brightness=0.2)
    one, three, other = (
        clone(model).set_params(**settings).fit(*striped).decision_function(striped[0])
        for settings in ({"n_jobs": 1}, {"n_jobs": 3, "cache_size": 0}, {"random_state": 1})
    )
    np.testing.assert_array_equal(one, three)
    assert not np.array_equal(one, other)


class Interrupter:
    """A constant schedule that fails after half of training, until `armed` is off."""

    armed = True

    def __call__(self, done):
        if done > 0.5 and self.armed:
            raise KeyboardInterrupt
        return 1.0


def test_an_interrupted_fit_resumes_to_the_same_weights(model, striped, tmp_path, monkeypatch):
    model.set_params(max_iter=4, rotation=20, early_stopping=True, schedule=Interrupter())
    with pytest.raises(KeyboardInterrupt):
        clone(model).set_params(checkpoint=tmp_path).fit(*striped)
    (file,) = tmp_path.iterdir()
    seconds = sv.nn.read_checkpoint(file).history["seconds"]
    monkeypatch.setattr(Interrupter, "armed", False)
    resumed = clone(model).set_params(checkpoint=tmp_path).fit(*striped)
    assert len(seconds) == 2 and resumed.history_["seconds"][:2] == seconds
    expected = model.fit(*striped).decision_function(striped[0])
    np.testing.assert_array_equal(resumed.decision_function(striped[0]), expected)


def test_a_seventeenth_image_gets_no_batch_to_itself(model):
    """Batch statistics of one plain image would lack all the variance between images."""
    X = np.linspace(0, 255, 17).astype(np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
    model.set_params(size=8, learning_rate=1e-9, max_iter=30, micro_batch_size=None)
    found, expected = (
        clone(model).set_params(batch_size=size).fit(X, np.arange(17) % 2).state_["layer1.0"]
        for size in (16, None)
    )
    found, expected = (state["main"]["bn1"]["var"].sum() for state in (found, expected))
    assert found == pytest.approx(expected, rel=0.15)


def test_validation_images_are_scored_as_they_are(model, striped):
    X, y = striped
    model.set_params(brightness=0.9, label_smoothing=0).fit(X[::2], y[::2], None, X[1::2], y[1::2])
    own = model.predict_log_proba(X[1::2])[np.arange(18), np.repeat([0, 1, 2], 6)]
    assert model.history_["val_loss"][-1] == pytest.approx(-own.mean(), rel=1e-3)


@pytest.mark.parametrize(
    ("found", "expected"),
    [((8, 32), (64, 256)), ((150, 200), (150, 200)), ((896, 224), (448, 112))],
)
def test_the_automatic_size_keeps_the_proportions(model, found, expected):
    X = np.random.default_rng(0).integers(256, size=(2, *found), dtype=np.uint8)
    assert model.set_params(size="auto", max_iter=1).fit(X, [0, 1]).input_shape_ == (*expected, 3)


@pytest.mark.parametrize(
    "setting",
    [
        {"model": "dinov2-small"},
        {"flip": "up"},
        {"flip": True},
        {"rotation": -1},
        {"zoom": 1},
        {"frozen_stages": 5},
    ],
)
def test_bad_settings_are_named(model, striped, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        model.set_params(**setting).fit(*striped)


@pytest.mark.parametrize("flip", [False, "vertical", pytest.param("both", marks=pytest.mark.slow)])
def test_files_give_the_model_s_own_probabilities(model, striped, tmp_path, flip):
    X, y = striped
    expected = model.set_params(flip=flip, size=(20, 28)).fit(X, y).predict_proba(X)
    sv.save(model, tmp_path / "model.skv")
    for copy in sv.load(tmp_path / "model.skv"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict_proba(X), expected)
    np.testing.assert_allclose(exported(model, X, tmp_path), expected, atol=1e-4)


def test_it_is_tuned_in_a_search(model, striped):
    search = GridSearchCV(model, {"learning_rate": [1e-9, 3e-3]}, cv=2, scoring="neg_log_loss")
    assert search.fit(*striped).best_params_ == {"learning_rate": 3e-3}


@pytest.mark.slow
def test_the_recipe_takes_its_changes_from_the_command_line(model, folder, tmp_path):
    settings = [f"weights={model.weights}", "size=24", "max_iter=1", "flip=both", "rotation=180"]
    flags = ["--jobs", "1", *(part for setting in settings for part in ("--set", setting))]
    path = tmp_path / "model.skv"
    assert main(["train", str(folder), "--model", "fine-tuned", *flags, "-o", str(path)]) == 0
    network = sv.load(path)[-1].estimator_
    assert (network.flip, network.rotation) == ("both", 180)
