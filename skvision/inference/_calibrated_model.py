"""What a calibrated classifier and a calibrated regressor share."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, is_regressor
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, column_or_1d

from skvision._runtime.cache.store import caching, fit_once
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.messages import warn
from skvision._runtime.pipelines import is_estimator
from skvision._runtime.targets import TargetKind, has_several_columns
from skvision._runtime.types import Array, Rows, Seed
from skvision._runtime.validation import check_integer, integer_seed
from skvision.evaluation import Labelled, Number, checked_groups, read_target
from skvision.inference import _familiarity
from skvision.inference._calibrators import CALIBRATORS, Calibrator, ClassShares, check_positives
from skvision.inference._held_out import calibration_folds, hold_out
from skvision.inference._training_record import TrainingRecord
from skvision.inference._view import scoring_view, target_of


class Judgement(NamedTuple):
    """All that a model says of some samples."""

    labels: Array  # in the form of y
    scores: Array  # (n, n_classes): probabilities, if it has them; (n, 2): a number's interval
    familiarity: _familiarity.Familiarity


def samples_to_fit(
    X: Rows,
    y: ArrayLike,
    groups: ArrayLike | None,
    model: BaseEstimator,
    names: Sequence[object] | None = None,
) -> Labelled:
    """The arguments of a classifier's or regressor's `fit`, checked as scikit-learn expects.

    A matrix is several labels even if each row has one, since `predict` must answer in its form.
    """
    (X,) = indexable(X if hasattr(X, "__len__") else np.asarray(X))
    kind: TargetKind = "labels" if has_several_columns(y) else "class"
    if isinstance(model, RegressorMixin):  # its tags fail while its `estimator` is invalid
        kind, y = "number", y if y is None else column_or_1d(y, warn=True)
    if not (count := X.shape[0] if hasattr(X, "shape") else len(X)):
        raise ValueError("Found 0 samples, while a minimum of 1 is required.")
    target, y = read_target(y, count, kind, names)
    return Labelled(X, y, checked_groups(groups, y), target)


class CalibratedModel(MetaEstimatorMixin, StoredEstimator):
    """An `estimator` that is fitted on all samples, and calibrated on held-out folds."""

    estimator: BaseEstimator
    max_folds: int
    random_state: Seed

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    @property
    def _calibrator(self) -> Calibrator:
        check_is_fitted(self)
        return CALIBRATORS[target_of(self).kind](self)

    @caching()
    def _fit(self, data: Labelled, all_y: Array | None = None) -> Self:
        """If `data` is a sample of a larger set, `all_y` gives that set's class shares."""
        inner, is_number = self.estimator, data.target.kind == "number"
        can_fit = is_estimator(inner) and hasattr(inner, "fit")
        if not can_fit or is_regressor(inner) != is_number:
            wanted = "regressor" if is_number else "classifier, such as LinearClassifier()"
            raise ValueError(f"estimator must be a {wanted}; got {inner!r}.")
        check_integer("max_folds", self.max_folds)
        seed = integer_seed(self.random_state)
        folds = calibration_folds(data, seed, self.max_folds)
        check_positives(data, getattr(self, "positive", None), getattr(self, "recall", None), folds)

        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._wrap(fit_once(self.estimator, data.X, data.y, data.groups))
        if data.target.kind == "labels":
            self.target_names_ = data.target.classes()
        elif isinstance(data.target, Number):
            self._quantity = data.target.quantity
        self._summary: _familiarity.FamiliaritySummary | None = None
        self._training: TrainingRecord | None = None  # `train` fills it in
        calibrator = self._calibrator
        calibrator.reset(data.y, data.y if all_y is None else all_y)
        if not folds:
            calibrator.fit(None)
            return self
        held = hold_out(self.estimator, self.estimator_, data, folds, seed, calibrator.fold_outputs)
        calibrator.fit(held)
        measured, view = ~np.isnan(held.distances[:, 0]), scoring_view(self.estimator_)
        if measured.any() and (references := _familiarity.references_of(view, data, seed)):
            codes, shares = calibrator.subsets(held)
            distances = held.distances[measured]
            self._summary = _familiarity.summarize(references, distances, codes[measured], shares)
        return self

    def _wrap(self, fitted: BaseEstimator) -> None:
        """Take a fitted model as `estimator_`, with what it knows of its input."""
        self.estimator_ = fitted
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(fitted, name):
                setattr(self, name, getattr(fitted, name))
            elif hasattr(self, name):
                delattr(self, name)

    def _calibrated(self, X: Rows, class_shares: ClassShares = None) -> Array:
        calibrator = self._calibrator
        return calibrator.calibrated(calibrator.scores(self.estimator_, X), class_shares)

    def predict(self, X: Rows) -> Array:
        """Return the predictions (n_samples,), or the indicator matrix of several labels.

        They are the estimator's own, unless there is a ``threshold_``.
        """
        return self._calibrator.predict(self.estimator_, X)

    def familiarity(self, X: Rows) -> Array:
        """Say how similar each sample is to the training set (out-of-distribution detection).

        Parameters
        ----------
        X : n_samples samples
            In any form that `estimator` takes.

        Returns
        -------
        ndarray of shape (n_samples,)
            A p-value: the share of held-out training samples that lay at least as far from the
            others, in the model's features. Up to about 5% of samples from the same source fall
            below 0.05. With fewer than 20 held-out samples none can, and there is a warning.

        Notes
        -----
        Two distances are measured, and the more unusual counts: to the nearest centre of five
        training samples, and the Mahalanobis distance of the features' direction. A CNN's features
        are joined by the statistics of an early layer, which still responds to a new stain or
        light. No single sample's features are kept.
        """
        check_is_fitted(self)
        found = self._judge(X).familiarity.p_values
        if self._summary is None or np.isnan(found).any():
            raise ValueError(
                "This model cannot compute familiarity: it comes from an earlier release, had too "
                "few different samples, or its last step takes no finite matrix of features."
            )
        if (lowest := _familiarity.lowest_p_value(self._summary)) >= _familiarity.UNFAMILIAR:
            warn(
                f"This model held out so few samples that no familiarity can be below "
                f"{lowest:.2f}, however unusual the sample. Train it on more."
            )
        return found

    def _judge(self, X: Rows, class_shares: ClassShares = None) -> Judgement:
        """Predictions, their confidences and familiarity, from one pass through the features."""
        calibrator, view = self._calibrator, scoring_view(self.estimator_)
        features = view.transform(X)
        scores = calibrator.scores(view.head, features)
        vectors = _familiarity.as_vectors(view, X, features)
        return Judgement(
            calibrator.predict(view.head, features, scores),
            calibrator.calibrated(scores, class_shares),
            _familiarity.judge(self._summary, vectors, calibrator.likelihoods(scores)),
        )
