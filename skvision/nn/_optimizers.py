"""Rules that turn a gradient into a step, and schedules for the learning rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from skvision._runtime.types import Array


@dataclass(frozen=True)
class SGD:
    """``v = momentum * v + g``, then ``w -= rate * v``; Nesterov steps by ``g + momentum * v``."""

    momentum: float = 0.9
    nesterov: bool = True
    n_moments: ClassVar[int] = 1

    def update(
        self, kernels: Any, arrays: list[Array], rate: float, decay: float, step: int
    ) -> None:
        """Update `arrays` in place: the weights, their gradient and their velocity."""
        kernels.sgd_update(*arrays, rate, decay, self.momentum, self.nesterov)


@dataclass(frozen=True)
class Adam:
    """``w -= rate * m / (sqrt(v) + epsilon)`` (Kingma and Ba, 2015).

    ``m`` and ``v`` are running means of the gradient and its square. They are stored as plain
    decaying sums, and divided by the sum of their weights here, which saves two passes.
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_moments: ClassVar[int] = 2

    def update(
        self, kernels: Any, arrays: list[Array], rate: float, decay: float, step: int
    ) -> None:
        """Update `arrays` in place: the weights, their gradient and its two sums."""
        first = (1 - self.beta_1**step) / (1 - self.beta_1)
        second = math.sqrt((1 - self.beta_2**step) / (1 - self.beta_2))
        betas = self.beta_1, self.beta_2
        kernels.adam_update(*arrays, rate * second / first, decay, *betas, self.epsilon * second)


# Each maps the share of training that is done to a factor on the learning rate.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "step": lambda done: 0.1 ** ((done >= 0.5) + (done >= 0.75)),
    "triangle": lambda done: min(done / 0.2, (1 - done) / 0.8),
}
