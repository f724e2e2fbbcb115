"""Convolution in one, two and three dimensions. docs/methods/convolution.md has the formulas."""

import math
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import sparse

from skvision._runtime.docstrings import documented, entries
from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_flags, check_integer
from skvision.nn._backends.protocol import Backward, Gradients
from skvision.nn._backends.window import Padding, PerAxis, Window, make_window
from skvision.nn._dense import initial_params
from skvision.nn._layer import Context, Layer
from skvision.nn._trees import Arrays

WINDOWS = entries("""
    filters : int, default=32
        The number of output channels.
    kernel_size : int or tuple of int, default=3
        The size of a filter.
    stride : int or tuple of int, default=1
        The distance between two positions of a filter.
    padding : {"valid", "same"}, int or tuple of int, default="valid"
        The padding on each side. "valid" adds none. "same" adds the window's size minus one in
        total, with the larger half at the end.
    bias : bool, default=True
        Whether each filter has a bias. A bias before `BatchNorm` has no effect.
    whiten : bool, default=False
        Learn the filters on patches whitened with the training data's statistics. In a first
        layer this speeds up learning, and costs nothing in prediction.
""")


def checked_output(window: Window, shape: Shape) -> Shape:
    """The number of the window's positions along each axis. Raise if there are none."""
    output = window.output(shape[:-1])
    if min(output) < 1:
        raise ValueError(
            f"the window {window.kernel} is larger than the input of shape {shape}. "
            "Use larger inputs, padding='same', or fewer layers that downsample."
        )
    return output


class Convolution(Layer):
    """Cross-correlation with learned filters of shape (*kernel, channels, filters)."""

    _dims: ClassVar[int]

    def __init__(
        self,
        filters: int = 32,
        kernel_size: PerAxis = 3,
        *,
        stride: PerAxis = 1,
        padding: Padding = "valid",
        bias: bool = True,
        whiten: bool = False,
    ) -> None:
        self.filters = filters
        self.kernel_size = kernel_size
        self.stride = stride
        self.padding = padding
        self.bias = bias
        self.whiten = whiten

    def _window(self) -> Window:
        return make_window(self._dims, ("kernel_size", self.kernel_size), self.stride, self.padding)

    def output_shape(self, shape: Shape) -> Shape:
        check_integer("filters", self.filters)
        check_flags(self, "bias", "whiten")
        if len(shape) != self._dims + 1:
            raise ValueError(
                f"it needs {self._dims} spatial axes and channels, but its input has shape "
                f"{shape}. Match the layer to spatial_dims, and put it before any flattening."
            )
        return (*checked_output(self._window(), shape), int(self.filters))

    def macs(self, shape: Shape) -> int:
        return math.prod(self.output_shape(shape)) * shape[-1] * math.prod(self._window().kernel)

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        return self._window()[:2]

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        inputs = (*self._window().kernel, shape[-1])
        state = {"whitening": np.eye(math.prod(inputs))} if self.whiten else {}
        return initial_params((*inputs, self.filters), self.bias, rng), state

    def adapt(self, x: Array, state: Arrays) -> Arrays:
        window = self._window()
        if not self.whiten:
            return state
        padded = np.pad(x, [*zip(window.before, window.after, strict=True), (0, 0), (0, 0)])
        views = sliding_window_view(padded, window.kernel, tuple(range(self._dims)))
        views = np.moveaxis(views, self._dims + 1, -1)  # (*positions, N, *kernel, C)
        places = views.shape[: self._dims + 1]
        chosen = np.random.default_rng(0).permutation(math.prod(places))[:50_000]
        patches = views[np.unravel_index(chosen, places)].reshape(len(chosen), -1).astype(float)
        variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
        floor = 5e-4 * variances.mean() + 1e-12  # do not blow up directions that hold only noise
        return {"whitening": (axes / np.sqrt(variances + floor) @ axes.T).astype(x.dtype)}

    def effective_weight(self, params: Arrays, state: Arrays) -> Array:
        """Return the filters as they act on the input: with any whitening multiplied in."""
        weight = params["weight"]
        if not self.whiten:
            return weight
        return (state["whitening"] @ weight.reshape(-1, self.filters)).reshape(weight.shape)

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, tuple[Backward, Arrays]]:
        weight, window = self.effective_weight(params, state), self._window()
        y, backward = context._backend.convolve(x, weight, params.get("bias"), window, context)
        return y, (backward, state)

    def backward(
        self, grad: Array, cache: tuple[Backward, Arrays], params: Arrays, context: Context
    ) -> Gradients:
        backward, state = cache
        grad_x, grads = backward(grad, context)
        if self.whiten:
            flat = grads["weight"].reshape(-1, self.filters)
            grads["weight"] = (state["whitening"].T @ flat).reshape(params["weight"].shape)
        return grad_x, grads


@documented(WINDOWS)
class Conv1D(Convolution):
    """Convolution of signals: ``(T, channels)`` to ``(T', filters)``.

    Parameters
    ----------
    {filters, kernel_size, stride, padding, bias, whiten}

    Examples
    --------
    >>> from skvision import nn
    >>> nn.Conv1D(8, 5, stride=2).output_shape((100, 3))
    (48, 8)
    """

    _dims = 1


@documented(WINDOWS)
class Conv2D(Convolution):
    """Convolution of images: ``(H, W, channels)`` to ``(H', W', filters)``.

    It is a cross-correlation: the filters, of shape ``(*kernel_size, channels, filters)``, are
    not flipped. Padding is zeros. 3x3 filters with stride 1 are by far the fastest.

    Parameters
    ----------
    {filters, kernel_size, stride, padding, bias, whiten}

    Examples
    --------
    >>> from skvision import nn
    >>> nn.Conv2D(16, (3, 5), padding="same").output_shape((28, 28, 1))
    (28, 28, 16)
    """

    _dims = 2


@documented(WINDOWS)
class Conv3D(Convolution):
    """Convolution of volumes or videos: ``(D, H, W, channels)`` to ``(D', H', W', filters)``.

    Parameters
    ----------
    {filters, kernel_size, stride, padding, bias, whiten}

    Examples
    --------
    >>> from skvision import nn
    >>> nn.Conv3D(4, 3).output_shape((8, 16, 16, 3))
    (6, 14, 14, 4)
    """

    _dims = 3


@documented(WINDOWS)
def convolution_matrix(
    weight: ArrayLike, input_shape: Shape, *, stride: PerAxis = 1, padding: Padding = "valid"
) -> sparse.csr_array:
    """Express a convolution as a sparse matrix.

    Parameters
    ----------
    weight : array-like of shape (kernel sizes..., channels, filters)
        The filters.
    input_shape : tuple of int
        One sample's shape, ``(*spatial, channels)``.
    {stride, padding}

    Returns
    -------
    scipy.sparse.csr_array of shape (prod(output_shape), prod(input_shape))
        ``matrix @ sample.ravel()`` is the flattened output, without biases.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> nn.convolution_matrix(np.reshape([1, -1], (2, 1, 1)), (4, 1)).toarray()
    array([[ 1, -1,  0,  0],
           [ 0,  1, -1,  0],
           [ 0,  0,  1, -1]])
    """
    weight, shape = np.asarray(weight), tuple(input_shape)
    if len(shape) < 2 or weight.ndim != len(shape) + 1 or weight.shape[-2] != shape[-1]:
        raise ValueError(
            "weight must have shape (*kernel, channels, filters) for an input_shape of "
            f"(*spatial, channels); got {weight.shape} and {shape}."
        )
    window = make_window(len(shape) - 1, ("kernel", weight.shape[:-2]), stride, padding)
    output = checked_output(window, shape)
    total = None
    for offset in np.ndindex(window.kernel):
        term = sparse.csr_array(weight[offset].T)
        for axis in reversed(range(len(output))):  # which input each output reads at this offset
            start = offset[axis] - window.before[axis]
            reads = start + window.stride[axis] * np.arange(output[axis])
            rows = np.flatnonzero((reads >= 0) & (reads < shape[axis]))
            entries = (np.ones(len(rows), weight.dtype), (rows, reads[rows]))
            term = sparse.kron(sparse.csr_array(entries, (output[axis], shape[axis])), term, "csr")
        total = term if total is None else total + term
    return sparse.csr_array(total)
