"""The package as a whole: its names, its imports, and its estimators in searches."""

import ast
import subprocess
import sys
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline

import skvision as sv
from skvision import nn
from skvision.datasets import load_image_folder

TRANSFORMERS = {
    "pixels": (sv.RawPixels(), {"features__size": [12, 24]}),
    "polar": (sv.PolarWarp(), {"features__log": [False, True]}),
    "words": (sv.BagOfVisualWords(n_words=8), {"features__descriptor__step": [3, 6]}),
    "vlad": (sv.VLAD(sv.Patches(step=3), 4), {"features__n_words": [3, 4]}),
    "fisher": (sv.FisherVector(n_words=2, pca_dims=8), {"features__pyramid_levels": [0, 1]}),
    "union": (
        FeatureUnion([("pixels", sv.RawPixels(8)), ("words", sv.BagOfVisualWords(n_words=8))]),
        {"features__words__norm": ["l2", "hellinger"]},
    ),
}


@pytest.fixture(params=["paths", "arrays"])
def data(request, folder, striped):
    return load_image_folder(folder, return_X_y=True) if request.param == "paths" else striped


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "data"), list(zip(TRANSFORMERS, cycle(["paths", "arrays"]))), indirect=["data"]
)
def test_transformers_in_a_parallel_search(name, data):
    transformer, grid = TRANSFORMERS[name]
    heads = [
        sv.LinearClassifier(),
        sv.MLPClassifier(16, max_iter=30, learning_rate=0.02, random_state=0),
    ]
    model = Pipeline([("features", transformer), ("head", heads[0])])
    search = GridSearchCV(model, grid | {"head": heads}, cv=2, n_jobs=2, error_score="raise").fit(
        *data
    )
    assert search.cv_results_["mean_test_score"].min() > 0.8
    assert set(search.predict(data[0])) == set(data[1])


def test_polar_images_into_a_cnn_with_nested_parameters(data):
    layers = [("conv1", nn.Conv2D(2, 3)), ("relu", nn.ReLU()), ("pool", nn.MaxPool(2))]
    model = Pipeline([("polar", sv.PolarWarp()), ("cnn", sv.CNNClassifier(layers, max_iter=20))])
    search = GridSearchCV(model, {"cnn__conv1__filters": [5, 6]}, cv=2).fit(*data)
    weight = search.best_estimator_["cnn"].params_["conv1"]["weight"]
    assert weight.shape == (3, 3, 3, search.best_params_["cnn__conv1__filters"])
    assert search.best_score_ > 0.8


def test_several_labels_an_image(data):
    X, y = data
    targets = np.column_stack([y != "flat", y != "upright"]).astype(int)
    model = Pipeline(
        [("pixels", sv.RawPixels()), ("each", OneVsRestClassifier(sv.LinearClassifier()))]
    )
    search = GridSearchCV(model, {"each__estimator__alpha": [0.01]}, cv=2).fit(X, targets)
    np.testing.assert_array_equal(search.predict(X), targets)


@pytest.mark.parametrize("module", [sv, sv.nn, sv.datasets, sv.images, sv.plotting])
def test_public_names_are_documented_with_an_example(module):
    assert set(module.__all__) <= set(dir(module))
    for name in module.__all__:
        if callable(value := getattr(module, name)):
            assert ">>>" in value.__doc__, name
            assert "{shared" not in value.__doc__, name
    assert not hasattr(module, "Nothing")


def type_names(file):
    """The classes and type aliases at a module's top level. Private ones are its own affair."""
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.ClassDef):
            name = node.name
        elif isinstance(node, ast.AnnAssign | ast.Assign):
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        else:
            continue
        if name[0].isupper() and (isinstance(node, ast.ClassDef) or not name.isupper()):
            yield name


def test_a_type_s_name_means_one_thing():
    root, files = Path(sv.__file__).parent, defaultdict(list)
    for file in root.rglob("*.py"):
        for name in type_names(file):
            files[name].append(str(file.relative_to(root)))
    assert {"RawPixels", "VLAD", "Shape"} <= set(files)
    assert {name: found for name, found in files.items() if len(found) > 1} == {}


@pytest.mark.slow
def test_importing_is_lazy_and_changes_nothing_global():
    code = """
import os, sys, skvision, skvision.cli
assert "numpy" not in sys.modules
import cv2, sklearn.cluster, threadpoolctl, PIL.Image
state = lambda: (dict(os.environ), cv2.getNumThreads(), PIL.Image.MAX_IMAGE_PIXELS,
                 sorted(i["num_threads"] for i in threadpoolctl.threadpool_info()))
before = state()
from skvision import *
assert state() == before
assert not {"torch", "matplotlib", "skops", "dask"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_opening_a_model_imports_no_unrelated_library(tmp_path):
    """skops lists scikit-learn's estimators, which would import any PyTorch and Dask."""
    sv.save(sv.RawPixels(), tmp_path / "model.skv")
    code = """
import sys, skvision.cli._predict
skvision.load(sys.argv[1])
loaded = {"torch", "dask", "matplotlib", "onnx", "onnxruntime"} & set(sys.modules)
assert not loaded, loaded
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "model.skv"], check=True)
