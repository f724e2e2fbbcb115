import numpy as np
import pytest

from skvision.evaluation._splits import stratified

Y, GROUPS = np.repeat([0, 1], [18, 6]), np.arange(24) // 2


@pytest.mark.parametrize("seed", range(5))
def test_our_shuffled_folds_of_groups_are_stratified_on_any_version(seed):
    assert [np.bincount(Y[test]).tolist() for _, test in stratified(Y, GROUPS, 3, seed)] == [
        [6, 2]
    ] * 3
