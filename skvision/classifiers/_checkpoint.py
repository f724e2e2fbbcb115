"""The state of a training run between two epochs, and its file."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skvision._runtime.files import atomic_write
from skvision._runtime.formats import FORMAT, upgraded
from skvision._runtime.types import StrPath
from skvision.nn import leaves

HISTORY = ("loss", "accuracy", "val_loss", "val_accuracy", "learning_rate", "seconds")


def empty_history() -> dict[str, list[float]]:
    """A list for each figure that an epoch records."""
    return {key: [] for key in HISTORY}


@dataclass
class Run:
    """All that the next epoch depends on. Its randomness comes from `seed` and its number."""

    seed: int
    epoch: int = 0
    steps: int = 0
    best_epoch: int = -1
    history: dict[str, list[float]] = field(default_factory=empty_history)
    # By "params/<layer>/<name>", and likewise "state", "moments", "best/params", "best/state".
    arrays: dict[str, Any] = field(default_factory=dict)

    def put(self, prefix: str, tree: dict[str, Any]) -> None:
        """Record the arrays of a tree."""
        self.arrays.update(leaves(tree, prefix + "/"))

    def get(self, prefix: str, like: dict[str, Any]) -> dict[str, Any]:
        """Return the recorded tree that has the structure of `like`."""
        return {
            name: self.get(f"{prefix}/{name}", value)
            if isinstance(value, dict)
            else self.arrays[f"{prefix}/{name}"]
            for name, value in like.items()
        }


def checkpoint_file(folder: StrPath, key: str) -> Path:
    """The file of the run with this fingerprint. Runs on other data or settings get others."""
    path = Path(folder).expanduser()
    if path.exists() and not path.is_dir():
        raise ValueError(f"checkpoint must name a folder, but {path} is a file.")
    path.mkdir(parents=True, exist_ok=True)
    return path / f"{key}.npz"


def write_run(path: Path, run: Run) -> None:
    """Replace the file atomically."""
    numbers = {name: value for name, value in vars(run).items() if name != "arrays"}
    with atomic_write(path) as file:
        np.savez(file, run=json.dumps({"format": FORMAT, **numbers}), **run.arrays)


def read_run(path: Path) -> Run:
    """Read a file that `write_run` made. It holds no pickles."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        numbers = json.loads(arrays.pop("run").item())
        version = numbers.pop("format")
    except (ValueError, KeyError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise ValueError(f"The checkpoint {path} is damaged. Delete it to start afresh.") from error
    if version > FORMAT:
        raise ValueError(f"The checkpoint {path} is from a newer skvision. Upgrade, or delete it.")
    return Run(**upgraded({**numbers, "arrays": arrays}, version, ["checkpoint"]))
