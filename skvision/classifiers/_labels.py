"""Labels, their weights, and the splits of an inner validation.

Once encoded, `y` is each sample's class index (n,), or an indicator matrix (n, n_labels).
"""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skvision._runtime.targets import check_indicators, has_several_columns, rarest_label
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision._runtime.validation import check_choice, check_number, refuse_missing

ClassWeight: TypeAlias = Mapping[Any, float] | Literal["balanced"] | None


def check_labels(y: ArrayLike | None, count: int, name: str = "y") -> Array:
    """Return one class label for each of `count` samples."""
    if y is None:
        raise ValueError(
            f"The classifier requires {name} to be passed, but the target {name} is None."
        )
    refuse_missing(y, name)
    y = np.asarray(y)
    y = y.astype(object) if y.dtype.kind == "T" else y  # model files cannot hold StringDType
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(
            f"{name} should be a 1d array of labels; got shape {np.shape(y)}. For one-hot rows, "
            f"pass {name}.argmax(axis=1)."
        )
    labels: Array = column_or_1d(y, warn=True)
    if len(labels) != count:
        raise ValueError(
            f"Found inconsistent numbers of samples: {count} samples, but {len(labels)} in {name}."
        )
    if labels.dtype == object and len({isinstance(label, str) for label in labels}) > 1:
        index = next(i for i, label in enumerate(labels) if not isinstance(label, str))
        raise ValueError(
            f"{name}[{index}] is {labels[index]!r} among text labels. Label it or drop it."
        )
    assert_all_finite(labels, input_name=name)
    check_classification_targets(labels)
    return labels


def check_target(y: ArrayLike | None, count: int, name: str = "y") -> Array:
    """Return a class label for each of `count` samples, or an indicator matrix."""
    if y is not None and has_several_columns(y):
        return check_indicators(y, count, name)
    return check_labels(y.toarray() if sparse.issparse(y) else y, count, name)  # type: ignore[union-attr]


def check_groups(groups: ArrayLike | None, count: int) -> Array | None:
    """Return the name of each sample's group, as text."""
    if groups is not None and np.shape(groups) != (count,):
        raise ValueError(f"groups must have shape {(count,)}; got {np.shape(groups)}.")
    return None if groups is None else np.asarray(groups, str)


def classes_of(labels: Array, listed: ArrayLike | None = None) -> Array:
    """The sorted classes, which are `listed` or found; for an indicator matrix, its columns."""
    if labels.ndim == 2:
        return np.arange(labels.shape[1])
    classes = np.unique(labels if listed is None else listed)
    if len(classes) < 2:
        raise ValueError(f"A classifier needs two classes, but y has one class: {labels[0]}.")
    return classes


def encode(labels: Array, classes: Array, name: str = "y") -> Array:
    """Return the index in `classes` of each label. An indicator matrix stays as it is."""
    if labels.ndim == 2:
        return labels
    found, inverse = np.unique(labels, return_inverse=True)
    index = {label: position for position, label in enumerate(classes.tolist())}
    unknown = [label for label in found.tolist() if label not in index]
    if unknown:
        raise ValueError(f"{name} has labels that are not among the classes: {first_few(unknown)}.")
    return np.array([index[label] for label in found.tolist()])[inverse]


def indicators(y: Array, n_classes: int) -> Array:
    """Encoded labels as floats (n, n_classes), with 1 for each sample's class or labels."""
    return np.eye(n_classes)[y] if y.ndim == 1 else y.astype(float)


def class_mass(y: Array, weight: Array, n_classes: int, label_weight: Array | None) -> Array:
    """The total weight of each class; or of each label's absence and presence, (2, n_labels)."""
    if label_weight is None:
        return np.bincount(y, weight, n_classes)
    return label_weight * [weight @ (1 - y), weight @ y]


def sample_weights(
    y: Array, classes: Array, sample_weight: ArrayLike | None, class_weight: ClassWeight
) -> Array:
    """Multiply the two kinds of weights. For several labels, see `label_weights` too."""
    weight = np.ones(len(y))
    if isinstance(sample_weight, int | float):
        check_number("sample_weight", float(sample_weight))
        weight *= sample_weight
    elif sample_weight is not None:
        weight = check_array(
            sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight"
        )
        if weight.shape != (len(y),):
            raise ValueError(f"sample_weight must have shape {(len(y),)}; got {weight.shape}.")
    if isinstance(class_weight, dict):
        for label, value in class_weight.items():
            number = int(value) if isinstance(value, bool | np.bool_) else value
            check_number(f"class_weight[{label!r}]", number)
        if class_weight:
            encode(np.array(list(class_weight)), classes, "class_weight")
    else:
        check_choice("class_weight (unless a dict)", class_weight, ("balanced", None))
    if y.ndim == 1 and isinstance(class_weight, dict):
        weight = weight * np.array([class_weight.get(label, 1) for label in classes.tolist()])[y]
    elif y.ndim == 1 and class_weight:
        totals = np.bincount(y, weight)
        weight = weight * totals.mean() / np.where(totals > 0, totals, 1)[y]
    if not (weight >= 0).all() or not weight.any():
        raise ValueError("sample_weight and class_weight must not be negative, nor all be zero.")
    return weight


def label_weights(y: Array, weight: Array, class_weight: ClassWeight) -> Array | None:
    """For an indicator matrix, the weights of each label's absence and presence: (2, n_labels)."""
    if y.ndim == 1:
        return None
    factors = np.ones((2, y.shape[1]))
    if isinstance(class_weight, dict):
        factors[1] = [class_weight.get(label, 1) for label in range(y.shape[1])]
    elif class_weight:
        mass = class_mass(y, weight, y.shape[1], factors)
        np.divide(mass.mean(axis=0), mass, out=factors, where=mass.all(axis=0))
    return factors


def _ranks(y: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Shuffle within classes. Return each sample's rank overall and in its class, and its size."""
    order = np.lexsort((rng.random(len(y)), y))
    overall, sizes = np.argsort(order), np.bincount(y)
    return overall, overall - (np.cumsum(sizes) - sizes)[y], sizes[y]


def _by_group(y: Array, groups: Array | None) -> tuple[Array, Array]:
    """The rarest class or label of each group, and the index of each sample's group."""
    y = y if y.ndim == 1 else rarest_label(y) + 1
    if groups is None:
        return y, np.arange(len(y))
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    codes = np.argsort(np.argsort(first))[codes]  # so that the groups' names decide nothing
    by_rarity = np.argsort(np.bincount(y)[y], kind="stable")
    return y[by_rarity][np.unique(codes[by_rarity], return_index=True)[1]], codes


def hold_out(
    y: Array, fraction: float, rng: np.random.Generator, groups: Array | None = None
) -> Array:
    """Mark a share of each class's groups for validation: at least one, but never all."""
    strata, group = _by_group(y, groups)
    _, within, size = _ranks(strata, rng)
    return (within < np.minimum(np.maximum(np.rint(size * fraction), 1), size - 1))[group]


def inner_folds(y: Array, rng: np.random.Generator, groups: Array | None = None) -> list[Array]:
    """Mark three stratified validation folds. A class's only group is in no validation fold."""
    strata, group = _by_group(y, groups)
    overall, _, size = _ranks(strata, rng)
    folds = [(overall % 3 == fold) & (size > 1) for fold in range(3)]
    return [fold[group] for fold in folds if fold.any()]
