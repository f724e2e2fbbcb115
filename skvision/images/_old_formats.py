"""How models of earlier formats read files. Their weights depend on it, so they go on doing so.

`decoder_for` chooses among these classes, by the format in which a model was fitted. Each class
undoes what the next format changed.
"""

from fractions import Fraction
from typing import BinaryIO

import numpy as np
from PIL import Image
from tifffile import TiffFrame, TiffPage

from skvision._runtime.types import Array
from skvision.images import _pillow
from skvision.images._decode import Decoder
from skvision.images._geometry import Geometry
from skvision.images._tiff import Tiff
from skvision.images._tiff_samples import page_samples


class _Format3Tiff(Tiff):
    profile = None

    def _page_samples(self, page: TiffPage | TiffFrame) -> Array:
        return page_samples(page)


class _Format3(Decoder):
    """Colour profiles were ignored, a stack was its first plane, and a few TIFFs were misread."""

    checks_opacity = False

    def _profile(self, image: Image.Image) -> None:
        return None

    def _open_tiff(self, file: BinaryIO) -> Tiff | None:
        return _Format3Tiff(file)


class _Format2Geometry(Geometry):
    """Sizes were computed in floats, so a side of 10.5 could be rounded either way."""

    def _times(self, side: int, scale: Fraction) -> int:
        return round(side * float(scale))


class _Format2(_Format3):
    geometry = _Format2Geometry


class _Format1Tiff(_Format3Tiff):
    pages_may_be_bands = False

    def suits_pillow(self) -> bool:
        """Whether Pillow gives the first page's true values, if only their upper 8 bits."""
        planar = self.page.planarconfig == 2 and self.page.samplesperpixel > 1
        if self.dtype.kind not in "bu" or self.dtype.itemsize > (1 if planar else 2):
            return False
        try:
            _pillow.identify(self.file)
        except ValueError:
            return False
        return True


class _Format1(_Format2):
    """A file had one page, 8 bits of colour and no bands beyond RGB. No-data were numbers."""

    def _open_tiff(self, file: BinaryIO) -> Tiff | None:
        tiff = _Format1Tiff(file)
        return None if tiff.suits_pillow() else tiff

    def _deep_white(self, image: Image.Image) -> None:
        return None

    def _missing_values(self, pixels: Array, no_data: float | None) -> str | None:
        return None if np.isfinite(pixels).all() else super()._missing_values(pixels, no_data)


OLD_DECODERS = {1: _Format1(), 2: _Format2(), 3: _Format3()}
