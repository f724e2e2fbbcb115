"""Passing `groups` to a classifier that validates inside its own `fit`."""

from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from skvision._runtime.pipelines import is_pipeline, package_of
from skvision._runtime.types import Array, Rows


def groups_argument(model: BaseEstimator) -> str | None:
    """The name of the `fit` argument for groups, if the last step is skvision's and has one."""
    if is_pipeline(model):
        name, last = model.steps[-1]
        return (inner := groups_argument(last)) and f"{name}__{inner}"
    takes_groups = package_of(type(model)) == "skvision" and has_fit_parameter(model, "groups")
    return "groups" if takes_groups else None


def fit_with_groups(model: BaseEstimator, X: Rows, y: Array, groups: Array | None) -> BaseEstimator:
    """Fit a model, so that an inner validation keeps each group within one fold."""
    if groups is None or (argument := groups_argument(model)) is None:
        return model.fit(X, y)
    with config_context(enable_metadata_routing=False):  # routing refuses a step's name
        return model.fit(X, y, **{argument: groups})
