"""The softmax classifier and the multiclass SVM."""

import math
import time
import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skvision import nn
from skvision._runtime.progress import progress
from skvision._runtime.threads import Team
from skvision._runtime.types import Array, Seed, StrPath
from skvision._runtime.validation import check_choice, check_flags, check_number, draw_seed
from skvision.classifiers._alpha_path import choose_alpha, validation_masks
from skvision.classifiers._base import BaseClassifier, Weights, epochs_for
from skvision.classifiers._checkpoint import HISTORY, empty_history
from skvision.classifiers._convex import Problem
from skvision.classifiers._coordinates import Coordinates
from skvision.classifiers._labels import Labelled
from skvision.classifiers._lbfgs import Point
from skvision.classifiers._matrix import MatrixInputMixin
from skvision.nn import Arrays, Chain

_SMALL = 2000  # entries of X


class LinearClassifier(MatrixInputMixin, BaseClassifier):
    """Scores ``W x + b``: the softmax classifier, or with a hinge loss the multiclass SVM.

    `X` is a dense or sparse matrix (n_samples, n_features); arrays with more axes are flattened.

    Parameters
    ----------
    loss : {"log_loss", "hinge", "squared_hinge", "rmse"}, default="log_loss"
        The loss of one sample. The hinge is Weston and Watkins's, not one-vs-rest.
    alpha : float or "auto", default=1e-4
        The objective is the weighted mean loss plus ``alpha / 2 * ||W||^2``, so scikit-learn's
        ``C`` is ``1 / (alpha * n_samples)``. "auto" takes the value with the best mean per-class
        accuracy in an inner validation.
    solver : {"auto", "lbfgs", "sgd", "adam"}, default="auto"
        "auto" is "lbfgs", unless early stopping, validation data, a checkpoint or `partial_fit`
        call for the epochs of "sgd".
    fit_intercept : bool, default=True
        Whether to learn `intercept_`, which is not penalised.
    tol : float or "auto", default="auto"
        "lbfgs" stops when it expects the objective to fall by less than this share. "auto" is
        1e-10 for "log_loss", 1e-6 for "squared_hinge" and else 3e-4; in float32 it is 1e-5, 1e-3
        and 3e-3.
    max_iter : int or "auto", default="auto"
        Iterations of "lbfgs" ("auto": 5,000), or epochs ("auto": 20, up to 200 for small sets).
    batch_size : int, "auto" or None, default="auto"
        For the stochastic solvers. "auto" is 128; None is all samples.
    learning_rate : float or "auto", default="auto"
        Their peak rate. "auto" follows the scale of the features.
    label_smoothing : float, default=0.0
        The share of each target spread over all classes. The hinge losses have no targets.
    {shared parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features)
        ``W``, with a row for each class even if there are two.
    intercept_ : ndarray of shape (n_classes,)
        ``b``, less the log prior under `remove_prior`.
    alpha_ : float
        The `alpha` that was used.
    {shared attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import LinearClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> svm = LinearClassifier("hinge", alpha=0.1).fit(X[::2], y[::2])
    >>> svm.coef_.shape, svm.score(X[1::2], y[1::2]) > 0.94
    ((10, 64), True)
    """

    _temperature = 1.0

    def __init__(
        self,
        loss: str = "log_loss",
        alpha: float | str = 1e-4,
        solver: str = "auto",
        *,
        fit_intercept: bool = True,
        tol: float | str = "auto",
        max_iter: int | str = "auto",
        batch_size: int | str | None = "auto",
        learning_rate: float | str = "auto",
        label_smoothing: float = 0.0,
        schedule: Any = "linear",
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        margin: float = 1.0,
        class_weight: Any = None,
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

    def _check_params(self) -> None:
        super()._check_params()
        check_choice("solver", self.solver, ("auto", "lbfgs", "sgd", "adam"))
        check_number("alpha", self.alpha, also=("auto",))
        check_number("tol", self.tol, also=("auto",))
        check_flags(self, "fit_intercept")

    def _fit(self, data: Labelled, validation: Labelled | None, resume: bool, team: Team) -> None:
        needs_epochs = self.early_stopping or self.checkpoint is not None or validation is not None
        if needs_epochs and self.solver == "lbfgs":
            raise ValueError("early_stopping, X_val and checkpoint need solver='sgd' or 'adam'.")
        stochastic = needs_epochs or self.solver in ("sgd", "adam")
        alpha: Any = None if self.alpha == "auto" else self.alpha
        start, self._temperature = None, 1.0
        validates = alpha is None or (self.remove_prior and self.loss != "log_loss")
        if validates or not stochastic:
            problem = self._problem(data, team)
        if validates:
            masks = validation_masks(problem.y, np.random.default_rng(draw_seed(self.random_state)))
            alpha, start, self._temperature = choose_alpha(problem, alpha, masks, self._log_prior)
        if stochastic:
            self._descend(data, validation, resume, team, float(alpha))
        else:
            self._solve(problem, float(alpha), self._point(problem) if resume else start)
        self.alpha_ = float(alpha)

    def _problem(self, data: Labelled, team: Team) -> Problem:
        X, rows = data.samples.data, data.rows
        X, y, weight = X if len(rows) == X.shape[0] else X[rows], data.y[rows], data.weight[rows]
        if math.prod(X.shape) <= _SMALL:
            # Merge and sort the samples. Near a kink the solver magnifies rounding, so otherwise
            # their order, or a repeat in place of a weight, would show in the fifth digit.
            dense = X.toarray() if sparse.issparse(X) else X
            merged, index = np.unique(np.column_stack([dense, y]), axis=0, return_inverse=True)
            X, y = merged[:, :-1].astype(X.dtype), merged[:, -1].astype(int)
            weight = np.bincount(index.ravel(), weight)
        space = Coordinates(X, weight, self.fit_intercept, team)
        settings = self.loss, float(self.margin), float(self.label_smoothing), self.fit_intercept
        return Problem(space, y, weight, len(self.classes_), *settings, weight.sum())

    def _point(self, problem: Problem) -> Array:
        """The present weights in the solver's coordinates."""
        intercept = (self._raw_intercept() + self.coef_ @ problem.space.origin) * self.fit_intercept
        point = np.column_stack([problem.space.project(self.coef_), intercept])
        centred = point if self.loss == "rmse" else point - point.mean(axis=0)
        return centred.astype(problem.space.X.dtype)

    def _solve(self, problem: Problem, alpha: float, start: Array | None) -> None:
        single = problem.space.X.dtype == np.float32
        loose, tight = {"log_loss": (1e-5, 1e-10), "squared_hinge": (1e-3, 1e-6)}.get(
            self.loss, (3e-3, 3e-4)
        )
        automatic = loose if single else tight
        tol = automatic if isinstance(self.tol, str) else float(self.tol)
        max_iter = 5000 if isinstance(self.max_iter, str) else self.max_iter
        history, times = empty_history(), [time.perf_counter()]
        with progress(type(self).__name__, max_iter, self.verbose) as advance:

            def report(point: Point) -> None:
                times.append(time.perf_counter())
                figures = point.upper, point.accuracy, *[math.nan] * 3, times[-1] - times[-2]
                for key, figure in zip(HISTORY, figures, strict=True):
                    history[key].append(figure)
                advance(1, f"iteration {len(times) - 1}: loss {point.upper:.6f}")

            x, converged = problem.solve(
                problem.zeros() if start is None else start, alpha, tol, max_iter, report
            )
        if not converged:
            warnings.warn(
                f"lbfgs stopped at max_iter={max_iter}, short of the minimum. Raise max_iter, "
                "alpha or tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
        coef = np.ascontiguousarray(problem.space.lift(x[:, :-1]))
        self._set_coefficients(coef, x[:, -1] - coef @ problem.space.origin)
        self._finish(history, len(times) - 1)

    def _set_coefficients(self, coef: Array, intercept: Array) -> None:
        self._removed = (self._temperature * self._log_prior(self._class_mass)).astype(coef.dtype)
        self.coef_, self.intercept_ = coef, intercept - self._removed

    def _raw_intercept(self) -> Array:
        return self.intercept_ + self._removed

    def _some_rows(self, data: Labelled) -> tuple[Array, Array]:
        """A sample of the rows, and the point on which descent centres them."""
        most = max(16, 2**22 // data.samples.shape[0])
        rows = data.samples.take(np.random.default_rng(0).permutation(data.rows)[:most])
        return rows, rows.mean(axis=0) * (self.fit_intercept and len(rows) >= 10)

    def _starting_weights(self, data: Labelled, resume: bool, rng: np.random.Generator) -> Weights:
        # Centring only renames the intercept, and lets descent take far larger steps.
        _, mean = self._some_rows(data)
        coef = self.coef_ if resume else np.zeros((len(self.classes_), len(mean)))
        params = {"weight": coef.T.astype(mean.dtype, order="C")}
        if self.fit_intercept:
            params["bias"] = (coef @ mean + (self._raw_intercept() if resume else 0)).astype(
                mean.dtype
            )
        chain: Chain = [
            ("center", nn.Standardize(scale=False)),
            ("scores", nn.Dense(len(self.classes_), bias=self.fit_intercept)),
        ]
        state = {"center": {"mean": mean, "scale": np.ones(1, mean.dtype)}, "scores": {}}
        return chain, {"center": {}, "scores": params}, state

    def _keep_weights(self, chain: Chain, params: Arrays, state: Arrays) -> None:
        coef = params["scores"]["weight"].T.copy()
        self._set_coefficients(
            coef, params["scores"].get("bias", 0) - coef @ state["center"]["mean"]
        )
        if not isinstance(self.alpha, str):
            self.alpha_ = float(self.alpha)

    def _automatic(self, data: Labelled) -> dict[str, Any]:
        rows, mean = self._some_rows(data)
        spread = float(np.square(rows - mean).sum(axis=1).mean())
        penalty = 0 if isinstance(self.alpha, str) else self.alpha
        bending = {"log_loss": 0.5, "squared_hinge": 8 * len(self.classes_)}.get(self.loss, 4)
        rate = 1 / (bending * (spread + 0.5) + penalty)  # the inverse of the greatest curvature
        batch_size = self._batch_size(len(data.rows), 128)
        return {
            "solver": "adam" if self.solver == "adam" else "sgd",
            "batch_size": batch_size,
            "max_iter": epochs_for(len(data.rows), batch_size, least=20, steps=1000, most=200),
            "learning_rate": 0.1 / math.sqrt(spread + 1) if self.solver == "adam" else rate,
        }

    def _final_scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._samples(X, reset=False).data
        step = max(256, 2**22 // X.shape[1])
        with Team(self.n_jobs) as team:
            parts = team.map(lambda i: X[i : i + step] @ self.coef_.T, range(0, X.shape[0], step))
        return np.concatenate(parts) + self.intercept_
