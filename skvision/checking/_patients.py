"""The groups that DICOM files state themselves."""

import os
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from skvision._runtime.types import Array
from skvision.images import READ_ERRORS, dicom_tags, is_path


def _patient_and_study(item: object) -> list[str]:
    with suppress(*READ_ERRORS):  # decoding the file will report the error
        return dicom_tags(item, ["PatientID", "StudyInstanceUID"])
    return ["", ""]


def shared_patient_tags(images: Iterable[object]) -> set[str]:
    """Any PatientID and study that all images share, and that therefore make no groups."""
    shared = None
    for tags in map(_patient_and_study, images):
        if not (shared := set(filter(None, tags)) if shared is None else shared & set(tags)):
            break
    return shared or set()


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
