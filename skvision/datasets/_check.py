"""Looking a data set over for what would spoil an experiment."""

import hashlib
import os
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from skvision._runtime.text import printable, table
from skvision._runtime.threads import Team
from skvision._runtime.types import Array
from skvision.images import as_images, decode, is_path, read_header

_LISTED = 20


class Duplicate(NamedTuple):
    """Images with the same pixels."""

    names: list[str]
    labels: list[Any]
    crosses_split: bool


@dataclass(frozen=True, repr=False)
class DataCheck:
    """What `check_dataset` found. It prints as a report.

    Attributes
    ----------
    class_counts : dict
        For each label, the number of its images in each part.
    sizes, modes : collections.Counter
        Of (height, width), and of Pillow's modes or the arrays' dtypes.
    unreadable : list of str
        A message for each file that cannot be decoded.
    duplicates : list of named tuples
        ``names``, ``labels`` and ``crosses_split`` of each set of identical images.
    size_accuracy : float
        The mean per-class accuracy of a decision tree that sees only heights and widths.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision.datasets import check_dataset
    >>> check_dataset(np.zeros((2, 8, 8)), ["a", "b"]).duplicates[0].labels
    ['a', 'b']
    """

    class_counts: dict[Any, list[int]]
    sizes: Counter[tuple[int, int]]
    modes: Counter[str]
    unreadable: list[str]
    duplicates: list[Duplicate]
    size_accuracy: float

    def __repr__(self) -> str:
        counts = np.array(list(self.class_counts.values()))
        parts = ["train", "test"] if counts.shape[1] == 2 else ["images"]
        rows = ([label, *numbers] for label, numbers in self.class_counts.items())
        sizes = ", ".join(f"{h}x{w} ({n})" for (h, w), n in self.sizes.most_common(4))
        crossing = sum(found.crosses_split for found in self.duplicates)
        mixed = sum(len(set(found.labels)) > 1 for found in self.duplicates)
        kind = "pairs" if all(len(found.names) == 2 for found in self.duplicates) else "sets"
        lines = [
            f"{counts.sum():,} images in {len(counts)} classes\n",
            table([["class", *parts], *rows]),
            f"\nSizes (height x width): {len(self.sizes)} different; most often {sizes}",
            "Modes: " + ", ".join(f"{mode} ({n})" for mode, n in self.modes.most_common()),
            f"Unreadable files: {len(self.unreadable)}",
            *(f"  {printable(problem)}" for problem in self.unreadable),
            f"Duplicates: {len(self.duplicates)} identical {kind}, {crossing} across the split, "
            f"{mixed} with more than one label",
        ]
        for names, labels, crosses in self.duplicates[:_LISTED]:
            marks = "[two labels] " * (len(set(labels)) > 1) + "[across the split] " * crosses
            lines.append(f"  {marks}{printable(' = '.join(names[:5]))}")
        if len(self.duplicates) > _LISTED:
            lines.append(f"  and {len(self.duplicates) - _LISTED} more")
        chance = 1 / len(counts)
        if self.size_accuracy > chance + max(
            0.1 * (1 - chance), 3 * (chance / counts.sum()) ** 0.5
        ):
            lines.append(
                f"Warning: image size alone predicts the class with {self.size_accuracy:.0%} mean "
                f"per-class accuracy (chance: {chance:.0%}). A model may learn the source, "
                "not the subject."
            )
        return "\n".join(lines)


def _inspect(item: Any) -> tuple[Any, ...] | str:
    """An image's hash, size and mode, or why it cannot be read."""
    try:
        is_array = isinstance(item, np.ndarray)
        pixels = item if is_array else np.atleast_3d(decode(item, lambda *size: size)[0])
        mode = f"{item.dtype} x {item.shape[2]}" if is_array else read_header(item).mode
    except (ValueError, OSError, ImportError) as error:
        return str(error)
    return (
        (hashlib.sha256(np.ascontiguousarray(pixels).data).digest(), pixels.shape),
        pixels.shape[:2],
        mode,
    )


def _size_accuracy(sizes: Array, codes: Array) -> float:
    if len(codes) < 10 or len(np.unique(sizes, axis=0)) == 1:
        return 1 / max(1, len(set(codes)))
    rows = np.random.default_rng(0).permutation(len(codes))[:20_000]
    features = np.column_stack([sizes, sizes[:, 0] / sizes[:, 1]])[rows]
    tree = DecisionTreeClassifier(min_samples_leaf=2, class_weight="balanced", random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of tiny classes
        guesses = cross_val_predict(tree, features, codes[rows], cv=KFold(5))
    return float(balanced_accuracy_score(codes[rows], guesses))


def check_dataset(X: Any, y: Any, *, test: Any = None, n_jobs: int | None = None) -> DataCheck:
    """Decode every image, and look for unreadable files, duplicates and telltale sizes.

    Parameters
    ----------
    X : n_images images
        In any form.
    y : array-like of shape (n_images,)
        Their labels.
    test : (X, y), optional
        A test set, to find the images that both parts hold.
    n_jobs : int, optional
        Threads; by default this process's share of the machine.

    Returns
    -------
    DataCheck

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision.datasets import check_dataset
    >>> digits = load_digits()
    >>> check_dataset(digits.images, digits.target).sizes
    Counter({(8, 8): 1797})
    """
    parts = [(X, y)] if test is None else [(X, y), test]
    counts: dict[Any, list[int]] = defaultdict(lambda: [0] * len(parts))
    copies, unreadable, readable = defaultdict(list), [], []
    for part, (batch, labels) in enumerate(parts):
        items = as_images(batch).items
        if np.shape(labels) != (len(items),):
            raise ValueError(
                f"There are {len(items)} images, but labels of shape {np.shape(labels)}."
            )
        with Team(n_jobs) as team:
            results = team.map(_inspect, list(items))
        for index, (label, result) in enumerate(
            zip(np.asarray(labels).tolist(), results, strict=True)
        ):
            counts[label][part] += 1
            if isinstance(result, str):
                unreadable.append(result)
                continue
            number = f"{'test ' * part}image {index}"
            copies[result[0]].append(
                (os.fspath(items[index]) if is_path(items[index]) else number, label, part)
            )
            readable.append((*result[1:], str(label)))
    duplicates = [
        Duplicate(
            [name for name, _, _ in same],
            [label for _, label, _ in same],
            same[0][2] != same[-1][2],
        )
        for same in copies.values()
        if len(same) > 1
    ]
    duplicates.sort(key=lambda found: (len(set(found.labels)) == 1, not found.crosses_split))
    sizes, modes, names = zip(*readable, strict=True) if readable else ((), (), ())
    accuracy = _size_accuracy(np.array(sizes), np.unique(names, return_inverse=True)[1])
    return DataCheck(
        dict(sorted(counts.items())),
        Counter(sizes),
        Counter(modes),
        unreadable,
        duplicates,
        accuracy,
    )
