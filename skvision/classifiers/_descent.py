"""Epochs of stochastic descent, with validation, early stopping and checkpoints."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skvision._runtime.progress import progress
from skvision._runtime.threads import Team
from skvision._runtime.types import Array
from skvision.classifiers._checkpoint import HISTORY, Run, write_run
from skvision.classifiers._labels import Labelled
from skvision.classifiers._samples import Samples
from skvision.nn import ONE_BY_ONE, Batch, Network, Trainer


def run_network(
    network: Network, samples: Samples, rows: Array, team: Team, mirrored: bool = False
) -> Array:
    """The network's output for these rows, a chunk at a time, optionally averaged over mirrors."""
    size = 1 if len(rows) <= ONE_BY_ONE else network.chunk_size(samples.shape)

    def run(start: int) -> Array:
        x = samples.take(rows[start : start + size])
        y = network.predict(x)
        return (y + network.predict(x[..., ::-1, :])) / 2 if mirrored else y

    threads = team.size if network.kernels.THREADED or samples.slow else 1
    return np.concatenate(team.map(run, range(0, len(rows), size), threads))


@dataclass
class Descent:
    """Runs a `Trainer` for some epochs, and keeps `run` up to date."""

    trainer: Trainer
    run: Run
    training: Labelled
    validation: Labelled | None
    epochs: int
    rate: Callable[[float], float]  # of the share of training that is done
    patience: int | None  # None: no early stopping
    checkpoint: Path | None

    def _batches(self) -> Iterator[Batch]:
        samples, y, weight, rows = self.training
        size, run = self.trainer.batch_size, self.run
        number = len(run.history["loss"])
        # Each sample is mirrored in every other epoch, which covers more than coin flips do.
        mirrored = (np.random.default_rng(run.seed).integers(2, size=len(y)) + number) % 2 == 1
        rng = np.random.default_rng([run.seed, number])
        groups = np.split(rng.permutation(rows), range(size, len(rows), size))
        requests = ((g, rng.random((len(g), 2)) if samples.random else None) for g in groups)
        for x, group in zip(samples.stream(requests, self.trainer.team), groups, strict=True):
            yield Batch(x, y[group], weight[group].astype(samples.dtype), mirrored[group])

    def _validate(self) -> tuple[float, float]:
        if self.validation is None:
            return math.nan, math.nan
        samples, y, weight, rows = self.validation
        scores = run_network(self.trainer.network, samples, rows, self.trainer.team)
        loss = np.average(self.trainer.loss(scores, y[rows])[0], weights=weight[rows])
        accuracy = np.average(scores.argmax(axis=1) == y[rows], weights=weight[rows])
        return float(loss) + self.trainer.penalty(), float(accuracy)

    def _is_best(self) -> bool:
        """Whether the last epoch leads on validation accuracy, or ties with a lower loss."""
        history, best = self.run.history, self.run.best_epoch
        last, former = ((history["val_accuracy"][i], -history["val_loss"][i]) for i in (-1, best))
        return best < 0 or last > former

    def _out_of_patience(self) -> bool:
        waited = len(self.run.history["loss"]) - 1 - self.run.best_epoch
        return self.patience is not None and self.run.best_epoch >= 0 and waited >= self.patience

    def _record(self, prefix: str = "") -> None:
        network = self.trainer.network
        self.run.put(prefix + "params", network.snapshot(network.params))
        self.run.put(prefix + "state", network.snapshot(network.state))
        if not prefix:
            self.run.put("moments", network.snapshot(self.trainer.moments))
            self.run.steps = self.trainer.steps

    def train(self, title: str, verbose: int) -> None:
        """Run the epochs that remain."""
        run = self.run
        steps = -(-len(self.training.rows) // self.trainer.batch_size)
        with progress(title, self.epochs * steps, verbose) as advance:
            advance(run.epoch * steps)
            while run.epoch < self.epochs and not self._out_of_patience():
                start, number = time.perf_counter(), len(run.history["loss"])
                done = (run.epoch + (np.arange(steps) + 0.5) / steps) / self.epochs
                rates = [float(self.rate(share)) for share in done.tolist()]
                seen = self.trainer.epoch(self._batches(), rates, [run.seed, number, 1], advance)
                figures = (*seen, *self._validate(), rates[-1], time.perf_counter() - start)
                for key, figure in zip(HISTORY, figures, strict=True):
                    run.history[key].append(figure)
                run.epoch += 1
                if self.patience is not None and self._is_best():
                    run.best_epoch = number
                    self._record("best/")
                if self.checkpoint is not None:
                    self._record()
                    write_run(self.checkpoint, run)
                shown = zip(HISTORY[:4], figures, strict=False)
                note = ", ".join(
                    f"{key} {value:.4f}" for key, value in shown if not math.isnan(value)
                )
                advance(0, f"epoch {run.epoch}/{self.epochs}: {note}")
        self._record()
