"""What a batch of images is, and how a file becomes pixels."""

from skvision.images._bands import warn_of_mixed_bands as warn_of_mixed_bands
from skvision.images._batch import (
    ChannelsError as ChannelsError,
    Images as Images,
    Item as Item,
    content_hash as content_hash,
)
from skvision.images._decode import (
    SUFFIXES as SUFFIXES,
    decode as decode,
    read_header as read_header,
    read_image,
)
from skvision.images._describe import (
    describe_pixels as describe_pixels,
    why_unusable as why_unusable,
)
from skvision.images._files import is_path as is_path
from skvision.images._forms import (
    ImageBatch as ImageBatch,
    ImageLike as ImageLike,
    as_images as as_images,
    is_picture as is_picture,
    to_array as to_array,
)
from skvision.images._geometry import (
    Geometry as Geometry,
    ResizeMode as ResizeMode,
    resize as resize,
)
from skvision.images._input import (
    Color as Color,
    FixedSizeMixin as FixedSizeMixin,
    ImageInputMixin as ImageInputMixin,
    check_fixed_size as check_fixed_size,
    fit_fixed_size as fit_fixed_size,
    fixed_geometry as fixed_geometry,
    typical_size as typical_size,
    with_own_range as with_own_range,
)
from skvision.images._values import UNIT as UNIT, WORD as WORD

__all__ = ["read_image"]
