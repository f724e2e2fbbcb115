"""Descriptions of parameters that several docstrings share.

A line such as ``{n_jobs, verbose}`` in a docstring stands for those entries. `documented` puts
them in when the module is imported, so that `help` shows each in place.
"""

import re
import textwrap
from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")

_PLACEHOLDER = re.compile(r"^( *)\{([a-zA-Z_][\w, ]*)\}$", re.MULTILINE)


def entries(text: str) -> dict[str, str]:
    """Split numpydoc entries, each a line ``name : type`` with indented text, by their names."""
    parts = re.split(r"\n(?=\S)", textwrap.dedent(text).strip())
    return {part.partition(" :")[0]: part for part in parts}


COMMON = entries("""
    size : int, (height, width), "auto" or None, default=None
        The size to which images are resized. "auto" is their median size, reduced to at most the
        area of 64x64. None keeps the size if all images share it and it is at most the area of
        256x256, and otherwise acts as "auto".
    resize_mode : {"stretch", "crop", "pad"}, default="stretch"
        How images of another aspect ratio are fitted to that size.
    color : {"auto", "gray", "rgb", "keep"}, default="auto"
        The channels to use. "auto" takes greyscale, RGB or all bands, as the images have them.
        "keep" also uses the alpha channel, and does not reduce grey RGB images to one channel.
    image_shape : tuple of int, optional
        The (height, width[, channels]) of images that are given as flattened rows.
    value_range : (low, high), optional
        The values of black and white, if they cannot be inferred from the dtype and the data.
    device : {"cpu", "numpy", "cuda"}, default="cpu"
        Where networks run. "cpu" uses the fastest kernels that are installed, which are Numba's
        with the ``fast`` extra. "numpy" never uses compiled kernels. "cuda" is an NVIDIA GPU.
    n_jobs : int, optional
        The number of cores to use. By default, all that are available to this process.
    random_state : int or RandomState, optional
        Controls all randomness. Pass an int for results that repeat, whatever `n_jobs` is.
    verbose : int, default=0
        Whether to show progress.
""")


def documented(*tables: Mapping[str, str]) -> Callable[[T], T]:
    """Decorate a class or a function: fill its docstring from `COMMON` and these tables.

    A later table overrides an earlier one. A name that none of them has is a KeyError.
    """
    known = {name: text for table in (COMMON, *tables) for name, text in table.items()}

    def filled(line: re.Match[str]) -> str:
        indent, names = line.groups()
        return textwrap.indent("\n".join(known[name] for name in names.split(", ")), indent)

    def decorate(owner: T) -> T:
        if owner.__doc__:  # python -OO drops docstrings
            owner.__doc__ = _PLACEHOLDER.sub(filled, owner.__doc__)
        return owner

    return decorate
