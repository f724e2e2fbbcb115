"""What the classifiers share: their parameters, their labels and their predictions."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.docstrings import COMMON, documented, entries
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.parallel.threads import Team
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Auto, Matrix, Seed, Shape, StrPath
from skvision._runtime.validation import (
    check_choice,
    check_flags,
    check_integer,
    check_number,
)
from skvision.classifiers._labels import ClassWeight, check_labels, encode, sample_weights
from skvision.classifiers._samples import matrix_samples
from skvision.images import ImageBatch
from skvision.nn import (
    LOSSES,
    SCHEDULES,
    History,
    LabelledSamples,
    LossName,
    Samples,
    Schedule,
    ScheduleName,
)

Data: TypeAlias = Matrix | ImageBatch

# Numpydoc for what means the same in all classifiers.
_PARAMETERS = entries("""
    schedule : {"triangle", "linear", "cosine", "step", "constant"} or callable
        The course of the learning rate. "triangle" rises over a fifth of training and then falls
        to zero; "step" drops tenfold after a half and three quarters. A callable maps the share
        of training that is done to a factor.
    momentum : float, default=0.9
        For "sgd", the share of each step that carries over to the next. 0 is plain descent.
    nesterovs_momentum : bool, default=True
        For "sgd", whether to take the gradient where the momentum is about to lead.
    margin : float, default=1.0
        For the hinge losses, the lead that the true class's score should have over the others.
    class_weight : dict or "balanced", optional
        A factor on the loss of each class's samples. "balanced" gives all classes the same total.
    remove_prior : bool, default=False
        Subtract the log of each class's share of the training set from its score. This raises
        mean per-class accuracy when some classes are rare. Networks need "log_loss" for it; the
        linear classifier's `fit` scales it to any loss by an inner validation, and removes less
        where that validates better.
    early_stopping : bool, default=False
        Stop when validation accuracy stalls, and restore the best epoch's weights.
    validation_fraction : float, default=0.1
        The share of each class held out for early stopping, unless `fit` is given `X_val`.
    n_iter_no_change : int, default=10
        The epochs that early stopping waits for a better one.
    warm_start : bool, default=False
        Let `fit` go on from the present weights. Its labels must then hold every class.
    checkpoint : path, optional
        A folder. The run is saved there after each epoch, and a `fit` with the same data and
        parameters resumes it.
""") | {name: COMMON[name] for name in ("n_jobs", "random_state", "verbose")}
_ATTRIBUTES = entries("""
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_iter_ : int
        The epochs or iterations of the last call.
    loss_curve_ : list of float
        The objective in each of them, penalty included.
    history_ : dict of lists
        ``loss``, ``accuracy``, ``val_loss``, ``val_accuracy``, ``learning_rate`` and ``seconds``
        for each; NaN where there is none.
""")
_DOCS = (
    _PARAMETERS
    | entries("""
    loss : {"log_loss", "hinge", "squared_hinge", "rmse"}, default="log_loss"
        The loss of one sample. The hinge is Weston and Watkins's, not one-vs-rest.
    X : n_samples samples
        In any form that the class describes.
    y : array-like of shape (n_samples,)
        Labels: numbers or text.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each sample's loss.
""")
    | {
        "shared parameters": "\n".join(_PARAMETERS.values()),
        "shared attributes": "\n".join(_ATTRIBUTES.values()),
    }
)


class Task(NamedTuple):
    """The checked input of `fit` or `partial_fit`."""

    training: LabelledSamples
    validation: LabelledSamples | None
    resume: bool  # whether to go on from the fitted weights
    partial: bool
    team: Team


class Outcome(NamedTuple):
    """What training leaves beside the weights."""

    history: History
    n_iter: int
    optimizer: dict[str, Any]  # what `partial_fit` carries from call to call


class Automatic(NamedTuple):
    """What "auto" means for `batch_size` and `max_iter`."""

    batch_size: int
    steps: int
    least_epochs: int
    most_epochs: int


def _has_probabilities(classifier: "ScoringMixin") -> bool:
    if classifier.loss != "log_loss":
        raise AttributeError("Only loss='log_loss' gives probabilities; use decision_function.")
    return True


class ScoringMixin(ClassifierMixin):
    """The methods that predict, from a subclass's `_final_scores` (n_samples, n_classes)."""

    loss: LossName = "log_loss"

    def decision_function(self, X: Data) -> Array:
        """Return the class scores (n_samples, n_classes); with two classes, ``s1 - s0``."""
        scores = self._final_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Data) -> Array:
        """Return the label with the highest score, of shape (n_samples,)."""
        best = self._final_scores(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Data) -> Array:
        """Return the softmax of the scores (n_samples, n_classes). Only for "log_loss"."""
        return softmax(self._final_scores(X), axis=1)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Data) -> Array:
        """Return the logarithm of `predict_proba`."""
        return log_softmax(self._final_scores(X), axis=1)


class BaseClassifier(ScoringMixin, StoredEstimator):
    """scikit-learn's methods, around a subclass's `_learn` and `_scores`."""

    alpha: float | Auto
    max_iter: int | Auto
    batch_size: int | Auto | None
    learning_rate: float | Auto
    schedule: ScheduleName | Schedule
    momentum: float
    nesterovs_momentum: bool
    margin: float
    label_smoothing: float
    class_weight: ClassWeight
    remove_prior: bool
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    checkpoint: StrPath | None
    n_jobs: int | None
    random_state: Seed
    verbose: int
    _class_mass: Array  # the total weight of each class
    _sample_shape: Shape

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("skvision."):
            documented(_DOCS)(cls)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def sample_shape_(self) -> Shape:
        """The shape of one training sample, if `fit` flattened the samples into a matrix."""
        return self._sample_shape

    def _samples(self, X: Data, reset: bool) -> Samples:
        """Check the input; with `reset`, learn its form."""
        return matrix_samples(self, X, reset)

    def _automatic(self, count: int) -> Automatic:
        """The defaults for so many samples."""
        raise NotImplementedError

    def _learn(self, task: Task) -> Outcome:
        """Train, and store the weights."""
        raise NotImplementedError

    def _scores(self, samples: Samples) -> Array:
        """One score for each class, with any prior removed."""
        raise NotImplementedError

    def _check_params(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        check_integer("max_iter", self.max_iter, also=("auto",))
        check_integer("batch_size", self.batch_size, also=("auto", None))
        check_number("learning_rate", self.learning_rate, "(0, inf)", also=("auto",))
        if not callable(self.schedule):
            check_choice("schedule (unless a function)", self.schedule, SCHEDULES)
        check_number("momentum", self.momentum, "[0, 1)")
        check_number("margin", self.margin, "(0, inf)")
        check_number("label_smoothing", self.label_smoothing, "[0, 1)")
        check_number("validation_fraction", self.validation_fraction, "(0, 1)")
        check_integer("n_iter_no_change", self.n_iter_no_change)
        check_flags(self, "nesterovs_momentum", "remove_prior", "early_stopping", "warm_start")

    def _check_scores_are_logits(self) -> None:
        if self.remove_prior and self.loss != "log_loss":
            raise ValueError(
                "remove_prior needs loss='log_loss' here, whose scores are log-probabilities. "
                "With other losses, use class_weight='balanced'."
            )

    def _labelled(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        resume: bool,
        classes: ArrayLike | None,
    ) -> LabelledSamples:
        self._check_params()
        samples = self._samples(X, reset=not resume)
        labels = check_labels(y, samples.count)
        if not resume:
            self.classes_ = np.unique(labels if classes is None else classes)
            self._class_mass = np.zeros(len(self.classes_))
        if len(self.classes_) < 2:
            raise ValueError(f"A classifier needs two classes, but y has one class: {labels[0]}.")
        indices = encode(labels, self.classes_)
        weight = sample_weights(indices, self.classes_, sample_weight, self.class_weight)
        return LabelledSamples(samples, indices, weight, np.flatnonzero(weight))

    @documented(_DOCS)
    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        X_val: Data | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Learn from labelled samples.

        Parameters
        ----------
        {X, y, sample_weight}
        X_val, y_val : optional
            Validation data, scored after each epoch and used for early stopping.

        Returns
        -------
        self
        """
        resume = bool(self.warm_start) and self.__sklearn_is_fitted__()
        data, validation = self._labelled(X, y, sample_weight, resume, None), None
        mass = np.bincount(data.y, data.weight, len(self.classes_))
        if resume and len(absent := self.classes_[(mass == 0) & (self._class_mass > 0)]):
            raise ValueError(
                "With warm_start, y must hold every class, or the model would forget these: "
                f"{first_few(absent.tolist())}. Add samples of them, or set warm_start=False to "
                "fit a new model."
            )
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass both X_val and y_val, or neither.")
        if X_val is not None:
            samples = self._samples(X_val, reset=False)
            indices = encode(check_labels(y_val, samples.count, "y_val"), self.classes_, "y_val")
            weight = sample_weights(indices, self.classes_, None, self.class_weight)
            validation = LabelledSamples(samples, indices, weight, np.arange(samples.count))
        self._class_mass = mass
        with Team(self.n_jobs) as team:
            return self._keep(self._learn(Task(data, validation, resume, False, team)))

    def _keep(self, outcome: Outcome) -> Self:
        self.history_, self.n_iter_, self._optimizer = outcome
        self.loss_curve_ = list(outcome.history["loss"])
        return self

    def _log_prior(self, mass: Array) -> Array:
        """What `remove_prior` subtracts: the log of the classes' shares in the smoothed targets."""
        if not self.remove_prior:
            return np.zeros(len(mass))
        shares = (1 - self.label_smoothing) * mass / mass.sum() + self.label_smoothing / len(mass)
        return np.log(np.where(mass > 0, shares * len(mass), 1))

    def _final_scores(self, X: Data) -> Array:
        check_is_fitted(self)
        return self._scores(self._samples(X, reset=False))

    def _without_prior(self, scores: Array) -> Array:
        return scores - self._log_prior(self._class_mass).astype(scores.dtype)


class IncrementalClassifier(BaseClassifier):
    """A classifier that can also learn from one part of the data after another."""

    @documented(_DOCS)
    def partial_fit(
        self,
        X: Data,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one epoch of stochastic descent on these samples, at a constant learning rate.

        Parameters
        ----------
        {X, y}
        classes : array-like of shape (n_classes,), optional
            All the labels that will occur. The first call needs it.
        {sample_weight}

        Returns
        -------
        self
        """
        resume = self.__sklearn_is_fitted__()
        if classes is None and not resume:
            raise ValueError("Pass classes, all labels that will occur, to the first partial_fit.")
        if classes is not None and resume and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the earlier {self.classes_!r}.")
        if self.early_stopping or self.class_weight == "balanced" or self.alpha == "auto":
            raise ValueError(
                "partial_fit sees only part of the data, so it cannot use early_stopping, "
                "class_weight='balanced' or alpha='auto'."
            )
        self._check_scores_are_logits()
        data = self._labelled(X, y, sample_weight, resume, classes)
        self._class_mass = self._class_mass + np.bincount(data.y, data.weight, len(self.classes_))
        with Team(self.n_jobs) as team:
            return self._keep(self._learn(Task(data, None, resume, True, team)))
