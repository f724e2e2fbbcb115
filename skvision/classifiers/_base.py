"""What the three classifiers share: their vocabulary, their training and their predictions."""

import copy
import math
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.fingerprint import fingerprint
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.threads import Team
from skvision._runtime.types import Array, Seed, StrPath
from skvision._runtime.validation import (
    check_choice,
    check_flags,
    check_integer,
    check_number,
    draw_seed,
)
from skvision.classifiers._checkpoint import Run, checkpoint_file, read_run
from skvision.classifiers._descent import Descent
from skvision.classifiers._labels import Labelled, check_labels, encode, hold_out, sample_weights
from skvision.classifiers._samples import Samples
from skvision.nn import (
    LOSSES,
    SCHEDULES,
    SGD,
    Adam,
    Arrays,
    Chain,
    Network,
    Trainer,
    leaves,
    make_loss,
)

Weights = tuple[Chain, Arrays, Arrays]  # layers, parameters, state

# Numpydoc for the parameters and attributes that mean the same in all three classifiers.
SHARED_PARAMETERS = """\
schedule : {"triangle", "linear", "cosine", "step", "constant"} or callable
        The course of the learning rate. "triangle" rises over a fifth of training and then falls
        to zero; "step" drops tenfold after a half and three quarters. A callable maps the share
        of training that is done to a factor.
    momentum : float, default=0.9
        For "sgd"; 0 is plain descent.
    nesterovs_momentum : bool, default=True
        For "sgd".
    margin : float, default=1.0
        For the hinge losses.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights.
    remove_prior : bool, default=False
        Subtract the log of each class's share of the training set from its score. This raises
        mean per-class accuracy when some classes are rare. Networks need "log_loss" for it; the
        linear classifier's `fit` scales it to any loss by an inner validation.
    early_stopping : bool, default=False
        Stop when validation accuracy stalls, and restore the best epoch's weights.
    validation_fraction : float, default=0.1
        The share of each class held out for that, unless `fit` is given `X_val`.
    n_iter_no_change : int, default=10
        The epochs to wait for a better one.
    warm_start : bool, default=False
        Let `fit` go on from the present weights.
    checkpoint : path, optional
        A folder. The run is saved there after each epoch, and a `fit` with the same data and
        parameters resumes it.
    n_jobs : int, optional
        Threads; by default this process's share of the machine. It never changes the result.
    random_state : int or RandomState, optional
        Fixes all randomness.
    verbose : int, default=0
        Whether to show progress."""
SHARED_ATTRIBUTES = """\
classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_iter_ : int
        The epochs or iterations of the last call.
    loss_curve_ : list of float
        The objective in each of them, penalty included.
    history_ : dict of lists
        ``loss``, ``accuracy``, ``val_loss``, ``val_accuracy``, ``learning_rate`` and ``seconds``
        for each; NaN where there is none."""


def _has_probabilities(classifier: Any) -> bool:
    if classifier.loss != "log_loss":
        raise AttributeError("Only loss='log_loss' gives probabilities; use decision_function.")
    return True


class BaseClassifier(ClassifierMixin, StoredEstimator):
    """A network under one of the four losses. Subclasses say what the samples and layers are."""

    loss: str
    alpha: Any
    solver: str
    max_iter: int | str
    batch_size: int | str | None
    learning_rate: float | str
    schedule: Any
    momentum: float
    nesterovs_momentum: bool
    margin: float
    label_smoothing: float
    class_weight: Any
    remove_prior: bool
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    checkpoint: StrPath | None
    n_jobs: int | None
    random_state: Seed
    verbose: int
    history_: dict[str, list[float]]
    _class_mass: Array  # the total weight of each class
    _optimizer: dict[str, Any]  # what partial_fit carries from call to call

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        indent = "\n    " if "\n    {shared" in (cls.__doc__ or "") else "\n"  # 3.13 dedents
        for key, text in ("parameters", SHARED_PARAMETERS), ("attributes", SHARED_ATTRIBUTES):
            filled = text.replace("\n    ", indent)
            cls.__doc__ = cls.__doc__ and cls.__doc__.replace(f"{{shared {key}}}", filled)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def _samples(self, X: Any, reset: bool) -> Samples:
        """Check the input; with `reset`, learn its form."""
        raise NotImplementedError

    def _starting_weights(self, data: Labelled, resume: bool, rng: np.random.Generator) -> Weights:
        """The network that training starts from."""
        raise NotImplementedError

    def _keep_weights(self, chain: Chain, params: Arrays, state: Arrays) -> None:
        """Store a trained network in fitted attributes."""
        raise NotImplementedError

    def _automatic(self, data: Labelled) -> dict[str, Any]:
        """What "auto" means for `solver`, `max_iter`, `batch_size` and `learning_rate`."""
        raise NotImplementedError

    def _scores(self, X: Any) -> Array:
        """One score for each class."""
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

    def _labelled(self, X: Any, y: Any, sample_weight: Any, resume: bool, classes: Any) -> Labelled:
        self._check_params()
        if not resume:
            self.__dict__.pop("history_", None)  # a failed fit must not leave half a model
        samples = self._samples(X, reset=not resume)
        labels = check_labels(y, samples.count)
        if not resume:
            self.classes_ = np.unique(labels if classes is None else classes)
            self._class_mass = np.zeros(len(self.classes_))
        if len(self.classes_) < 2:
            raise ValueError(f"A classifier needs two classes, but y has one class: {labels[0]}.")
        indices = encode(labels, self.classes_)
        weight = sample_weights(indices, self.classes_, sample_weight, self.class_weight)
        return Labelled(samples, indices, weight, np.flatnonzero(weight))

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Learn from labelled samples.

        Parameters
        ----------
        X : n_samples samples
            In any form that the class describes.
        y : array-like of shape (n_samples,)
            Labels: numbers or text.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each sample's loss.
        X_val, y_val : optional
            Validation data, scored after each epoch and used for early stopping.

        Returns
        -------
        self
        """
        resume = bool(self.warm_start) and self.__sklearn_is_fitted__()
        data, validation = self._labelled(X, y, sample_weight, resume, None), None
        if (X_val is None) != (y_val is None):
            raise ValueError("Pass both X_val and y_val, or neither.")
        if X_val is not None:
            samples = self._samples(X_val, reset=False)
            indices = encode(check_labels(y_val, samples.count, "y_val"), self.classes_, "y_val")
            weight = sample_weights(indices, self.classes_, None, self.class_weight)
            validation = Labelled(samples, indices, weight, np.arange(samples.count))
        self._class_mass = np.bincount(data.y, data.weight, len(self.classes_))
        with Team(self.n_jobs) as team:
            self._fit(data, validation, resume, team)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch of stochastic descent on these samples, at a constant learning rate.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array-like of shape (n_classes,), optional
            All the labels that will occur. The first call needs it.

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
            self._descend(data, None, resume, team, float(self.alpha), partial=True)
        return self

    def _fit(self, data: Labelled, validation: Labelled | None, resume: bool, team: Team) -> None:
        self._check_scores_are_logits()
        self._descend(data, validation, resume, team, float(self.alpha))

    def _trainer_options(self, plan: dict[str, Any], team: Team) -> dict[str, Any]:
        """The device, the augmentation, and how a batch is spread over threads."""
        return {"micro_batch_size": 1024, "augment": None, "threads": team.size}

    def _descend(
        self,
        data: Labelled,
        validation: Labelled | None,
        resume: bool,
        team: Team,
        alpha: float,
        partial: bool = False,
    ) -> None:
        """Train by stochastic descent, and store the result."""
        run, path = Run(draw_seed(self.random_state)), None
        if resume:
            run.history = copy.deepcopy(self.history_)
        if self.checkpoint is not None and not partial:
            sets = [(s.samples.fingerprint(), s.y, s.weight) for s in (data, validation) if s]
            start = (
                self._starting_weights(data, True, np.random.default_rng(0))[1:] if resume else None
            )
            path = checkpoint_file(self.checkpoint, fingerprint(self, sets, start))
            run = read_run(path) if path.exists() else run
        rng = np.random.default_rng([run.seed, 0, 0, 0, 1])
        if self.early_stopping and validation is None:
            held = hold_out(data.y[data.rows], self.validation_fraction, rng)
            validation = data._replace(rows=data.rows[held] if held.any() else data.rows)
            data = data._replace(rows=data.rows[~held])

        chain, params, state = self._starting_weights(data, resume, rng)
        if run.epoch:
            params, state = run.get("params", params), run.get("state", state)
        network = Network(chain, params, state, getattr(self, "device", "cpu"))
        plan = self._plan(data, resume, partial)
        optimizer = (
            Adam() if plan["solver"] == "adam" else SGD(self.momentum, self.nesterovs_momentum)
        )
        moments = {
            name[8:]: value for name, value in run.arrays.items() if name.startswith("moments/")
        }
        if partial and resume and self._optimizer.get("solver") == plan["solver"]:
            moments, run.steps = copy.deepcopy(self._optimizer["moments"]), self._optimizer["steps"]
        trainer = Trainer(
            network=network,
            loss=make_loss(self.loss, self.margin, self.label_smoothing),
            optimizer=optimizer,
            alpha=alpha,
            batch_size=plan["batch_size"],
            team=team,
            moments=moments,
            steps=run.steps,
            **self._trainer_options(plan, team),
        )
        shape = SCHEDULES["constant"] if partial else SCHEDULES.get(self.schedule, self.schedule)
        weight = data.weight / data.weight[data.rows].mean()
        Descent(
            trainer,
            run,
            data._replace(samples=data.samples.on_device(network.kernels, team), weight=weight),
            validation,
            epochs=1 if partial else plan["max_iter"],
            rate=lambda done: plan["learning_rate"] * shape(done),
            patience=self.n_iter_no_change if self.early_stopping else None,
            checkpoint=path,
        ).train(type(self).__name__, self.verbose)

        best = "best/" if self.early_stopping else ""
        self._keep_weights(chain, run.get(best + "params", params), run.get(best + "state", state))
        self._finish(run.history, run.epoch)
        if partial:  # only here is the optimizer's state worth its size
            kept = dict(leaves(run.get("moments", trainer.moments)))
            self._optimizer = {**plan, "moments": kept, "steps": run.steps}

    def _plan(self, data: Labelled, resume: bool, partial: bool) -> dict[str, Any]:
        """The settings of the descent, with every "auto" decided."""
        plan = self._automatic(data)
        if partial:  # no schedule will bring the rate down, and it must not follow each chunk
            rate = plan["learning_rate"] / (2 if plan["solver"] == "adam" else 4)
            plan["learning_rate"] = self._optimizer.get("learning_rate", rate) if resume else rate
        given = {name: getattr(self, name) for name in ("max_iter", "learning_rate")}
        return plan | {name: value for name, value in given.items() if value != "auto"}

    def _batch_size(self, count: int, automatic: int) -> int:
        size = automatic if isinstance(self.batch_size, str) else self.batch_size or count
        return int(min(size, count))

    def _finish(self, history: dict[str, list[float]], n_iter: int) -> None:
        self._optimizer = {}
        self.history_, self.loss_curve_, self.n_iter_ = history, list(history["loss"]), n_iter

    def _log_prior(self, mass: Array) -> Array:
        """What `remove_prior` subtracts: the log of the classes' shares in the smoothed targets."""
        if not self.remove_prior:
            return np.zeros(len(mass))
        shares = (1 - self.label_smoothing) * mass / mass.sum() + self.label_smoothing / len(mass)
        return np.log(np.where(mass > 0, shares * len(mass), 1))

    def _final_scores(self, X: Any) -> Array:
        check_is_fitted(self)
        scores = self._scores(X)
        return scores - self._log_prior(self._class_mass).astype(scores.dtype)

    def decision_function(self, X: Any) -> Array:
        """Return the class scores (n_samples, n_classes); with two classes, ``s1 - s0``."""
        scores = self._final_scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the label with the highest score, of shape (n_samples,)."""
        best = self._final_scores(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return the softmax of the scores (n_samples, n_classes). Only for "log_loss"."""
        return softmax(self._final_scores(X), axis=1)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        return log_softmax(self._final_scores(X), axis=1)


def epochs_for(count: int, batch_size: int, least: int, steps: int, most: int) -> int:
    """Enough epochs for about so many steps, within bounds: small sets need more passes."""
    return min(max(least, math.ceil(steps / math.ceil(count / batch_size))), most)
