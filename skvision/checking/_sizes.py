"""Whether the images' sizes predict their classes, as when each class has its own source."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from skvision._runtime.targets import TargetKind
from skvision._runtime.types import Array
from skvision.checking._targets import FORMS
from skvision.images import READ_ERRORS, ImageBatch, as_images

_MOST_FITTED = 20_000
_MOST_HEADERS = 3000


def size_accuracy(sizes: Array, labels: ArrayLike) -> float:
    """The balanced accuracy of a tree that sees only (n, 2) heights and widths."""
    classes, codes = np.unique(np.asarray(labels).astype(str), return_inverse=True)
    if len(codes) < 10 or len(np.unique(sizes, axis=0)) == 1:
        return 1 / max(1, len(classes))
    rows = np.random.default_rng(0).permutation(len(codes))[:_MOST_FITTED]
    features = np.column_stack([sizes, sizes[:, 0] / sizes[:, 1]])[rows]
    tree = DecisionTreeClassifier(min_samples_leaf=2, class_weight="balanced", random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of tiny classes
        guesses = cross_val_predict(tree, features, codes[rows], cv=KFold(5))
        return float(balanced_accuracy_score(codes[rows], guesses))


def describe_size_accuracy(
    accuracy: float, n_classes: int, n_images: int, kind: TargetKind
) -> str | None:
    """A warning, if the accuracy is far enough above chance to matter and to be significant."""
    chance = 1 / n_classes
    if accuracy <= chance + max(0.1 * (1 - chance), 3 * (chance / n_images) ** 0.5):
        return None
    stratum = FORMS[kind].stratum
    return (
        f"Image size alone predicts the {stratum} with {accuracy:.0%} balanced accuracy "
        f"(chance: {chance:.0%}). A model may learn where an image came from, not what it shows."
    )


def size_warning(X: ImageBatch, y: ArrayLike, kind: TargetKind = "class") -> str | None:
    """The warning that image size predicts the strata `y`, if a sample of headers shows it."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "buif":  # all of one size
        return None
    images, all_labels = as_images(X), np.ravel(y)
    sizes, labels = [], []
    for index in np.random.default_rng(0).permutation(len(images))[:_MOST_HEADERS]:
        try:
            header = images.header(index)
        except READ_ERRORS:
            continue  # whoever decodes the file will report it
        sizes.append((header.height, header.width))
        labels.append(all_labels[index])
    if not labels:
        return None
    accuracy = size_accuracy(np.array(sizes), labels)
    return describe_size_accuracy(accuracy, len(set(labels)), len(labels), kind)
