"""Names of output features."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.types import Array


def feature_names(transformer: Any, input_features: Any, names: Iterable[str]) -> Array:
    """Check `input_features` as scikit-learn does, and return `names`, which may be lazy."""
    check_is_fitted(transformer)
    if hasattr(transformer, "n_features_in_"):
        OneToOneFeatureMixin.get_feature_names_out(transformer, input_features)
    return np.array(list(names), object)
