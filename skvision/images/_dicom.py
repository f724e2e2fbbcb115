"""DICOM files: from stored samples to values that are comparable between scanners.

pydicom decodes the samples. The steps after that follow part 3 of the standard, sections C.7.6.3
(photometric interpretation), C.11.1 (modality transform) and C.7.5.1.1.2 (padding).
"""

from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from skvision._runtime.extras import require
from skvision._runtime.types import Array
from skvision.images._files import Header, check_size, peek

DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
_GREYS = ("MONOCHROME1", "MONOCHROME2")
_COLOURS = ("PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT", "YBR_ICT")
_RADIOGRAPHS = ("CR", "DX", "MG", "RG", "IO", "PX", "XA", "RF")  # values of Modality
_RADIOGRAPH_WHITE = 4095  # 12 bits are the most common depth, and so keep their values
_AIR = -1024  # Hounsfield units; scanners use lower values only as padding


def is_dicom(file: BinaryIO) -> bool:
    """Whether a file has the DICOM prefix, or starts directly with an element, as old files do."""
    prefix = peek(file, 132)
    return prefix[128:] == b"DICM" or (prefix[:2], prefix[3:4]) == (b"\x08\0", b"\0")


def is_unnamed_dicom(path: str) -> bool:
    """Whether a file without an extension, such as IM0001 or 1.2.840.77, is a DICOM file."""
    named = Path(path)
    if named.suffix.strip(".0123456789") or named.name.upper() == "DICOMDIR":  # a disc's index
        return False
    with suppress(OSError), named.open("rb") as file:
        return peek(file, 132)[128:] == b"DICM"
    return False


def read_dataset(file: BinaryIO, **options: object) -> Any:
    """Parse a file. The options are those of `pydicom.dcmread`."""
    pydicom = require("pydicom", "dicom", "DICOM")
    file.seek(0)
    dataset = pydicom.dcmread(file, force=True, **options)
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit = dataset.original_encoding[0]
        uid = pydicom.uid
        syntax = uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


class Dicom:
    """The single frame in an open DICOM file."""

    no_data = None  # padding is filled in, so no value is missing

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.tags = tags = read_dataset(file, stop_before_pixels=True)
        if not tags.get("Rows"):
            raise ValueError("this DICOM file holds no image; it may be a report or an index")
        if (frames := int(tags.get("NumberOfFrames") or 1)) > 1:
            raise ValueError(
                f"it is a multi-frame DICOM file ({frames:,} frames), and only single frames are "
                "read. Save each frame as a file"
            )
        self.mode = str(tags.get("PhotometricInterpretation"))
        if self.mode not in (*_GREYS, *_COLOURS):
            raise ValueError(f"the DICOM photometric interpretation {self.mode} is not supported")
        shape = tags.get("PresentationLUTShape")
        if (self.mode, shape) in (("MONOCHROME1", "IDENTITY"), ("MONOCHROME2", "INVERSE")):
            raise ValueError(  # section C.7.6.1 forbids both pairs
                f"its DICOM tags disagree on whether it is a negative: PhotometricInterpretation "
                f"is {self.mode}, but PresentationLUTShape is {shape}. Correct the wrong one"
            )
        check_size(tags.Rows, tags.Columns)
        self.bits = tags.get("BitsStored") or tags.BitsAllocated
        self.is_signed = bool(tags.get("PixelRepresentation"))
        self.is_radiograph = self.mode in _GREYS and tags.get("Modality") in _RADIOGRAPHS
        self.transform = tags
        # Enhanced CT, MR and PET files keep the rescaling in a functional group.
        for name in "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence":
            for group in tags.get(name) or ():
                self.transform = (
                    group.get("PixelValueTransformationSequence") or [self.transform]
                )[0]
        self.slope = float(self.transform.get("RescaleSlope") or 1)
        self.intercept = float(self.transform.get("RescaleIntercept") or 0)

    def header(self) -> Header:
        """The size and type of what `pixels` returns."""
        is_grey = self.mode in _GREYS
        is_rescaled = (self.slope, self.intercept) != (1, 0) or self.tags.get("ModalityLUTSequence")
        is_plain = not (self.bits > 8 or self.is_signed or is_rescaled or self.is_radiograph)
        if self.mode == "PALETTE COLOR" or is_plain:
            dtype = "uint8"
        else:  # one dtype for all grey values, so that one range applies however they are stored
            dtype = "float32" if is_grey or self.is_signed or self.bits > 16 else "uint16"
        header = Header(self.tags.Rows, self.tags.Columns, 1 if is_grey else 3, self.mode, dtype)
        if self.is_radiograph or self.mode == "MONOCHROME1":
            return header._replace(declared=f"{self.mode} with BitsStored {self.bits}")
        return header

    def pixels(self, keep_opacity: bool = False) -> Array:
        """Decode to (H, W) or RGB (H, W, 3)."""
        dataset = read_dataset(self.file)
        try:
            values: Array = dataset.pixel_array  # pydicom converts YBR to RGB
        except RuntimeError as error:
            raise ValueError(
                f"its DICOM transfer syntax, {dataset.file_meta.TransferSyntaxUID.name}, has no "
                "installed decoder, or its data is damaged. Install a decoder for pydicom "
                "(pip install 'pylibjpeg[all]'), or decompress the file"
            ) from error
        if values.shape[:2] != self.header()[:2] or values.ndim != 2 + (
            dataset.SamplesPerPixel > 1
        ):
            raise ValueError("it holds more DICOM frames than it declares")
        if self.mode == "PALETTE COLOR":
            values = self._palette_colours(values)
        elif self.mode in _GREYS:
            values = self._grey_values(values)
        return values.astype(self.header().dtype, order="C")

    def _palette_colours(self, indices: Array) -> Array:
        from pydicom.pixels.processing import apply_color_lut

        colours: Array = apply_color_lut(indices, self.tags)[..., :3]
        if not self.tags.original_encoding[1] and "RedPaletteColorLookupTableData" in self.tags:
            colours = colours.byteswap()  # pydicom reads a big-endian table as little-endian
        shift = self.tags.RedPaletteColorLookupTableDescriptor[2] - 8
        return colours >> shift if colours.itemsize > 1 else colours

    def _modality_values(self, stored: Array) -> tuple[Array, float, float]:
        """Apply the modality transform. Also return its least and greatest possible output."""
        from pydicom.pixels.processing import apply_modality_lut

        if tables := self.tags.get("ModalityLUTSequence"):
            values = apply_modality_lut(stored.astype(np.int64), self.tags)
            return values.astype(float), 0, 2 ** tables[0].LUTDescriptor[2] - 1
        least = -(2 ** (self.bits - 1)) if self.is_signed else 0
        low, high = sorted(
            it * self.slope + self.intercept for it in (least, least + 2**self.bits - 1)
        )
        return stored.astype(float) * self.slope + self.intercept, low, high

    def _grey_values(self, stored: Array) -> Array:
        values, low, high = self._modality_values(stored)
        if self.mode == "MONOCHROME1":  # the least value is white
            values = low + high - values
        modality, black = self.tags.get("Modality"), 0
        if self.header().dtype == "uint8":
            values = np.rint(values * (255 / high))
        elif self.is_radiograph and not self.is_signed:  # these have a bit depth, but no unit
            values = (values - low) * (_RADIOGRAPH_WHITE / (high - low))
        elif modality == "CT" and (self.transform.get("RescaleType") or "HU") == "HU":
            values, black = np.maximum(values, _AIR), _AIR
        is_padding = self._padding(stored)
        values[is_padding] = values.min(initial=black, where=~is_padding)
        return values

    def _padding(self, stored: Array) -> Array:
        """Which pixels lie outside the field of view."""
        limits = [self.tags.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
        # Some writers store a negative limit as an unsigned number.
        ends = [
            it - 2**16 if self.is_signed and it >= 2**15 else it
            for it in limits
            if isinstance(it, int)
        ]
        return (stored >= min(ends, default=np.inf)) & (stored <= max(ends, default=-np.inf))
