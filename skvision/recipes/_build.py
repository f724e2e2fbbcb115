"""From a recipe's name to its pipeline. The slow imports wait until one is made."""

from __future__ import annotations

import importlib
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from skvision._runtime.text import first_few
from skvision.recipes._table import HEAD, LAST_RESORT, RECIPES, SUBSTITUTES, Recipe, Step, recipe_of

if TYPE_CHECKING:
    from collections.abc import Iterable

    from sklearn.base import BaseEstimator
    from sklearn.pipeline import Pipeline

    from skvision._runtime.types import Array, Seed
    from skvision.images import ImageBatch

_FOR_SMALL_IMAGES = "pixels-softmax,pixels-svm,polar,bovw,fisher,mlp,cnn,cnn-features"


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


def _is_one_path(pieces: list[str]) -> bool:
    """Whether names and the separators between them spell a path, and are no names themselves."""

    def exists(name: str) -> bool:
        return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111 (any text is allowed)

    if not exists("".join(pieces).strip()):
        return False
    from skvision.backbones import BACKBONES

    return not all(it in RECIPES | BACKBONES or exists(it) for it in map(str.strip, pieces[::2]))


def split_names(text: str, separator: str) -> list[str]:
    """Split a list at "," or a join at "+", but not within the path of a network."""
    pieces, names = re.split("([+,])", text), [""]
    while pieces:
        count = next((n for n in range(len(pieces), 1, -2) if _is_one_path(pieces[:n])), 1)
        if pieces[count : count + 1] == [separator]:
            names[-1] += "".join(pieces[:count])
            names.append("")
        else:
            names[-1] += "".join(pieces[: count + 1])
        del pieces[: count + 1]
    return [name.strip() for name in names]


def _step_names(parts: list[str]) -> list[str]:
    """Names for a union. scikit-learn reserves "__", and a model file must hold no folder."""
    names = [re.sub("_+", "_", Path(part).name).strip("_") for part in parts]
    return [it if names.count(it) == 1 else f"{it}-{n}" for n, it in enumerate(names, 1)]


def _estimator(step: Step) -> BaseEstimator:
    kind = getattr(importlib.import_module("skvision"), step.kind)
    inner = {key: _estimator(it) for key, it in step.parameters.items() if isinstance(it, Step)}
    return kind(**step.parameters | inner)


def _block(name: str) -> Pipeline:
    """A recipe's features, centred and of unit length, so that none drowns another in a union."""
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer, StandardScaler

    if name == "auto":
        raise ValueError("The recipe 'auto' cannot be joined with others: it tries joins itself.")
    recipe = _lookup(name)
    features = _estimator(recipe.features or recipe.classifier)
    if name == "polar":
        features.set_params(invariant=True)
    return make_pipeline(features, StandardScaler(with_std=False), Normalizer())


def make_recipe(name: str, *, random_state: Seed = 0) -> Pipeline:
    """Return a pipeline that adapts to the images it is fitted on.

    Parameters
    ----------
    name : str
        One of "pixels-softmax", "pixels-svm", "polar", "bovw", "vlad", "fisher", "patches",
        "mlp", "cnn", "cnn-features", "pretrained" (ResNet-18), "dinov2", "dinov2-regions",
        "dinov2-words" and "fine-tuned". "+" joins the features of several under one linear
        classifier, as in "bovw+patches". "auto" is an `AutoClassifier`, which chooses among them.
        Any `model` of `PretrainedFeatures` is a recipe too, such as "net.onnx" or
        "timm/mobilenetv3_small_100.lamb_in1k".
    random_state : int, RandomState or None, default=0
        Given to every step.

    Returns
    -------
    Pipeline
        The step "classifier", after a step "features" unless it takes the images itself.

    Examples
    --------
    >>> from skvision import make_recipe
    >>> make_recipe("bovw").set_params(features__n_words=200)["features"].n_words
    200
    """
    from sklearn.pipeline import FeatureUnion, Pipeline

    parts = split_names(str(name), "+")
    if len(parts) > 1:
        parts = list(dict.fromkeys(parts))
        union = FeatureUnion(list(zip(_step_names(parts), map(_block, parts), strict=True)))
        steps = [("features", union), ("classifier", _estimator(HEAD))]
    else:
        recipe = _lookup(parts[0])
        roles = {"features": recipe.features, "classifier": recipe.classifier}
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


def default_recipes(X: ImageBatch) -> list[str]:
    """What `compare` runs if no model is named. On photos, weak rivals would hide real gaps."""
    if not _are_photos(X):
        return _FOR_SMALL_IMAGES.split(",")
    names = ["pixels-softmax", "bovw", "fisher", "cnn"]
    return [*names, "pretrained", "dinov2", "dinov2-regions"] if _suits_pretrained(X) else names


def listed_recipes(names: Iterable[str]) -> list[str]:
    """Each of these names once, with "all" replaced by every recipe but "auto"."""
    every = [name for name in RECIPES if name != "auto"]
    lists = (every if name == "all" else [name] for name in map(str.strip, names))
    return list(dict.fromkeys(name for names in lists for name in names))


def auto_recipes(pictures: Array) -> list[str]:
    """The recipes that may win on such images, the likeliest first: it wins a tie."""
    if pictures.ndim == 2:  # rows that are no images
        return ["pixels-softmax"]
    plain = ["fisher", "cnn", "bovw", "patches", "pixels-softmax"]
    if not _suits_pretrained(pictures):
        return plain
    return ["dinov2-regions", "dinov2", "pretrained", *plain, LAST_RESORT]
