"""Calibrated models: probabilities and thresholds for a classifier, intervals for a regressor."""

from collections.abc import Mapping, Sequence
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from skvision._runtime.docstrings import documented, entries
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.targets import NamedLabelsMixin
from skvision._runtime.types import Array, Rows, Seed
from skvision.evaluation import Positive
from skvision.inference._calibrated_model import CalibratedModel, samples_to_fit
from skvision.inference._view import view_of

DECISION_PARAMETERS = entries("""
    positive : label or list of labels, optional
        The positive class or classes, like scikit-learn's `pos_label`.
    recall : float, optional
        The recall to reach on the positive classes, such as 0.95, whatever the false-positive
        rate. That takes 19 independent positive images, and 0.99 takes 99. With several labels,
        each label in `positive` reaches it.
    class_shares : dict, optional
        The prevalence of some classes where the model is used, such as ``{"crack": 0.01}``. The
        other classes divide the rest as in training. This changes probabilities, but no label.
    target_names : list of length n_labels, optional
        The names of an indicator matrix's columns. By default, a DataFrame's own, or 0, 1, ...
""")


@documented(DECISION_PARAMETERS)
class CalibratedClassifier(NamedLabelsMixin, CalibratedModel):
    """Calibrate a classifier's probabilities, and optionally set a threshold for a recall.

    The classifier is fitted on all samples, and keeps its labels. Its scores get a temperature and
    an offset for each class, so that they become probabilities under the training set's class
    shares. So a rare class may be predicted at a probability below 0.5.

    With several labels, each is calibrated on its own, and gets the threshold of its best F1.

    All this is fitted on held-out scores. Up to five folds are held out in turn, until there are
    1,000 predictions, with 100 of each class and 20 groups.

    For `familiarity`, it also keeps up to 400 centres, each the mean of five different samples.

    Parameters
    ----------
    estimator : classifier
        Any classifier or pipeline. One that is already fitted goes into a ``FrozenEstimator``.
    {positive, recall}
    max_folds : int, default=5
        The most folds to hold out. Each costs a fit, so 1 suits a slow classifier.
    random_state : int or RandomState, optional
        Fixes the folds.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier.
    temperature_ : float, or ndarray of shape (n_labels,)
        What its scores are divided by.
    offsets_, class_shares_ : ndarray of shape (n_classes,)
        What is then added to them, and the prevalences under which the result holds.
    positive_ : ndarray of labels, or None
        The positive classes, or the names of the positive labels.
    threshold_ : float, None, or ndarray of shape (n_labels,)
        With `recall`, a sample gets a positive class if those together have at least this
        probability, and otherwise one of the others. With several labels, a sample gets each
        label whose probability reaches its threshold.
    operating_point_ : Bunch, dict or None
        With `positive`, the expected ``recall`` and false-positive rate (``false_alarms``), and
        their 95% ``recall_interval`` and ``false_alarms_interval``. With several labels, a dict
        with such a Bunch for each positive label.
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted. With several labels, the numbers of the columns.
    target_names_ : ndarray of shape (n_labels,)
        Only with several labels: their names.
    expected_scores_ : Bunch or None
        Only with several labels: the held-out ``f1_micro`` and ``f1_macro`` of the thresholds.

    See Also
    --------
    AutoClassifier : Chooses a recipe, and calibrates it in this way.
    sklearn.calibration.CalibratedClassifierCV : Other calibrations, which may change predictions.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger, "On calibration of modern neural networks", 2017.

    Lee, Lee, Lee and Shin, "A simple unified framework for detecting out-of-distribution samples
    and adversarial attacks", 2018.

    Sun, Ming, Zhu and Li, "Out-of-distribution detection with deep nearest neighbors", 2022.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import CalibratedClassifier, LinearClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> svm = CalibratedClassifier(LinearClassifier("squared_hinge", 1.0)).fit(X[:400], y[:400])
    >>> svm.predict_proba(X[:2]).shape
    (2, 10)
    >>> (svm.familiarity(16 - X) < 0.05).mean().item() > 0.9  # white on black is new to it
    True
    >>> nines = CalibratedClassifier(LinearClassifier(alpha=1.0), positive=9, recall=0.9)
    >>> nines.fit(X[:400], y[:400]).operating_point_.recall >= 0.9
    True
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        positive: Positive = None,
        recall: float | None = None,
        max_folds: int = 5,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.positive = positive
        self.recall = recall
        self.max_folds = max_folds
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).classifier_tags
        tags.classifier_tags.multi_label = bool(inner and inner.multi_label)
        return tags

    @documented(DECISION_PARAMETERS)
    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        target_names: Sequence[object] | None = None,
    ) -> Self:
        """Fit the classifier, its calibration, any thresholds, and the summary for `familiarity`.

        Parameters
        ----------
        X : n_samples samples
            In any form that `estimator` takes.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Classes, as numbers or text, or an indicator matrix of several labels.
        groups : array-like of shape (n_samples,), optional
            Samples of one group stay within one fold. Give duplicates of an image one group, as
            `find_duplicates` does, or confidences come out too high and new images unfamiliar.
        {target_names}

        Returns
        -------
        self : CalibratedClassifier
            The fitted estimator.
        """
        if target_names is None and isinstance(self.estimator, FrozenEstimator):
            view = view_of(self.estimator)  # its columns are already in an order
            names = list(getattr(view.calibrator or view.head, "target_names_", ()))
            target_names = names if names and isinstance(names[0], str) else None
        return self._fit(samples_to_fit(X, y, groups, self, target_names))

    @documented(DECISION_PARAMETERS)
    def predict_proba(self, X: Rows, class_shares: Mapping[object, float] | None = None) -> Array:
        """Return each class's probability, under the training set's class shares or others.

        Parameters
        ----------
        X : n_samples samples
            In any form that `estimator` takes.
        {class_shares}

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The largest need not be that of the class which `predict` gives.
        """
        return self._calibrated(X, class_shares)


class CalibratedRegressor(RegressorMixin, CalibratedModel):
    """Give a regressor 90% prediction intervals and `familiarity`. Its predictions stay the same.

    The interval is conformal: its half-width is a quantile of the absolute errors on held-out
    folds, in which every group has the same weight. The parameters are `CalibratedClassifier`'s.

    Attributes
    ----------
    margin_ : float
        How far an interval reaches to each side of the prediction. With fewer than nine
        independent samples or groups it is infinite, and there is a warning.
    lower_limit_ : float
        0 if no training value is negative, and else minus infinity. An interval reaches below it
        only as far as the prediction itself does.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skvision.inference import CalibratedRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = CalibratedRegressor(Ridge(0.1), random_state=0).fit(X[:300], y[:300])
    >>> low, high = model.predict_interval(X[300:]).T
    >>> ((low <= y[300:]) & (y[300:] <= high)).mean().round(1).item()
    0.9
    """

    def __init__(
        self, estimator: BaseEstimator, *, max_folds: int = 5, random_state: Seed = None
    ) -> None:
        self.estimator = estimator
        self.max_folds = max_folds
        self.random_state = random_state

    def fit(self, X: Rows, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit to numbers `y` (n_samples,). Samples of one of the `groups` stay within one fold."""
        return self._fit(samples_to_fit(X, y, groups, self))

    def predict_interval(self, X: Rows) -> Array:
        """Return the lower and upper ends (n_samples, 2) of each 90% prediction interval."""
        return self._calibrated(X)


class CalibratedPipeline(Pipeline, StoredEstimator):
    """The pipeline that ``skvision train`` saves. It also has its last step's further methods."""

    @available_if(lambda self: hasattr(self[-1], "familiarity"))
    def familiarity(self, X: Rows) -> Array:
        """Say how similar each image is to the training set, from 0 to 1, in shape (n_images,)."""
        return self[-1].familiarity(view_of(self).calibrator_input(X))

    @available_if(lambda self: hasattr(self[-1], "predict_interval"))
    def predict_interval(self, X: Rows) -> Array:
        """Return the lower and upper ends (n_images, 2) of each 90% prediction interval."""
        return self[-1].predict_interval(view_of(self).calibrator_input(X))

    @property
    def threshold_(self) -> float | Array | None:
        """The last step's threshold for a recall, or those of its labels."""
        return self[-1].threshold_

    @property
    def target_names_(self) -> Array:
        """The names of several labels, in the order of the columns."""
        return self[-1].target_names_
