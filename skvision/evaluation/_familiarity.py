"""Whether an image is like the training set, from a summary of bounded size.

The measure is the cosine to the nearest training image, in centred features. Its rank among the
same figure for held-out training images is a p-value.
"""

from typing import TypedDict

import numpy as np
from scipy import sparse, stats
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize

from skvision._runtime.types import Array, Rows
from skvision.classifiers import CNNClassifier

MOST_REFERENCES = 2000
_MOST_DIMENSIONS = 1024
_SAME = 0.9995  # a cosine above this is a copy's, up to the rounding of the references
_BLOCK = 2048
UNFAMILIAR = 0.05


class References(TypedDict):
    """Some training images' features."""

    mean: Array  # (d,), after any folding
    directions: Array  # int8 (n, d): centred, with the largest entry at 127
    buckets: Array | None  # for each original feature, where it is added, and with which sign
    signs: Array | None


class Summary(TypedDict):
    """All that a model keeps to judge familiarity."""

    references: References
    held_out: Array  # the sorted cosines of training images that were not among the references


def features_and_head(model: BaseEstimator, X: Rows) -> tuple[Rows, BaseEstimator]:
    """The data as the last step of a fitted pipeline or search sees it, and that step."""
    if type(model) is Pipeline:
        return features_and_head(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if hasattr(model, "best_estimator_"):
        return features_and_head(model.best_estimator_, X)
    if hasattr(model, "comparison_"):  # an AutoClassifier
        return features_and_head(model.estimator_, X)
    return X, model


def as_vectors(head: BaseEstimator, X: Rows) -> "Rows | None":
    """What a classifier decides from, as a matrix; None if that is not known."""
    if isinstance(head, CNNClassifier):
        return head.transform(X)
    if sparse.issparse(X):
        return sparse.csr_array(X)
    try:
        matrix = np.asarray(X, np.float32)
    except (ValueError, TypeError):  # paths or text, which the classifier reads in its own way
        return None
    return matrix.reshape(len(matrix), -1) if np.isfinite(matrix).all() else None


def _folded(vectors: Rows, buckets: Array | None, signs: Array | None) -> Array:
    """Add long vectors' entries into fewer, with random signs. Cosines stay about the same."""
    if buckets is not None:
        entries = np.arange(len(buckets)), buckets
        vectors = vectors @ sparse.csr_array((signs, entries), (len(buckets), _MOST_DIMENSIONS))
    return vectors.toarray() if isinstance(vectors, sparse.sparray) else np.asarray(vectors)


def make_references(vectors: Rows, seed: int) -> References:
    """Summarise features (n, n_features)."""
    width, buckets, signs = np.shape(vectors)[1], None, None
    if width > _MOST_DIMENSIONS:
        rng = np.random.default_rng(seed)
        buckets = (rng.permutation(width) % _MOST_DIMENSIONS).astype(np.int16)
        signs = rng.choice(np.array([-1, 1], np.int8), width)
    rows = _folded(vectors, buckets, signs).astype(np.float32)
    mean = rows.mean(axis=0)
    directions = np.rint(127 * normalize(rows - mean, norm="max")).astype(np.int8)
    return References(mean=mean, directions=directions, buckets=buckets, signs=signs)


def nearest_cosines(references: References, vectors: Rows, skip_copies: bool = False) -> Array:
    """Each vector's cosine (n,) to the nearest reference."""
    known = normalize(references["directions"].astype(np.float32))
    rows = _folded(vectors, references["buckets"], references["signs"]) - references["mean"]
    found = []
    for start in range(0, len(rows), _BLOCK):
        cosines = normalize(rows[start : start + _BLOCK]) @ known.T
        if skip_copies:
            cosines[cosines > _SAME] = -1
        found.append(cosines.max(axis=1))
    return np.concatenate(found)


def p_values(summary: Summary, vectors: Rows) -> Array:
    """The share of held-out training images that were no nearer to a reference than these are."""
    cosines = nearest_cosines(summary["references"], vectors)
    no_nearer = np.searchsorted(summary["held_out"], cosines, side="right")
    return (no_nearer + 1) / (len(summary["held_out"]) + 1)


def lowest_p_value(summary: Summary) -> float:
    """What an image gets that is farther away than all held-out ones."""
    return 1 / (len(summary["held_out"]) + 1)


def unfamiliar_batch(familiarity: Array) -> str | None:
    """A warning, if a third of these images are unfamiliar and chance does not explain it."""
    count, flagged = len(familiarity), int(np.sum(familiarity < UNFAMILIAR))
    if flagged < count / 3 or stats.binom.sf(flagged - 1, count, UNFAMILIAR) > 0.001:
        return None
    return (
        f"{flagged:,} of these {count:,} images are unlike the training images, where "
        f"{UNFAMILIAR:.0%} would be usual. Their labels and confidences may be far off. Did the "
        "camera, the source or the subject change?"
    )
