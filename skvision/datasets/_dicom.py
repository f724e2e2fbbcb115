"""Taking the groups of DICOM files from their PatientID."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from skvision._runtime.types import Array
from skvision.images import dicom_tags, is_path

if TYPE_CHECKING:
    from skvision.datasets._listing import Listing, Reading


def _patient_and_study(item: object) -> list[str]:
    with suppress(ValueError, OSError, ImportError):  # decoding the file will report the error
        return dicom_tags(item, ["PatientID", "StudyInstanceUID"])
    return ["", ""]


def patient_groups(images: Iterable[object]) -> tuple[Array, str] | None:
    """Return each image's group and the tag's name, or None if no tag tells patients apart.

    Anonymisation may leave PatientID blank, or the same in all files. The study is then the group,
    since it belongs to one patient. An image with neither tag is a group of its own.
    """
    items = list(images)
    tags = list(map(_patient_and_study, items))
    patients, studies = ({row[column] for row in tags} - {""} for column in (0, 1))
    if len(patients) < 2 and len(studies) < 2:
        return None
    groups = [
        (len(patients) > 1 and patient)
        or study
        or (os.fspath(item) if is_path(item) else f"#{row}")
        for row, (item, (patient, study)) in enumerate(zip(items, tags, strict=True))
    ]
    return np.array(groups, object), "PatientID" if len(patients) > 1 else "StudyInstanceUID"


def add_patient_groups(listings: Sequence["Listing"], reading: "Reading") -> None:
    """Group DICOM files by patient, unless the user has named other groups or declined them."""
    is_decided = not reading.groups or (reading.group_column, reading.group_pattern) != (None, None)
    if is_decided or any(listing.X.ndim > 1 for listing in listings):
        return
    if not (found := patient_groups(path for listing in listings for path in listing.X.tolist())):
        return
    groups, tag = found
    if all(listing.groups is not None for listing in listings):
        # A column that was recognised by its heading yields only to wider groups.
        named = [group for listing in listings for group in np.asarray(listing.groups).tolist()]
        if not len(set(groups)) < len(set(named)) == len(set(zip(named, groups, strict=True))):
            return
    ends = np.cumsum([len(listing.X) for listing in listings])
    for listing, own in zip(listings, np.split(groups, ends[:-1]), strict=True):
        listing.groups = own
        listing.notes.append(f"groups from the DICOM tag {tag}")
