"""The base class of the encoders: it samples descriptors, and encodes images in chunks."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.cache.keys import key_of
from skvision._runtime.cache.store import cached, caching, sharing_descriptors
from skvision._runtime.clock import add_cached_time
from skvision._runtime.docstrings import entries
from skvision._runtime.messages import note, warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Auto, Seed
from skvision._runtime.validation import check_flags, check_integer, draw_seed
from skvision.features._chunks import gather
from skvision.features._described import DescriptorMixin, Source
from skvision.features._local import DescribedImages, Precomputed
from skvision.features._names import feature_names
from skvision.features._pyramid import cell_names, finest_cells
from skvision.features._vectors import Codebook, k_means, project
from skvision.images import ImageBatch, Images

Encode = Callable[[Array, Array], Array]  # descriptors (n, m, d) and cells (m,) to rows (n, F)
# A template for the features' names, and the indices along each axis of their array.
CellLayout = tuple[str, list[Sequence[object]]]

ENCODER_DOCS = entries("""
    descriptor : descriptor, "precomputed" or None, default=None
        An object with ``fit(images)`` and ``describe(image)``. None means ``DenseSIFT()``. With
        "precomputed", each item of `X` is an array (n_regions, n_dimensions), or a pair of such an
        array and the positions.
    pca_dims : int or None, default=64
        The number of principal components to which the descriptors are reduced.
    pca_whiten : bool, default=False
        Whether to whiten the principal components, and then scale each descriptor to unit length.
    pyramid_levels : int or "auto", default=0
        0 encodes the whole image. 1 adds its quarters, 2 its sixteenths, and so on up to 4. All
        cells have the same weight. "auto" is 0.
    coordinates : bool, default=True
        Append each descriptor's position to it, if it has one.
    max_descriptors : int, default=100_000
        The size of the random sample from which the codebook is learned.
    max_area : int or None, default=90_000
        Images with more pixels are shrunk to this area first, unless the descriptor is a
        `PretrainedDescriptor`, which has its own `size`.
    memory : path or joblib.Memory, optional
        A folder in which codebooks, features and descriptors are cached, by the images' content.
    codebook_ : ndarray of shape (n_words, n_dimensions)
        The visual words: the centres that k-means found.
    descriptor_ : descriptor or None
        The fitted descriptor; None with "precomputed".
    n_words_ : int
        The number of words, which is at most the number of distinct descriptors.
    pyramid_levels_ : int
        The number of pyramid levels.
""")


def _is_present(descriptors: Array) -> bool:
    """Whether any descriptor is non-zero. A sparse sample nearly always decides that quickly."""
    return bool(descriptors[::61].any() or descriptors.any())


def _sample_chunk(quota: int, seed: int, source: Source) -> list[tuple[Array, Array | None, int]]:
    """For each image, sample descriptors. Return them, their positions and the image's count."""
    rng, found = np.random.default_rng(seed), []
    for stack, positions in source:
        for descriptors in stack:
            if _is_present(descriptors):
                chosen = rng.permutation(len(descriptors))[:quota]
                where = None if positions is None else positions[chosen]
                found.append((descriptors[chosen], where, len(descriptors)))
    return found


class Encoder(DescriptorMixin):
    """Turns an image's local descriptors into one vector. Subclasses implement the codebook."""

    n_words: int | Auto
    pyramid_levels: int | Auto
    pca_dims: int | None
    pca_whiten: bool
    coordinates: bool
    max_descriptors: int
    random_state: Seed
    codebook_: Array

    def _automatic(self, per_image: float) -> tuple[int, int]:
        """The default numbers of words and pyramid levels, for this many descriptors per image."""
        raise NotImplementedError

    def _fit_codebook(self, sample: Array, seed: int, source: Source) -> None:
        """Learn from descriptors (m, d), after `_project`."""
        raise NotImplementedError

    def _make_encode(self) -> Encode:
        """Return the function that encodes descriptors with the fitted codebook."""
        raise NotImplementedError

    def _cell_layout(self) -> CellLayout:
        """Describe the features of one cell of the pyramid."""
        raise NotImplementedError

    def _check_params(self) -> None:
        super()._check_params()
        check_integer("n_words", self.n_words, also=("auto",))
        check_integer("pyramid_levels", self.pyramid_levels, 0, 4, also=("auto",))
        check_integer("pca_dims", self.pca_dims, also=(None,))
        check_integer("max_descriptors", self.max_descriptors)
        check_flags(self, "pca_whiten", "coordinates")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "codebook_")

    def _fitted_state(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in sorted(vars(self)) if name.endswith("_")}

    def fit(self, X: ImageBatch, y: object = None) -> Self:
        """Learn the codebook from a batch of images. `y` is ignored."""
        self._check_params()
        for name in self._fitted_state():
            delattr(self, name)
        batch = self._training_batch(X)
        own = self._fitted_state()
        with Team(self.n_jobs):
            learn = partial(self._learn, batch)
            learned = cached(lambda: key_of(self, batch.fingerprint()), learn, self.memory)
        # Paths and arrays of the same pixels share a cache entry.
        for name in set(learned) - set(own):
            if name not in ("n_features_in_", "feature_names_in_"):
                setattr(self, name, learned[name])
        if not hasattr(self, "descriptor_"):
            self._fit_descriptor(batch, np.random.default_rng(0))
        return self

    def fit_transform(self, X: ImageBatch, y: object = None) -> Array:
        """Learn the codebook from a batch of images, and return their features."""
        # Sampling and encoding both need the descriptors.
        with caching() if self._has_network() else sharing_descriptors(self.memory):
            return self.fit(X, y).transform(X)

    def _learn(self, batch: Images | Precomputed) -> dict[str, object]:
        seed = draw_seed(self.random_state)
        rng = np.random.default_rng(seed)
        self._fit_descriptor(batch, rng)
        source = self._source(batch)
        sample, positions, per_image = self._sample(source, rng)

        words, levels = self._automatic(per_image)
        self.n_words_ = words if isinstance(self.n_words, str) else int(self.n_words)
        self.pyramid_levels_ = 0 if positions is None else levels
        if not isinstance(self.pyramid_levels, str):
            self.pyramid_levels_ = int(self.pyramid_levels)
        self.coordinates_ = bool(self.coordinates) and positions is not None
        self.descriptor_dims_ = sample.shape[1]
        self._check_stack(sample[None], positions)
        distinct = len(np.unique(sample @ rng.random(sample.shape[1])))
        if distinct < self.n_words_:
            if self.n_words != "auto":
                note(
                    f"n_words={self.n_words} exceeds the {distinct} distinct descriptors that were "
                    f"sampled, so the codebook has {distinct} words."
                )
            self.n_words_ = distinct
        self._fit_projection(sample, distinct)
        self._fit_codebook(self._project(sample, positions), seed, source)
        learned = self._fitted_state()
        if self._has_network():  # it is loaded again, so that the cache holds no copy of it
            del learned["descriptor_"]
        return learned

    def _fit_projection(self, sample: Array, distinct: int) -> None:
        self.pca_mean_ = self.pca_axes_ = None
        rank = min(distinct, sample.shape[1])
        reduces = self.pca_dims is not None and self.pca_dims < rank
        self.pca_whiten_ = bool(self.pca_whiten) and distinct > 1
        if reduces or self.pca_whiten_:
            pca = PCA(self.pca_dims if reduces else rank, svd_solver="covariance_eigh").fit(sample)
            axes, variances = pca.components_.T, pca.explained_variance_
            if self.pca_whiten_:  # the floor keeps components of low variance from being amplified
                axes = axes / np.sqrt(variances + 0.01 * variances[0])
            self.pca_mean_, self.pca_axes_ = pca.mean_, np.ascontiguousarray(axes)

    def _k_means(self, sample: Array, seed: int) -> Array:
        whitened = getattr(self.descriptor_, "whitening_", None) is not None
        with Team(self.n_jobs) as team:
            return k_means(sample, self.n_words_, seed, team, whitened)

    def _sample(
        self, source: Source, rng: np.random.Generator
    ) -> tuple[Array, Array | None, float]:
        """Sample descriptors. Return them, their positions, and the mean count per image."""
        order, found, total = rng.permutation(len(source)), [], 0
        # A few hundred images fill the sample, unless each has few descriptors.
        quota, step = math.ceil(self.max_descriptors / min(len(source), 400)), 400
        for start in range(0, min(len(source), 50 * step), step):
            picked = source.pick(order[start : start + step])
            draw = partial(_sample_chunk, quota, int(rng.integers(2**31)))
            for chunk in self._each_chunk(draw, picked):
                found += chunk
                total += sum(len(descriptors) for descriptors, _, _ in chunk)
            if total >= self.max_descriptors:
                break
        if not found:
            size = " (n_features=1)" if getattr(self, "n_features_in_", 0) == 1 else ""
            raise ValueError(
                f"None of the {len(source)} training images has a descriptor: they are blank or "
                f"too small{size}. Check the images, or try another descriptor."
            )
        parts, places, counts = zip(*found, strict=True)
        if len({part.shape[1] for part in parts}) > 1:
            raise ValueError("All descriptors must have the same number of dimensions.")
        kept = rng.permutation(total)[: self.max_descriptors]
        placed = all(place is not None for place in places)
        positions = np.concatenate(places)[kept] if placed else None
        sample = np.concatenate(parts)
        del found, parts  # else three copies would exist at once
        return sample[kept], positions, float(np.mean(counts))

    def _check_stack(self, descriptors: Array, positions: Array | None) -> None:
        if descriptors.shape[2] != self.descriptor_dims_:
            found, fitted = descriptors.shape[2], self.descriptor_dims_
            raise ValueError(
                f"The descriptors have {found} dimensions, but they had {fitted} in fit."
            )
        if positions is None and (self.pyramid_levels_ or self.coordinates_):
            raise ValueError(
                "A pyramid or coordinates need (descriptors, positions) for each image. Without "
                "positions, set pyramid_levels=0 and coordinates=False."
            )

    def _project(self, descriptors: Array, positions: Array | None) -> Array:
        """Apply the PCA and the whitening, and append the positions."""
        axes, places = self.pca_axes_, positions if self.coordinates_ else None
        if axes is None and places is None:
            return descriptors
        dims = (descriptors if axes is None else axes).shape[-1]
        out = np.empty((*descriptors.shape[:-1], dims if places is None else dims + 2), np.float32)
        if axes is None:
            out[..., :dims] = descriptors
        else:
            project(descriptors, axes, self.pca_mean_ @ axes, self.pca_whiten_, out)
        if places is not None:
            out[..., dims:] = places - 0.5
        return out

    def _encode_chunk(self, encode: Encode, width: int, source: Source) -> tuple[Array, int]:
        """Return the features of some images, and the number of images without descriptors."""
        rows, done, empty = np.zeros((len(source), width), np.float32), 0, 0
        for stack, positions in source:
            count, regions, _ = stack.shape
            present = np.array([_is_present(image) for image in stack])
            if present.any():
                self._check_stack(stack, positions)
                cells = finest_cells(positions, regions, self.pyramid_levels_)
                rows[done : done + count] = encode(self._project(stack, positions), cells)
                rows[done : done + count][~present] = 0
            done, empty = done + count, empty + count - int(present.sum())
        return rows, empty

    def _stream(self, source: Source, encode: Encode, width: int) -> Iterator[tuple[Array, int]]:
        return self._each_chunk(partial(self._encode_chunk, encode, width), source, width / 2)

    def _encode(self, source: Source) -> tuple[Array, int]:
        width = len(cell_names(self.pyramid_levels_)) * math.prod(map(len, self._cell_layout()[1]))
        empty = []
        if isinstance(source, DescribedImages):  # count the time of cached work, as if run alone
            add_cached_time(source.cached.seconds_saved(source.images, source.measure_key))

        def rows() -> Iterator[Array]:
            for chunk, count in self._stream(source, self._make_encode(), width):
                empty.append(count)
                yield chunk

        return gather(rows(), len(source)), sum(empty)

    def _cache_key(self) -> object:
        return self, self._fitted_state(), getattr(self.descriptor_, "__dict__", None)

    def transform(self, X: ImageBatch) -> Array:
        """Return float32 (n_images, n_features). An image without descriptors gives zeros."""
        check_is_fitted(self)
        source = self._new_source(X)
        encode = partial(self._encode, source)
        rows, empty = cached(
            lambda: key_of(self._cache_key(), source.fingerprint()), encode, self.memory
        )
        if empty:
            warn(f"{empty} of {len(rows)} images have no descriptors, so their features are 0.")
        return rows

    def word_distances(self, X: ImageBatch, max_images: int = 40) -> Iterator[tuple[Array, ...]]:
        """For some images, yield pixels, positions (m, 2), and squared distances (m, n_words)."""
        check_is_fitted(self)
        if self.descriptor_ is None:
            raise ValueError("Precomputed descriptors have no images to draw.")
        images, codebook = self._check_images(X), Codebook(self.codebook_)
        for index in np.random.default_rng(0).permutation(len(images))[:max_images]:
            source = self._source(images.chunk(index, index + 1))
            (((stack, positions),),) = self._each_chunk(list, source)
            if positions is None:
                raise ValueError("This descriptor gives no positions, so there is nothing to draw.")
            distances = np.empty((0, self.n_words_))
            if stack.size:
                distances = codebook.squared_distances(self._project(stack[0], positions))
            pixels = images.scaled(index, self._geometry())
            yield pixels, positions, distances

    def _names(self) -> Iterator[str]:
        template, axes = self._cell_layout()
        for cell, *index in product(cell_names(self.pyramid_levels_), *axes):
            yield f"{cell}_{template.format(*index)}"

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return a name for each feature, which starts with its cell of the pyramid."""
        check_is_fitted(self)
        return feature_names(self, input_features, self._names())
