import numpy as np
import pytest
from sklearn.base import clone

import skvision as sv

WORDS = {"n_words": 2, "max_descriptors": 200, "random_state": 0}
TRANSFORMERS = [
    sv.RawPixels(),
    sv.PolarWarp(),
    sv.PolarCoordinates("mean"),
    sv.BagOfVisualWords(tfidf=True, **WORDS),
    sv.VLAD(**WORDS),
    sv.FisherVector(**WORDS),
    sv.PretrainedFeatures("dinov2-small", size=14, pooling="statistics"),
]


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda it: type(it).__name__)
def test_several_labels_and_numbers_change_no_feature(transformer, tiny_dinov2):
    rng = np.random.default_rng(0)
    X = rng.random((4, 2) if isinstance(transformer, sv.PolarCoordinates) else (4, 8, 8))
    expected = clone(transformer).fit_transform(X)
    for y in rng.integers(2, size=(4, 3)), rng.normal(size=4):
        np.testing.assert_array_equal(clone(transformer).fit_transform(X, y), expected)
        np.testing.assert_array_equal(clone(transformer).fit(X, y).transform(X), expected)
