"""Loaders for folders, label tables and standard data sets, and a check of what they load."""

from skvision.datasets._check import DataCheck, check_dataset
from skvision.datasets._cifar import load_cifar10, load_cifar100
from skvision.datasets._folder import load_image_folder
from skvision.datasets._idx import load_fashion_mnist, load_mnist
from skvision.datasets._imagenet import load_imagenet
from skvision.datasets._table import load_image_table

__all__ = [
    "DataCheck",
    "check_dataset",
    "load_cifar10",
    "load_cifar100",
    "load_fashion_mnist",
    "load_image_folder",
    "load_image_table",
    "load_imagenet",
    "load_mnist",
]
