"""Turning a classifier's parameters into a call of `nn.train`."""

import copy
import math
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from skvision import nn
from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.files import check_writable_folder
from skvision._runtime.types import StrPath
from skvision._runtime.validation import draw_seed
from skvision.classifiers._base import BaseClassifier, Outcome, Task
from skvision.classifiers._labels import hold_out
from skvision.nn import Network, Plan, TrainingState


class Descent(NamedTuple):
    """A run of gradient descent that is about to start, or to resume from its checkpoint."""

    task: Task  # with any validation data held out
    state: TrainingState
    checkpoint: Path | None
    rng: np.random.Generator  # for the initial weights


def checkpoint_path(
    classifier: BaseClassifier, folder: StrPath, task: Task, previous: Network | None
) -> Path:
    """The file of the run with these parameters, this data and these initial weights."""
    sets = [(s.samples.fingerprint(), s.y, s.weight) for s in (task.training, task.validation) if s]
    start = None if previous is None else (previous.params, previous.state)
    # A run may move between devices. In format 1, though, the name depended on the device.
    anywhere = copy.copy(classifier)
    anywhere.device = "cpu"
    apart = Path(folder).expanduser() / f"{fingerprint(classifier, sets, start)}.npz"
    return apart if apart.exists() else apart.with_stem(fingerprint(anywhere, sets, start))


def prepare_descent(classifier: BaseClassifier, task: Task, previous: Network | None) -> Descent:
    """Look for a checkpoint, and split off validation data. `previous` has the initial weights."""
    state, path, data = TrainingState(draw_seed(classifier.random_state)), None, task.training
    if task.resume:
        state.history = copy.deepcopy(classifier.history_)
    if classifier.checkpoint is not None and not task.partial:
        path = checkpoint_path(classifier, classifier.checkpoint, task, previous)
        if path.exists():
            state = nn.read_checkpoint(path)
        else:  # fail now, and not after the first epoch
            check_writable_folder("checkpoint", path.parent)
    rng = state.setup_rng()
    if classifier.early_stopping and task.validation is None:
        groups = None if task.groups is None else task.groups[data.rows]
        held = hold_out(data.y[data.rows], classifier.validation_fraction, rng, groups)
        validation = data._replace(rows=data.rows[held] if held.any() else data.rows)
        task = task._replace(training=data._replace(rows=data.rows[~held]), validation=validation)
    return Descent(task, state, path, rng)


def planned_descent(classifier: BaseClassifier, count: int) -> tuple[int, int]:
    """The batch size and the epochs for a training set of this size, with "auto" resolved."""
    automatic, size = classifier._automatic(count), classifier.batch_size
    size = min(automatic.batch_size if isinstance(size, str) else size or count, count)
    epochs = classifier.max_iter
    if isinstance(epochs, str):  # aim at a fixed number of steps, so small sets get more passes
        epochs = math.ceil(automatic.steps / math.ceil(count / size))
        epochs = min(max(automatic.least_epochs, epochs), automatic.most_epochs)
    return int(size), epochs


def make_plan(
    classifier: BaseClassifier,
    task: Task,
    solver: Literal["sgd", "adam"],
    automatic_rate: float,
    alpha: float,
    epochs: int,
    batch_size: int,
) -> Plan:
    """Complete a plan with the parameters that all classifiers share."""
    rate, schedule = automatic_rate, classifier.schedule
    if task.partial:  # the rate never decays, and must be the same for every chunk
        rate, schedule, epochs = rate / (2 if solver == "adam" else 4), "constant", 1
        if task.resume:
            rate = classifier._optimizer.get("learning_rate", rate)
    sgd = nn.SGD(classifier.momentum, classifier.nesterovs_momentum)
    return Plan(
        loss=nn.make_loss(
            classifier.loss, classifier.margin, classifier.label_smoothing, task.label_weight
        ),
        alpha=alpha,
        optimizer=sgd if solver == "sgd" else nn.Adam(),
        learning_rate=rate if classifier.learning_rate == "auto" else classifier.learning_rate,
        schedule=schedule if callable(schedule) else nn.SCHEDULES[schedule],
        epochs=epochs,
        batch_size=batch_size,
        patience=classifier.n_iter_no_change if classifier.early_stopping else None,
        title=type(classifier).__name__,
        verbose=classifier.verbose,
    )


def descend(
    classifier: BaseClassifier, descent: Descent, network: Network, plan: Plan
) -> tuple[Network, Outcome]:
    """Train. Between calls of `partial_fit`, the optimizer's state is carried along."""
    task, state = descent.task, descent.state
    solver = "sgd" if isinstance(plan.optimizer, nn.SGD) else "adam"
    if task.partial and task.resume and classifier._optimizer.get("solver") == solver:
        state.put("moments", copy.deepcopy(classifier._optimizer["moments"]))
        state.steps = classifier._optimizer["steps"]
    plan = replace(plan, checkpoint=descent.checkpoint)
    trained = nn.train(network, task.training, task.validation, plan, state, task.team)
    if not task.partial:  # then the optimizer's state is not worth its size
        return trained, Outcome(state.history, state.epoch, {})
    carried = {"solver": solver, "learning_rate": plan.learning_rate, "steps": state.steps}
    return trained, Outcome(state.history, state.epoch, carried | {"moments": state.moments()})
