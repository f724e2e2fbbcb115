"""Loaders for folders, label tables and standard data sets, and a check of what they load."""

import sys

from skvision import checking
from skvision.checking import DataCheck, check_dataset, find_duplicates
from skvision.datasets._listing import Reading as Reading
from skvision.datasets._masks import find_masks as find_masks
from skvision.datasets._spellings import (
    match_labels as match_labels,
    spelling as spelling,
)
from skvision.datasets._splits import (
    load_splits,
    read_splits as read_splits,
)
from skvision.datasets._walk import (
    REVIEW_MARK as REVIEW_MARK,
    has_ending as has_ending,
    is_class_name as is_class_name,
    note_left_out as note_left_out,
    walk_images as walk_images,
)
from skvision.datasets.folders._classes import load_image_folder
from skvision.datasets.folders._splits import unlabelled_images as unlabelled_images
from skvision.datasets.standard._cifar import load_cifar10, load_cifar100
from skvision.datasets.standard._idx import load_fashion_mnist, load_mnist
from skvision.datasets.standard._imagenet import load_imagenet
from skvision.datasets.tables._groups import refuse_groups_in_frame as refuse_groups_in_frame
from skvision.datasets.tables._rows import TABLE_ENDINGS as TABLE_ENDINGS
from skvision.datasets.tables._table import list_files as list_files, load_image_table

# A pickled DataCheck of an earlier release looks for its classes in these modules.
sys.modules[f"{__name__}._check"] = sys.modules[f"{__name__}._findings"] = checking

__all__ = [
    "DataCheck",
    "check_dataset",
    "find_duplicates",
    "load_cifar10",
    "load_cifar100",
    "load_fashion_mnist",
    "load_image_folder",
    "load_image_table",
    "load_imagenet",
    "load_mnist",
    "load_splits",
]
