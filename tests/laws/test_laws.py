"""The first four laws of docs/architecture.md, each on seeded combinations of options."""

import os
import shutil
import tempfile
import threading
import warnings
from contextlib import suppress

import cv2
import joblib
import numpy as np
import onnxruntime
import pytest
import sklearn
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info

import skvision as sv
from skvision.cli import main
from skvision.inference import CalibratedRegressor
from tests.evaluation.helpers import Column
from tests.laws.options import (
    PRETRAINED,
    as_files,
    noisy_stripes,
    pick,
    seeds,
    some_data,
    some_models,
    some_surroundings,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def inner_groups(model, groups):
    """The arguments of `fit` for the drawn models that validate by groups."""
    if hasattr(model, "steps") and isinstance(model[-1], sv.LinearClassifier):
        return {"classifier__groups": groups}
    return {"groups": groups} if isinstance(model, sv.RegionClassifier) else {}


def joined(copies, groups):
    """One number for all images that are tied by a group or by being copies."""
    ties = copies, copies if groups is None else groups
    return connected_components(sum(tie[:, None] == tie for tie in ties))[1]


def spoil(cache, how, rng):
    entries = sorted(cache.rglob("output.pkl"))
    for entry in entries if how in ("partial", "damaged") else ():
        if rng.random() < 0.5:
            entry.unlink() if how == "partial" else entry.write_bytes(b"torn")
    if how == "unwritable":  # permissions would not stop root
        shutil.rmtree(cache)
        cache.mkdir()
        (cache / "joblib").touch()


@seeds(1, 12, pretrained=PRETRAINED)
def test_data_models_and_seed_alone_decide_a_score(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng([1, seed])
    (X, y, groups), models = some_data(rng), some_models(rng, 2, seed)
    X = as_files(X, y, tmp_path / "data") if pick(rng, False, True) else X
    cache = pick(rng, None, "cold", "warm", "partial", "damaged", "unwritable", "full")
    memory = cache and tmp_path / "cache"
    if cache == "full":
        monkeypatch.setenv("SKVISION_CACHE_GB", "0.0001")
    plain = sv.compare(
        models, X, y, 3, groups, n_jobs=1, memory=None if cache == "cold" else memory
    )
    if cache not in (None, "cold"):
        spoil(memory, cache, rng)
    with some_surroundings(rng, tmp_path):
        varied = sv.compare(
            some_models(rng, 1) | dict(reversed(models.items())),
            X,
            y,
            3,
            groups,
            n_jobs=pick(rng, 1, 2) if seed >= 10 else 1,  # workers take seconds to start
            scoring=pick(
                rng, None, "f1_macro", "neg_log_loss", lambda model, X, y: model.score(X, y)
            ),
            positive=pick(rng, None, "flat"),
            train_sizes=pick(rng, None, [0.5]),
            time_limit=pick(rng, None, 1e5),
            memory=memory,
            random_state=pick(rng, 0, np.int64(0)),
            verbose=pick(rng, 0, 1),
        )
    folds = [(np.flatnonzero(plain.folds != k), np.flatnonzero(plain.folds == k)) for k in range(3)]
    ties = joined(plain.duplicates, groups)
    for name, model in models.items():
        expected = cross_val_predict(model, X, y, cv=folds, params=inner_groups(model, ties))
        np.testing.assert_array_equal(plain[name].predictions, expected)
        np.testing.assert_array_equal(varied[name].predictions, expected)
        assert varied[name].balanced_accuracy == plain[name].balanced_accuracy


@pytest.mark.slow
@seeds(3, 0)
def test_a_tuned_score_does_not_depend_on_the_searches_before_it(seed, tmp_path):
    rng = np.random.default_rng([5, seed])
    X, y = noisy_stripes(rng, (24, 12))
    model = make_pipeline(sv.RawPixels(), sv.LinearClassifier())
    grid = {"rawpixels__size": [2, 8], "linearclassifier__alpha": [0.01, 30]}
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    for scoring in rng.permutation(["balanced_accuracy", "neg_log_loss"]).tolist():
        options = {"scoring": scoring, "param_grids": {"m": grid}, "memory": tmp_path}
        result = sv.compare({"m": model}, X, y, 3, n_jobs=1, **options)
        search = GridSearchCV(model, grid, scoring=scoring, cv=folds)
        expected = cross_val_predict(search, X, y, cv=folds)
        np.testing.assert_array_equal(result["m"].predictions, expected)


@seeds(1, 9, pretrained=PRETRAINED)
def test_the_shipped_model_gives_its_own_labels_everywhere(seed, tmp_path, capsys):
    rng = np.random.default_rng([2, seed])
    (X, y, groups), (recipe,) = some_data(rng), some_models(rng, 1, seed).values()
    new = noisy_stripes(rng, (20, 20, 20)[: len(set(y))])
    aim = pick(rng, {}, {"positive": "slanted"}, {"positive": ["slanted"], "recall": 0.75})
    auto = sv.AutoClassifier(recipes=["pixels-svm", "polar"], n_jobs=1, random_state=0, **aim)
    models = recipe, sv.CalibratedClassifier(recipe, random_state=0, **aim), auto
    model = pick(rng, *models[: 2 if seed >= 100 else 3])  # `auto` would not use a pretrained one
    with some_surroundings(rng, tmp_path):
        model.fit(X, y) if model is recipe else model.fit(X, y, groups)
    labels = model.predict(new[0])
    if "recall" not in aim:
        scored = sv.make_recipe(auto.recipe_) if model is auto else clone(recipe)
        copies = np.unique(X, axis=0, return_inverse=True)[1].ravel()
        ties = joined(copies, groups) if model is auto else None if model is recipe else groups
        scored.fit(X, y, **inner_groups(scored, ties))
        np.testing.assert_array_equal(labels, scored.predict(new[0]))

    sv.save(model, tmp_path / "model.skv")
    np.testing.assert_array_equal(sv.load(tmp_path / "model.skv").predict(new[0]), labels)
    files = as_files(*new, tmp_path / "new")
    assert main(["predict", str(tmp_path / "model.skv"), *files, "--min-familiarity", "0"]) == 0
    assert [it.split("\t")[1] for it in capsys.readouterr().out.splitlines()] == labels.tolist()
    assert main(["evaluate", str(tmp_path / "model.skv"), str(tmp_path / "new")]) == 0
    assert f"accuracy {np.mean(labels == new[1]):.1%}," in capsys.readouterr().out
    if "GaussianNB" not in repr(model):  # which export refuses by name
        sv.export_onnx(model, tmp_path / "model.onnx", pick(rng, None, new[0].shape[1:3]))
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        (indices,) = session.run(["label"], {"images": new[0]})
        np.testing.assert_array_equal(model.classes_[indices], labels)


@seeds(0, 10, pretrained=["fine-tuned", "statistics", "onnx"])
def test_the_shipped_model_gives_its_own_several_labels_or_number(seed, tmp_path):
    rng = np.random.default_rng([7, seed])
    (X, classes, groups), (new, _) = some_data(rng), noisy_stripes(rng, (10, 10, 10))
    recipe = next(it for name, it in some_models(rng, 2, seed).items() if name != "bayes")
    options = {"recipes": ["polar"], "n_jobs": 1, "random_state": 0}
    if seed % 2:
        scale = pick(rng, 0.25, 40, 500_000)
        y = scale * ((classes == "flat") + rng.random(len(X)))
        features = recipe[0] if hasattr(recipe, "steps") and len(recipe) > 1 else sv.RawPixels(4)
        recipe = make_pipeline(features, sv.make_recipe("polar", target="number")[-1])
        models = CalibratedRegressor(recipe, random_state=0), sv.AutoRegressor(**options)
        output, tolerance = "number", scale / 100  # resizing may round a pixel the other way
    else:
        y = np.column_stack([classes == "flat", classes != "upright", rng.random(len(X)) < 0.15])
        aim = pick(rng, {}, {"positive": [0], "recall": 0.75})
        calibrated = sv.CalibratedClassifier(recipe, random_state=0, **aim)
        models = calibrated, sv.AutoClassifier(**options, **aim)
        output, tolerance = "labels", 0
    model = pick(rng, recipe, *models[: 1 if seed >= 100 else 2])
    with some_surroundings(rng, tmp_path):
        model.fit(X, y) if model is recipe else model.fit(X, y, groups)

    sv.save(model, tmp_path / "model.skv")
    np.testing.assert_array_equal(sv.load(tmp_path / "model.skv").predict(new), model.predict(new))
    size = pick(rng, [], ["--size", "16x16"])
    assert main(["export", str(tmp_path / "model.skv"), "-o", str(tmp_path / "m.onnx"), *size]) == 0
    (found,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run([output], {"images": new})
    np.testing.assert_allclose(found, model.predict(new), rtol=0, atol=tolerance)


class Counted(sv.RawPixels):
    fits = 0

    def fit(self, X, y=None):
        Counted.fits += 1
        return super().fit(X, y)


def cut_short(path):
    os.truncate(path, 60)


FAULTS = {
    "unreadable file": lambda given: cut_short(given["X"][-1]),
    "missing file": lambda given: os.unlink(given["X"][7]),  # noqa: PTH108
    "no class scores": lambda given: given.update(
        scoring="neg_log_loss", models={"m": make_pipeline(Counted(4), Column())}
    ),
    "unknown positive": lambda given: given.update(positive="crack"),
    "unknown score": lambda given: given.update(scoring="luck"),
    "wrong parameter": lambda given: given["models"]["m"][-1].set_params(alpha=-1),
    "wrong grid": lambda given: given.update(param_grids={"m": {"alpha": [1, "much"]}}),
    "wrong size": lambda given: given.update(train_sizes=[1000]),
    "cache is a file": lambda given: given.update(memory=given["X"][0]),
    "wrong cores": lambda given: given.update(n_jobs=0),
}


@pytest.mark.parametrize("fault", FAULTS)
@seeds(3, 0)
def test_what_can_be_refused_is_refused_before_the_first_fit(fault, seed, tmp_path):
    rng = np.random.default_rng([3, seed, len(fault)])
    X, y, groups = some_data(rng)
    given = {
        "models": {"m": make_pipeline(Counted(4), sv.LinearClassifier("hinge"))},
        "X": as_files(X, y, tmp_path / "data"),
        "y": y,
        "groups": groups,
        "cv": 2,
        "n_jobs": 1,
        "duplicates": pick(rng, "group", "ignore"),
        "time_limit": pick(rng, None, 1e5),
        "memory": pick(rng, None, tmp_path / "cache"),
    }
    FAULTS[fault](given)
    Counted.fits = 0
    with pytest.raises((ValueError, OSError)), some_surroundings(rng, tmp_path):
        sv.compare(**given)
    assert Counted.fits == 0


def state_of_the_process(scratch):
    workers = ("ExecutorManagerThread", "QueueFeederThread")  # joblib keeps its own for reuse
    return {
        "filters": list(warnings.filters),
        "shown by": warnings.showwarning,
        "threads": {it for it in threading.enumerate() if it.name not in workers},
        "limits": {it["filepath"]: it["num_threads"] for it in threadpool_info()},
        "opencv": cv2.getNumThreads(),
        "environment": dict(os.environ),
        "files": sorted(scratch.iterdir()),
        "settings": (sklearn.get_config(), joblib.effective_n_jobs(None), os.getcwd()),  # noqa: PTH109
        "random numbers": np.random.get_state()[1].tolist(),  # noqa: NPY002
    }


@seeds(1, 19, pretrained=["onnx"])
def test_a_call_leaves_the_process_as_it_found_it(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng([4, seed])
    (X, y, groups), models = some_data(rng), some_models(rng, 2, seed)
    for model in models.values():  # imports may set things up, once
        clone(model).fit(X, y)
    if pick(rng, False, True):
        models["fails"] = sv.make_recipe("polar").set_params(features__image_shape=(3, 3))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    # A short limit ends the work at a moment that differs from run to run. The law holds for all.
    shared = {"time_limit": pick(rng, 0.02, 0.1, 0.3, 1e5), "n_jobs": pick(rng, 1, 2)}
    auto = sv.AutoClassifier(recipes=["polar", "vlad"], random_state=0, **shared)
    grids = pick(rng, None, {name: {"verbose": [False]} for name in models})
    with some_surroundings(rng, tmp_path):
        before = state_of_the_process(scratch)
        with suppress(ValueError):  # nothing finished
            if pick(rng, True, True, False):
                sv.compare(models, X, y, 2, groups, param_grids=grids, **shared)
            else:
                auto.fit(X, y, groups)
        assert state_of_the_process(scratch) == before
