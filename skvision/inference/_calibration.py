"""Confidences that mean what they say, and the rule that turns them into labels."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch, Tags, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.cache.sharing import SharedFits
from skvision._runtime.cache.store import caching, fit_once
from skvision._runtime.docstrings import documented, entries
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.messages import warn
from skvision._runtime.pipelines import is_estimator, steps_of
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows, Seed
from skvision._runtime.validation import check_integer, integer_seed
from skvision.classifiers import check_labels
from skvision.evaluation import (
    Labelled,
    NoFolds,
    Positive,
    Split,
    checked_groups,
    enough_folds,
    numbered,
    places_in,
    positive_classes,
    stratified,
)
from skvision.inference import _familiarity, _threshold
from skvision.inference._probabilities import Calibration, fit_calibration, other_shares
from skvision.inference._training_record import TrainingRecord
from skvision.inference._view import ModelView, view_of

DECISION_PARAMETERS = entries("""
    positive : label or list of labels, optional
        What must be caught.
    recall : float, optional
        The share of positive images to catch, such as 0.95, whatever the false alarms. That takes
        19 independent positives, and 0.99 takes 99.
    class_shares : dict, optional
        The shares of some classes where the model is used, such as ``{"crack": 0.01}``. The other
        classes divide the rest as in training. This changes no label.
""")


class Judgement(NamedTuple):
    """All that a classifier says of some samples."""

    labels: Array
    scores: Array  # (n, n_classes): probabilities, if it has them
    familiarity: _familiarity.Familiarity


def _logits(head: BaseEstimator, features: Rows) -> Array:
    scores = ModelView([], head).class_scores(features)
    return scores if hasattr(head, "decision_function") else np.log(scores + 1e-12)


def _scoring_view(model: BaseEstimator) -> ModelView:
    """The view whose head gives this model's own scores and labels, even if it has a threshold."""
    view = view_of(model)
    return ModelView([], model) if view.calibrator or view.has_outer_threshold else view


def calibration_folds(data: Labelled, seed: int, max_folds: int = 5) -> list[Split]:
    """The fifths that are held out, each without the classes that its training part lacks."""
    y = data.y
    try:
        folds = enough_folds(stratified(y, data.groups, 5, seed), y, data.groups)
    except NoFolds:
        return []
    known = [(train, test[np.isin(y[test], y[train])]) for train, test in folds]
    usable = [(train, test) for train, test in known if len(test) and len(np.unique(y[train])) > 1]
    return usable[:max_folds]


def check_aim(data: Labelled, positive: Positive, recall: float | None, folds: list[Split]) -> None:
    """Raise before any fit if the held-out positives cannot vouch for the recall."""
    _threshold.check_recall(recall, positive)
    if positive is None:
        return
    classes, codes = np.unique(data.y, return_inverse=True)
    marks = positive_classes(positive, classes)
    rows = np.concatenate([np.empty(0, int), *(test for _, test in folds)])
    if unseen := np.setdiff1d(classes[marks], data.y[rows]).tolist():
        text = (
            f"Nothing shows how well {first_few(unseen)} is caught: a class needs images in two "
            "groups at least, to train on one and test on the other."
        )
        if recall is not None:
            raise ValueError(f"{text} Add more, or leave it out of positive.")
        warn(f"{text} The recall to expect leaves it out.")
    if recall is not None:
        _threshold.check_enough_positives(recall, _units(data)[rows][marks[codes[rows]]])


def _units(data: Labelled) -> Array:
    return np.arange(len(data.y)) if data.groups is None else numbered(data.groups)


@documented(DECISION_PARAMETERS)
class CalibratedClassifier(MetaEstimatorMixin, ClassifierMixin, StoredEstimator):
    """Give a classifier honest probabilities, and if asked, a threshold for a recall.

    The classifier is fitted on all samples, and keeps its labels. Its scores get a temperature and
    an offset for each class, so that they become probabilities under the training set's class
    shares. So a rare class may be named at a probability under a half.

    These are fitted on held-out scores. Fifths of the data are held out in turn, until there are
    1,000 predictions, with 100 of each class and 20 groups.

    For `familiarity`, it also keeps up to 400 centres, each the mean of five different samples.

    Parameters
    ----------
    estimator : classifier
        Any classifier or pipeline. One that is already fitted goes into a ``FrozenEstimator``.
    {positive, recall}
    max_folds : int, default=5
        The most fifths to hold out. Each costs a fit, so 1 suits a slow classifier.
    random_state : int or RandomState, optional
        Fixes the folds.

    Attributes
    ----------
    estimator_ : classifier
        The fitted classifier.
    temperature_ : float
        What its scores are divided by.
    offsets_, class_shares_ : ndarray of shape (n_classes,)
        What is then added to them, and the shares under which the result holds.
    positive_ : ndarray of labels, or None
        The classes that must be caught.
    threshold_ : float or None
        With `recall`, a sample gets a positive label if the positive classes together have at
        least this probability, and otherwise one of the others.
    operating_point_ : Bunch or None
        With `positive`, the ``recall`` and the share of ``false_alarms`` to expect, and their 95%
        ``recall_interval`` and ``false_alarms_interval``.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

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
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def fit(self, X: Rows, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the classifier, its calibration, any threshold, and the summary for `familiarity`.

        Parameters
        ----------
        X : n_samples samples
            In any form that `estimator` takes.
        y : array-like of shape (n_samples,)
            Labels: numbers or text.
        groups : array-like of shape (n_samples,), optional
            Samples of one group stay within one fold. Give copies of an image one group, as
            `find_duplicates` does, or confidences come out too high and new images unfamiliar.

        Returns
        -------
        self : CalibratedClassifier
            The fitted estimator.
        """
        return self._fit(X, y, groups, y)

    @caching()
    def _fit(self, X: Rows, y: ArrayLike, groups: ArrayLike | None, all_labels: ArrayLike) -> Self:
        """If these samples stand for a larger set, `all_labels` gives that set's class shares."""
        if not is_estimator(self.estimator) or not hasattr(self.estimator, "fit"):
            raise ValueError(
                "estimator must be a classifier, such as LinearClassifier(); got "
                f"{self.estimator!r}."
            )
        check_integer("max_folds", self.max_folds)
        (X,) = indexable(X if hasattr(X, "__len__") else np.asarray(X))
        y = check_labels(y, X.shape[0] if hasattr(X, "shape") else len(X))
        data, seed = Labelled(X, y, checked_groups(groups, y)), integer_seed(self.random_state)
        folds = calibration_folds(data, seed, self.max_folds)
        check_aim(data, self.positive, self.recall, folds)

        self._wrap(fit_once(self.estimator, X, y, data.groups))
        codes = places_in(self.classes_, y)
        if unknown := np.unique(y[codes < 0]).tolist():
            raise ValueError(f"y has labels that the estimator lacks: {first_few(unknown)}.")
        all_codes = places_in(self.classes_, np.asarray(all_labels).ravel())
        counts = np.bincount(all_codes, minlength=len(self.classes_)).clip(min=1)
        self.class_shares_ = counts / counts.sum()
        self.temperature_, self.offsets_ = 1.0, np.zeros(len(self.classes_))
        self.threshold_: float | None = None
        self.operating_point_: Bunch | None = None
        self.positive_: Array | None = None
        if self.positive is not None:
            self.positive_ = self.classes_[positive_classes(self.positive, self.classes_)]
        self._summary: _familiarity.FamiliaritySummary | None = None
        self._training: TrainingRecord | None = None  # `train` fills it in
        self._keeps_labels = True
        if folds:
            scores, labels = self._hold_out(data, folds, seed)
            rows = np.concatenate([test for _, test in folds])
            calibration = fit_calibration(scores, codes[rows], self.class_shares_)
            self.temperature_, self.offsets_ = calibration
            if self.positive_ is not None:
                numbers = np.repeat(np.arange(len(folds)), [len(it) for _, it in folds])
                self._fit_decision(scores, labels, codes[rows], _units(data)[rows], numbers)
        elif len(self.classes_) > 1:
            warn(
                "The confidences are not calibrated: no class has samples in two different "
                "groups, to train on one and test on the other."
            )
        return self

    def _wrap(self, fitted: BaseEstimator) -> None:
        """Take a fitted classifier as `estimator_`, with what it knows of its input."""
        self.estimator_, self.classes_ = fitted, fitted.classes_
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(fitted, name):
                setattr(self, name, getattr(fitted, name))
            elif hasattr(self, name):
                delattr(self, name)

    def _hold_out(self, data: Labelled, folds: list[Split], seed: int) -> tuple[Array, Array]:
        """Return held-out scores (n, n_classes) and labels, and learn how far such samples lie."""
        model, addend = clone(self.estimator), np.zeros(len(self.classes_))
        # A classifier that tunes itself would give each fold's scores a scale of their own.
        last = steps_of(model)[-1]
        is_frozen = last is steps_of(self.estimator)[-1]  # its clone is the user's own object
        if hasattr(last, "_settled") and not is_frozen:
            settings, addend = steps_of(self.estimator_)[-1]._settled()
            last.set_params(**settings)
        parts, labels, distances = [], [], list[Array]()
        measured: list[int] = []  # the rows that have distances
        is_pairwise = get_tags(model).input_tags.pairwise
        for first, second in folds:
            columns = first if is_pairwise else None  # a kernel has one for each training sample
            train, test = data.part(first, columns), data.part(second, columns)
            fitted, last, stage = SharedFits(train.X, train.y, test.X).fit(model)
            rest = _scoring_view(last)
            view = view_of(fitted)._replace(head=rest.head)
            features, head = rest.transform(stage.test), rest.head
            parts.append(scores := np.full((len(test.y), len(self.classes_)), np.nan))
            scores[:, places_in(self.classes_, head.classes_)] = _logits(head, features)
            best = self.classes_[np.nanargmax(scores + addend, axis=1)]
            labels.append(best if addend.any() else head.predict(features))
            if (vectors := _familiarity.as_vectors(view, test.X, features)) is None:
                continue
            known = rest.transform(stage.train)
            if seen := _familiarity.references_of(view, train, seed, known, vectors):
                distances.extend(_familiarity.distances(seen, vectors))
                measured.extend(second)
        view = _scoring_view(self.estimator_)
        if distances and (references := _familiarity.references_of(view, data, seed)) is not None:
            codes = places_in(self.classes_, data.y[measured])
            self._summary = _familiarity.summarize(
                references, np.array(distances), codes, self.class_shares_
            )
        return np.concatenate(parts) + addend, np.concatenate(labels)

    def _fit_decision(
        self, scores: Array, labels: Array, codes: Array, units: Array, folds: Array
    ) -> None:
        positive = np.isin(self.classes_, np.asarray(self.positive_))
        called = np.isin(labels, np.asarray(self.positive_))
        if self.recall is not None:
            chances = self._probabilities(scores)[:, positive].sum(axis=1)
            self.threshold_ = _threshold.threshold_for(self.recall, chances, positive[codes], units)
            called = chances >= self.threshold_
        point = _threshold.expected_point(called, positive[codes], units, folds, self.recall)
        self.operating_point_ = point

    def _probabilities(
        self, scores: Array, class_shares: Mapping[object, float] | None = None
    ) -> Array:
        offsets = self.offsets_
        if class_shares is not None:
            if self.class_shares_ is None:
                raise ValueError(
                    "This model comes from an earlier release, and does not know its class shares. "
                    "Train it again."
                )
            shares = other_shares(class_shares, self.classes_, self.class_shares_)
            offsets = offsets + np.log(shares / self.class_shares_)  # Bayes's rule
        return Calibration(self.temperature_, offsets).probabilities(scores)

    def _labels(self, features: Rows, head: BaseEstimator, scores: Array | None = None) -> Array:
        if self.threshold_ is None and self._keeps_labels:
            return np.asarray(head.predict(features))
        scores = _logits(head, features) if scores is None else scores
        if self.threshold_ is None:
            return self.classes_[scores.argmax(axis=1)]
        positive = np.isin(self.classes_, np.asarray(self.positive_))
        is_called = self._probabilities(scores)[:, positive].sum(axis=1) >= self.threshold_
        return self.classes_[_threshold.decided(scores, is_called, positive)]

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
            The largest need not be that of the label which `predict` gives.
        """
        check_is_fitted(self)
        return self._probabilities(_logits(self.estimator_, X), class_shares)

    def predict(self, X: Rows) -> Array:
        """Return the classifier's own labels (n_samples,), or with `recall`, the threshold's."""
        check_is_fitted(self)
        return self._labels(X, self.estimator_)

    def familiarity(self, X: Rows) -> Array:
        """Say how like the training samples each sample is.

        Parameters
        ----------
        X : n_samples samples
            In any form that `estimator` takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            From 0 to 1: the share of held-out training samples that lay at least as far from the
            others, in the classifier's features. Up to about 5% of samples from the same source
            fall below 0.05. With fewer than 20 held-out samples none can, and there is a warning.

        Notes
        -----
        This is out-of-distribution detection. Two distances are measured, and the more unusual
        counts: to the nearest centre of five training samples, and the Mahalanobis distance of the
        features' direction. A CNN's features are joined by the statistics of an early layer, which
        still sees a new stain or light. No single sample's features are kept.
        """
        check_is_fitted(self)
        found = self._judge(X).familiarity.p_values
        if self._summary is None or np.isnan(found).any():
            raise ValueError(
                "This model cannot judge familiarity: it comes from an earlier release, had too "
                "few different samples, or its classifier takes no finite matrix of features."
            )
        if (lowest := _familiarity.lowest_p_value(self._summary)) >= _familiarity.UNFAMILIAR:
            warn(
                f"This model held out so few samples that no familiarity can be below "
                f"{lowest:.2f}, however strange the sample. Train it on more."
            )
        return found

    def _judge(self, X: Rows, class_shares: Mapping[object, float] | None = None) -> Judgement:
        """Labels, probabilities and familiarity, from one pass through a pipeline's features."""
        view = _scoring_view(self.estimator_)
        features, head = view.transform(X), view.head
        scores = _logits(head, features)
        vectors = _familiarity.as_vectors(view, X, features)
        shares = 1 if self.class_shares_ is None else self.class_shares_
        familiarity = _familiarity.judge(
            self._summary, vectors, self._probabilities(scores) / shares
        )
        labels = self._labels(features, head, scores)
        return Judgement(labels, self._probabilities(scores, class_shares), familiarity)


class CalibratedPipeline(Pipeline, StoredEstimator):
    """The pipeline that ``skvision train`` saves: it passes on what its last step knows."""

    @available_if(lambda self: hasattr(self[-1], "familiarity"))
    def familiarity(self, X: Rows) -> Array:
        """Say how like the training images each image is, from 0 to 1, in shape (n_images,)."""
        return self[-1].familiarity(view_of(self).calibrator_input(X))

    @property
    def threshold_(self) -> float | None:
        """The last step's threshold, if it was trained for a recall."""
        return self[-1].threshold_
