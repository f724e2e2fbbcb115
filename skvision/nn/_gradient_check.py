"""Backward passes, checked against finite differences."""

import numpy as np

from skvision._runtime.types import Shape
from skvision.nn import _chain
from skvision.nn._backends.protocol import Backward
from skvision.nn._layer import Context, Layer
from skvision.nn._naming import Layers, named_layers
from skvision.nn._trees import Arrays, leaves, map_leaves

_STEP = 1e-6
_MAX_ENTRIES = 40


def check_gradients(
    layers: Layer | Layers,
    input_shape: Shape,
    *,
    batch_size: int = 3,
    tol: float = 1e-5,
    random_state: int = 0,
) -> dict[str, float]:
    """Compare `Layer.backward` with central differences, in float64 and in training mode.

    Parameters
    ----------
    layers : Layer, or list of Layer or of (str, Layer)
        What to check.
    input_shape : tuple of int
        One sample's shape, ``(*spatial, channels)``.
    batch_size : int, default=3
        The number of random samples.
    tol : float, default=1e-5
        The largest error allowed, relative to the gradient's largest entry (or to 0.01).
    random_state : int, default=0
        Seeds the input, the weights and the choice of up to 40 entries of each array.

    Returns
    -------
    dict of str to float
        The error of the input's gradient, and of each parameter's.

    Raises
    ------
    AssertionError
        If a gradient is missing, of the wrong shape or incorrect. The message names it.

    Examples
    --------
    >>> from skvision import nn
    >>> sorted(nn.check_gradients(nn.Conv2D(4, 3), (5, 5, 2)))
    ['conv2d/bias', 'conv2d/weight', 'input']
    """
    chain = named_layers([layers] if isinstance(layers, Layer) else layers)
    rng = np.random.default_rng(random_state)
    params, state = _chain.init(chain, input_shape, rng)
    # Initial values such as 0 and 1 would hide a missing factor.
    params = map_leaves(lambda value: value + rng.normal(0, 0.1, value.shape), params)
    *spatial, channels = _chain.shapes(chain, input_shape)[-1]
    x = rng.normal(size=(*input_shape[:-1], batch_size, input_shape[-1]))
    direction = rng.normal(size=(*spatial, batch_size, channels))
    _chain.adapt(chain, x, params, state)

    def run() -> tuple[float, Backward, Context]:
        context = Context(True, np.random.default_rng(random_state))  # the same dropout each time
        y, backward = _chain.run(
            _chain.as_written(chain), x, params, map_leaves(np.copy, state), context
        )
        if y.shape != direction.shape:
            raise AssertionError(
                f"forward gave shape {y.shape}; output_shape says {direction.shape}."
            )
        return float((y * direction).sum()), backward, context

    _, backward, context = run()
    grad_x, grads = backward(direction.copy(), context)
    analytic: Arrays = {"input": grad_x, **dict(leaves(grads))}
    errors = {}
    for name, value in [("input", x), *leaves(params)]:
        if analytic.get(name) is None or analytic[name].shape != value.shape:
            raise AssertionError(
                f"backward must return a gradient of shape {value.shape} for {name}."
            )
        entries = rng.permutation(value.size)[:_MAX_ENTRIES]
        numeric = np.empty(len(entries))
        for index, entry in enumerate(entries):
            original = value.flat[entry]
            value.flat[entry] = original + _STEP
            above = run()[0]
            value.flat[entry] = original - _STEP
            numeric[index] = (above - run()[0]) / (2 * _STEP)
            value.flat[entry] = original
        gap = np.abs(numeric - analytic[name].flat[entries]).max()
        errors[name] = float(gap / max(np.abs(numeric).max(), 1e-2))
        if not errors[name] <= tol:
            raise AssertionError(f"The gradient of {name} is off by {errors[name]:.2g} (relative).")
    return errors
