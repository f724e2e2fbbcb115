"""Out-of-distribution detection, from a summary of the training set that has a bounded size.

The summary holds no single image's features. Training images are averaged in disjoint clusters of
at least five different ones (microaggregation), and all that is kept follows from these centres.
An image's features are measured against them in two ways:

- the distance to the nearest centre, which finds what lies between or beyond the known images;
- the Mahalanobis distance of their direction, which finds what varies as no centre does.

Each misses some cases. A network maps many unusual images close to the centre of its features, and
a new class may vary just as the known ones do. So both are standardised on held-out training
images, and the larger is the outlier score. Its rank among theirs is a p-value.

A rare class has few centres or none, so its images lie farther from them. To the extent that an
image seems to be of such a class, that class's usual excess is subtracted from its score.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict

import numpy as np
from scipy import sparse, stats
from sklearn.metrics import euclidean_distances, pairwise_distances_argmin_min
from sklearn.preprocessing import normalize
from sklearn.utils import _safe_indexing, gen_batches
from sklearn.utils.extmath import randomized_svd

from skvision._runtime.parallel.threads import Team
from skvision._runtime.pipelines import leading_steps
from skvision._runtime.types import Array, Rows
from skvision.classifiers import ImageNetwork, RegionClassifier
from skvision.evaluation import Labelled, numbered, places_in_class, rarest_stratum
from skvision.inference._view import ModelView
from skvision.nn import ReLU

_MOST_IMAGES = 2000  # from which the centres are made
_CLUSTER = 5  # different images in each centre, at least
_MOST_DIMENSIONS = 1024
_MOST_AXES = 128
_RIDGE = 0.1  # of the mean variance; added to each axis's, so that no axis has a variance of zero
_SAME = 1e-3  # of the features' spread; closer images are duplicates, up to rounding
_TINY = 1e-12
_MAPS_AT_ONCE = 64
_EARLY_WEIGHT = 2  # an early layer's statistics vary less than the last layer's features
UNFAMILIAR = 0.05
_FAR = 2  # standard deviations beyond the most unusual held-out image
# Two images count as one if they are closer than this share of the features' spread.
_COPY, _ALIKE_IN_GROUP = 0.05, 0.7
_ENOUGH_GROUPS = 2 * _CLUSTER  # with so many, a centre's images all come from different groups
_ENOUGH_TO_RECOGNISE = 16  # features; with fewer, different images may be close by chance
_OUTLIER = 2  # an image that is this many times as isolated as its neighbours joins no centre


class References(TypedDict):
    """Centres of training images' features, with d entries after any folding."""

    buckets: Array | None  # for each original feature, where it is added, and with which sign
    signs: Array | None
    mean: Array  # (d,)
    rows: Array  # int8 (n, d): centred, with the largest entry of each at 127
    steps: Array  # (n, 1): the factor from each row's integers to its values
    mean_direction: Array  # (d,): the mean of the features at unit length
    axes: Array  # (k, d): their principal axes, shortened as `distances` needs them
    spreads: Array  # (2,): how far the features, and their directions, lie from their means


class FamiliaritySummary(TypedDict):
    """All that a model keeps to judge familiarity."""

    references: References
    usual: Array  # (2,): the median of each distance over held-out training images
    deviations: Array  # (2,): and its standard deviation
    held_out: Array  # their sorted `_outlier_scores`
    allowances: Array  # (n_classes,): what is subtracted from each class's outlier scores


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
    with Team(1):  # the libraries' threads would ignore the caller's limit
        return pairwise_distances_argmin_min(rows, known)[1]


def _likeness(distances: Array, groups: Array | None, width: int) -> tuple[Array, Array]:
    """Which pairs of images (n, n) are near-duplicates, and which must not share a centre."""
    is_copy = distances < _COPY if width >= _ENOUGH_TO_RECOGNISE else np.eye(len(distances)) > 0
    if groups is None:
        return is_copy, is_copy
    codes = numbered(groups)
    is_related = codes[:, None] == codes
    is_copy |= is_related & (distances < _ALIKE_IN_GROUP)
    return is_copy, is_copy | is_related if codes.max() + 1 >= _ENOUGH_GROUPS else is_copy


def _clusters(rows: Array, groups: Array | None) -> Iterator[list[int]]:
    """Disjoint clusters of different images: the most outlying one left, and its neighbours.

    Starting from the outside gives a small, distinct class a centre of its own.
    """
    offsets = (rows - rows.mean(axis=0)) / _spread(rows)
    with Team(1):
        distances = euclidean_distances(offsets)
    is_copy, is_same = _likeness(distances, groups, rows.shape[1])
    isolation = np.where(is_same, np.inf, distances).min(axis=1)
    is_free = np.ones(len(rows), bool)
    for first in np.argsort(-np.linalg.norm(offsets, axis=1), kind="stable").tolist():
        if not is_free[first]:
            continue
        members, is_open = [first], is_free & ~is_same[first]
        while len(members) < _CLUSTER and is_open.any():
            members.append(int(np.where(is_open, distances[first], np.inf).argmin()))
            is_open &= ~is_same[members[-1]]
        is_free[first] = False
        # An extreme image would dominate its centre, so it is left out.
        limit = _OUTLIER * isolation[members[1:]].max(initial=1)
        if len(members) == _CLUSTER and isolation[first] <= limit:
            # With a duplicate in another centre, the image could be computed from the centres.
            is_free &= ~is_copy[members].any(axis=0)
            yield members


def make_references(
    vectors: Rows, groups: Array | None, seed: int, held_out: "Rows | None" = None
) -> References | None:
    """Summarise features (n, n_features), without those that are duplicates of `held_out` ones.

    The result is None if there are too few different images for one centre.
    """
    width, buckets, signs = np.shape(vectors)[1], None, None
    if width > _MOST_DIMENSIONS:
        rng = np.random.default_rng(seed)
        buckets = (rng.permutation(width) % _MOST_DIMENSIONS).astype(np.int16)
        signs = np.asarray(rng.choice([-1, 1], width), np.int8)
    rows = _folded(vectors, buckets, signs)
    if held_out is not None:
        is_new = _to_nearest(rows, _folded(held_out, buckets, signs)) >= _SAME * _spread(rows)
        if is_new.sum() >= _CLUSTER:
            rows, groups = rows[is_new], None if groups is None else groups[is_new]
    if not (clusters := list(_clusters(rows, groups))):
        return None
    spreads = [_spread(rows), _spread(normalize(rows))]
    rows, directions = rows[clusters].mean(axis=1), normalize(rows)[clusters].mean(axis=1)
    mean, mean_direction = rows.mean(axis=0), directions.mean(axis=0)
    steps = np.maximum(np.abs(rows - mean).max(axis=1, keepdims=True), _TINY) / 127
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
    view: ModelView,
    data: Labelled,
    seed: int,
    features: "Rows | None" = None,
    held_out: "Rows | None" = None,
) -> References | None:
    """Summarise some of these samples, as a fitted model sees them. `features` may be known.

    The classes are sampled equally. A rare one that was missed would later seem unfamiliar.
    """
    shuffled = np.random.default_rng(seed).permutation(len(data.y))
    turns = np.argsort(places_in_class(rarest_stratum(data.strata)[shuffled], seed), kind="stable")
    chosen = np.sort(shuffled[turns[:_MOST_IMAGES]])
    part = data.part(chosen)
    features = view.transform(part.X) if features is None else _safe_indexing(features, chosen)
    vectors = as_vectors(view, part.X, features)
    return None if vectors is None else make_references(vectors, part.groups, seed, held_out)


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


def _outlier_scores(found: Array, usual: Array, deviations: Array) -> Array:
    """The larger of each image's two distances (n, 2), after they are standardised."""
    return ((found - usual) / deviations).max(axis=1)


def summarize(
    references: References, held_out: Array, codes: Array, shares: Array
) -> FamiliaritySummary:
    """Join the references with the `distances` (n, 2) and classes (n,) of held-out images.

    `shares` (n_classes,) are the classes' shares of the training set.
    """
    usual, deviations = np.median(held_out, axis=0), np.maximum(held_out.std(axis=0), _SAME)
    scores = _outlier_scores(held_out, usual, deviations)
    # From 0 for a class as common as the median image's, to 1 for one that is half as common.
    rarity = np.clip(2 - 2 * shares / np.median(shares[codes]), 0, 1)
    excess = scores - np.median(scores)
    sums, counts = (np.bincount(codes, it, len(shares)) for it in (excess, None))
    allowances = rarity * np.maximum(sums / np.maximum(counts, 1), 0)
    # Like a new image, a held-out one gets the allowance of the other images of its class.
    of_others = (sums[codes] - excess) / np.maximum(counts[codes] - 1, 1)
    return FamiliaritySummary(
        references=references,
        usual=usual,
        deviations=deviations,
        held_out=np.sort(scores - rarity[codes] * np.maximum(of_others, 0)),
        allowances=allowances,
    )


class Familiarity(NamedTuple):
    """How some images compare with the training set. Each array has an entry for each."""

    p_values: Array  # the share of held-out training images that were at least as unusual, or NaN
    is_far: Array  # whether it is much more unusual than any of them


def judge(
    summary: FamiliaritySummary | None, vectors: "Rows | None", likelihoods: Array
) -> Familiarity:
    """Compare images' features with the summary, if there are both.

    `likelihoods` (n, n_classes) are in proportion to the probabilities under equal class shares.
    """
    if summary is None or vectors is None:
        return Familiarity(np.full(len(likelihoods), np.nan), np.zeros(len(likelihoods), bool))
    found, held_out = distances(summary["references"], vectors), summary["held_out"]
    scores = _outlier_scores(found, summary["usual"], summary["deviations"])
    scores -= likelihoods @ summary["allowances"] / likelihoods.sum(axis=1)
    as_unusual = len(held_out) - np.searchsorted(held_out, scores)
    return Familiarity((as_unusual + 1) / (len(held_out) + 1), scores > held_out[-1] + _FAR)


def lowest_p_value(summary: FamiliaritySummary) -> float:
    """The p-value of an image that is farther away than all held-out ones."""
    return 1 / (len(summary["held_out"]) + 1)


def unfamiliar_batch(familiarity: Array) -> str | None:
    """A warning, if a third of these images are unfamiliar and chance does not explain it."""
    count, flagged = len(familiarity), int(np.sum(familiarity < UNFAMILIAR))
    if flagged < max(count / 3, 1) or stats.binom.sf(flagged - 1, count, UNFAMILIAR) > 0.001:
        return None
    return (
        f"{flagged:,} of these {count:,} images are unlike the training images, where "
        f"{UNFAMILIAR:.0%} would be usual. Their predictions may be unreliable. Did the "
        "camera, the source or the subject change?"
    )
