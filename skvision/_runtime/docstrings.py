"""Parameters that several docstrings describe, in one wording.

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
        The size to which images are brought. "auto" is their median size, shrunk to the area of
        64x64. None keeps a size that all share, up to the area of 256x256, and is else "auto".
    resize_mode : {"stretch", "crop", "pad"}, default="stretch"
        What happens to images of other proportions.
    color : {"auto", "gray", "rgb", "keep"}, default="auto"
        "auto" is grey, RGB or all bands, as the images are. "keep" also takes opacity as data,
        and leaves grey that is stored as RGB in three channels.
    image_shape : tuple of int, optional
        The (height, width[, channels]) of flat rows.
    value_range : (low, high), optional
        The values of black and white, if the dtype and the data do not tell.
    device : {"cpu", "numpy", "cuda"}, default="cpu"
        Where networks run. "cpu" takes the fastest kernels that are installed, which are Numba's
        with the ``fast`` extra. "numpy" never takes compiled kernels. "cuda" is an NVIDIA GPU.
    n_jobs : int, optional
        The cores to use; by default this process's share of the machine.
    random_state : int or RandomState, optional
        Fixes all randomness, whatever `n_jobs` is.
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
