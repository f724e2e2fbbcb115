"""A mixture of Gaussians, and fitting it by expectation-maximisation (Dempster and others, 1977).

Fitting and Fisher vectors need the same three sums over descriptors x_t, where gamma_t is the
posterior probability that one Gaussian made x_t:

    S0 = sum_t gamma_t,    S1 = sum_t gamma_t x_t,    S2 = sum_t gamma_t x_t^2

scikit-learn's `GaussianMixture` finds the same mixture, several times more slowly on one thread.
"""

import numpy as np

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.nn import feature_kernels

_BLOCK = 768  # descriptors whose posteriors fit the cache
_JOB = 4 * _BLOCK
# The compiled kernel is faster only with at least this many multiplications per image. With few
# dimensions, it cannot skip any Gaussian.
_MIN_PRODUCTS, _MIN_DIMS = 2**23, 32
_MAX_ITER, _TOLERANCE = 15, 0.05  # the tolerance is on the change in mean log-likelihood


class Mixture:
    """K Gaussians with diagonal covariances: weights (K,), means and variances (K, d)."""

    def __init__(self, weights: Array, means: Array, variances: Array) -> None:
        self.weights, self.means, self.variances = weights, means, variances
        # Up to a constant, log(w N(x)) = log w - sum(log sigma^2 + (x - mu)^2 / sigma^2) / 2.
        # Expanded, that has these coefficients of [x, x^2, 1].
        mu, precision = means.astype(float), 1 / variances.astype(float)
        constant = np.log(weights) + (np.log(precision) - mu**2 * precision).sum(axis=1) / 2
        self.matrix = np.column_stack([mu * precision, -precision / 2, constant]).astype("float32")

    def moments(self, x: Array) -> tuple[Array, float]:
        """[S1, S2, S0] of descriptors (n, T, d), as (n, K, 2 d + 1), and their log-likelihood."""
        n, T, d = x.shape
        sums, likelihood = np.zeros((n, *self.matrix.shape), np.float32), 0.0
        is_large = T * self.matrix.size >= _MIN_PRODUCTS and d >= _MIN_DIMS
        if is_large and (kernels := feature_kernels()):
            return sums, sum(kernels.add_moments(x[i], self.matrix, sums[i]) for i in range(n))
        for start in range(0, T, _BLOCK):
            block = x[:, start : start + _BLOCK].swapaxes(1, 2)
            powers = np.empty((n, 2 * d + 1, block.shape[2]), np.float32)
            powers[:, :d], powers[:, -1] = block, 1
            np.square(powers[:, :d], out=powers[:, d:-1])
            # Gamma is the softmax of log(w N(x)) over the Gaussians: `joint` divided by `totals`.
            joint = self.matrix @ powers
            peaks = joint.max(axis=1, keepdims=True)
            joint -= peaks
            floor = np.full(block.shape[2], -30, np.float32)  # avoids slow denormal numbers in exp
            np.exp(np.maximum(joint, floor, out=joint), out=joint)
            totals = np.ones((1, len(self.weights)), np.float32) @ joint
            powers /= totals  # the smaller of the two factors
            sums += joint @ powers.swapaxes(1, 2)
            likelihood += float((peaks + np.log(totals)).sum(dtype=float))
        return sums, likelihood


def fit_mixture(sample: Array, means: Array, floor: float, team: Team) -> Mixture:
    """Fit to (m, d), from narrow Gaussians at `means` (K, d). All variances get `floor` added."""
    (count, d), origin = means.shape, sample.mean(axis=0)
    centred = sample - origin  # far from zero, float32 would lose the variances in the squares
    jobs = [centred[None, start : start + _JOB] for start in range(0, len(sample), _JOB)]
    mixture = Mixture(np.full(count, 1 / count), means - origin, np.full((count, d), floor))
    previous = -np.inf
    for _ in range(_MAX_ITER):
        sums, likelihoods = zip(*team.map(mixture.moments, jobs), strict=True)
        S1, S2, S0 = np.split(np.concatenate(sums).sum(axis=0, dtype=float), [d, 2 * d], axis=1)
        mu = S1 / S0
        mixture = Mixture(S0[:, 0] / S0.sum(), mu, np.maximum(S2 / S0 - mu**2, 0) + floor)
        likelihood = sum(likelihoods) / len(sample)
        if abs(likelihood - previous) < _TOLERANCE:
            break
        previous = likelihood
    return Mixture(mixture.weights, mixture.means + origin, mixture.variances)
