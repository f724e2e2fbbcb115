"""The one way in which estimators take images."""

import warnings
from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.types import Shape, Size
from skvision._runtime.validation import check_choice, per_axis
from skvision.images._batch import Images
from skvision.images._decode import Header
from skvision.images._forms import (
    ImageBatch,
    check_image_shape,
    check_pictures,
    check_stack,
    to_array,
)
from skvision.images._geometry import Geometry, ResizeMode, within_area
from skvision.images._values import BYTE, UNIT, Range, infer_range, is_on_scale

Color: TypeAlias = Literal["auto", "gray", "rgb", "keep"]
_LARGEST_KEPT = 256 * 256  # with size=None, larger images are shrunk even if they share a size


def as_images(X: ImageBatch, image_shape: Shape | None = None) -> Images:
    """Wrap any form of images, with no decision yet on their range and channels."""
    items, shape = to_array(X), check_image_shape(image_shape)
    check = check_pictures if items.dtype == object else check_stack
    return Images(check(items, shape))


def with_own_range(images: Images) -> Images:
    """Decide the range from these images alone."""
    extremes, _ = images.extremes()
    return replace(images, value_range=infer_range(*extremes) if extremes else UNIT)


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


class ImageInputMixin(TransformerMixin, StoredEstimator):
    """A transformer to float32 that learns in `fit` how to read images, and keeps to it."""

    image_shape: Shape | None
    value_range: Range | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _wrap(self, X: ImageBatch, reset: bool) -> Images:
        items = to_array(X)
        flat = items.ndim == 2
        if reset:
            self.__dict__.pop("n_features_in_", None)
            self.__dict__.pop("feature_names_in_", None)
        if flat and (reset or hasattr(self, "n_features_in_")):
            source = X if hasattr(X, "columns") else items
            validate_data(self, source, reset=reset, skip_check_array=True)
        if self.image_shape is None and reset and flat:
            warnings.warn(
                f"X is flat, so each row is read as an image of 1 x {items.shape[1]} pixels. Set "
                "image_shape=(height, width[, channels]); if X is one image, pass [X].",
                stacklevel=2,
            )
        elif self.image_shape is None and not reset and flat != hasattr(self, "n_features_in_"):
            raise ValueError(
                f"X of shape {items.shape} is flat, but the model was fitted on images. If it is "
                "a single image, pass [X]; if it is rows of pixels, set image_shape."
                if flat
                else "The model was fitted on flat rows, but X holds images. Set image_shape."
            )
        return as_images(items, self.image_shape)

    def _fit_images(self, X: ImageBatch, color: str = "auto") -> tuple[Images, list[Header]]:
        """Set `value_range_` and `channels_`. Return the images, and the headers of a sample."""
        check_choice("color", "gray" if color == "grey" else color, get_args(Color))
        images = replace(self._wrap(X, reset=True), alpha=color != "keep")
        extremes, _ = images.extremes()
        self.value_range_: Range | None = infer_range(*extremes) if extremes else None
        if self.value_range is not None:
            self.value_range_ = _check_value_range(self.value_range)
        headers = images.survey()
        found = max(header.channels for header in headers)
        self.channels_: int = {"gray": 1, "grey": 1, "rgb": 3}.get(color, found)
        return self._configure(images, self.value_range_), headers

    def _configure(self, images: Images, value_range: Range | None) -> Images:
        return replace(
            images,
            value_range=value_range or UNIT,
            forced=self.value_range is not None,
            channels=self.channels_,
            alpha=getattr(self, "color", None) != "keep",
        )

    def _check_images(self, X: ImageBatch) -> Images:
        """Return new images, to be read as the training images were."""
        check_is_fitted(self, "channels_")
        images, fitted = self._wrap(X, reset=False), self.value_range_
        extremes, typed = images.extremes()
        if fitted is None:  # trained on 8- or 16-bit images: floats must show their own scale
            fitted = UNIT if not extremes or infer_range(*extremes) == UNIT else BYTE
            on_scale = not extremes or infer_range(*extremes) in (UNIT, BYTE)
        else:
            on_scale = not extremes or is_on_scale(*extremes, fitted)
            if typed and self.value_range is None and fitted not in (UNIT, BYTE):
                on_scale = False
        if not on_scale:
            found = "span {:g} to {:g}".format(*extremes) if extremes else "span their dtype"
            warnings.warn(
                f"These images seem to be on another scale than the training images: their values "
                f"{found}, and the model reads the range {fitted[0]:g} to {fitted[1]:g}. Rescale "
                "them, or set value_range.",
                stacklevel=2,
            )
        return self._configure(images, fitted)


class FixedSizeMixin(ImageInputMixin):
    """For estimators that bring all images to one size, `image_shape_`."""

    size: Size
    resize_mode: str
    color: str

    def _fit_fixed_size(self, X: ImageBatch, working_area: int) -> Images:
        """Also set `image_shape_`. A size that has to be chosen is at most `working_area`."""
        check_choice("resize_mode", self.resize_mode, get_args(ResizeMode))
        if isinstance(self.size, str):
            check_choice("size (unless a number or a pair)", self.size, ("auto", None))
        images, headers = self._fit_images(X, self.color)
        size = height, width = headers[0].height, headers[0].width
        shared = all((header.height, header.width) == size for header in headers)
        small = height * width <= _LARGEST_KEPT or height == 1  # flat rows are never shrunk
        self._size_is_native = self.size is None and shared and small
        if self.size is not None and not isinstance(self.size, str):
            size = per_axis("size", self.size, 2)  # type: ignore[assignment]
        elif not self._size_is_native:
            size = within_area(*typical_size(headers), working_area)
        self.image_shape_: Shape = (*size, self.channels_)
        return images

    def _check_images(self, X: ImageBatch) -> Images:
        images = super()._check_images(X)
        size = self.image_shape_[:2]
        if self._size_is_native and images.stacked and images.items.shape[1:3] != size:
            raise ValueError(
                f"X holds images of size {images.items.shape[1:3]}, but the model was fitted on "
                f"{size}. Set size={size} to have them resized."
            )
        return images

    def _geometry(self) -> Geometry:
        return Geometry((self.image_shape_[0], self.image_shape_[1]), self.resize_mode)
