import numpy as np
import pytest
import sklearn
from sklearn.model_selection import StratifiedGroupKFold

from skvision.evaluation._splits import given_splits, stratified

Y, GROUPS = np.repeat([0, 1], [18, 6]), np.arange(24) // 2


@pytest.mark.parametrize("seed", range(5))
def test_our_shuffled_folds_of_groups_are_stratified_on_any_version(seed):
    assert [np.bincount(Y[test]).tolist() for _, test in stratified(Y, GROUPS, 3, seed)] == [
        [6, 2]
    ] * 3


def test_a_splitter_that_does_not_stratify_is_pointed_out(monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "1.7.2")
    with pytest.warns(UserWarning, match="does not stratify. Pass cv=3"):
        given_splits(StratifiedGroupKFold(3, shuffle=True), Y, Y, GROUPS)
