"""The interface of a backend. Layers define what is computed, and a backend computes it.

Activations are C-contiguous (*spatial, N, C). Each operation returns its output together with
its backward pass, a function that has kept whatever it needs from the forward one.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Shape
from skvision.nn._backends.shared_products import SharedProducts
from skvision.nn._backends.window import Window
from skvision.nn._layer import Context
from skvision.nn._optimizers import Update
from skvision.nn._trees import Arrays

# The input's gradient, or None if the context needs none, and those of the parameters.
Gradients: TypeAlias = tuple[Array | None, Arrays]
Backward: TypeAlias = Callable[[Array, Context], Gradients]
Result: TypeAlias = tuple[Array, Backward]


class Normalization(NamedTuple):
    """Batch normalisation, and the max pooling and the ReLU that may follow it."""

    momentum: float
    eps: float
    pool: Window | None
    relu: bool


class Backend(Protocol):
    """A set of coarse operations, so that an implementation can fuse the steps within each."""

    splits_batches: bool  # whether a batch runs faster in pieces, each on a thread of its own
    chunk_values: int  # the maximum number of values in one activation, when predicting
    chunk_samples: int  # the maximum number of samples at a time, when predicting
    update_block: int  # the weights that one thread updates at a time

    def active(self) -> AbstractContextManager[object]:
        """The context manager that each thread enters before it computes."""

    def empty(self, shape: Shape, dtype: DTypeLike) -> Array: ...

    def spare_memory(self) -> int:
        """The number of bytes of training data that may be kept on the device."""

    def to_device(self, array: Array) -> Array: ...

    def to_host(self, array: Array) -> Array: ...

    def batch_inward(self, samples: Array) -> Array:
        """Copy (N, *spatial, C) to (*spatial, N, C)."""

    def uniform(self, shape: Shape, rng: np.random.Generator) -> Array:
        """Draw float32 from [0, 1)."""

    def convolve(
        self, x: Array, weight: Array, bias: Array | None, window: Window, context: Context
    ) -> Result:
        """Correlate with weights (*kernel, C, K)."""

    def dense(self, x: Array, weight: Array, bias: Array | None, context: Context) -> Result:
        """`Dense`. The weight's gradient may be a `Product` if the context allows one."""

    def integer_dense(self, rows: Array, params: Arrays, context: Context) -> Array:
        """For prediction, `Dense` on a matrix, with parameters that are `in_8_bits`."""

    def pool(self, x: Array, window: Window, maximum: bool, context: Context) -> Result:
        """The maximum or the sum of each window. Of equal maxima, the first wins."""

    def normalize_pool_activate(
        self, x: Array, params: Arrays, state: Arrays, settings: Normalization, context: Context
    ) -> Result:
        """`BatchNorm`, `MaxPool` and `ReLU`. Training puts new running averages into `state`."""

    def standardize(self, x: Array, mean: Array, scale: Array, context: Context) -> Result:
        """``(x - mean) * scale``."""

    def relu(self, x: Array, in_place: bool, context: Context) -> Result: ...

    def add(self, x: Array, other: Array, relu: bool, context: Context) -> Result:
        """The sum, with an optional ReLU. The backward pass gives the gradient of either term."""

    def layer_norm(
        self, x: Array, gamma: Array, beta: Array, eps: float, context: Context
    ) -> Array:
        """`LayerNorm` for prediction."""

    def gelu(self, x: Array) -> Array:
        """`GELU` for prediction. It may overwrite `x`."""

    def attend(self, projections: Array, heads: int, context: Context) -> Array:
        """For prediction, the part of `SelfAttention` between its two dense layers."""

    def shared_products(self, team: Team) -> SharedProducts:
        """Return what splits the products of dense layers among otherwise idle threads."""

    def update(self, update: Update, arrays: list[Array]) -> None:
        """Take an optimizer's step in place, on flat weights, their gradient and their moments."""
