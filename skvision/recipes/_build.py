"""Building a recipe's pipeline from its name. Slow imports are deferred until then."""

from __future__ import annotations

import importlib
import re
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from skvision._runtime.text import first_few
from skvision.recipes._names import split_names
from skvision.recipes._table import HEAD, LAST_RESORT, RECIPES, SUBSTITUTES, Recipe, Step, recipe_of

if TYPE_CHECKING:
    from collections.abc import Iterable

    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline

    from skvision._runtime.targets import TargetKind
    from skvision._runtime.types import Array, Seed
    from skvision.images import ImageBatch

_FOR_SMALL_IMAGES = "pixels-softmax,pixels-svm,polar,bovw,fisher,mlp,cnn,cnn-features"
_RIDGE = Step("ScaledRidgeCV")


def _lookup(name: str) -> Recipe:
    from skvision.backbones import BACKBONES, is_graph, is_onnx_file

    if name in RECIPES | SUBSTITUTES:
        return recipe_of(name)
    if not (name in BACKBONES or is_graph(name)):
        raise ValueError(
            f"There is no recipe {name!r}. Choose from {', '.join(RECIPES)}, or join some with "
            "'+'. A network is a recipe too: 'owner/name' on the Hugging Face Hub, a folder with "
            "such a model, or an .onnx file."
        )
    if is_onnx_file(name) and not Path(name).expanduser().is_file():
        raise FileNotFoundError(f"There is no ONNX file {name}.")
    # A user's file need not have the stages that statistics are taken from.
    pooling = "mean" if is_onnx_file(name) else "statistics"
    return Recipe(Step("PretrainedFeatures", model=name, pooling=pooling), HEAD)


def _predicts_numbers(name: str) -> bool:
    """Whether a recipe's features need no classes, and its head is linear."""
    features, classifier = recipe_of(name)[:2]
    is_supervised = features is not None and features.kind == "CNNClassifier"
    return classifier.kind == "LinearClassifier" and not is_supervised


def _for_number(name: str) -> Recipe:
    """The recipe with a regressor in place of its classifier."""
    recipe = _lookup(name)
    if name == "auto":
        return recipe._replace(classifier=Step("AutoRegressor"))
    if not _predicts_numbers(name):
        raise ValueError(
            f"The recipe {name!r} learns from classes, so it cannot predict a number. Choose from "
            f"{', '.join(filter(_predicts_numbers, RECIPES))} and auto, or name a network."
        )
    features = recipe.features
    if features is not None and features.kind == "PretrainedFeatures":
        # On the solar cells' training images, statistics gave a lower error than the mean.
        features = Step(features.kind, **{"pooling": "statistics"} | features.parameters)
    return recipe._replace(features=features, classifier=_RIDGE)


def _runnable(names: Iterable[str], target: TargetKind) -> list[str]:
    """The recipes that can predict this target. For a number, the two on pixels are the same."""
    if target != "number":
        return list(names)
    return [name for name in names if _predicts_numbers(name) and name != "pixels-svm"]


def _step_names(parts: list[str]) -> list[str]:
    """Names for a union. scikit-learn reserves "__", and a model file must hold no folder."""
    names = [re.sub("_+", "_", Path(part).name).strip("_") for part in parts]
    return [it if names.count(it) == 1 else f"{it}-{n}" for n, it in enumerate(names, 1)]


def _estimator(step: Step) -> BaseEstimator:
    package = "skvision.classifiers" if step is _RIDGE else "skvision"
    kind = getattr(importlib.import_module(package), step.kind)
    inner = {key: _estimator(it) for key, it in step.parameters.items() if isinstance(it, Step)}
    return kind(**step.parameters | inner)


def _block(name: str, recipe: Recipe) -> Pipeline:
    """A recipe's features, centred and of unit length, so that none dominates a union."""
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer, StandardScaler

    if name == "auto":
        raise ValueError(
            "The recipe 'auto' cannot be joined with others, as it tries joins itself."
        )
    features = _estimator(recipe.features or recipe.classifier)
    if name == "polar":
        features.set_params(invariant=True)
    return make_pipeline(features, StandardScaler(with_std=False), Normalizer())


def make_recipe(name: str, *, target: TargetKind = "class", random_state: Seed = 0) -> Pipeline:
    """Return a ready-made pipeline, whose settings adapt to the training images.

    Parameters
    ----------
    name : str
        One of "pixels-softmax", "pixels-svm", "polar", "bovw", "vlad", "fisher", "patches",
        "mlp", "cnn", "cnn-features", "pretrained" (ResNet-18), "dinov2", "dinov2-regions",
        "dinov2-words" and "fine-tuned". "+" joins the features of several under one linear
        classifier, as in "bovw+patches". "auto" is an `AutoClassifier`, which chooses among them.
        Any `model` of `PretrainedFeatures` is a recipe too, such as "net.onnx" or
        "timm/mobilenetv3_small_100.lamb_in1k".
    target : {"class", "labels", "number"}, default="class"
        What `y` holds. The recipes for one class also take an indicator matrix of several labels.
        For a number, scikit-learn's ``RidgeCV`` replaces the linear classifier, "auto" is an
        `AutoRegressor`, and the recipes that train a network or score regions are refused.
    random_state : int, RandomState or None, default=0
        The seed of every step.

    Returns
    -------
    Pipeline
        The step "classifier" (for a number, "regressor"), after a step "features" unless it takes
        the images itself.

    Examples
    --------
    >>> from skvision import make_recipe
    >>> make_recipe("bovw").set_params(features__n_words=200)["features"].n_words
    200
    """
    from sklearn.pipeline import FeatureUnion, Pipeline

    from skvision._runtime.targets import TARGET_KINDS
    from skvision._runtime.validation import check_choice

    check_choice("target", target, TARGET_KINDS)
    lookup, role, head = _lookup, "classifier", HEAD
    if target == "number":
        lookup, role, head = _for_number, "regressor", _RIDGE
    parts = split_names(str(name), "+")
    if len(parts) > 1:
        blocks = {part: _block(part, lookup(part)) for part in parts}
        union = FeatureUnion(list(zip(_step_names(list(blocks)), blocks.values(), strict=True)))
        steps = [("features", union), (role, _estimator(head))]
    else:
        recipe = lookup(parts[0])
        roles = {"features": recipe.features, role: recipe.classifier}
        steps = [(role, _estimator(step)) for role, step in roles.items() if step]
    return set_everywhere(Pipeline(steps), "random_state", random_state)


def set_everywhere(model: BaseEstimator, name: str, value: object) -> BaseEstimator:
    """Set a parameter in every step that has it."""
    keys = [key for key in model.get_params() if key.rpartition("__")[2] == name]
    return model.set_params(**dict.fromkeys(keys, value))


def full_name(model: BaseEstimator, name: str) -> str:
    """Expand a parameter's short name, such as "n_words", to its path in a pipeline."""
    known = list(model.get_params())
    if name in known:
        return name
    found = [key for key in known if key.endswith(f"__{name}")]
    if not found:
        short = sorted({key.rpartition("__")[2] for key in known if "__" in key})
        raise ValueError(f"This model has no parameter {name!r}. It has: {', '.join(short)}.")
    if len(found) > 1:
        raise ValueError(f"{name!r} could mean {first_few(found, 4)}. Give the full name.")
    return str(found[0])


def _are_photos(X: ImageBatch) -> bool:
    from skvision.images import as_images, typical_size

    return min(typical_size(as_images(X).survey())) >= 64


def _suits_pretrained(X: ImageBatch) -> bool:
    return bool(find_spec("huggingface_hub") and find_spec("safetensors")) and _are_photos(X)


def default_recipes(X: ImageBatch, target: TargetKind = "class") -> list[str]:
    """What `compare` runs if no model is named. On photos, weak models would hide real gaps."""
    if not _are_photos(X):
        return _runnable(_FOR_SMALL_IMAGES.split(","), target)
    pretrained = ["pretrained", "dinov2", "dinov2-regions"] if _suits_pretrained(X) else []
    return _runnable(["pixels-softmax", "bovw", "fisher", "cnn", *pretrained], target)


def listed_recipes(names: Iterable[str], target: TargetKind = "class") -> list[str]:
    """Each of these names once, with "all" replaced by every recipe that can run, but "auto"."""
    every = _runnable((name for name in RECIPES if name != "auto"), target)
    lists = (every if name == "all" else [name] for name in map(str.strip, names))
    return list(dict.fromkeys(name for names in lists for name in names))


def auto_recipes(images: Array, target: TargetKind = "class") -> list[str]:
    """The recipes that may win on such images. The likeliest comes first, and wins a tie."""
    if images.ndim == 2:  # rows of features, which are not images
        return ["pixels-softmax"]
    names = ["fisher", "cnn", "bovw", "patches", "pixels-softmax"]
    if _suits_pretrained(images):
        names = ["dinov2-regions", "dinov2", "pretrained", *names, LAST_RESORT]
    return _runnable(names, target)
