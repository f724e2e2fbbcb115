import numpy as np
import pytest

from skvision.datasets import match_labels
from skvision.datasets._spellings import merge_spellings


def merged(*columns):
    return [it.tolist() for it in merge_spellings([np.array(c, object) for c in columns])]


@pytest.mark.parametrize(
    "names",
    [
        "cat|CAT |cat\u200b",
        "red fox|Red_Fox|red-fox|RedFox",
        "1|1.0|01|1,0",
        "1000|1,000",
        "y|Y",
        "benign|benign.",
    ],
)
def test_spellings_give_way_to_the_most_common(names, notes):
    usual, *others = names.split("|")
    assert merged([*others, usual, usual, "x"]) == [[usual] * (len(others) + 2) + ["x"]]
    assert f"as {usual!r}" in notes()


@pytest.mark.parametrize(
    "names",
    [
        "A+|A-|1.5|15|-15",
        "1|1,000",
        "1_12|11_2|112|age 1-2|age 12",
        "1.1|1.9|1.10",
        "a|A|b|B|c|C|d|D|e|E|f|F",
    ],
)
def test_different_classes_stay_apart(names, notes):
    assert (merged(names.split("|")), notes()) == ([names.split("|")], "")


def test_the_first_part_decides():
    assert merged(["cat"], ["Cat", "Cat", "dog"]) == [["cat"], ["cat", "cat", "dog"]]


def test_labels_are_matched_to_a_models_classes():
    assert match_labels(["Cat", "fox", "dog"], ["cat", "dog"]).tolist() == ["cat", "fox", "dog"]
    assert match_labels(["1.0", "0"], [0, 1]).tolist() == [1, 0]
    assert match_labels(["Cat", "cat"], ["Cat", "cat"]).tolist() == ["Cat", "cat"]
