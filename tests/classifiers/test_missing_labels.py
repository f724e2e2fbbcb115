import numpy as np
import pandas as pd
import pytest

from skvision import LinearClassifier

CONTAINERS = [list, tuple, pd.Series, lambda y: np.array(y, object), lambda y: [[v] for v in y]]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("labels", [["a", "b"], [0, 1]])
@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT, ""])
def test_a_missing_label_is_an_error(container, labels, missing):
    with pytest.raises(ValueError, match=r"y\[2\] is missing"):
        LinearClassifier().fit(np.eye(3), container([*labels, missing]))


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical(["a", "b", None]),
        pd.array([0, 1, None], "Int64"),
        np.ma.masked_equal([0, 1, -1], -1),
        np.array(["a", "b", None], np.dtypes.StringDType(na_object=None)),
    ],
)
def test_so_it_is_in_arrays_with_their_own_mark(y):
    with pytest.raises(ValueError, match="missing"):
        LinearClassifier().fit(np.eye(3), y)
