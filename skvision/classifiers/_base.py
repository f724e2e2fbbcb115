"""The base classes of the classifiers: shared parameters, checks of `y`, and prediction."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.docstrings import COMMON, documented, entries
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.parallel.threads import Team
from skvision._runtime.targets import NamedLabelsMixin, has_several_columns
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Auto, Matrix, Seed, StrPath
from skvision._runtime.validation import check_choice, check_flags, check_integer, check_number
from skvision.classifiers._labels import (
    ClassWeight,
    check_groups,
    check_target,
    class_mass,
    classes_of,
    encode,
    label_weights,
    sample_weights,
)
from skvision.classifiers._samples import MatrixInputMixin, matrix_samples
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

# Numpydoc entries that all classifiers share.
_PARAMETERS = entries("""
    schedule : {"triangle", "linear", "cosine", "step", "constant"} or callable
        The learning rate schedule. "triangle" rises over a fifth of training and then falls to
        zero; "step" drops tenfold after a half and after three quarters. A callable maps the
        completed fraction of training to a factor on the learning rate.
    momentum : float, default=0.9
        The momentum of "sgd". 0 is plain gradient descent.
    nesterovs_momentum : bool, default=True
        Whether "sgd" uses Nesterov's momentum.
    margin : float, default=1.0
        For the hinge losses, by how much the true class's score should exceed the others.
    class_weight : dict or "balanced", optional
        The weight of each class's samples. "balanced" gives all classes the same total weight.
        For several labels, a dict weights the positive samples of the columns that it names, and
        "balanced" gives each label's positive and negative samples the same total.
    remove_prior : bool, default=False
        Subtract the log of each class's share of the training set from its score, which raises
        balanced accuracy when some classes are rare. For several labels, subtract half of each
        label's log-odds, which raises F1. Networks need "log_loss" for this. The linear
        classifier scales the correction to any loss by an inner validation.
    early_stopping : bool, default=False
        Stop when validation accuracy no longer improves, and restore the best epoch's weights.
    validation_fraction : float, default=0.1
        The fraction of each class held out for early stopping, unless `fit` is given `X_val`.
    n_iter_no_change : int, default=10
        The number of epochs without improvement after which training stops early.
    warm_start : bool, default=False
        Let `fit` continue from the fitted weights. `y` must then contain every class.
    checkpoint : path, optional
        A folder. The run is saved there after each epoch, and a `fit` with the same data and
        parameters resumes it.
""") | {name: COMMON[name] for name in ("n_jobs", "random_state", "verbose")}
_ATTRIBUTES = entries("""
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. For an indicator matrix, the indices of its columns.
    multilabel_ : bool
        Whether `y` was an indicator matrix.
    target_names_ : ndarray of shape (n_labels,)
        Only if that was a DataFrame with names for its columns. Later ones are matched by name.
    n_iter_ : int
        The epochs or iterations of the last call.
    loss_curve_ : list of float
        The objective in each of them, penalty included.
    history_ : dict of lists
        ``loss``, ``accuracy``, ``val_loss``, ``val_accuracy``, ``learning_rate`` and ``seconds``
        for each, or NaN if not measured. For several labels, accuracy is the mean over the labels.
""")
DOCS = (
    _PARAMETERS
    | entries("""
    loss : {"log_loss", "hinge", "squared_hinge", "rmse"}, default="log_loss"
        The loss of one sample. The hinge is Weston and Watkins's, not one-vs-rest. For several
        labels, it is the sum over the labels of the loss for two classes, absent and present.
    label_smoothing : float, default=0.0
        The fraction of each target that is spread over all classes. The hinge losses ignore it.
    cache_size : float, default=400
        The megabytes of resized images that `fit` keeps in memory.
    layers_ : list of (str, Layer)
        The whole network.
    params_ : dict
        Its weights by layer and name, as in ``params_["scores"]["weight"]``.
    state_ : dict
        Its other arrays, such as the statistics of batch normalisation.
    X : n_samples samples
        The training samples, in any form that the class's description lists.
    y : array-like of shape (n_samples,) or (n_samples, n_labels)
        Class labels, as numbers or text; or for several labels, an indicator matrix of 0 and 1.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each sample's loss.
    X_val : optional
        Validation samples, which are scored after each epoch and used for early stopping.
    y_val : optional
        Their labels.
""")
    | {
        "shared parameters": "\n".join(_PARAMETERS.values()),
        "shared attributes": "\n".join(_ATTRIBUTES.values()),
    }
)


class Task(NamedTuple):
    """The checked input of `fit` or `partial_fit`."""

    training: LabelledSamples
    resume: bool  # whether to continue from the fitted weights
    label_weight: Array | None  # from `label_weights`; None unless there are several labels
    team: Team
    validation: LabelledSamples | None = None
    groups: Array | None = None  # of the training samples, for an inner validation
    partial: bool = False


class Outcome(NamedTuple):
    """The results of training, other than the weights."""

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


class ScoringMixin(NamedLabelsMixin):
    """The prediction methods, computed from a subclass's `_final_scores` (n_samples, n_classes)."""

    loss: LossName = "log_loss"
    multilabel_ = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _learn_classes(self, y: ArrayLike, labels: Array, listed: ArrayLike | None = None) -> None:
        """Set the attributes that describe `y`, whose checked form is `labels`."""
        self.classes_, self.multilabel_ = classes_of(labels, listed), labels.ndim == 2
        names = [name for name in getattr(y, "columns", ()) if isinstance(name, str)]
        if self.multilabel_ and len(set(names)) == len(self.classes_):
            self.target_names_ = np.array(names)
        elif hasattr(self, "target_names_"):
            del self.target_names_

    def decision_function(self, X: Data) -> Array:
        """Return the scores (n_samples, n_classes), or for a binary target ``s1 - s0``.

        For several labels, a label is predicted where its score is positive.
        """
        scores = self._final_scores(X)
        is_binary = scores.shape[1] == 2 and not self.multilabel_
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def predict(self, X: Data) -> Array:
        """Return the classes (n_samples,), or an indicator matrix (n_samples, n_labels)."""
        scores = self._final_scores(X)
        return (scores > 0).astype(int) if self.multilabel_ else self.classes_[scores.argmax(1)]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Data) -> Array:
        """Return the probabilities (n_samples, n_classes). Only "log_loss" has them.

        They are the softmax of the scores, or for several labels the sigmoid of each.
        """
        scores = self._final_scores(X)
        return expit(scores) if self.multilabel_ else softmax(scores, axis=1)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Data) -> Array:
        """Return the logarithm of `predict_proba`."""
        scores = self._final_scores(X)
        return log_expit(scores) if self.multilabel_ else log_softmax(scores, axis=1)


class BaseClassifier(ScoringMixin, MatrixInputMixin, StoredEstimator):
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
    _class_mass: Array  # from `class_mass`

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("skvision."):
            documented(DOCS)(cls)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def _samples(self, X: Data, reset: bool) -> Samples:
        """Check the input; with `reset`, learn its form."""
        return matrix_samples(self, X, reset)

    def _automatic(self, count: int) -> Automatic:
        """The defaults for a training set of this size."""
        raise NotImplementedError

    def _learn(self, task: Task) -> Outcome:
        """Train, and store the weights."""
        raise NotImplementedError

    def _scores(self, samples: Samples) -> Array:
        """One score for each class or label, with any prior removed."""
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
                "In networks and in partial_fit, remove_prior needs loss='log_loss'. "
                "With other losses, use class_weight='balanced'."
            )

    def _task(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        resume: bool,
        classes: ArrayLike | None = None,
    ) -> tuple[Task, Array]:
        """Check the input, and return it with its `class_mass`."""
        self._check_params()
        samples = self._samples(X, reset=not resume)
        labels = check_target(self._in_fitted_order(y) if resume else y, samples.count)
        if not resume:
            self._learn_classes(y, labels, classes)
        data = self._encoded(samples, labels, sample_weight, "y")
        label_weight = label_weights(data.y, data.weight, self.class_weight)
        mass = class_mass(data.y, data.weight, len(self.classes_), label_weight)
        return Task(data, resume, label_weight, Team(self.n_jobs)), mass

    def _encoded(
        self, samples: Samples, labels: Array, sample_weight: ArrayLike | None, name: str
    ) -> LabelledSamples:
        expected = (samples.count, len(self.classes_)) if self.multilabel_ else (samples.count,)
        if labels.shape != expected:
            raise ValueError(f"{name} must have shape {expected}, as in fit; got {labels.shape}.")
        y = encode(labels, self.classes_, name)
        weight = sample_weights(y, self.classes_, sample_weight, self.class_weight)
        return LabelledSamples(samples, y, weight, np.flatnonzero(weight))

    @documented(DOCS)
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
        {X, y, sample_weight, X_val, y_val}

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, X_val, y_val, None)

    def _fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        X_val: Data | None,
        y_val: ArrayLike | None,
        groups: ArrayLike | None,
    ) -> Self:
        resume = bool(self.warm_start) and self.__sklearn_is_fitted__()
        task, mass = self._task(X, y, sample_weight, resume)
        # For several labels, the last row of the mass is that of their positive samples.
        lost = np.atleast_2d((mass == 0) & (self._class_mass > 0))[-1] if resume else []
        if len(absent := self.classes_[lost]):
            raise ValueError(
                "With warm_start, y must contain every class, or the model would forget these: "
                f"{first_few(absent.tolist())}. Add samples of them, or set warm_start=False to "
                "fit a new model."
            )
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass both X_val and y_val, or neither.")
        if X_val is not None and y_val is not None:
            samples = self._samples(X_val, reset=False)
            labels = check_target(self._in_fitted_order(y_val, "y_val"), samples.count, "y_val")
            validation = self._encoded(samples, labels, None, "y_val")
            task = task._replace(validation=validation._replace(rows=np.arange(samples.count)))
        self._class_mass = mass
        return self._run(task._replace(groups=check_groups(groups, len(task.training.y))))

    def _run(self, task: Task) -> Self:
        with task.team:
            self.history_, self.n_iter_, self._optimizer = self._learn(task)
        self.loss_curve_ = list(self.history_["loss"])
        return self

    def _log_prior(self, mass: Array) -> Array:
        """What `remove_prior` subtracts: the log of the classes' shares in the smoothed targets."""
        if not self.remove_prior:
            return np.zeros(mass.shape[-1])
        smoothing = self.label_smoothing
        shares = (1 - smoothing) * mass / mass.sum(axis=0).clip(1e-300) + smoothing / len(mass)
        prior = np.log(np.where(mass > 0, shares * len(mass), 1))
        # F1 is best at a threshold between a label's prevalence and one half (Lipton and others,
        # 2014). Half of the log-odds puts it there.
        return (prior[1] - prior[0]) / 2 * mass.all(axis=0) if self.multilabel_ else prior

    def _final_scores(self, X: Data) -> Array:
        check_is_fitted(self)
        return self._scores(self._samples(X, reset=False))

    def _without_prior(self, scores: Array) -> Array:
        return scores - self._log_prior(self._class_mass).astype(scores.dtype)


class IncrementalClassifier(BaseClassifier):
    """A classifier that can also learn incrementally, from one chunk of data at a time."""

    @documented(DOCS)
    def partial_fit(
        self,
        X: Data,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Run one epoch of gradient descent on these samples, at a constant learning rate.

        Parameters
        ----------
        {X, y}
        classes : array-like of shape (n_classes,), optional
            All the labels that will occur. The first call needs it, unless `y` is an indicator
            matrix.
        {sample_weight}

        Returns
        -------
        self
        """
        resume = self.__sklearn_is_fitted__()
        if classes is None and not resume and not has_several_columns(y):
            raise ValueError("Pass classes, a list of all classes, to the first partial_fit.")
        if classes is not None and resume and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} differs from the earlier {self.classes_!r}.")
        if self.early_stopping or self.class_weight == "balanced" or self.alpha == "auto":
            raise ValueError(
                "partial_fit sees only part of the data, so it cannot use early_stopping, "
                "class_weight='balanced' or alpha='auto'."
            )
        self._check_scores_are_logits()
        task, mass = self._task(X, y, sample_weight, resume, classes)
        self._class_mass = self._class_mass + mass if resume else mass
        return self._run(task._replace(partial=True))
