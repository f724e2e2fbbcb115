"""Names of output features."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin

from skvision._runtime.types import Array


def feature_names(
    owner: BaseEstimator, input_features: ArrayLike | None, names: Iterable[str]
) -> Array:
    """Check `input_features` as scikit-learn does, and return `names`, which may be lazy."""
    if hasattr(owner, "n_features_in_"):
        OneToOneFeatureMixin.get_feature_names_out(owner, input_features)
    return np.array(list(names), object)
