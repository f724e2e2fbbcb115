"""``skvision check``."""

from argparse import Namespace

from skvision.cli._data import open_parts
from skvision.datasets import check_dataset


def run(options: Namespace) -> int:
    """Print what is wrong with a data set. The status is 1 if a file is unreadable."""
    data, *test = open_parts(options)
    found = check_dataset(data.X, data.y, test=(test[0].X, test[0].y) if test else None)
    print(found)
    return 1 if found.unreadable else 0
