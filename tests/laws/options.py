"""Seeded combinations of data, models and options, for the five laws."""

from contextlib import ExitStack, chdir, contextmanager

import joblib
import numpy as np
import pytest
import sklearn
from PIL import Image
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import skvision as sv
from tests.conftest import stripes
from tests.onnx_networks import shared_file

MODELS = {
    "softmax": lambda: sv.make_recipe("pixels-softmax").set_params(features__size=6),
    "polar": lambda: sv.make_recipe("polar").set_params(classifier__alpha=0.1),
    "words": lambda: sv.make_recipe("vlad").set_params(
        features__n_words=2, features__max_descriptors=300, classifier__alpha=0.01
    ),
    "cnn": lambda: sv.make_recipe("cnn").set_params(
        classifier__width=2, classifier__max_iter=3, classifier__size=8
    ),
    "regions": lambda: sv.RegionClassifier(statistics=True, max_iter=3, random_state=0),
    "svm": lambda: sv.make_recipe("pixels-svm").set_params(features__size=3, classifier__alpha=0.1),
    "bayes": lambda: make_pipeline(sv.RawPixels(4), GaussianNB()),
}
PRETRAINED = {  # slow, so each is drawn once
    "fine-tuned": lambda: sv.FineTunedClassifier(
        size=32, flip="both", rotation=20, frozen_stages=3, max_iter=1, random_state=0
    ),
    "statistics": lambda: sv.make_recipe("pretrained").set_params(features__size=32),
    "learned words": lambda: sv.make_recipe("dinov2-words").set_params(
        features__descriptor__size=14, features__descriptor__tiles=(1, 2), features__n_words=2
    ),
    "onnx": lambda: sv.make_recipe(shared_file()).set_params(features__pooling="statistics"),
}
_PRETRAINED_AT = dict(enumerate(PRETRAINED, start=100))  # by seed
SURROUNDINGS = {
    "plain": ExitStack,
    "routing": lambda: sklearn.config_context(enable_metadata_routing=True),
    "pandas": lambda: sklearn.config_context(transform_output="pandas"),
    "processes": lambda: joblib.parallel_config(prefer="processes"),
    "threading": lambda: joblib.parallel_config(backend="threading", n_jobs=2),
}


def seeds(quick, slow, pretrained=()):
    """Run a test on some draws, and on more among the slow tests."""
    later = [
        *range(quick, quick + slow),
        *(n for n, it in _PRETRAINED_AT.items() if it in pretrained),
    ]
    marked = [pytest.param(seed, marks=pytest.mark.slow) for seed in later]
    return pytest.mark.parametrize("seed", [*range(quick), *marked])


def pick(rng, *options):
    return options[rng.integers(len(options))]


def some_models(rng, count, seed=None):
    names = rng.permutation(list(MODELS)).tolist()[:count]
    names[0] = _PRETRAINED_AT.get(seed, names[0])
    return {name: (MODELS | PRETRAINED)[name]() for name in names}


def noisy_stripes(rng, counts):
    """Classes that overlap, so that any change to a model changes some of its labels."""
    y = rng.permutation(np.repeat(["flat", "slanted", "upright"][: len(counts)], counts))
    shown = np.where(rng.random(len(y)) < 0.7, y, rng.permutation(y))
    X = np.stack([stripes(label, rng, (16, 16)) for label in shown])
    return (X * 0.3 + rng.uniform(0, 170, X.shape)).astype(np.uint8), y


def some_data(rng):
    """Images with even classes or a rare one, with or without groups and copies."""
    X, y = noisy_stripes(rng, pick(rng, (14, 14, 14), (30, 12), (22, 18, 4)))
    if pick(rng, False, True):
        X[-4:], y[-4:] = X[:4], y[:4]
    return X, y, pick(rng, None, np.arange(len(y)) // 2)


def as_files(X, y, folder):
    paths = [folder / label / f"{index:03}.png" for index, label in enumerate(y)]
    for image, path in zip(X, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return np.array(list(map(str, paths)), object)


@contextmanager
def some_surroundings(rng, folder):
    """Global settings, and a working directory whose files are named like steps and options."""
    (folder / "here/features").mkdir(parents=True, exist_ok=True)
    (folder / "here/classifier").write_text(str(rng.random()))
    with chdir(folder / "here"), SURROUNDINGS[pick(rng, *SURROUNDINGS)]():
        yield
