"""A multiple-instance classifier, which pools the scores of an image's regions."""

import tempfile
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.cache.store import CacheFolder
from skvision._runtime.docstrings import documented
from skvision._runtime.messages import warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Auto, Seed, Shape
from skvision._runtime.validation import check_flags, check_integer, check_number, draw_seed
from skvision.backbones import scales_of, statistics_of
from skvision.classifiers._base import ScoringMixin
from skvision.classifiers._labels import (
    ClassWeight,
    check_groups,
    check_target,
    encode,
    indicators,
    label_weights,
    sample_weights,
)
from skvision.classifiers._ridge import ridge
from skvision.classifiers._soft_maximum import Bags, most_unusual, soft_maximum, whitening_of
from skvision.classifiers._spool import Spool
from skvision.features import DescriptorChoice, DescriptorMixin, Source, feature_names
from skvision.images import ImageBatch

_RIDGE = 0.3  # the penalty on statistics, which have about unit length


class ImageRegions(NamedTuple):
    """One image's regions. An image without regions has no statistics either."""

    regions: Array  # descriptors (m, d); or after `_scored`, scores (n_classes, m)
    positions: Array | None
    statistics: Array | None


def _described(source: Source) -> list[ImageRegions]:
    images = [(regions, positions) for stack, positions in source for regions in stack]
    known = getattr(source, "statistics", None) or [
        statistics_of(regions) if regions.size else None for regions, _ in images
    ]
    return [ImageRegions(*image, it) for image, it in zip(images, known, strict=True)]


@documented()
class RegionClassifier(ScoringMixin, DescriptorMixin):
    """Classify images by their highest-scoring regions (multiple-instance learning).

    A class's score is a soft maximum of its regions' linear scores, so a crack that covers a
    thousandth of an image is not averaged away. It learns from image-level labels alone,
    without masks, and `explain` shows the regions' scores. `fit` keeps the descriptors in a
    temporary file, at two bytes a number, and never all in memory.

    Parameters
    ----------
    descriptor : descriptor, "precomputed" or None, default=None
        An object with ``fit(images)`` and ``describe(image)``, such as a `PretrainedDescriptor`;
        None is ``DenseSIFT()``. With "precomputed", `X` holds for each image an array (n_regions,
        n_dimensions).
    alpha : float or "auto", default="auto"
        The objective is the weighted mean log loss plus ``alpha / 2 * ||W||^2``, for descriptors
        that are half whitened. "auto" chooses among 0.04, 0.008 and 0.0016 by an inner validation.
    statistics : bool, default=False
        Also fit a ridge classifier to the descriptors' mean, standard deviation, maximum and
        minimum, and average the two classifiers' scores. A `PretrainedDescriptor` supplies these
        from three depths of its network, with DINOv2's class token. This helps when the class
        depends on the whole image.
    class_weight : dict, "balanced" or None, default="balanced"
        The weight of each class's images. For several labels, that of each column's positives.
    max_iter : int, default=30
        The largest number of L-BFGS iterations, not counting the inner validation.
    max_area : int or None, default=90_000
        Images with more pixels are shrunk to this area first, unless the descriptor is a
        `PretrainedDescriptor`, which has its own `size`.
    memory : path or joblib.Memory, optional
        Keeps a network's descriptors on disk, by the images' content, so that no fold of a search
        and no later run computes them again.
    {image_shape, value_range, n_jobs, random_state, verbose}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. For an indicator matrix, the indices of its columns.
    multilabel_ : bool
        Whether `y` was an indicator matrix.
    descriptor_ : descriptor or None
        The fitted descriptor; None with "precomputed".
    region_coef_ : ndarray of shape (n_classes, n_dimensions)
        A region's scores are ``region_coef_ @ (descriptor - region_mean_)``.
    region_mean_ : ndarray of shape (n_dimensions,)
        The mean of a sample of the training descriptors.
    intercept_ : ndarray of shape (n_classes,)
        The offsets that are added to the pooled scores.
    alpha_ : float
        The `alpha` that was used.
    n_iter_ : int
        The number of iterations that were run.

    See Also
    --------
    VLAD : Pools the same descriptors without looking at the labels.
    explain : Maps of the regions' scores.

    References
    ----------
    Pinheiro and Collobert, "From image-level to pixel-level labeling with convolutional
    networks", 2015.

    Examples
    --------
    A bright speck, anywhere in the noise:

    >>> import numpy as np
    >>> from skvision import Patches, RegionClassifier
    >>> rng = np.random.default_rng(0)
    >>> X, y = rng.integers(100, 130, (80, 24, 24), dtype="uint8"), np.arange(80) % 2
    >>> for image, (top, left) in zip(X[1::2], rng.integers(4, 18, (40, 2))):
    ...     image[top : top + 2, left : left + 2] = 255
    >>> model = RegionClassifier(Patches(), random_state=0).fit(X[:60], y[:60])
    >>> model.score(X[60:], y[60:]) > 0.9
    True
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        descriptor: DescriptorChoice = None,
        *,
        alpha: float | Auto = "auto",
        statistics: bool = False,
        class_weight: ClassWeight = "balanced",
        max_iter: int = 30,
        max_area: int | None = 90_000,
        memory: CacheFolder = None,
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.descriptor = descriptor
        self.alpha = alpha
        self.statistics = statistics
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.max_area = max_area
        self.memory = memory
        self.image_shape = image_shape
        self.value_range = value_range
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "intercept_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on scikit-learn's blobs, which are no images
        return tags

    def _check_params(self) -> None:
        super()._check_params()
        check_number("alpha", self.alpha, also=("auto",))
        check_integer("max_iter", self.max_iter)
        check_flags(self, "statistics")

    def fit(self, X: ImageBatch, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from a batch of images, and classes (n_images,) or indicators (n_images, n_labels).

        Images with the same value in `groups` (n_images,), such as a patient's, stay in one fold
        of the inner validation that chooses `alpha`.
        """
        self._check_params()
        batch, rng = self._training_batch(X), np.random.default_rng(draw_seed(self.random_state))
        labels = check_target(y, len(batch))
        groups = check_groups(groups, len(batch))
        self._learn_classes(y, labels)
        indices = encode(labels, self.classes_)
        weight = sample_weights(indices, self.classes_, None, self.class_weight)
        label_weight = label_weights(indices, weight, self.class_weight)
        with Team(self.n_jobs) as team, tempfile.TemporaryFile() as file:
            self._fit_descriptor(batch, rng)
            spool = Spool(file)
            statistics = self._read_into(spool, self._source(batch))
            space = whitening_of(spool.sample())
            unusual = most_unusual(spool, *space, team)
            bags = Bags(
                spool, indices, weight, len(self.classes_), *space, unusual, team, label_weight
            )
            scores = self._fit_regions(bags, groups, rng)
            self._fit_statistics(statistics, indices, weight, scores)
        return self

    def _settled(self) -> tuple[dict[str, object], Array]:
        """The parameters and score offsets that put a refit's scores on this model's scale."""
        return {"alpha": self.alpha_}, np.zeros(len(self.classes_))

    def _read_into(self, spool: Spool, source: Source) -> Array:
        """Store the regions, and return the standardised statistics (n_images, n_statistics)."""
        table, present = np.empty((0, 0), np.float32), np.zeros(len(source), bool)
        images = (image for chunk in self._each_chunk(_described, source) for image in chunk)
        for index, (regions, _, statistics) in enumerate(images):
            if statistics is not None:
                if not table.size:
                    table = np.zeros((len(source), len(statistics)), np.float32)
                if len(statistics) != table.shape[1]:
                    raise ValueError("All descriptors must have the same number of dimensions.")
                table[index], present[index] = statistics, True
            spool.add(regions)
        if not present.any():
            raise ValueError(
                f"None of the {len(source)} training images has a descriptor: they are blank or "
                "too small. Check the images, or try another descriptor."
            )
        _warn_of_empty(int(np.sum(~present)), len(source))
        self.statistics_mean_ = (table.sum(axis=0, dtype=float) / present.sum()).astype(np.float32)
        np.subtract(table, self.statistics_mean_, out=table, where=present[:, None])
        self.statistics_scale_ = scales_of(table, int(present.sum())) * table.shape[1] ** 0.5
        table /= self.statistics_scale_
        return table

    def _fit_regions(self, bags: Bags, groups: Array | None, rng: np.random.Generator) -> Array:
        """Return the training images' scores."""
        if isinstance(self.alpha, str):
            self.alpha_, start = bags.choose_alpha(groups, rng)
        else:
            self.alpha_, start = float(self.alpha), bags.start()
        point, self.n_iter_ = bags.solve(start, self.alpha_, self.max_iter)
        self.region_mean_ = bags.mean.astype(np.float32)
        self.region_coef_ = bags.coefficients(point)
        self.intercept_ = point[:, -1].copy()
        return bags.evaluate(point)[0]

    def _fit_statistics(self, table: Array, y: Array, weight: Array, scores: Array) -> None:
        """Fit a ridge classifier, scale it to the regions' `scores`, and average the two."""
        self.region_spread_ = self._spread(scores[weight > 0]) or 1.0
        self.region_share_, self.statistics_coef_ = 1.0, None
        if self.statistics:
            # A label's threshold, halfway between absent and present, must lie at zero.
            goal = indicators(y, len(self.classes_)) - 0.5 * self.multilabel_
            coef, intercept, fitted = ridge(table, goal, weight, _RIDGE)
            factor = self.region_spread_ / (self._spread(fitted) or np.inf)
            self.region_share_, self.statistics_coef_ = 0.5, coef * (factor / 2)
            self.intercept_ = (self.intercept_ + factor * intercept) / 2

    def _spread(self, scores: Array) -> float:
        """How much scores (n_images, n_classes) differ between classes, or within each label."""
        return float(np.std(scores - scores.mean(axis=0 if self.multilabel_ else 1, keepdims=True)))

    def _scored(self, source: Source) -> list[ImageRegions]:
        found = []
        for regions, positions, statistics in _described(source):
            scores = np.zeros((len(self.classes_), 0), np.float32)
            if regions.size:
                if regions.shape[1] != len(self.region_mean_):
                    given, fitted = regions.shape[1], len(self.region_mean_)
                    raise ValueError(f"Descriptors have {given} dimensions; in fit, {fitted}.")
                scores = self.region_coef_ @ (regions - self.region_mean_).T
            found.append(ImageRegions(scores, positions, statistics))
        return found

    def _each_scored(self, X: ImageBatch) -> Iterator[ImageRegions]:
        """For each image, the scores of its regions."""
        check_is_fitted(self)
        for chunk in self._each_chunk(self._scored, self._new_source(X)):
            yield from chunk

    def _evidence(self, X: ImageBatch) -> Iterator[tuple[Array, Array]]:
        """For each image, its pooled scores and its standardised statistics."""
        empty = count = 0
        for scores, _, statistics in self._each_scored(X):
            empty, count = empty + (statistics is None), count + 1
            if statistics is None:
                yield np.zeros(len(scores)), np.zeros_like(self.statistics_mean_)
            else:
                standard = (statistics - self.statistics_mean_) / self.statistics_scale_
                yield soft_maximum(scores)[0], standard
        _warn_of_empty(empty, count)

    def _final_scores(self, X: ImageBatch) -> Array:
        rows = []
        for pooled, statistics in self._evidence(X):
            whole = 0 if self.statistics_coef_ is None else self.statistics_coef_ @ statistics
            rows.append(self.region_share_ * pooled + whole + self.intercept_)
        return np.array(rows)

    def transform(self, X: ImageBatch) -> Array:
        """Return float32 rows: each class's pooled score, and then the statistics.

        Over the training images, each of the two parts has about unit length.
        """
        rows = [
            np.concatenate([pooled / self._pooled_scale(), statistics], dtype=np.float32)
            for pooled, statistics in self._evidence(X)
        ]
        return np.array(rows)

    def _pooled_scale(self) -> float:
        return float(self.region_spread_ * len(self.classes_) ** 0.5)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return "regions_<class>" and "statistic<number>" for the columns of `transform`."""
        check_is_fitted(self)
        names = [f"regions_{label}" for label in self.classes_]
        names += [f"statistic{index}" for index in range(len(self.statistics_mean_))]
        return feature_names(self, input_features, names)


def _warn_of_empty(empty: int, count: int) -> None:
    if empty:
        warn(f"{empty} of {count} images have no descriptors, so they cannot be told apart.")
