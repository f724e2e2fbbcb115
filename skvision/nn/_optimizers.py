"""Optimizers, and schedules for the learning rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from skvision._runtime.types import Array


@dataclass(frozen=True)
class SGD:
    """``v = momentum * v + g``, then ``w -= rate * v``; Nesterov steps by ``g + momentum * v``."""

    momentum: float = 0.9
    nesterov: bool = True
    n_moments: ClassVar[int] = 1

    def update(self, arrays: list[Array], rate: float, decay: float, step: int) -> None:
        """Update `arrays` in place: the weights, their gradient and their velocity."""
        weight, grad, velocity = arrays
        if decay:
            grad += decay * weight
        if self.momentum:
            velocity *= self.momentum
            velocity += grad
            if self.nesterov:
                grad += self.momentum * velocity
            else:
                grad[...] = velocity
        grad *= rate
        weight -= grad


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

    def corrected(self, rate: float, step: int) -> tuple[float, float]:
        """The learning rate and the epsilon with the bias correction folded in."""
        first = (1 - self.beta_1**step) / (1 - self.beta_1)
        second = math.sqrt((1 - self.beta_2**step) / (1 - self.beta_2))
        return rate * second / first, self.epsilon * second

    def update(self, arrays: list[Array], rate: float, decay: float, step: int) -> None:
        """Update `arrays` in place: the weights, their gradient and its two sums."""
        weight, grad, first, second = arrays
        rate, epsilon = self.corrected(rate, step)
        if decay:
            grad += decay * weight
        first *= self.beta_1
        first += grad
        second *= self.beta_2
        second += np.square(grad, out=grad)  # from here on, `grad` serves as scratch
        np.sqrt(second, out=grad)
        grad += epsilon
        np.divide(first, grad, out=grad)
        grad *= rate
        weight -= grad


Optimizer: TypeAlias = SGD | Adam


class Update(NamedTuple):
    """One step of an optimizer, for one parameter."""

    optimizer: Optimizer
    rate: float
    decay: float  # the weights times this are added to the gradient
    step: int  # counted from 1


ScheduleName: TypeAlias = Literal["constant", "linear", "cosine", "step", "triangle"]
Schedule: TypeAlias = Callable[[float], float]

# Each maps the fraction of training that is done to a factor on the learning rate.
SCHEDULES: dict[ScheduleName, Schedule] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
    "step": lambda done: 1.0 if done < 0.5 else 0.1 if done < 0.75 else 0.1**2,
    "triangle": lambda done: min(done / 0.2, (1 - done) / 0.8),
}
