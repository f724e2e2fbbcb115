"""Multiple-instance learning: linear scores of regions, pooled by a soft maximum.

    score[k] = log mean over regions r of exp(w[k] . x[r]) + b[k]

`docs/methods/regions.md` derives the gradient.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax
from sklearn.preprocessing import normalize

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.classifiers._labels import indicators, inner_folds
from skvision.classifiers._spool import Block, Spool
from skvision.nn import make_loss

ALPHAS = 0.04, 0.008, 0.0016  # the penalties that validation chooses among
_UNUSUAL = 3  # the regions of each image from which the initial weights are made
_FIRST_LENGTH = 0.5  # of each class's `w`, when training starts
_STEPS_IN_VALIDATION = 12
_ENOUGH_FOR_ONE_FOLD = 600  # with this many images, one validation split is enough


def soft_maximum(scores: Array) -> tuple[Array, Array]:
    """Pool along the last axis. Also return each region's share, which is the derivative."""
    top = scores.max(axis=-1, keepdims=True)
    powers = np.exp(np.maximum(scores - top, -40))  # else exp gives slow denormal numbers
    total = powers.sum(axis=-1, keepdims=True)
    return (top + np.log(total / scores.shape[-1]))[..., 0], powers / total


def whitening_of(sample: Array) -> tuple[Array, Array]:
    """The mean (d,) of descriptors, and a matrix (d, d) that evens out their variances halfway.

    A few directions, such as those of the light, vary far more than a defect's. Under one penalty
    for all they would dominate. The whitened descriptors have a standard deviation of one.
    """
    mean = sample.mean(axis=0, dtype=float)
    centred = sample - mean.astype(np.float32)
    variances, axes = np.linalg.eigh((centred.T @ centred / len(sample)).astype(float))
    if variances.mean() <= 1e-12 * (mean @ mean):  # all regions are the same
        return mean, axes
    squares = 1 / (variances.clip(0) + variances.mean())
    return mean, axes * np.sqrt(squares / np.mean(squares * variances))


def most_unusual(spool: Spool, mean: Array, whitening: Array, team: Team) -> Array:
    """For each image, the mean of its few whitened regions of largest norm: (n_images, d)."""
    found = np.zeros((spool.n_images, len(mean)), np.float32)
    centre, matrix = mean.astype(np.float32), whitening.astype(np.float32)

    def of_block(block: Block) -> None:
        x = (spool.read(block, np.ones(len(block.images), bool)) * block.steps - centre) @ matrix
        farthest = np.argsort(-np.vecdot(x, x), axis=1, kind="stable")[:, :_UNUSUAL, None]
        found[block.images] = np.take_along_axis(x, farthest, axis=1).mean(axis=1)

    team.map(of_block, spool.blocks)
    return found


@dataclass(frozen=True)
class Bags:
    """Labelled images, each a bag of regions. A point is (n_classes, d + 1): `w` beside `b`.

    `w` applies to ``(descriptors - mean) @ whitening``.
    """

    spool: Spool
    y: Array
    weight: Array  # of each image; those with none are not read
    n_classes: int
    mean: Array
    whitening: Array
    unusual: Array  # from `most_unusual`
    team: Team
    label_weight: Array | None = None  # given if `y` is an indicator matrix

    def start(self) -> Array:
        """The initial weights, which point towards each class's most unusual regions.

        At zero all regions count alike. One speck among thousands then hardly affects the gradient,
        and the solver learns the noise in the images' means instead.
        """
        weights = indicators(self.y, self.n_classes).T * self.weight
        means = weights @ self.unusual / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        usual = means.mean(axis=0)
        if self.label_weight is not None:
            usual = self.weight @ self.unusual / self.weight.sum()
        w = _FIRST_LENGTH * normalize(means - usual)
        return np.column_stack([w, np.zeros(self.n_classes)])

    def coefficients(self, point: Array) -> Array:
        """`w` as it applies to descriptors that are only centred."""
        return (point[:, :-1] @ self.whitening.T).astype(np.float32)

    def evaluate(self, point: Array, with_gradient: bool = False) -> tuple[Array, Array]:
        """The scores (n_images, n_classes), and the gradient of the mean loss by `w`."""
        w, mean, bias = self.coefficients(point), self.mean, point[:, -1]
        scores, at_mean = np.tile(bias, (len(self.y), 1)), w @ mean

        def of_block(block: Block) -> Array | float:
            wanted = self.weight[block.images] > 0
            if not wanted.any():
                return 0.0
            rows, steps = block.images[wanted], block.steps[wanted]
            x = self.spool.read(block, wanted)
            pooled, shares = soft_maximum(np.multiply((x @ w.T).swapaxes(1, 2), steps, order="C"))
            scores[rows] += pooled - at_mean
            if not with_gradient:
                return 0.0
            errors = self._loss(scores[rows], rows)[1]
            shares *= errors[..., None].astype(np.float32) * steps
            return (shares @ x).sum(axis=0) - np.outer(errors.sum(axis=0), mean).astype(np.float32)

        gradient, blocks = np.zeros(w.shape), self.spool.blocks
        for start in range(0, len(blocks), 256):  # so that few of the parts exist at once
            gradient += sum(self.team.map(of_block, blocks[start : start + 256]))
        return scores, gradient @ self.whitening

    def _loss(self, scores: Array, rows: Array) -> tuple[Array, Array]:
        """These images' losses, and the weighted gradient in their scores."""
        y = self.y[rows]
        if self.label_weight is None:
            losses = -log_softmax(scores, axis=1)[np.arange(len(y)), y]
            errors = softmax(scores, axis=1) - indicators(y, self.n_classes)
        else:
            losses, errors = make_loss("log_loss", 1, 0, self.label_weight)(scores, y)
        return losses, errors * self.weight[rows, None]

    def solve(self, start: Array, alpha: float, steps: int) -> tuple[Array, int]:
        """Minimise the mean loss plus ``alpha / 2 * |w|^2``. Also return the steps taken."""
        bags, rows = replace(self, weight=self.weight / self.weight.sum()), np.arange(len(self.y))

        def objective(flat: Array) -> tuple[float, Array]:
            point = flat.reshape(start.shape)
            w, (scores, gradient) = point[:, :-1], bags.evaluate(point, with_gradient=True)
            losses, errors = bags._loss(scores, rows)
            gradient = np.column_stack([gradient + alpha * w, errors.sum(axis=0)])
            return bags.weight @ losses + alpha / 2 * np.sum(w * w), gradient.ravel()

        options = {"maxiter": steps, "ftol": 1e-6}
        result = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
        return result.x.reshape(start.shape), max(int(result.nit), 1)

    def choose_alpha(self, groups: Array | None, rng: np.random.Generator) -> tuple[float, Array]:
        """The penalty with the best validation Brier score, and initial weights for it.

        Unlike accuracy, that score hardly changes with the prediction for one rare image.
        """
        masks = inner_folds(self.y, rng, groups)[: 1 if len(self.y) >= _ENOUGH_FOR_ONE_FOLD else 3]
        masks = [mask for mask in masks if self.weight[mask].any() and self.weight[~mask].any()]
        if not masks:
            return ALPHAS[1], self.start()
        errors, points = np.zeros(len(ALPHAS)), np.zeros((len(ALPHAS), *self.start().shape))
        for mask in masks:
            training, held_out = self._only(~mask), self._only(mask)
            point, truth = training.start(), indicators(self.y, self.n_classes)
            for index, alpha in enumerate(ALPHAS):
                point, _ = training.solve(point, alpha, _STEPS_IN_VALIDATION)
                scores = held_out.evaluate(point)[0]
                probabilities = softmax(scores, axis=1) if self.y.ndim == 1 else expit(scores)
                errors[index] += self.weight * mask @ np.sum((probabilities - truth) ** 2, axis=1)
                points[index] += point / len(masks)
        best = int(np.argmin(errors))
        return ALPHAS[best], points[best]

    def _only(self, mask: Array) -> "Bags":
        """A subset of the images, in which each class keeps its total weight."""
        if self.label_weight is not None:
            return replace(self, weight=self.weight * mask)
        before, left = (np.bincount(self.y, it) for it in (self.weight, self.weight * mask))
        factors = before / np.where(left > 0, left, 1)
        return replace(self, weight=self.weight * mask * factors[self.y])
