"""The base class of layers, and the context in which they run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from skvision._runtime.formats import StoredEstimator
from skvision._runtime.types import Array, Shape
from skvision.nn._trees import Arrays

if TYPE_CHECKING:  # the backends import this module
    from skvision.nn._backends.protocol import Backend, Gradients
    from skvision.nn._backends.shared_products import SharedProducts


def _numpy_backend() -> Backend:
    from skvision.nn._backends.numpy_backend import NumpyBackend

    return NumpyBackend()


def check_spatial(shape: Shape) -> None:
    """Raise unless a layer's input has spatial axes."""
    if len(shape) < 2:
        raise ValueError(f"its input of shape {shape} is flat. Put it before any flattening.")


@dataclass
class _Derived:
    weight: Array  # held, so that its id stays unique
    compute: Callable[[], Array]
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Array | None = None
    renew: bool = False  # whether to compute it again as soon as the weights change

    def get(self) -> Array:
        with self.lock:
            if self.value is None:
                self.value = self.compute()
            return self.value


class Memo:
    """Values derived from the weights, shared by all threads until the weights change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[Hashable, _Derived] = {}

    def get(
        self, name: Hashable, weight: Array, compute: Callable[[], Array], renew: bool
    ) -> Array:
        """Return ``compute()``, which is called only by the first thread that asks.

        `renew` promises that `compute` reads `weight` when it is called, and nothing else.
        """
        with self._lock:
            entry = self._entries.setdefault((name, id(weight)), _Derived(weight, compute))
        entry.renew = renew
        return entry.get()

    def forget(self, weights: Iterable[Array]) -> list[Callable[[], Array]]:
        """Drop all values, since `weights` have changed. Return jobs that compute them again.

        Threads can share those jobs. If a value were left until it is needed, one thread would
        compute it while all the others wait.
        """
        lasting = set(map(id, weights))
        self._entries = {
            key: _Derived(entry.weight, entry.compute)
            for key, entry in self._entries.items()
            if entry.renew and id(entry.weight) in lasting
        }
        return [entry.get for entry in self._entries.values()]


@dataclass
class Context:
    """The settings of one forward and backward pass, which every layer receives.

    Parameters
    ----------
    training : bool, default=False
        Whether a backward pass follows, dropout is on and batch statistics are used.
    rng : numpy.random.Generator, optional
        The only source of randomness that a layer may use.
    needs_input_grad : bool, default=True
        False when no earlier layer has parameters; `Layer.backward` may then return ``None`` as
        the input's gradient.

    Examples
    --------
    >>> import numpy as np
    >>> from skvision import nn
    >>> y, cache = nn.ReLU().forward(np.array([[-1.0, 2.0]]), {}, {}, nn.Context())
    >>> y
    array([[0., 2.]])
    """

    training: bool = False
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    needs_input_grad: bool = True
    _backend: Backend = field(default_factory=_numpy_backend, repr=False)
    _memo: Memo | None = field(default=None, repr=False)
    _allows_products: bool = field(default=False, repr=False)  # see `Product`
    _shared_products: SharedProducts | None = field(default=None, repr=False)  # see `nn/_step.py`

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array:
        """Return an uninitialised array on the device."""
        return self._backend.empty(shape, dtype)

    def _uses_batch_statistics(self, x: Array) -> bool:
        """Whether x, of shape (*spatial, batch, channels), is normalised by its own statistics."""
        return self.training and x.shape[-2] > 1

    def like(self, x: Array) -> Array:
        """Return `empty` with the shape and dtype of `x`."""
        return self._backend.empty(x.shape, x.dtype)

    def once(self, name: Hashable, weight: Array, compute: Callable[[], Array]) -> Array:
        """Return ``compute()``, a function of `weight`, computed once for all micro-batches."""
        return compute() if self._memo is None else self._memo.get(name, weight, compute, False)

    def _prepared(
        self, name: Hashable, weight: Array, prepare: Callable[[Array, Context], Array]
    ) -> Array:
        """`once` for the backends: ``prepare(weight, context)``, recomputed after each update."""
        compute = partial(prepare, weight, replace(self, _memo=None))  # no cycle with the memo
        return compute() if self._memo is None else self._memo.get(name, weight, compute, True)


class Layer(StoredEstimator):
    """Base class of layers: a specification that holds no weights.

    A subclass stores its constructor's arguments unchanged, and implements `forward` and
    `backward`. The other methods default to an unchanged shape and no parameters.

    A ``shape`` is that of one sample, ``(*spatial, channels)``. Activations and their gradients
    are C-contiguous, of shape ``(*spatial, batch, channels)``. A layer never writes to the arrays
    that it is given.

    Examples
    --------
    >>> from skvision import nn
    >>> class Square(nn.Layer):
    ...     def forward(self, x, params, state, context):
    ...         return x * x, x
    ...     def backward(self, grad, cache, params, context):
    ...         return 2 * cache * grad, {}
    >>> max(nn.check_gradients(Square(), (4, 4, 2)).values()) < 1e-6
    True
    """

    def output_shape(self, shape: Shape) -> Shape:
        """Return one sample's output shape, or raise `ValueError` for bad settings or input."""
        return shape

    def macs(self, shape: Shape) -> int:
        """Return the multiply-accumulate operations for one sample."""
        return 0

    def reach(self, shape: Shape) -> tuple[Shape, Shape]:
        """Return, for each spatial axis, the size of the receptive field and the stride."""
        ones = (1,) * (len(shape) - 1)
        return ones, ones

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        """Return two dicts of arrays: the trainable ``params``, and the ``state``, which is not.

        The parameter named ``"weight"`` is the one that `alpha` penalises.
        """
        return {}, {}

    def adapt(self, x: Array, state: Arrays) -> Arrays:
        """Return the initial state, given the layer's input for some training samples."""
        return state

    def _branches(self, shape: Shape) -> dict[str, list[tuple[str, Layer]]]:
        """The chains of inner layers that receive this layer's input, by name."""
        return {}

    def forward(
        self, x: Array, params: Arrays, state: Arrays, context: Context
    ) -> tuple[Array, Any]:
        """Return the output, and whatever `backward` needs.

        In training a layer may put new arrays into `state`. They are averaged over the
        micro-batches of the step.
        """
        raise NotImplementedError(f"{type(self).__name__} must implement forward.")

    def backward(self, grad: Array, cache: Any, params: Arrays, context: Context) -> Gradients:
        """Turn the output's gradient into the input's, and a dict of those of `params`."""
        raise NotImplementedError(f"{type(self).__name__} must implement backward.")
