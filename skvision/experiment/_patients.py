"""Grouping DICOM files by patient when they are passed without groups."""

import numpy as np

from skvision._runtime.messages import note
from skvision.checking import patient_groups
from skvision.evaluation import Independent, Labelled, pictures_in


def with_patient_groups(data: Labelled, test: Labelled | None) -> tuple[Labelled, Labelled | None]:
    """Use the files' PatientID as groups, unless the user has given groups or declined them."""
    parts = [data] if test is None else [data, test]
    if isinstance(data, Independent) or any(part.groups is not None for part in parts):
        return data, test
    columns = [it for part in parts if (it := pictures_in(part.X)) is not None and it.ndim == 1]
    found = patient_groups(np.concatenate(columns)) if len(columns) == len(parts) else None
    if found is None or len(set(found[0])) == len(found[0]):
        return data, test
    groups, tag = found
    note(
        f"The images are grouped by their DICOM tag {tag}. If they are independent, pass "
        "groups=False."
    )
    count = len(data.y)
    return data._replace(groups=groups[:count]), test and test._replace(groups=groups[count:])
