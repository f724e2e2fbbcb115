"""Whether an image is like the training set, from a summary of bounded size.

An image's features are measured against those of some training images, the references, in two ways:

- the distance to the nearest reference, which finds what lies between or beyond the known images;
- the Mahalanobis distance of their direction, which finds what varies as no reference does.

Each is blind to something. A network maps many strange images close to the centre of its features,
and a new class may vary just as the known ones do. So both are put on the scale of held-out
training images, and the larger counts. Its rank among theirs is a p-value.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse, stats
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import normalize
from sklearn.utils import _safe_indexing, gen_batches
from sklearn.utils.extmath import randomized_svd

from skvision._runtime.parallel.threads import Team
from skvision._runtime.pipelines import leading_steps
from skvision._runtime.types import Array, Rows
from skvision.classifiers import ImageNetwork, RegionClassifier
from skvision.evaluation import Labelled, places_in_class
from skvision.inference._view import ModelView
from skvision.nn import ReLU

MOST_REFERENCES = 2000
_MOST_DIMENSIONS = 1024
_MOST_AXES = 128
_RIDGE = 0.1  # of the mean variance; added to each axis's, so that no axis has a variance of zero
_SAME = 1e-3  # of the features' spread; a distance below this is a copy's, up to rounding
_TINY = 1e-12
_MAPS_AT_ONCE = 64
_EARLY_WEIGHT = 2  # an early layer's statistics vary less than the last layer's features
UNFAMILIAR = 0.05
_FAR = 3  # deviations beyond the strangest held-out image
_ENOUGH_TO_RECOGNISE = 16  # features; with fewer, other images may round to the same


class References(TypedDict):
    """Some training images' features, with d entries after any folding."""

    buckets: Array | None  # for each original feature, where it is added, and with which sign
    signs: Array | None
    mean: Array  # (d,)
    rows: Array  # int8 (n, d): centred, with the largest entry of each at 127
    steps: Array  # (n, 1): the factor from each row's integers to its values
    mean_direction: Array  # (d,): the mean of the features at unit length
    axes: Array  # (k, d): their principal axes, shortened as `distances` needs them
    spreads: Array  # (2,): how far the features, and their directions, lie from their means


class Summary(TypedDict):
    """All that a model keeps to judge familiarity."""

    references: References
    usual: Array  # (2,): the median of each distance over held-out training images
    deviations: Array  # (2,): and its standard deviation
    held_out: Array  # their sorted `_strangeness`


def _early_statistics(cnn: ImageNetwork, X: Rows) -> list[Array]:
    """Each channel's mean and deviation after the second ReLU: (n, 2 * channels), if it has one.

    The last layers have learned to ignore all that does not tell the classes apart, such as
    another stain or another light. The first still see it.
    """
    names = [name for name, layer in cnn.layers_ if isinstance(layer, ReLU)][:2]
    if not names:
        return []
    parts = []
    for rows in gen_batches(len(X), _MAPS_AT_ONCE):
        maps = cnn.activations(_safe_indexing(X, rows), names[-1])
        maps = maps.reshape(len(maps), -1, maps.shape[-1])
        parts.append(np.hstack([maps.mean(axis=1), maps.std(axis=1)]))
    return [_EARLY_WEIGHT * np.vstack(parts)]


def as_vectors(view: ModelView, X: Rows, features: Rows) -> "Rows | None":
    """What a model decides from, as a matrix, given its `features` of X; None if not known."""
    head = view.head
    if isinstance(head, ImageNetwork):
        return np.hstack([head.transform(features), *_early_statistics(head, features)])
    if isinstance(head, RegionClassifier):
        return head.transform(features)
    if sparse.issparse(features):
        return sparse.csr_array(features)
    try:
        matrix = np.asarray(features, np.float32)
    except (ValueError, TypeError):  # paths or text, which the classifier reads in its own way
        return None
    if not np.isfinite(matrix).all():
        return None
    networks = [step for step in leading_steps(view.steps[0]) if isinstance(step, ImageNetwork)]
    early = [block for cnn in networks for block in _early_statistics(cnn, X)]
    matrix = matrix.reshape(len(matrix), -1)
    return np.hstack([matrix, *early]) if early else matrix


def _folded(vectors: Rows, buckets: Array | None, signs: Array | None) -> Array:
    """Add long vectors' entries into fewer, with random signs. Distances stay about the same."""
    if buckets is not None:
        entries = np.arange(len(buckets)), buckets
        vectors = vectors @ sparse.csr_array((signs, entries), (len(buckets), _MOST_DIMENSIONS))
    return np.asarray(vectors.toarray() if isinstance(vectors, sparse.sparray) else vectors, float)


def _spread(rows: Array) -> float:
    """The root mean square distance of rows from their mean."""
    return max(float(np.sqrt(rows.var(axis=0).sum())), _TINY)


def _to_nearest(rows: Array, known: Array) -> Array:
    """Each row's distance (n,) to the nearest known one."""
    with Team(1):  # the libraries' own threads would ignore the caller's allowance
        return pairwise_distances_argmin_min(rows, known)[1]


def make_references(vectors: Rows, seed: int, held_out: "Rows | None" = None) -> References:
    """Summarise features (n, n_features), without those that are copies of `held_out` ones."""
    width, buckets, signs = np.shape(vectors)[1], None, None
    if width > _MOST_DIMENSIONS:
        rng = np.random.default_rng(seed)
        buckets = (rng.permutation(width) % _MOST_DIMENSIONS).astype(np.int16)
        signs = np.asarray(rng.choice([-1, 1], width), np.int8)
    rows = _folded(vectors, buckets, signs)
    if held_out is not None:
        is_copy = _to_nearest(rows, _folded(held_out, buckets, signs)) < _SAME * _spread(rows)
        rows = rows if is_copy.sum() >= len(rows) - 1 else rows[~is_copy]
    mean, directions = rows.mean(axis=0), normalize(rows)
    steps = np.maximum(np.abs(rows - mean).max(axis=1, keepdims=True), _TINY) / 127
    mean_direction, spreads = directions.mean(axis=0), [_spread(rows), _spread(directions)]
    with Team(1):
        _, singular_values, axes = randomized_svd(
            directions - mean_direction, min(_MOST_AXES, *rows.shape), n_iter=2, random_state=seed
        )
    variances, ridge = singular_values**2 / len(rows), _RIDGE * spreads[1] ** 2 / len(mean)
    return References(
        buckets=buckets,
        signs=signs,
        mean=mean,
        rows=np.rint((rows - mean) / steps).astype(np.int8),
        steps=steps,
        mean_direction=mean_direction,
        axes=(axes * np.sqrt(variances / (variances + ridge))[:, None]).astype(np.float32),
        spreads=np.array(spreads),
    )


def references_of(
    view: ModelView, data: Labelled, seed: int, held_out: "Rows | None" = None
) -> References | None:
    """Summarise some of these samples, as a fitted model sees them.

    The classes take turns. In a random sample a rare one could be missing, and seem unfamiliar.
    """
    shuffled = np.random.default_rng(seed).permutation(len(data.y))
    turns = np.argsort(places_in_class(data.y[shuffled], seed), kind="stable")
    chosen = np.sort(shuffled[turns[:MOST_REFERENCES]])
    part = data.part(chosen).X
    vectors = as_vectors(view, part, view.transform(part))
    return None if vectors is None else make_references(vectors, seed, held_out)


def distances(references: References, vectors: Rows) -> Array:
    """Each vector's two distances (n, 2), in units of the references' spread.

    That makes them comparable between folds, though a network's features differ in scale.
    """
    rows = _folded(vectors, references["buckets"], references["signs"])
    known = references["rows"] * references["steps"]
    nearest = _to_nearest(rows - references["mean"], known)
    # For a covariance C with axes v and variances s, and a ridge r, Woodbury's identity gives
    # r x' (C + r I)^-1 x = |x|^2 - sum((v . x)^2 s / (s + r)).
    offsets = normalize(rows) - references["mean_direction"]
    explained = np.sum((offsets @ references["axes"].T) ** 2, axis=1)
    mahalanobis = np.sqrt(np.maximum(np.sum(offsets**2, axis=1) - explained, 0))
    return np.column_stack([nearest, mahalanobis]) / references["spreads"]


def _strangeness(found: Array, usual: Array, deviations: Array) -> Array:
    """By how many deviations the more unusual of each image's distances (n, 2) is too large."""
    return ((found - usual) / deviations).max(axis=1)


def summarize(references: References, held_out: Array) -> Summary:
    """Join the references with the `distances` of images that were held out from such."""
    usual, deviations = np.median(held_out, axis=0), np.maximum(held_out.std(axis=0), _SAME)
    ranks = np.sort(_strangeness(held_out, usual, deviations))
    return Summary(references=references, usual=usual, deviations=deviations, held_out=ranks)


class Familiarity(NamedTuple):
    """How some images compare with the training set. Each array has an entry for each."""

    p_values: Array  # the share of held-out training images that were at least as strange, or NaN
    is_far: Array  # whether it is much stranger than any of them
    was_trained_on: Array  # whether it is one of the references, which are not all training images


def judge(summary: Summary | None, vectors: "Rows | None", count: int) -> Familiarity:
    """Compare `count` images' features with the summary, if there are both."""
    if summary is None or vectors is None:
        return Familiarity(np.full(count, np.nan), np.zeros(count, bool), np.zeros(count, bool))
    references, held_out = summary["references"], summary["held_out"]
    found = distances(references, vectors)
    strangeness = _strangeness(found, summary["usual"], summary["deviations"])
    as_strange = len(held_out) - np.searchsorted(held_out, strangeness)
    # Rounding moves a reference by 0.29 of its step in each of its entries, on average.
    width = len(references["mean"])
    rounding = 0.4 * np.quantile(references["steps"], 0.9) * width**0.5 / references["spreads"][0]
    is_same = found[:, 0] < min(rounding, summary["usual"][0] / 5)
    return Familiarity(
        (as_strange + 1) / (len(held_out) + 1),
        strangeness > held_out[-1] + _FAR,
        is_same & (width >= _ENOUGH_TO_RECOGNISE),
    )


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


def strangers(found: Familiarity) -> Array:
    """The images that are more unfamiliar than chance would make any in a batch this large."""
    return np.flatnonzero(found.is_far | (found.p_values * len(found.p_values) < UNFAMILIAR))
