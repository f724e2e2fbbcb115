"""Grouping DICOM files by patient when they are passed without groups."""

import numpy as np

from skvision._runtime.messages import note
from skvision.checking import patient_groups
from skvision.evaluation import Independent, Labelled, pictures_in


def with_patient_groups(data: Labelled, test: Labelled | None) -> tuple[Labelled, Labelled | None]:
    """Use the files' PatientID as groups, unless the user has given groups or declined them."""
    parts = [data] if test is None else [data, test]
    if isinstance(data, Independent) or parts[-1].groups is not None:
        return data, test
    columns = [it for part in parts if (it := pictures_in(part.X)) is not None and it.ndim == 1]
    found = patient_groups(np.concatenate(columns)) if len(columns) == len(parts) else None
    if found is None or len(set(found[0])) == len(found[0]):
        return data, test
    (groups, tag), count = found, len(data.y)
    if data.groups is not None and not np.array_equal(data.groups, groups[:count]):
        return data, test  # the training set's groups are not its patients
    note(
        f"The images are grouped by their DICOM tag {tag}. If they are independent, pass "
        "groups=False."
    )
    return data._replace(groups=groups[:count]), test and test._replace(groups=groups[count:])
