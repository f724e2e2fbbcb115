"""The one way in which estimators take images.

Like scikit-learn's `validate_data`, the functions read an estimator's parameters and set its
fitted attributes. The two classes at the end offer them to the transformers as methods.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.messages import note
from skvision._runtime.types import Shape, Size
from skvision._runtime.validation import check_choice, per_axis
from skvision.images._bands import (
    fourth_channel_is_opacity,
    is_grey_in_rgb,
    marked_opacity_is_data,
    note_mixed_bands,
    refuse_data_as_opacity,
    resolve_opacity,
)
from skvision.images._batch import Images
from skvision.images._decode import decoder_for
from skvision.images._files import Header
from skvision.images._forms import ImageBatch, as_images, to_array
from skvision.images._geometry import Geometry, ResizeMode, within_area
from skvision.images._other_scales import (
    off_scale,
    refuse_another_scale,
    refuse_mixed_scales,
    training_levels,
)
from skvision.images._scale import Levels, measure
from skvision.images._values import BYTE, UNIT, WORD, Range, within_unit

Color: TypeAlias = Literal["auto", "gray", "rgb", "keep"]
# A shorter row is too small for an image, and scikit-learn's estimator checks pass such rows.
_SHORTEST_FLAT_IMAGE = 6 * 6
_LARGEST_KEPT = 256 * 256  # with size=None, larger images are shrunk even if they share a size


def with_own_range(images: Images) -> Images:
    """Decide the range, and what a fourth channel is, from these images alone."""
    images = replace(images, keep_opacity=marked_opacity_is_data(images, images.survey()))
    levels = measure(images)
    return replace(
        images,
        value_range=levels.untyped_range() or UNIT,
        uint16_range=levels.uint16_range() or WORD,
        alpha=images.alpha and fourth_channel_is_opacity(images),
    )


def typical_size(headers: list[Header]) -> tuple[float, float]:
    """The median height and width."""
    height, width = np.median([(header.height, header.width) for header in headers], axis=0)
    return float(height), float(width)


def _check_value_range(value_range: Range) -> Range:
    try:
        low, high = map(float, value_range)
    except (TypeError, ValueError):
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise ValueError(f"value_range must be (low, high) with low < high; got {value_range!r}.")
    return low, high


def _wrap(estimator: BaseEstimator, X: ImageBatch, reset: bool) -> Images:
    items = to_array(X)
    flat = items.ndim == 2
    if reset:
        estimator.__dict__.pop("n_features_in_", None)
        estimator.__dict__.pop("feature_names_in_", None)
    if flat and (reset or hasattr(estimator, "n_features_in_")):
        source = X if hasattr(X, "columns") else items
        validate_data(estimator, source, reset=reset, skip_check_array=True)
    if estimator.image_shape is None and not reset and flat != hasattr(estimator, "n_features_in_"):
        raise ValueError(
            f"X of shape {items.shape} is flat, but the model was fitted on images. If it is "
            "a single image, pass [X]; if it is rows of pixels, set image_shape."
            if flat
            else "The model was fitted on flat rows, but X holds images. Set image_shape."
        )
    return as_images(items, estimator.image_shape)


def _are_flat_rows(estimator: BaseEstimator) -> bool:
    return estimator.image_shape is None and hasattr(estimator, "n_features_in_")


def _refuse_flat_rows(estimator: BaseEstimator) -> None:
    """Raise for flat rows of unknown shape, which do not say which pixels are neighbours."""
    if _are_flat_rows(estimator) and (length := estimator.n_features_in_) >= _SHORTEST_FLAT_IMAGE:
        raise ValueError(
            f"X is flat, with rows of {length} values, but {type(estimator).__name__} needs the "
            "images' shape. Set image_shape=(height, width[, channels]), or "
            f"image_shape=(1, {length}) for 1-D signals. If X is one image, pass [X]."
        )


def fit_images(
    estimator: BaseEstimator, X: ImageBatch, color: str = "auto"
) -> tuple[Images, list[Header]]:
    """Set `value_range_` and `channels_`. Return the images, and the headers of a sample."""
    check_choice("color", color, get_args(Color))
    images, headers = resolve_opacity(_wrap(estimator, X, reset=True), keep=color == "keep")
    if getattr(estimator, "_needs_geometry", True):
        _refuse_flat_rows(estimator)
    if _are_flat_rows(estimator):
        note(f"X is flat, so each row is read as an image of 1 x {headers[0].width} pixels.")
    if images.keep_opacity and color != "keep":
        note("The last band of the TIFF files is marked as opacity, but holds data, so it is kept.")
    if any(header.is_animated for header in headers):
        note("Animated images are read as their first frame.")
    levels = _measure(images)
    forced = None if estimator.value_range is None else _check_value_range(estimator.value_range)
    estimator.value_range_ = forced or levels.untyped_range()
    estimator.uint16_range_ = forced or levels.uint16_range()
    bands = max(header.channels for header in headers)
    estimator._typical_shape = (*map(round, typical_size(headers)), int(bands))  # for export
    estimator._training_sizes = np.array([header[:2] for header in headers])  # likewise
    if color == "auto" and is_grey_in_rgb(images, headers):
        bands = 1
    estimator.channels_ = {"gray": 1, "rgb": 3}.get(color, bands)
    if color == "rgb":
        note_mixed_bands(type(estimator).__name__, bands, 3)
    estimator._reading = {  # fields of `Images`, in a plain dict since they are saved
        "bands": None if color == "gray" else bands,
        "alpha": images.alpha,
        "keep_opacity": images.keep_opacity,
        "format": images.format,
    }
    images = as_fitted(estimator, images)
    estimator._trained_on = training_levels(images, levels)
    refuse_mixed_scales(images, levels)
    if not forced and levels.have_low_contrast():
        low, high = images.value_range
        note(
            f"The images' values span only {low:g} to {high:g}, so that range is scaled to 0 to 1."
        )
    return images, headers


def _measure(images: Images) -> Levels:
    levels = measure(images)
    refuse_data_as_opacity(images, levels.tiffs_with_opacity)
    return levels


def as_fitted(estimator: BaseEstimator, images: Images) -> Images:
    """The images, with the range and channels that `fit` determined."""
    return replace(
        images,
        value_range=estimator.value_range_ or UNIT,
        forced=estimator.value_range is not None,
        uint16_range=(estimator.value_range is None and estimator.uint16_range_) or WORD,
        channels=estimator.channels_,
        **estimator._reading,
    )


def _with_float_range(estimator: BaseEstimator, images: Images, levels: Levels) -> Images:
    """For a model trained on integers, read each float image on their range or as 0 to 1."""
    in_unit = within_unit(levels.untyped.low, levels.untyped.high)
    if estimator.value_range_ is not None or in_unit.all():
        return images
    integer_range = estimator.uint16_range_ or BYTE
    return replace(images, value_range=integer_range, unit_floats=bool(in_unit.any()))


def check_images(estimator: BaseEstimator, X: ImageBatch) -> Images:
    """Return new images, to be read as the training images were."""
    check_is_fitted(estimator, "channels_")
    images = as_fitted(estimator, _wrap(estimator, X, reset=False))
    levels = _measure(images)
    images = _with_float_range(estimator, images, levels)
    refuse_another_scale(images, levels, estimator._trained_on)
    return images


def why_on_another_scale(estimator: BaseEstimator, X: ImageBatch) -> list[str | None]:
    """For each image by itself, say how its scale differs from the training images', or None.

    All are None for an estimator that does not read images.
    """
    if not hasattr(estimator, "_trained_on"):
        return [None] * len(to_array(X))
    images = as_fitted(estimator, _wrap(estimator, X, reset=False))
    levels = measure(images, most_uint16=len(images))
    images = _with_float_range(estimator, images, levels)
    reasons = off_scale(images, levels, estimator._trained_on)
    return [reasons.get(index) for index in range(len(images))]


def fit_fixed_size(estimator: BaseEstimator, X: ImageBatch, working_area: int) -> Images:
    """`fit_images`, and set `image_shape_`. A chosen size is at most `working_area`."""
    check_choice("resize_mode", estimator.resize_mode, get_args(ResizeMode))
    if isinstance(estimator.size, str):
        check_choice("size (unless a number or a pair)", estimator.size, ("auto", None))
    images, headers = fit_images(estimator, X, estimator.color)
    size = height, width = headers[0].height, headers[0].width
    shared = all((header.height, header.width) == size for header in headers)
    small = height * width <= _LARGEST_KEPT or height == 1  # flat rows are never shrunk
    estimator._size_is_native = estimator.size is None and shared and small
    if estimator.size is not None and not isinstance(estimator.size, str):
        size = per_axis("size", estimator.size, 2)  # type: ignore[assignment]
    elif not estimator._size_is_native:
        size = within_area(*typical_size(headers), working_area)
    if size != (height, width):
        _refuse_flat_rows(estimator)
    estimator.image_shape_ = (*size, estimator.channels_)
    return images


def check_fixed_size(estimator: BaseEstimator, X: ImageBatch) -> Images:
    """`check_images`, for an estimator that went through `fit_fixed_size`."""
    images = check_images(estimator, X)
    size = estimator.image_shape_[:2]
    if estimator._size_is_native and images.stacked and images.items.shape[1:3] != size:
        raise ValueError(
            f"X holds images of size {images.items.shape[1:3]}, but the model was fitted on "
            f"{size}. Set size={size} to have them resized."
        )
    return images


def fixed_geometry(estimator: BaseEstimator) -> Geometry:
    """How images are brought to `image_shape_`."""
    height, width = estimator.image_shape_[:2]
    decoder = decoder_for(estimator._reading["format"])
    return decoder.geometry((height, width), estimator.resize_mode)


def _with_index(method: Callable[..., Any]) -> Callable[..., Any]:
    """Give pandas output the index of a `Series` of images, as scikit-learn 1.6 does not.

    A `ColumnTransformer` joins its parts by their index, so it would mix up a shuffled table.
    """

    @wraps(method)
    def transform(self: BaseEstimator, X: Any, *args: object, **kwargs: object) -> Any:
        features = method(self, X, *args, **kwargs)
        if hasattr(X, "iloc") and hasattr(features, "iloc"):
            features.index = X.index
        return features

    return transform


class ImageInputMixin(TransformerMixin, StoredEstimator):
    """A transformer to float32 that learns in `fit` how to read images, and keeps to it."""

    image_shape: Shape | None
    value_range: Range | None
    channels_: int

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)  # which adds the pandas output
        for name in "transform", "fit_transform":
            if name in vars(cls) and cls.__module__.startswith("skvision."):
                setattr(cls, name, _with_index(vars(cls)[name]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit_images(self, X: ImageBatch, color: str = "auto") -> tuple[Images, list[Header]]:
        return fit_images(self, X, color)

    def _check_images(self, X: ImageBatch) -> Images:
        return check_images(self, X)


class FixedSizeMixin(ImageInputMixin):
    """For estimators that bring all images to one size, `image_shape_`."""

    size: Size
    resize_mode: str
    color: str
    image_shape_: Shape

    def _fit_fixed_size(self, X: ImageBatch, working_area: int) -> Images:
        return fit_fixed_size(self, X, working_area)

    def _check_images(self, X: ImageBatch) -> Images:
        return check_fixed_size(self, X)

    def _geometry(self) -> Geometry:
        return fixed_geometry(self)
