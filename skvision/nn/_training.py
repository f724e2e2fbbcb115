"""The training loop over epochs, with validation, early stopping and checkpoints."""

import math
import time
from collections.abc import Iterator

import numpy as np

from skvision._runtime.parallel.threads import Team
from skvision._runtime.progress import progress
from skvision.nn._backends.choice import backend_for
from skvision.nn._checkpoint import HISTORY, TrainingState, write_checkpoint
from skvision.nn._losses import is_correct
from skvision.nn._network import Network, Program
from skvision.nn._samples import LabelledSamples
from skvision.nn._step import Batch, Plan, Stepper


def train(
    network: Network,
    training: LabelledSamples,
    validation: LabelledSamples | None,
    plan: Plan,
    state: TrainingState,
    team: Team,
) -> Network:
    """Run the epochs of a plan that `state` has not yet seen, and keep `state` up to date.

    Return the trained network; with early stopping, that of the best epoch.
    """
    backend = backend_for(plan.device, network.job(len(training.rows), plan.epochs))
    stem, network = network.split(plan.frozen_layers)
    if state.epoch:
        network = state.restore(network)
    program = Program(network, backend, frozen=False, stem=stem)
    stepper = Stepper(program, plan, team, state.moments(), state.steps)
    training = training._replace(
        samples=training.samples.on_device(program.backend, team),
        weight=training.weight / training.weight[training.rows].mean(),
    )
    steps = math.ceil(len(training.rows) / plan.batch_size)

    with progress(plan.title, plan.epochs * steps, plan.verbose) as advance:
        advance(state.epoch * steps)
        while state.epoch < plan.epochs and not state.has_stalled(plan.patience):
            start = time.perf_counter()
            number = len(state.history["loss"])  # counts the epochs of earlier calls too
            done = (state.epoch + (np.arange(steps) + 0.5) / steps) / plan.epochs
            rates = [float(plan.learning_rate * plan.schedule(it)) for it in done.tolist()]
            batches = _batches(training, plan, state.seed, number, team)
            scores = stepper.epoch(batches, rates, state.step_seed(number), advance)
            metrics = (*scores, *_validate(stepper, validation))
            state.add_epoch((*metrics, rates[-1], time.perf_counter() - start))
            if plan.patience is not None and state.last_is_best():
                state.best_epoch = number
                _record_weights(state, program, "best/")
            if plan.checkpoint is not None:
                _record(state, stepper)
                write_checkpoint(plan.checkpoint, state)
            named = zip(HISTORY, metrics, strict=False)
            note = ", ".join(f"{key} {value:.4f}" for key, value in named if not math.isnan(value))
            advance(0, f"epoch {state.epoch}/{plan.epochs}: {note}")
    _record(state, stepper)
    return stem.followed_by(state.restore(network, "" if plan.patience is None else "best/"))


def _batches(
    data: LabelledSamples, plan: Plan, seed: int, epoch: int, team: Team
) -> Iterator[Batch]:
    """One epoch's shuffled batches."""
    samples, y, weight, rows = data
    # Each sample is mirrored in every other epoch, which varies more than random flips do.
    mirrored = (np.random.default_rng(seed).integers(2, size=len(y)) + epoch) % 2 == 1
    rng = np.random.default_rng([seed, epoch])
    cuts = range(plan.batch_size, len(rows), plan.batch_size)
    groups = np.array_split(rng.permutation(rows), len(cuts) + 1 if plan.even_batches else cuts)
    requests = ((g, rng.random((len(g), samples.draws)) if samples.draws else None) for g in groups)
    for x, group in zip(samples.stream(requests, team), groups, strict=True):
        yield Batch(x, y[group], weight[group].astype(samples.dtype), mirrored[group])


def _validate(stepper: Stepper, validation: LabelledSamples | None) -> tuple[float, float]:
    """The objective and the accuracy on the validation data."""
    if validation is None:
        return math.nan, math.nan
    samples, y, weight, rows = validation
    scores = stepper.program.predict_rows(samples, rows, stepper.team)
    loss = np.average(stepper.plan.loss(scores, y[rows])[0], weights=weight[rows])
    accuracy = np.average(is_correct(scores, y[rows]), weights=weight[rows])
    return float(loss) + stepper.penalty(), float(accuracy)


def _record_weights(state: TrainingState, program: Program, prefix: str = "") -> None:
    state.put(prefix + "params", program.snapshot(program.params))
    state.put(prefix + "state", program.snapshot(program.state))


def _record(state: TrainingState, stepper: Stepper) -> None:
    _record_weights(state, stepper.program)
    state.put("moments", stepper.program.snapshot(stepper.moments))
    state.steps = stepper.steps
