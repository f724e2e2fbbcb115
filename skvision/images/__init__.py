"""What a batch of images is, and how a file becomes pixels.

Notes
-----
Every estimator's `fit` determines the values of black and white once, for its whole training set,
and keeps them as ``uint16_range_`` and, for other dtypes, ``value_range_``. The argument
`value_range` overrides these rules:

===========  ========================================  =====================================
dtype        the training values lie                   the range is
===========  ========================================  =====================================
uint8, bool  anywhere                                  that of the dtype
uint16       in a band above zero that is wider than   their least to their greatest
             64, but at most a sixteenth of the range
             below
uint16       elsewhere                                 the first of 8, 10, 12, 14 and 16
                                                       bits that holds them
others       within [-0.5, 1.5], and span more than    0 to 1
             a sixteenth
others       within [-64, 320], and some exceed 64     0 to 255
others       elsewhere                                 their least to their greatest
===========  ========================================  =====================================

The range of uint16 comes from up to 200 images, without their hot and dead pixels: the most extreme
thousandth of an image, where they fill no square of 3x3. Scaled values are clipped to [-1, 2],
so that a hot pixel cannot dominate its image. A model that was trained on integers reads a float
image as 0 to 1 if that image lies within [-0.5, 1.5], and otherwise on the integers' range.

Without `value_range`, `fit` refuses images that seem to be on two scales: if a few stretch the
range so far that the others lose their contrast, or if many peak at the white of a smaller bit
depth. A new image is on another scale if its values extend twice as far as the range, if its dtype
has a range that may mean something else, or if it stays below a quarter of the range and is half as
bright as the darkest training image. Prediction raises an error if most images of a batch are on
another scale, and warns if a few are.

A TIFF's ``GDAL_NODATA`` tag declares its no-data value. If that is 0, or the file has 8 bits, a
pixel is missing only if all its bands hold it. Without the tag, values beyond ±1e30 count as
no-data, and so does a -9999, -32767 or -32768 that lies far below all other values.

`fit` chooses the size and the channels from every array and from up to 1,000 files. An array's
fourth channel counts as opacity if it is more often fully opaque than partly so, or if other
training images have none. A band that all TIFF files mark as opacity is kept if it fails that test.
"""

from skvision.images._bands import note_mixed_bands as note_mixed_bands
from skvision.images._batch import (
    ChannelsError as ChannelsError,
    Images as Images,
    Item as Item,
    content_hash as content_hash,
)
from skvision.images._decode import (
    SUFFIXES as SUFFIXES,
    decode as decode,
    dicom_tags as dicom_tags,
    read_header as read_header,
    read_image,
)
from skvision.images._describe import (
    describe_pixels as describe_pixels,
    why_unusable as why_unusable,
)
from skvision.images._dicom import is_unnamed_dicom as is_unnamed_dicom
from skvision.images._files import READ_ERRORS as READ_ERRORS, Header as Header, is_path as is_path
from skvision.images._forms import (
    ImageBatch as ImageBatch,
    ImageLike as ImageLike,
    as_images as as_images,
    holds_images as holds_images,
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
    as_fitted as as_fitted,
    check_fixed_size as check_fixed_size,
    fit_fixed_size as fit_fixed_size,
    fixed_geometry as fixed_geometry,
    typical_size as typical_size,
    why_on_another_scale as why_on_another_scale,
    with_own_range as with_own_range,
)
from skvision.images._other_scales import ScaleError as ScaleError
from skvision.images._values import BYTE as BYTE, UNIT as UNIT, WORD as WORD

__all__ = ["read_image"]
