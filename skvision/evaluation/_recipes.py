"""Ready pipelines, by name."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from skvision._runtime.text import first_few
from skvision._runtime.types import Seed
from skvision.classifiers import CNNClassifier, LinearClassifier, MLPClassifier
from skvision.features import (
    VLAD,
    BagOfVisualWords,
    FisherVector,
    Patches,
    PolarWarp,
    PretrainedFeatures,
    RawPixels,
)
from skvision.images import as_images, typical_size


def _pixels() -> RawPixels:
    return RawPixels(size="auto")


def _cnn() -> CNNClassifier:
    return CNNClassifier(size="auto", augment="auto", remove_prior=True)


def _softmax() -> LinearClassifier:
    return LinearClassifier(alpha="auto", remove_prior=True)


def _svm() -> LinearClassifier:
    return LinearClassifier("hinge", alpha="auto", remove_prior=True)


def _head() -> LinearClassifier:
    # On many features from few images, this loss leads the softmax by up to four points.
    return LinearClassifier("squared_hinge", alpha="auto", remove_prior=True)


def _patches() -> BagOfVisualWords:
    return BagOfVisualWords(Patches(), 600, 2, assignment="triangle", pooling="max")


# For each name, what makes its features and what makes its classifier.
_RECIPES: dict[str, tuple[Callable[[], Any] | None, Callable[[], Any]]] = {
    "pixels-softmax": (_pixels, _softmax),
    "pixels-svm": (_pixels, _svm),
    "polar": (lambda: PolarWarp(size="auto"), _softmax),
    "bovw": (lambda: BagOfVisualWords(pca_dims=64), _head),
    "vlad": (VLAD, _head),
    "fisher": (lambda: FisherVector(add_color=True), _head),
    "patches": (_patches, _head),
    "mlp": (_pixels, lambda: MLPClassifier(remove_prior=True)),
    "cnn": (None, _cnn),
    "cnn-features": (_cnn, _head),
    "pretrained": (PretrainedFeatures, _head),
}


def _lookup(name: str) -> tuple[Callable[[], Any] | None, Callable[[], Any]]:
    if name not in _RECIPES:
        raise ValueError(
            f"There is no recipe {name!r}. Choose from {', '.join(_RECIPES)}, or join some "
            "with '+'."
        )
    return _RECIPES[name]


def _block(name: str) -> Pipeline:
    """A recipe's features, centred and of unit length, so that none drowns another in a union."""
    features = (_lookup(name)[0] or _cnn)()
    if name == "polar":
        features.set_params(invariant=True)
    return make_pipeline(features, StandardScaler(with_std=False), Normalizer())


def make_recipe(name: str, *, random_state: Seed = 0) -> Pipeline:
    """Return a pipeline that adapts to the images it is fitted on.

    Parameters
    ----------
    name : str
        One of "pixels-softmax", "pixels-svm", "polar", "bovw", "vlad", "fisher", "patches",
        "mlp", "cnn", "cnn-features" and "pretrained". "+" joins the features of several under one
        linear classifier, as in "bovw+patches".
    random_state : int, RandomState or None, default=0
        Given to every step.

    Returns
    -------
    Pipeline
        The step "features", unless the recipe is "cnn", and the step "classifier".

    Examples
    --------
    >>> from skvision import make_recipe
    >>> make_recipe("bovw").set_params(features__n_words=200)["features"]
    BagOfVisualWords(n_words=200, pca_dims=64, random_state=0)
    """
    parts = [part.strip() for part in str(name).split("+")]
    if len(parts) > 1:
        union = FeatureUnion([(part, _block(part)) for part in dict.fromkeys(parts)])
        steps = [("features", union), ("classifier", _head())]
    else:
        makers = zip(("features", "classifier"), _lookup(parts[0]), strict=True)
        steps = [(step, make()) for step, make in makers if make]
    return set_everywhere(Pipeline(steps), "random_state", random_state)


def set_everywhere(model: Any, name: str, value: Any) -> Any:
    """Set a parameter in every step that has it."""
    keys = [key for key in model.get_params() if key.rpartition("__")[2] == name]
    return model.set_params(**dict.fromkeys(keys, value))


def full_name(model: Any, name: str) -> str:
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


def default_recipes(X: Any) -> list[str]:
    """What `compare` runs when it is not told."""
    names = [
        "pixels-softmax",
        "pixels-svm",
        "polar",
        "bovw",
        "fisher",
        "mlp",
        "cnn",
        "cnn-features",
    ]
    installed = find_spec("huggingface_hub") and find_spec("safetensors")
    large = installed and min(typical_size(as_images(X).survey())) >= 64
    return [*names, "pretrained"] if large else names
