"""The state of a training run between two epochs, and its file."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from skvision._runtime.files import atomic_write
from skvision._runtime.formats import FORMAT, upgraded
from skvision.nn._network import Network
from skvision.nn._trees import Arrays, leaves

History: TypeAlias = dict[str, list[float]]
HISTORY = ("loss", "accuracy", "val_loss", "val_accuracy", "learning_rate", "seconds")
# Appended to the seed, these keep each use of randomness apart from the others. They are part of
# the format, since a checkpoint must resume with the same draws.
_SETUP_KEY, _STEP_KEY = (0, 0, 0, 1), 1


def empty_history() -> History:
    """A list for each metric that an epoch records."""
    return {key: [] for key in HISTORY}


def extend_history(history: History, metrics: tuple[float, ...]) -> None:
    """Append a metric for each key of `HISTORY`."""
    for key, metric in zip(HISTORY, metrics, strict=True):
        history[key].append(metric)


@dataclass
class TrainingState:
    """All that the next epoch depends on. Its randomness comes from `seed` and its number."""

    seed: int
    epoch: int = 0
    steps: int = 0
    best_epoch: int = -1
    history: History = field(default_factory=empty_history)
    # By "params/<layer>/<name>", and likewise "state", "moments", "best/params", "best/state".
    arrays: Arrays = field(default_factory=dict)

    def setup_rng(self) -> np.random.Generator:
        """The generator for the validation split and the initial weights."""
        return np.random.default_rng([self.seed, *_SETUP_KEY])

    def step_seed(self, epoch: int) -> list[int]:
        """The seed of augmentation and dropout, before the step and micro-batch are appended."""
        return [self.seed, epoch, _STEP_KEY]

    def add_epoch(self, metrics: tuple[float, ...]) -> None:
        """Count an epoch, and record its metrics."""
        extend_history(self.history, metrics)
        self.epoch += 1

    def last_is_best(self) -> bool:
        """Whether the last epoch has the best validation accuracy, or ties with a lower loss."""
        accuracy, loss = self.history["val_accuracy"], self.history["val_loss"]
        best = self.best_epoch
        return best < 0 or (accuracy[-1], -loss[-1]) > (accuracy[best], -loss[best])

    def has_stalled(self, patience: int | None) -> bool:
        """Whether `patience` epochs have passed since the best one."""
        waited = len(self.history["loss"]) - 1 - self.best_epoch
        return patience is not None and self.best_epoch >= 0 and waited >= patience

    def moments(self) -> Arrays:
        """The optimizer's recorded arrays, by the path of their parameter."""
        found = (name for name in self.arrays if name.startswith("moments/"))
        return {name.removeprefix("moments/"): self.arrays[name] for name in found}

    def restore(self, network: Network, prefix: str = "") -> Network:
        """The network with its recorded arrays."""
        params = self._get(prefix + "params", network.params)
        return network._replace(params=params, state=self._get(prefix + "state", network.state))

    def put(self, prefix: str, tree: Arrays) -> None:
        """Record the arrays of a tree."""
        self.arrays.update(leaves(tree, prefix + "/"))

    def _get(self, prefix: str, like: Arrays) -> Arrays:
        """Return the recorded tree that has the structure of `like`."""
        return {
            name: self._get(f"{prefix}/{name}", value)
            if isinstance(value, dict)
            else self.arrays[f"{prefix}/{name}"]
            for name, value in like.items()
        }


def write_checkpoint(path: Path, state: TrainingState) -> None:
    """Replace the file atomically."""
    numbers = {name: value for name, value in vars(state).items() if name != "arrays"}
    with atomic_write(path) as file:
        np.savez(file, run=json.dumps({"format": FORMAT, **numbers}), **state.arrays)


def read_checkpoint(path: Path) -> TrainingState:
    """Read a file that `write_checkpoint` made. It holds no pickles."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        numbers = json.loads(arrays.pop("run").item())
        version = numbers.pop("format")
    except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"The checkpoint {path} is damaged. Delete it to start again.") from error
    if version > FORMAT:
        raise ValueError(f"The checkpoint {path} is from a newer skvision. Upgrade, or delete it.")
    return TrainingState(**upgraded({**numbers, "arrays": arrays}, version, ["checkpoint"]))
