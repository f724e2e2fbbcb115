"""The steps of `nn._optimizers`, each in one pass. The compiler finds the vectors in such loops."""

import numpy as np

from skvision.nn._backends.compiled.jit import In1, Out1, inlined, kernel

# Unused weights decay into denormal numbers, which are slow. They become zero well before that.
_LEAST_WEIGHT, _LEAST_MOMENT = np.float32(1e-15), np.float32(1e-30)


@inlined
def _flushed(value: float, least: np.float32) -> float | np.float32:
    return np.float32(0) if abs(value) <= least else value


@kernel
def sgd(
    weight: Out1,
    grad: In1,
    velocity: Out1,
    rate: float,
    decay: float,
    momentum: float,
    nesterov: int,
) -> None:
    """One step of `SGD`."""
    for i in range(len(weight)):
        g = grad[i] + decay * weight[i]
        v = momentum * velocity[i] + g
        step = g + momentum * v if nesterov else v
        velocity[i] = _flushed(v, _LEAST_MOMENT)
        weight[i] = _flushed(weight[i] - rate * step, _LEAST_WEIGHT)


@kernel
def adam(
    weight: Out1, grad: In1, first: Out1, second: Out1,
    rate: float, decay: float, beta_1: float, beta_2: float, epsilon: float,
) -> None:  # fmt: skip
    """One step of `Adam`, with the rate and the epsilon of `Adam.corrected`."""
    for i in range(len(weight)):
        g = grad[i] + decay * weight[i]
        m, v = beta_1 * first[i] + g, beta_2 * second[i] + g * g
        first[i], second[i] = _flushed(m, _LEAST_MOMENT), _flushed(v, _LEAST_MOMENT)
        weight[i] = _flushed(weight[i] - rate * m / (np.sqrt(v) + epsilon), _LEAST_WEIGHT)
