"""Loaders for folders, label tables and standard data sets, and a check of what they load."""

from skvision.datasets._check import (
    DataCheck,
    check_dataset,
    class_table as class_table,
    count_sets as count_sets,
    headline as headline,
)
from skvision.datasets._cifar import load_cifar10, load_cifar100
from skvision.datasets._copies.search import Copies as Copies
from skvision.datasets._duplicates import (
    NEAR_SEARCH_LIMIT as NEAR_SEARCH_LIMIT,
    find_duplicates,
    search_copies as search_copies,
)
from skvision.datasets._findings import Entry as Entry, Finding as Finding, group_name as group_name
from skvision.datasets._folder import load_image_folder
from skvision.datasets._idx import load_fashion_mnist, load_mnist
from skvision.datasets._imagenet import load_imagenet
from skvision.datasets._listing import Reading as Reading
from skvision.datasets._sizes import size_warning as size_warning
from skvision.datasets._splits import Part as Part, joined as joined, load_splits
from skvision.datasets._table import load_image_table
from skvision.datasets._unlabelled import unlabelled_images as unlabelled_images
from skvision.datasets._walk import walk_images as walk_images, warn_left_out as warn_left_out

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
