"""How a network is to be trained."""

from dataclasses import dataclass
from pathlib import Path

from skvision._runtime.types import Device
from skvision.nn._augment import Augment
from skvision.nn._losses import Loss
from skvision.nn._optimizers import Optimizer, Schedule


@dataclass(frozen=True)
class Plan:
    """Every setting of a descent, with nothing left to decide."""

    loss: Loss
    alpha: float  # the objective is the weighted mean loss plus alpha / 2 * |weights|^2
    optimizer: Optimizer
    learning_rate: float
    schedule: Schedule
    epochs: int
    batch_size: int
    micro_batch_size: int = 1024
    augment: Augment | None = None
    patience: int | None = None  # epochs to wait for a better validation; None: never stop early
    checkpoint: Path | None = None  # the file to write after each epoch
    device: Device = "cpu"
    title: str = "training"  # of the progress bar
    verbose: int = 0
