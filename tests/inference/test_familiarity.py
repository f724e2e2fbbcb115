"""Familiarity, and frozen features being computed once."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import skvision as sv
from skvision.cli import main
from skvision.inference import _familiarity


def clusters(count, width, seed, source=0):
    centres = np.random.default_rng(source).normal(size=(8, width))
    y = np.arange(count) % 8
    return centres[y] + np.random.default_rng(100 + seed).normal(size=(count, width)), y % 2


@pytest.mark.parametrize(("width", "form"), [(40, np.array), (1100, sparse.csr_array)])
def test_it_is_a_p_value_for_the_same_source_and_small_for_another(width, form):
    X, y = clusters(400, width, 0)
    model = sv.CalibratedClassifier(RidgeClassifier(), random_state=0).fit(form(X), y)
    same = model.familiarity(form(clusters(1000, width, 1)[0]))
    assert 0.01 < (same < 0.05).mean() < 0.08
    assert 0.35 < (same < 0.5).mean() < 0.6
    assert (model.familiarity(form(clusters(100, width, 2, source=1)[0])) < 0.05).mean() > 0.95
    assert model._summary["references"]["rows"].shape == (80, min(width, 1024))
    with pytest.raises(ValueError, match="features"):
        model.familiarity(np.ones((2, 1)))


def test_copies_are_not_their_own_neighbours_and_the_summary_is_bounded():
    X, y = clusters(800, 30, 0)
    model = sv.CalibratedClassifier(RidgeClassifier(), random_state=0)
    model.fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert (model.familiarity(clusters(1000, 30, 1)[0]) < 0.05).mean() < 0.08
    assert len(model._summary["references"]["rows"]) <= 400


@pytest.mark.slow
@pytest.mark.parametrize("as_features", [False, True])
def test_a_cnn_notices_what_its_last_layer_ignores(as_features):
    digits, order = load_digits(), np.random.default_rng(0).permutation(1797)
    X, y = digits.images[order], digits.target[order]
    cnn = sv.CNNClassifier(width=8, max_iter=4, random_state=0)
    cnn = make_pipeline(cnn, RidgeClassifier()) if as_features else cnn
    model = sv.CalibratedClassifier(cnn, max_folds=1, random_state=0).fit(X[:800], y[:800])
    assert len(model._summary["held_out"]) == 160
    assert (model.familiarity(X[800:]) < 0.05).mean() < 0.1
    assert (model.familiarity(16 - X[800:]) < 0.05).mean() > 0.9


@pytest.mark.parametrize(
    ("flagged", "count", "warns"), [(1, 1, False), (3, 3, True), (30, 100, False), (40, 100, True)]
)
def test_when_a_batch_counts_as_unfamiliar(flagged, count, warns):
    found = _familiarity.unfamiliar_batch(np.where(np.arange(count) < flagged, 0.01, 0.5))
    assert (found is not None) == warns


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_commands_warn_and_withhold(folder, tmp_path, capsys):
    model, new = str(tmp_path / "model.skv"), tmp_path / "new"
    for index, noise in enumerate(np.random.default_rng(0).integers(256, size=(6, 24, 24, 3))):
        (new / ("flat", "upright")[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise.astype(np.uint8)).save(
            new / ("flat", "upright")[index % 2] / f"{index}.png"
        )

    def run(*words):
        status = main([*map(str, words)])
        return status, *capsys.readouterr()

    run("train", folder, "--model", "pixels-softmax", "--jobs", 1, "-o", model)
    assert "unlike" not in run("predict", model, folder)[2]
    _, out, err = run("predict", model, new)
    assert "6 of these 6 images are unlike" in err
    assert len(out.splitlines()) == 6
    assert "are unlike" in run("evaluate", model, new)[2]
    flags = "--min-familiarity", 0.05, "--csv", tmp_path / "out.csv"
    out = run("predict", model, new, folder / "flat", *flags)[1]
    assert (out.count("\tunfamiliar\t"), out.count("\tflat\t")) == (6, 12)
    assert (tmp_path / "out.csv").read_text().count('"unfamiliar"') == 6

    released = Path(__file__).parents[1] / "persistence/format1/calibrated.skv"
    assert run("predict", released, new)[0] == 0
    status, _, err = run("predict", released, new, *flags)
    assert (status, "Train it again" in err) == (1, True)
    with pytest.raises(ValueError, match="earlier release"):
        sv.load(released)[-1].familiarity(np.ones((1, 12)))


def frozen():
    return sv.make_recipe("pretrained").set_params(features__size=32)


@pytest.mark.slow
def test_frozen_features_are_computed_once(striped, computed):
    grids = {"a": {"alpha": [0.1, 1]}}
    models = {"a": frozen(), "b": frozen().set_params(classifier=RidgeClassifier())}
    sv.compare(models, *striped, cv=2, n_jobs=1, param_grids=grids, train_sizes=[12])
    assert sum(computed) == 36
    sv.CalibratedClassifier(frozen(), max_folds=2).fit(*striped)
    assert sum(computed) == 72


def test_workers_get_the_frozen_features_ready_made(striped, computed):
    from joblib import parallel_config

    with parallel_config(backend="threading"):
        sv.compare({"a": frozen()}, *striped, cv=2, n_jobs=2)
    assert sum(computed) == 36


def test_a_rare_class_is_as_familiar_as_the_others():
    (X, y), rare = clusters(400, 30, 0), clusters(8 * 55, 30, 1, source=1)[0][::8]
    model = sv.CalibratedClassifier(RidgeClassifier(), random_state=0)
    model.fit(np.r_[X, rare[:5]], np.r_[y, [2] * 5])
    assert (model.familiarity(rare[5:]) < 0.05).mean() < 0.1


def test_one_large_group_does_not_set_the_scale():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(5), 300)
    X, y = rng.normal(size=(1500, 10)) * (1 + groups[:, None]), np.arange(1500) % 2
    fitted = []

    class Recording(RidgeClassifier):
        def fit(self, X, y):
            fitted.append(len(y))
            return super().fit(X, y)

    sv.CalibratedClassifier(Recording(), random_state=0).fit(X, y, groups)
    assert fitted == [1500] + [1200] * 5


def test_a_model_that_can_flag_nothing_says_so():
    model = sv.CalibratedClassifier(RidgeClassifier()).fit(*clusters(16, 10, 0))
    with pytest.warns(UserWarning, match="no familiarity can be below 0.06"):
        assert model.familiarity(np.full((1, 10), 1e3)) >= 1 / 17


def test_both_distances_match_their_formulas():
    rng = np.random.default_rng(0)
    known, new = rng.normal(size=(200, 6)) * [1, 2, 3, 4, 5, 6] + 3, rng.normal(size=(20, 6)) * 5
    known = known[:40]  # five images that are almost the same have each as their centre
    references = _familiarity.make_references(np.repeat(known, 5, axis=0), None, seed=0)
    nearest, by_direction = (_familiarity.distances(references, new) * references["spreads"]).T
    np.testing.assert_allclose(nearest, cdist(new, known).min(axis=1), rtol=0.02)
    covariance = np.cov(normalize(known).T, bias=True)
    ridge = 0.1 * np.trace(covariance) / 6
    inverse = ridge * np.linalg.inv(covariance + ridge * np.eye(6))
    expected = cdist(normalize(new), [normalize(known).mean(axis=0)], "mahalanobis", VI=inverse)
    np.testing.assert_allclose(by_direction, expected[:, 0], rtol=1e-3)


@pytest.mark.parametrize("change", ["far beyond one class", "near the centre, in a new direction"])
def test_what_one_distance_misses_the_other_finds(change):
    def draw(count, seed):  # as a network's features: few directions, and very unequal lengths
        rng = np.random.default_rng(seed)
        X = np.c_[rng.exponential(size=(count, 12)), 0.02 * rng.normal(size=(count, 28))]
        return X, X[:, 0] > X[:, 1]

    model = sv.CalibratedClassifier(RidgeClassifier(), random_state=0).fit(*draw(400, 0))
    new = draw(200, 1)[0]
    assert (model.familiarity(new) < 0.05).mean() < 0.08
    new = 8 * new if change.startswith("far") else new / 3 + 0.5 * (np.arange(40) == 20)
    assert (model.familiarity(new) < 0.05).mean() > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[0], [0, 1], [3, 4, 5]])
def test_features_with_few_values_are_familiar_unless_they_are_new(values):
    X = np.resize(values, 120)[:, None].astype(float)
    model = sv.CalibratedClassifier(RidgeClassifier(), random_state=0).fit(X, np.arange(120) < 60)
    assert model.familiarity(X).min() > 0.05
    assert model.familiarity([[50.0]]) < 0.05


@pytest.mark.parametrize("trouble", ["few", "copies", "groups", "one large group", "an outlier"])
def test_nothing_that_is_kept_shows_a_single_sample(trouble):
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(30, 200)), None
    if trouble == "copies":
        X = np.repeat(X, 6, axis=0) + rng.normal(0, 0.01, (180, 200))
    if trouble == "groups":
        X, groups = np.repeat(X, 6, axis=0) + rng.normal(0, 0.3, (180, 200)), np.arange(180) // 6
    if trouble == "one large group":
        X, groups = (
            np.r_[X, X[0] + rng.normal(0, 0.2, (12, 200))],
            np.r_[np.arange(30) // 5, [0] * 12],
        )
    if trouble == "an outlier":
        X[0] *= 20
    model = sv.CalibratedClassifier(RidgeClassifier(), random_state=0)
    kept = model.fit(X, np.arange(len(X)) % 2, groups)._summary["references"]
    rows = np.r_[kept["rows"], kept["rows"] * kept["steps"] + kept["mean"], kept["axes"]]
    assert np.abs(np.nan_to_num(1 - cdist(X, rows, "correlation"))).max() < 0.7
