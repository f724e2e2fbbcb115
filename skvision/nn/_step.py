"""The steps of gradient descent, each of which updates the weights from one batch.

Threads share a step in one of two ways. If a batch is cut into micro-batches, each thread runs
whole ones forward and backward. That suits convolutions, whose calls are long. If it is not cut,
one thread runs the layers, and all share the large products of the dense ones. That suits an MLP,
whose other calls are so short that threads would spend their time waiting for the GIL.

Either way the cuts, the seeds and the order of every sum are fixed beforehand, so the number of
threads never changes a result.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Device
from skvision.nn._augment import Augment
from skvision.nn._backends.shared_products import Product, SharedProducts
from skvision.nn._losses import Loss, is_correct
from skvision.nn._network import Program
from skvision.nn._optimizers import Optimizer, Schedule, Update
from skvision.nn._trees import Arrays, leaves, map_leaves

_MAX_HELD = 16  # micro-batches whose gradients are held at once, unless there are more threads
_MAX_UPDATERS = 4  # threads that update the weights, which is limited by the speed of memory
_CHECK_EVERY = 32  # steps between checks of the loss, each of which makes a GPU wait


@dataclass(frozen=True)
class Plan:
    """All settings of a training run, with every "auto" resolved."""

    loss: Loss
    alpha: float  # the objective is the weighted mean loss plus alpha / 2 * |weights|^2
    optimizer: Optimizer
    learning_rate: float
    schedule: Schedule
    epochs: int
    batch_size: int
    micro_batch_size: int = 1024
    frozen_layers: int = 0  # how many of the first layers are not trained
    even_batches: bool = False  # whether all batches shrink a little, so that the last is not short
    augment: Augment | None = None
    patience: int | None = None  # epochs without a better validation score; None never stops early
    checkpoint: Path | None = None  # the file to write after each epoch
    device: Device = "cpu"
    title: str = "training"  # of the progress bar
    verbose: int = 0


class Batch(NamedTuple):
    """Samples (N, *spatial, C), and for each its target, its weight and whether to mirror it."""

    x: Array
    y: Array
    weight: Array
    mirrored: Array


class _Result(NamedTuple):
    """What one micro-batch gives."""

    grads: dict[str, Array]
    state: dict[str, Array]
    loss: Array  # on the device, since reading it would make a GPU wait
    correct: Array


class Stepper:
    """Updates a program's weights, a batch at a time."""

    def __init__(
        self, program: Program, plan: Plan, team: Team, moments: Arrays, steps: int
    ) -> None:
        """`moments`, by the path of the parameter, and `steps` are the optimizer's state."""
        self.program, self.plan, self.team, self.steps = program, plan, team, steps
        backend = program.backend
        self.params = dict(leaves(program.params))
        self.moments = {
            path: backend.to_device(moments[path])
            if path in moments
            else np.zeros_like(value, shape=(plan.optimizer.n_moments, value.size))
            for path, value in self.params.items()
        }
        self.max_held = max(_MAX_HELD, team.size)
        self.is_unsplit = backend.splits_batches and plan.micro_batch_size >= plan.batch_size
        # A backend's own helper threads would compete with those that run micro-batches.
        self.products = (
            backend.shared_products(team) if self.is_unsplit else SharedProducts(backend, team)
        )
        self.max_loss = math.inf

    def penalty(self) -> float:
        """The regularisation term."""
        weights = (value for path, value in self.params.items() if path.endswith("/weight"))
        return self.plan.alpha / 2 * sum(float(np.square(value).sum()) for value in weights)

    def epoch(
        self,
        batches: Iterable[Batch],
        rates: Iterable[float],
        seed: list[int],
        advance: Callable[[], None],
    ) -> tuple[float, float]:
        """Take a step for each batch. Return the objective and the accuracy over the epoch."""
        loss: Array | float = 0.0
        correct: Array | float = 0.0
        total = 0.0
        try:
            for index, (batch, rate) in enumerate(zip(batches, rates, strict=True)):
                for result in self._step(batch, rate, [*seed, index]):
                    loss, correct = result.loss + loss, result.correct + correct
                total += float(batch.weight.sum())
                if index % _CHECK_EVERY == 0 and total:
                    self._check(float(loss) / total)
                advance()
        finally:
            self.products.release_threads()
        with np.errstate(all="ignore"):
            penalty = self.penalty()
        self._check(float(loss) / total + (0 if math.isfinite(penalty) else math.inf))
        return float(loss) / total + penalty, float(correct) / total

    def _check(self, loss: float) -> None:
        if not loss < self.max_loss:
            raise ValueError(
                f"Training diverged: the loss reached {loss:.3g} after {self.steps} steps. "
                "Lower learning_rate."
            )
        if self.max_loss == math.inf:
            self.max_loss = 1e3 * max(loss, 1.0)

    def _step(self, batch: Batch, rate: float, seed: list[int]) -> list[_Result]:
        count = len(batch.y)
        pieces = math.ceil(count / self.plan.micro_batch_size)
        cuts = [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]
        # A joint weight gradient for micro-batches of equal size uses a CPU's cache better.
        equal = count % pieces == 0
        joint = self.program.backend.splits_batches and 1 < pieces <= _MAX_HELD and equal

        def run(index: int) -> _Result:
            part = Batch(*(array[cuts[index]] for array in batch))
            with self.program.backend.active():
                return self._micro_batch(part, np.random.default_rng([*seed, index]), joint)

        results: list[_Result] = []
        grads: list[dict[str, Array]] = []
        for start in range(0, pieces, self.max_held):
            for extra in grads[1:]:  # a huge batch must not hold all its gradients at once
                for path, grad in extra.items():
                    grads[0][path] += grad
            new = self.team.map(run, range(start, min(start + self.max_held, pieces)))
            grads = grads[:1] + [result.grads for result in new]
            results += [result._replace(grads={}) for result in new]

        self.steps += 1
        self._update(grads, rate)
        self._merge_state([result.state for result in results])
        return results

    @np.errstate(all="ignore")  # overflow is reported once, as divergence
    def _micro_batch(self, batch: Batch, rng: np.random.Generator, joint: bool) -> _Result:
        program = self.program
        x, y, weight = map(program.backend.to_device, (batch.x, batch.y, batch.weight))
        if self.plan.augment is not None:
            x = self.plan.augment(x, rng, batch.mirrored)
        context = program.context(True, rng)
        context._allows_products = joint
        context._shared_products = self.products if self.is_unsplit else None
        state = map_leaves(lambda array: array, program.state)  # new dicts, shared arrays
        scores, backward = program.forward(x, state, context)
        losses, grad = self.plan.loss(scores, y)
        # Dividing by the full batch size keeps a short last batch from taking an outsized step.
        grad *= (weight / self.plan.batch_size)[:, None]
        _, grads = backward(grad, context)
        flat = dict(leaves(grads))
        correct = (weight * is_correct(scores, y)).sum()
        return _Result(flat, dict(leaves(state)), (weight * losses).sum(), correct)

    def _update(self, grads: list[Arrays], rate: float) -> None:
        """Update each parameter by the sum of the micro-batches' gradients."""
        backend, blocks, values = self.program.backend, [], 0
        plain = Update(self.plan.optimizer, rate, 0.0, self.steps)
        penalised = plain._replace(decay=self.plan.alpha)
        # The first layer is usually the largest, so it is the best to leave in the background.
        for path, weight in reversed(self.params.items()):
            update = penalised if path.endswith("/weight") else plain
            parts = [each[path] for each in grads]
            if isinstance(parts[0], Product):
                self.products.update(update, weight, Product.joined(parts), self.moments[path])
            else:
                starts = range(0, weight.size, backend.update_block)
                blocks += [(update, path, slice(i, i + backend.update_block)) for i in starts]
                values += weight.size

        @np.errstate(all="ignore")
        def update_block(update: Update, path: str, block: slice) -> None:
            grad, *others = (each[path].ravel()[block] for each in grads)
            for other in others:
                grad += other
            weight = self.params[path].reshape(-1)[block]
            backend.update(update, [weight, grad, *self.moments[path][:, block]])

        threads = min(_MAX_UPDATERS, math.ceil(values / backend.update_block))
        self.team.map(lambda block: update_block(*block), blocks, threads)
        if jobs := self.program.memo.forget(self.params.values()):
            self.products.finish()
            self.team.map(lambda job: job(), jobs, threads)

    def _merge_state(self, states: list[dict[str, Array]]) -> None:
        for path, old in list(leaves(self.program.state)):
            new = [state[path] for state in states]
            if any(value is not old for value in new):
                *parents, name = path.split("/")
                owner = self.program.state
                for parent in parents:
                    owner = owner[parent]
                owner[name] = new[0] if len(new) == 1 else sum(new[1:], new[0]) / len(new)
