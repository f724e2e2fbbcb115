"""Taking the groups of DICOM files from their PatientID."""

from collections.abc import Sequence

import numpy as np

from skvision.checking import patient_groups
from skvision.datasets._listing import Listing, Reading


def add_patient_groups(listings: Sequence[Listing], reading: Reading) -> None:
    """Group DICOM files by patient, unless the user has named other groups or declined them."""
    if not reading.looks_for_groups or any(listing.X.ndim > 1 for listing in listings):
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
