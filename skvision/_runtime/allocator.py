"""Keeping the C allocator from returning memory that the next image needs again."""

from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """Free one large, untouched block.

    glibc then serves smaller ones from its heap, as it does in any program that has used a large
    array. Until then each temporary array gets fresh pages, which can triple the time an image.
    """
    np.empty(31 * 2**20, np.uint8)
