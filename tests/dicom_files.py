"""Writing small DICOM files."""

import numpy as np
import pytest


def write_dicom(path, stored, **tags):
    pydicom = pytest.importorskip("pydicom")
    stored = np.asarray(stored)
    data = pydicom.Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    data.Rows, data.Columns = stored.shape[:2]
    data.SamplesPerPixel, data.PlanarConfiguration = np.atleast_3d(stored).shape[2], 0
    data.BitsAllocated = data.BitsStored = 8 * stored.itemsize
    data.PixelRepresentation = int(stored.dtype.kind == "i")
    data.PhotometricInterpretation, data.PixelData = "MONOCHROME2", stored.tobytes()
    for name, value in tags.items():
        setattr(data, name, value)
    data.HighBit = data.BitsStored - 1
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path
