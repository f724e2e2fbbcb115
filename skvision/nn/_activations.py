"""Elementwise layers."""

import numpy as np

from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_number
from skvision.nn._backends.protocol import Gradients
from skvision.nn._backends.transformer import GELU_CUBIC, GELU_LINEAR
from skvision.nn._layer import Context, Layer
from skvision.nn._trees import Arrays


class ReLU(Layer):
    """``max(x, 0)``, with slope 0 at 0. Keeps the shape.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> nn.ReLU().forward(np.array([[-1.0, 2.0]]), {}, {}, nn.Context())[0]
    array([[0., 2.]])
    """

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Array]:
        y = np.maximum(x, 0)
        return y, y

    def backward(self, grad: Array, cache: Array, params: Arrays, context: Context) -> Gradients:
        return np.where(cache > 0, grad, 0), {}


class LeakyReLU(Layer):
    """``x`` where ``x >= 0``, else ``slope * x``. Keeps the shape.

    Parameters
    ----------
    slope : float, default=0.01
        The slope below zero.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> nn.LeakyReLU().forward(np.array([[-1.0, 2.0]]), {}, {}, nn.Context())[0]
    array([[-0.01,  2.  ]])
    """

    def __init__(self, slope: float = 0.01) -> None:
        self.slope = slope

    def output_shape(self, shape: Shape) -> Shape:
        check_number("slope", self.slope, "[0, 1]")
        return shape

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Array]:
        y = np.multiply(x, float(self.slope), out=context.like(x))
        return np.maximum(x, y, out=y), x

    def backward(self, grad: Array, cache: Array, params: Arrays, context: Context) -> Gradients:
        return np.where(cache >= 0, grad, float(self.slope) * grad), {}


class GELU(Layer):
    """``x * P(Z < x)`` for a standard normal ``Z``: a smooth ReLU. Keeps the shape.

    The probability is approximated as ``(1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2``,
    which is far faster, and gives a result within 0.0005 of the exact one.

    References
    ----------
    Hendrycks and Gimpel, "Gaussian error linear units", 2016.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> nn.GELU().forward(np.array([[-1.0, 0.0, 3.0]]), {}, {}, nn.Context())[0].round(2)
    array([[-0.16,  0.  ,  3.  ]])
    """

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, tuple[Array, Array]]:
        probability = 0.5 + 0.5 * np.tanh(x * (GELU_LINEAR + GELU_CUBIC * x * x))
        return x * probability, (x, probability)

    def backward(
        self, grad: Array, cache: tuple[Array, Array], params: Arrays, context: Context
    ) -> Gradients:
        x, probability = cache
        density = 2 * probability * (1 - probability) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x)
        return grad * (probability + x * density), {}


class Sigmoid(Layer):
    """``1 / (1 + exp(-x))``. Keeps the shape.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> nn.Sigmoid().forward(np.array([[0.0, -1000.0]]), {}, {}, nn.Context())[0]
    array([[0.5, 0. ]])
    """

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Array]:
        y = 0.5 + 0.5 * np.tanh(0.5 * x)  # the same function, and it cannot overflow
        return y, y

    def backward(self, grad: Array, cache: Array, params: Arrays, context: Context) -> Gradients:
        return grad * cache * (1 - cache), {}


class Tanh(Layer):
    """The hyperbolic tangent. Keeps the shape.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> nn.Tanh().forward(np.array([[0.0, 1000.0]]), {}, {}, nn.Context())[0]
    array([[0., 1.]])
    """

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Array]:
        y = np.tanh(x, out=context.like(x))
        return y, y

    def backward(self, grad: Array, cache: Array, params: Arrays, context: Context) -> Gradients:
        return grad * (1 - cache * cache), {}


class Scale(Layer):
    """Multiply by a constant. Keeps the shape.

    Before the class scores, a factor below 1 lets the other layers use a high learning rate.

    Parameters
    ----------
    factor : float, default=1.0
        The constant.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> nn.Scale(0.25).forward(np.array([[4.0, 8.0]]), {}, {}, nn.Context())[0]
    array([[1., 2.]])
    """

    def __init__(self, factor: float = 1.0) -> None:
        self.factor = factor

    def output_shape(self, shape: Shape) -> Shape:
        check_number("factor", self.factor, "(-inf, inf)")
        return shape

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, None]:
        return x * float(self.factor), None

    def backward(self, grad: Array, cache: None, params: Arrays, context: Context) -> Gradients:
        return grad * float(self.factor), {}


class Dropout(Layer):
    """In training, zero entries at random and scale up the others. Keeps the shape.

    Parameters
    ----------
    rate : float, default=0.5
        The probability that an entry is set to zero.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> y, _ = nn.Dropout(0.5).forward(np.ones((100, 4)), {}, {}, nn.Context(training=True))
    >>> np.unique(y)
    array([0., 2.])
    """

    def __init__(self, rate: float = 0.5) -> None:
        self.rate = rate

    def output_shape(self, shape: Shape) -> Shape:
        check_number("rate", self.rate, "[0, 1)")
        return shape

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Array | None]:
        if not context.training or not self.rate:
            return x, None
        mask = (context._backend.uniform(x.shape, context.rng) >= self.rate).astype(x.dtype)
        mask *= 1 / (1 - float(self.rate))
        return x * mask, mask

    def backward(
        self, grad: Array, cache: Array | None, params: Arrays, context: Context
    ) -> Gradients:
        return (grad if cache is None else grad * cache), {}
