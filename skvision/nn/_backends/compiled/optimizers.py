"""The steps of `nn._optimizers`, each in one pass. The compiler vectorises these loops itself."""

import numpy as np

from skvision._runtime.types import Array
from skvision.nn._backends.compiled.jit import In1, Out1, inlined, kernel
from skvision.nn._optimizers import SGD, Update

N_SETTINGS = 6
_SGD, _ADAM = 0, 1
# Unused weights decay into denormal numbers, which are slow. They become zero well before that.
_MIN_WEIGHT, _MIN_MOMENT = np.float32(1e-15), np.float32(1e-30)


@inlined
def _flushed(value: float, least: np.float32) -> float | np.float32:
    return np.float32(0) if abs(value) <= least else value


@inlined
def _sgd(weight: Array, grad: Array, velocity: Array, settings: Array) -> None:
    _, rate, decay, momentum, nesterov, _ = settings
    for i in range(len(weight)):
        g = grad[i] + decay * weight[i]
        v = momentum * velocity[i] + g
        step = g + momentum * v if nesterov else v
        velocity[i] = _flushed(v, _MIN_MOMENT)
        weight[i] = _flushed(weight[i] - rate * step, _MIN_WEIGHT)


@inlined
def _adam(weight: Array, grad: Array, first: Array, second: Array, settings: Array) -> None:
    _, rate, decay, beta_1, beta_2, epsilon = settings
    for i in range(len(weight)):
        g = grad[i] + decay * weight[i]
        m, v = beta_1 * first[i] + g, beta_2 * second[i] + g * g
        first[i], second[i] = _flushed(m, _MIN_MOMENT), _flushed(v, _MIN_MOMENT)
        weight[i] = _flushed(weight[i] - rate * m / (np.sqrt(v) + epsilon), _MIN_WEIGHT)


def settings_of(update: Update) -> Array:
    """An update as the `N_SETTINGS` numbers that `step` takes. The first names the optimizer."""
    optimizer, rate, decay, number = update
    if isinstance(optimizer, SGD):
        return np.array([_SGD, rate, decay, optimizer.momentum, optimizer.nesterov, 0], np.float32)
    rate, epsilon = optimizer.corrected(rate, number)
    return np.array([_ADAM, rate, decay, optimizer.beta_1, optimizer.beta_2, epsilon], np.float32)


@kernel
def step(weight: Out1, grad: In1, first: Out1, last: Out1, settings: In1) -> None:
    """Update the weights, and their first and last moments, which for SGD are the same."""
    if settings[0] == _SGD:
        _sgd(weight, grad, first, settings)
    else:
        _adam(weight, grad, first, last, settings)
