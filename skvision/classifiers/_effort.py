"""How the work of a fit grows with the number of samples."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from skvision.classifiers._descent import planned_descent
from skvision.classifiers._mlp import MLPClassifier
from skvision.classifiers._networks import ImageNetwork


def samples_seen(steps: Sequence[BaseEstimator], count: int) -> int:
    """`count`, multiplied by the epochs if a network among these steps is trained on so many."""
    networks = [step for step in steps if isinstance(step, ImageNetwork | MLPClassifier)]
    return count * max((planned_descent(step, count)[1] for step in networks), default=1)
