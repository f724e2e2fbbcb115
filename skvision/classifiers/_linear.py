"""The softmax classifier and the multiclass SVM. Their full-batch solvers are in `_convex`."""

import math
import time
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from skvision import nn
from skvision._runtime.docstrings import documented
from skvision._runtime.messages import warn
from skvision._runtime.parallel.threads import Team
from skvision._runtime.progress import progress
from skvision._runtime.types import Array, Auto, Seed, StrPath
from skvision._runtime.validation import check_choice, check_flags, check_number, draw_seed
from skvision.classifiers._base import DOCS, Automatic, Data, IncrementalClassifier, Outcome, Task
from skvision.classifiers._convex.alpha_path import choose_alpha, validation_masks
from skvision.classifiers._convex.coordinates import Coordinates
from skvision.classifiers._convex.problem import Problem
from skvision.classifiers._convex.scales import column_scales
from skvision.classifiers._convex.splitting import solver_for
from skvision.classifiers._descent import descend, make_plan, planned_descent, prepare_descent
from skvision.classifiers._labels import ClassWeight
from skvision.nn import (
    Chain,
    LabelledSamples,
    LossName,
    Network,
    Plan,
    Samples,
    Schedule,
    ScheduleName,
)

_SMALL = 2000  # up to this many entries of X, duplicate samples are merged
_TOLERANCES = {"log_loss": (1e-5, 1e-10), "squared_hinge": (1e-3, 1e-6)}  # in float32 and float64


class LinearClassifier(IncrementalClassifier):
    """Scores ``W x + b``: the softmax classifier, or with a hinge loss the multiclass SVM.

    `X` is a dense or sparse matrix (n_samples, n_features); arrays with more axes are flattened.
    `y` is a class for each sample, or an indicator matrix of several labels.

    Parameters
    ----------
    {loss}
    alpha : float or "auto", default=1e-4
        The objective is the weighted mean loss plus ``alpha / 2 * ||W||^2``, so scikit-learn's
        ``C`` is ``1 / (alpha * n_samples)``. "auto" takes the value with the best balanced accuracy
        in an inner validation; for several labels, the best mean average precision and F1.
    solver : {"auto", "lbfgs", "sgd", "adam"}, default="auto"
        "auto" is "lbfgs", unless early stopping, validation data, a checkpoint or `partial_fit`
        require "sgd". "lbfgs" uses the full batch, and runs until it converges. For a hinge loss
        with more than 20 classes and many features it switches to ADMM, which converges sooner.
    fit_intercept : bool, default=True
        Whether to learn `intercept_`, which is not penalised.
    tol : float or "auto", default="auto"
        "lbfgs" stops when it expects the objective to fall by less than this fraction. "auto" is
        1e-10 for "log_loss", 1e-6 for "squared_hinge" and else 3e-4; in float32 it is 1e-5, 1e-3
        and 3e-3.
    max_iter : int or "auto", default="auto"
        Iterations of "lbfgs" ("auto": 5,000), or epochs ("auto": 20, up to 200 for small sets).
    batch_size : int, "auto" or None, default="auto"
        The samples in a step of the stochastic solvers. "auto" is 128; None is all samples.
    learning_rate : float or "auto", default="auto"
        The stochastic solvers' peak learning rate. "auto" adapts to the features' scale.
    {label_smoothing}
    {shared parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
        ``W``, with a row for each class even if there are two.
    intercept_ : ndarray of shape (n_classes,)
        ``b``. With `remove_prior`, the log prior has been subtracted from it.
    alpha_ : float
        The `alpha` that was used.
    {shared attributes}

    See Also
    --------
    MLPClassifier : The same classifier with hidden layers.
    sklearn.linear_model.LogisticRegression : Minimises the same objective as "log_loss".

    References
    ----------
    Stanford's CS231n notes, "Linear classification": the hinge loss of Weston and Watkins.

    Nocedal and Wright, "Numerical optimization", 2006, chapter 7: L-BFGS.

    Boyd and others, "Distributed optimization and statistical learning via the alternating
    direction method of multipliers", 2011.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import LinearClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> svm = LinearClassifier("hinge", alpha=0.1).fit(X[::2], y[::2])
    >>> svm.coef_.shape, svm.score(X[1::2], y[1::2]) > 0.94
    ((10, 64), True)
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    _temperature = 1.0  # the multiple of the log prior that `remove_prior` subtracts

    def __init__(
        self,
        loss: LossName = "log_loss",
        alpha: float | Auto = 1e-4,
        solver: Literal["auto", "lbfgs", "sgd", "adam"] = "auto",
        *,
        fit_intercept: bool = True,
        tol: float | Auto = "auto",
        max_iter: int | Auto = "auto",
        batch_size: int | Auto | None = "auto",
        learning_rate: float | Auto = "auto",
        label_smoothing: float = 0.0,
        schedule: ScheduleName | Schedule = "linear",
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        margin: float = 1.0,
        class_weight: ClassWeight = None,
        remove_prior: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        checkpoint: StrPath | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.loss = loss
        self.alpha = alpha
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.label_smoothing = label_smoothing
        self.schedule = schedule
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.margin = margin
        self.class_weight = class_weight
        self.remove_prior = remove_prior
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @documented(DOCS)
    def fit(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        X_val: Data | None = None,
        y_val: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from labelled samples.

        Parameters
        ----------
        {X, y, sample_weight, X_val, y_val}
        groups : array-like of shape (n_samples,), optional
            Samples of one group, such as a patient's, stay together in any inner validation.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, X_val, y_val, groups)

    def _check_params(self) -> None:
        super()._check_params()
        check_choice("solver", self.solver, ("auto", "lbfgs", "sgd", "adam"))
        check_number("alpha", self.alpha, also=("auto",))
        check_number("tol", self.tol, also=("auto",))
        check_flags(self, "fit_intercept")

    def _learn(self, task: Task) -> Outcome:
        needs_epochs = self.early_stopping or self.checkpoint is not None or bool(task.validation)
        if needs_epochs and self.solver == "lbfgs" and not task.partial:
            raise ValueError("early_stopping, X_val and checkpoint need solver='sgd' or 'adam'.")
        stochastic = task.partial or needs_epochs or self.solver in ("sgd", "adam")
        given = None if isinstance(self.alpha, str) else float(self.alpha)
        validates = given is None or (self.remove_prior and self.loss != "log_loss")
        if validates or not stochastic:
            problem, rows = self._problem(task)
        if given is None or validates:
            rng = np.random.default_rng(draw_seed(self.random_state))
            groups = None if task.groups is None else task.groups[rows]
            masks = validation_masks(problem.y, rng, groups)
            alpha, start, self._temperature = choose_alpha(problem, given, masks, self._log_prior)
        else:
            alpha, start, self._temperature = given, None, 1.0
        self.alpha_ = alpha
        if stochastic:
            return self._descend(task, alpha)
        return self._solve(problem, alpha, self._point(problem) if task.resume else start)

    def _problem(self, task: Task) -> tuple[Problem, Array]:
        """The objective, and the row of `X` that each of its samples comes from."""
        data = task.training
        X, rows = data.samples.data, data.rows
        X, y, weight = X if len(rows) == X.shape[0] else X[rows], data.y[rows], data.weight[rows]
        if math.prod(X.shape) <= _SMALL:
            # Merge and sort the samples. Near a kink the solver magnifies rounding, so otherwise
            # their order, or a repeat in place of a weight, would show in the fifth digit.
            dense = X if isinstance(X, np.ndarray) else X.toarray()
            table = np.column_stack([dense, y])
            _, first, index = np.unique(table, axis=0, return_index=True, return_inverse=True)
            X, y, rows = dense[first], y[first], rows[first]
            weight = np.bincount(index.ravel(), weight)
        scales = column_scales(X)
        if scales.need_float64:
            X = X.astype(float)
        space = Coordinates(X, weight, self.fit_intercept, task.team)
        settings = self.loss, float(self.margin), float(self.label_smoothing), self.fit_intercept
        count, mass = len(self.classes_), weight.sum()
        return Problem(space, y, weight, count, *settings, mass, scales, task.label_weight), rows

    def _point(self, problem: Problem) -> Array:
        """The fitted weights in the solver's coordinates."""
        intercept = np.zeros(len(self.coef_))
        if self.fit_intercept:
            intercept = self._raw_intercept() + self.coef_ @ problem.space.origin
        point = np.column_stack([problem.space.project(self.coef_), intercept])
        centred = point if self.loss == "rmse" or self.multilabel_ else point - point.mean(axis=0)
        return centred.astype(problem.space.X.dtype)

    def _solve(self, problem: Problem, alpha: float, start: Array | None) -> Outcome:
        loose, tight = _TOLERANCES.get(self.loss, (3e-3, 3e-4))
        automatic = loose if problem.space.X.dtype == np.float32 else tight
        tol = automatic if isinstance(self.tol, str) else float(self.tol)
        max_iter = 5000 if isinstance(self.max_iter, str) else self.max_iter
        history, times = nn.empty_history(), [time.perf_counter()]
        with progress(type(self).__name__, None, self.verbose) as advance:

            def report(objective: float, accuracy: float) -> None:
                times.append(time.perf_counter())
                figures = objective, accuracy, *[math.nan] * 3, times[-1] - times[-2]
                nn.extend_history(history, figures)
                advance(1, f"iteration {len(times) - 1}: loss {objective:.6f}")

            x, converged = solver_for(problem, alpha).solve(
                problem.zeros() if start is None else start, alpha, tol, max_iter, report
            )
        if not converged:
            warn(
                f"lbfgs did not converge within max_iter={max_iter} iterations. Increase max_iter, "
                "alpha or tol.",
                ConvergenceWarning,
            )
        coef = np.ascontiguousarray(problem.space.lift(x[:, :-1]))
        self._set_coefficients(coef, x[:, -1] - coef @ problem.space.origin)
        return Outcome(history, len(times) - 1, {})

    def _log_prior(self, mass: Array) -> Array:
        prior = super()._log_prior(mass)
        if self.multilabel_ and self.loss != "log_loss":
            # These losses estimate ``2 p - 1``, where the log loss estimates the log-odds.
            return np.tanh(prior) / 2 * (1 if self.loss == "rmse" else self.margin)
        return prior

    def _set_coefficients(self, coef: Array, intercept: Array) -> None:
        self._removed = (self._temperature * self._log_prior(self._class_mass)).astype(coef.dtype)
        self.coef_, self.intercept_ = coef, intercept - self._removed

    def _settled(self) -> tuple[dict[str, object], Array]:
        """The parameters and score offsets that put a refit's scores on this model's scale."""
        return {"alpha": self.alpha_, "remove_prior": False}, -self._removed

    def _raw_intercept(self) -> Array:
        return self.intercept_ + self._removed

    def _descend(self, task: Task, alpha: float) -> Outcome:
        previous = self._as_network(task) if task.resume else None
        descent = prepare_descent(self, task, previous)
        plan = self._plan(descent.task, alpha)
        network, outcome = descend(self, descent, self._as_network(descent.task), plan)
        params, mean = network.params["scores"], network.state["center"]["mean"]
        coef = params["weight"].T.copy()
        self._set_coefficients(coef, params.get("bias", 0) - coef @ mean)
        return outcome

    def _sample_and_centre(self, data: LabelledSamples) -> tuple[Array, Array]:
        """A sample of the rows, and the mean that gradient descent subtracts."""
        most = max(16, 2**22 // data.samples.shape[0])
        rows = data.samples.take(np.random.default_rng(0).permutation(data.rows)[:most])
        if self.fit_intercept and len(rows) >= 10:
            return rows, rows.mean(axis=0)
        return rows, 0 * rows.mean(axis=0)  # signed zeros, which old checkpoints' names hash

    def _as_network(self, task: Task) -> Network:
        """The initial weights for gradient descent, as a network with no hidden layer."""
        # Centring only shifts the intercept, and lets gradient descent take far larger steps.
        _, mean = self._sample_and_centre(task.training)
        coef = self.coef_ if task.resume else np.zeros((len(self.classes_), len(mean)))
        params = {"weight": coef.T.astype(mean.dtype, order="C")}
        if self.fit_intercept:
            intercept = self._raw_intercept() if task.resume else 0
            params["bias"] = (coef @ mean + intercept).astype(mean.dtype)
        chain: Chain = [
            ("center", nn.Standardize(scale=False)),
            ("scores", nn.Dense(len(self.classes_), bias=self.fit_intercept)),
        ]
        state = {"center": {"mean": mean, "scale": np.ones(1, mean.dtype)}, "scores": {}}
        return Network(chain, {"center": {}, "scores": params}, state, mean.shape)

    def _automatic(self, count: int) -> Automatic:
        return Automatic(batch_size=128, steps=1000, least_epochs=20, most_epochs=200)

    def _plan(self, task: Task, alpha: float) -> Plan:
        batch_size, epochs = planned_descent(self, len(task.training.rows))
        rows, mean = self._sample_and_centre(task.training)
        spread = float(np.square(rows - mean).sum(axis=1).mean())
        if self.solver == "adam":
            rate = 0.1 / math.sqrt(spread + 1)
            return make_plan(self, task, "adam", rate, alpha, epochs, batch_size)
        penalty = 0 if self.alpha == "auto" else alpha
        rivals = 1 if self.multilabel_ else len(self.classes_)
        curvature = {"log_loss": 0.5, "squared_hinge": 8 * rivals}.get(self.loss, 4)
        rate = 1 / (curvature * (spread + 0.5) + penalty)  # the largest stable step
        return make_plan(self, task, "sgd", rate, alpha, epochs, batch_size)

    def _scores(self, samples: Samples) -> Array:
        X, step = samples.data, max(256, 2**22 // samples.shape[0])
        with Team(self.n_jobs) as team:
            parts = team.map(lambda i: X[i : i + step] @ self.coef_.T, range(0, X.shape[0], step))
        return np.concatenate(parts) + self.intercept_
