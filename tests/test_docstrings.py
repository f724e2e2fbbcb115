"""`help` stands alone, for every public name."""

import inspect
import re

import pytest
from sklearn.base import BaseEstimator

import skvision as sv
from skvision._runtime.docstrings import documented, entries

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (sv, sv.datasets, sv.images, sv.nn, sv.plotting)
    for name in module.__all__
    if callable(getattr(module, name))
}
# Users get these from a function, and read their attributes.
RESULTS = (sv.Comparison, sv.ModelResult, sv.datasets.DataCheck)
ELSEWHERE = re.compile(
    r"\b[Aa]s (in|for) `[\w.]+`[.,;]|^\s*As (in |for )?`|[Ss]ee `[\w.]+` for", re.MULTILINE
)
UNFILLED = re.compile(r"^\s*\{[a-zA-Z_][\w, ]*\}$", re.MULTILINE)

each_name = pytest.mark.parametrize("thing", PUBLIC.values(), ids=PUBLIC)


def sections(thing):
    """The text under each heading of a docstring."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(thing.__doc__), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described(text):
    """The names in a Parameters section that have a description beneath them."""
    found = re.findall(r"^(\S[^:\n]*)(?::.*)?\n +\S", text, re.MULTILINE)
    return {name.strip(" *\\") for names in found for name in names.split(",")}


@each_name
def test_every_parameter_is_described_and_no_other(thing):
    if thing in RESULTS or (issubclass(thing, tuple) if isinstance(thing, type) else False):
        assert "Attributes" in sections(thing) or "Parameters" in sections(thing)
    else:
        found = described(sections(thing).get("Parameters", ""))
        assert found == {name for name in inspect.signature(thing).parameters if name[0] != "_"}


@each_name
def test_the_reader_is_not_sent_elsewhere(thing):
    methods = inspect.getmembers(thing, inspect.isfunction) if isinstance(thing, type) else []
    ours = [it for name, it in methods if name[0] != "_" and it.__module__.startswith("skvision")]
    for text in (it.__doc__ or "" for it in [thing, *ours]):
        assert not ELSEWHERE.search(text)
        assert not UNFILLED.search(text)


@each_name
def test_an_example_shows_it_working(thing):
    examples = sections(thing).get("Examples", "")
    assert ">>>" in examples
    assert "Traceback" not in examples


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, it in PUBLIC.items()
        if isinstance(it, type) and issubclass(it, BaseEstimator) and hasattr(it, "fit")
    ],
)
def test_estimators_have_references_and_neighbours(name):
    assert {"References", "See Also"} <= set(sections(PUBLIC[name]))


def test_shared_entries_are_put_in_place():
    @documented(entries("depth : int\n    How deep,\n    in metres."))
    def dive():
        """Dive.

        {depth, verbose}
        """

    assert inspect.getdoc(dive) == (
        "Dive.\n\ndepth : int\n    How deep,\n    in metres.\n"
        "verbose : int, default=0\n    Whether to show progress."
    )
