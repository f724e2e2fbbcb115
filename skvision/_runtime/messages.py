"""The single channel for messages to the user.

A `note` says what skvision corrected, so the result is right whether or not anyone reads it. A
warning, from `warn`, names a true limit of the data or the time. Notes go to the logger
"skvision", which prints them on standard error, and warnings go to Python's `warnings`.
"""

import logging
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TextIO

logger = logging.getLogger("skvision")
_warned: dict[str | tuple[str, type[Warning], int], int] = {}  # lets Python drop repeats


class Message(NamedTuple):
    """A note or a warning, in a form that can be cached and sent between processes."""

    text: str
    category: type[Warning] | None  # None for a note

    @property
    def cause(self) -> str:
        """The text without numbers and paths, which vary from fold to fold."""
        return " ".join(word for word in self.text.split() if not re.search(r"[\d/\\]", word))


def _deliver(message: Message) -> None:
    if message.category is None:
        # Without a handler of the user's, logging prints only this level and those above it.
        logger.warning("%s", message.text)
    else:
        # The line of our source that noticed it would tell the user nothing.
        warnings.warn_explicit(message.text, message.category, "skvision", 0, registry=_warned)


_receiver: ContextVar[Callable[[Message], None]] = ContextVar("receiver", default=_deliver)


def send(message: Message) -> None:
    """Give a message to the innermost `collected_messages`, or else to the user."""
    _receiver.get()(message)


def note(text: str) -> None:
    """Say in one line what was corrected or assumed."""
    send(Message(text, None))


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """Warn of a true limit of the data or the time."""
    send(Message(text, category))


def warning_texts(messages: Iterable[Message]) -> list[str]:
    """The texts of the warnings among these messages."""
    return [message.text for message in messages if message.category is not None]


def note_texts(messages: Iterable[Message]) -> list[str]:
    """The texts of the notes among these messages."""
    return [message.text for message in messages if message.category is None]


@contextmanager
def collected_messages(hold: bool = False) -> Iterator[list[Message]]:
    """Collect the messages of the calls inside, and other libraries' warnings. Forward each once.

    With `hold`, this thread's messages are withheld for the caller to `send` or drop. If the work
    raises, they are forwarded anyway, since they may explain it. Deprecations are never withheld.
    """
    messages: list[Message] = []
    shown: set[Message] = set()
    outer = _receiver.get()
    owner: int | None = threading.get_ident()

    def receive(message: Message) -> None:
        if message not in messages:
            messages.append(message)
            if not hold:
                outer(message)

    def show(
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: TextIO | None = None,
        line: str | None = None,
    ) -> None:
        is_ours = owner is not None and (not hold or threading.get_ident() == owner)
        if is_ours and issubclass(category, UserWarning | RuntimeWarning):
            found = Message(str(message), category)
            if found not in messages:
                messages.append(found)
            if hold or found in shown:
                return
            shown.add(found)
        show_as_before(message, category, filename, lineno, file, line)

    with warnings.catch_warnings():
        show_as_before, warnings.showwarning = warnings.showwarning, show
        token = _receiver.set(receive)
        try:
            yield messages
        except Exception:
            owner = None
            for message in messages if hold else ():
                outer(message)
            raise
        finally:
            _receiver.reset(token)
            owner = None  # overlapping threads may put `show` back; it must then pass all on
