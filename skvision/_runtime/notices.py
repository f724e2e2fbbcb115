"""Collecting the warnings that some work raises, so that its result can carry them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TextIO


class Notice(NamedTuple):
    """A warning, as it travels between processes."""

    text: str
    category: type[Warning]


@contextmanager
def collected_warnings(show: bool = False) -> Iterator[list[Notice]]:
    """Gather this thread's warnings and hold them back; or with `show`, copy every thread's.

    Filters apply as usual, and deprecations pass through. If the work raises, what was held back
    is shown after all, since it may tell why.
    """
    notices: list[Notice] = []
    owner: int | None = threading.get_ident()
    with warnings.catch_warnings():
        show_as_before = warnings.showwarning

        def listen(
            message: Warning | str,
            category: type[Warning],
            filename: str,
            lineno: int,
            file: TextIO | None = None,
            line: str | None = None,
        ) -> None:
            is_ours = owner is not None and (show or threading.get_ident() == owner)
            wanted = is_ours and issubclass(category, UserWarning | RuntimeWarning)
            if wanted:
                notices.append(Notice(str(message), category))
            if show or not wanted:
                show_as_before(message, category, filename, lineno, file, line)

        warnings.showwarning = listen
        try:
            yield notices
        except Exception:
            for text, category in [] if show else notices:
                show_as_before(text, category, "skvision", 0, None, None)
            raise
        finally:
            owner = None  # overlapping threads may put `listen` back; it must then pass all on
