"""Spending a time limit on a ladder of real runs.

A small set is run whole. A large one starts on a sample, and moves on to larger ones for as long as
the time that the last one took says that the next will fit. Every run is cached like any other.
"""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

import numpy as np

from skvision._runtime.clock import OutOfTime, deadline
from skvision._runtime.messages import collected_messages, warn
from skvision.evaluation import Labelled
from skvision.experiment._forecast import growth
from skvision.experiment._rung import FOLDS_BEFORE_STOPPING, Rung, RungBuilder

T = TypeVar("T")

_FIRST_SAMPLE = 1000  # images; or one for each second of the limit, if that is more
_STEP_DOWN = 8  # if nothing finishes on a sample, the next is so many times smaller
_FIRST_TURN = 0.5  # the share of the remaining time for a model's first fold, while others wait
SAFETY = 0.8  # the share of the remaining time that an estimate may fill


def _smallest(data: Labelled) -> int:
    """The fewest images that are worth a comparison."""
    return max(50, 4 * len(np.unique(data.stratum)))


def _sizes(top: int, bottom: int) -> list[int]:
    """Falling sample sizes. They are fixed, so that a repeated call finds its own in the cache."""
    steps = math.ceil(4 * math.log2(top / bottom))
    return [*(round(top / 2 ** (step / 4)) for step in range(steps)), bottom]


def _growth(rung: Rung, name: str, size: int) -> float:
    """How many times longer a model's fold takes on a sample of this size than on this rung."""
    n_train = len(rung.splits[0][0])
    return growth(rung.runner.work.models[name], n_train, math.ceil(n_train * size / rung.size))


class Ladder:
    """Runs models on the largest sample, of `top` images at most, that the time allows.

    `end_for` gives the time by which the comparison must end, as things stand on a rung.
    `substitutes` has, for some models, the one whose place they may take.
    """

    def __init__(
        self,
        builder: RungBuilder,
        top: int,
        limit: float,
        end_for: Callable[[Rung | None], float],
        substitutes: Mapping[str, str],
    ) -> None:
        self._builder, self._top, self._end_for = builder, top, end_for
        self._is_limited, self._substitutes = limit < math.inf, substitutes
        self._smallest = min(_smallest(builder.work.data), top)
        self.rung = self._first_rung(int(min(top, max(_FIRST_SAMPLE, 2 * self._smallest, limit))))
        self._has_climbed = False

    @property
    def is_cut_short(self) -> bool:
        """Whether the time limit has left out images or splits."""
        return not self.is_last(self.rung)

    def is_last(self, rung: Rung) -> bool:
        """Whether no larger sample and no further split can follow this rung."""
        return rung.size == self._top and rung.n_splits == len(rung.all_splits)

    def _end(self, share: float = 1, rung: Rung | None = None) -> float:
        now = time.time()
        return now + share * (self._end_for(rung) - now)

    def _build(self, size: int, end: float, earlier: Rung | None = None) -> Rung:
        """A sample is scored on one split at first, since more images tell more than more folds."""
        with deadline(end):
            rung = self._builder.build(size, earlier)
        if size < self._top:
            rung.n_splits = 1
        return rung

    def _first_rung(self, size: int, earlier: Rung | None = None) -> Rung:
        while size > self._smallest:
            with suppress(OutOfTime):
                return self._build(size, self._end(_FIRST_TURN), earlier)
            size = max(size // _STEP_DOWN, self._smallest)
        return self._build(size, math.inf, earlier)

    def run(self, names: list[str]) -> None:
        """Run these models in their order. Only the first call may move to another rung."""
        if not self._is_limited:
            self.rung.run([it for it in names if it not in self._substitutes])
            return
        if not self._has_climbed:
            self._step_down(names)
        self._take_turns(names, _FIRST_TURN)
        if not self._has_climbed:
            self._has_climbed = True
            if not self.rung.finished(names):  # one split in all the time left is the last chance
                self.rung.n_splits = 1
                self._take_turns(names, 1)
            self._climb(names)
        self._take_turns(names, 1)

    def _step_down(self, names: list[str]) -> None:
        """Step down until the first model finishes, so that there is a result in any case."""
        while self.rung.size > self._smallest:
            for name in names:  # one that fails says nothing about the time
                self._take_turn(name, _FIRST_TURN)
                if self.rung.waiting([name]):
                    break
                if self.rung.finished([name]):
                    return
            else:
                return
            size = max(self.rung.size // _STEP_DOWN, self._smallest)
            self.rung = self._first_rung(size, self.rung)

    def is_needed(self, name: str) -> bool:
        """Whether a model is to run. A substitute runs only if its original lacks time."""
        before = self._substitutes.get(name)
        if before is None or self.rung.finished([name]):
            return True
        return self.is_needed(before) and bool(self.rung.waiting([before]))

    def _take_turns(self, names: list[str], share: float) -> None:
        """Folds that have finished are kept, so a model's next turn goes on where this one ends."""
        rung = self.rung
        for name in rung.waiting(names):
            if self.is_needed(name):
                is_last = rung.size == self._top and rung.waiting(names) == [name]
                self._take_turn(name, 1 if is_last else share)

    def _take_turn(self, name: str, share: float) -> None:
        """The first fold gets a share of the time. The others follow if, by its pace, they fit."""
        rung = self.rung
        rung.run([name], self._end(share, rung), first_only=True)
        end, each = self._end(1, rung), self._fold_seconds([name], rung.size)
        fewest = FOLDS_BEFORE_STOPPING if rung.may_stop(name) else rung.n_splits
        if rung.first_fold(name) and time.time() + (fewest - 1) * each <= end:
            rung.run([name], end)

    def _fold_seconds(self, names: list[str], size: int) -> float:
        """What one split of a sample of this size will take these models, by the present rung."""
        rung = self.rung
        seconds = sum(rung.fold_seconds(name) * _growth(rung, name, size) for name in names)
        return seconds * (1 + sum(rung.curve_sizes) / size)

    def _climb(self, names: list[str]) -> None:
        """Move to larger samples, and then to more of the last one's splits."""
        # A model that failed goes along, since it may only have lacked images.
        names = [name for name in names if not self.rung.waiting([name])]
        # A slow model that cannot win must not keep the sample small. It gets any time left over.
        names = [name for name in names if not self.rung.is_behind(name, 1)]
        too_large = math.inf if names else 0
        while size := self._next_size(names, too_large):
            with suppress(OutOfTime):
                rung = self._build(size, self._end(1, self.rung), self.rung)
                if not self._fits(names, size, rung.n_splits):
                    rung.n_splits = 1
                if self._finishes(rung, names):
                    self.rung = rung
                    continue
            too_large = size
        rung = self.rung
        while rung.n_splits < len(rung.all_splits) and self._fits(names, rung.size, 1):
            rung.n_splits += 1
            if not self._finishes(rung, names):
                rung.n_splits -= 1
                return

    def _finishes(self, rung: Rung, names: list[str]) -> bool:
        for name in names:
            rung.run([name], self._end(1, self.rung))
            if rung.waiting([name]):
                return False
        return True

    def _seconds_left(self) -> float:
        return SAFETY * (self._end_for(self.rung) - time.time())

    def _fits(self, names: list[str], size: int, n_splits: int) -> bool:
        return n_splits * self._fold_seconds(names, size) < self._seconds_left()

    def _next_size(self, names: list[str], too_large: float) -> int | None:
        """The largest sample that fits and is worth the move."""
        rung = self.rung
        each_image = (rung.reading_seconds + rung.runner.network_seconds) / rung.size
        for size in _sizes(self._top, rung.size)[:-1]:
            is_worth_it = size == self._top or size > 1.3 * rung.size
            seconds = each_image * size + self._fold_seconds(names, size)
            if is_worth_it and size < too_large and seconds < self._seconds_left():
                return size
        return None


def last_fit_seconds(rung: Rung, name: str, size: int) -> float:
    """Roughly what it takes to fit and calibrate a model on so many images."""
    fits = 1.25 + min(5, math.ceil(5000 / size))  # a calibration of more images takes fewer folds
    new = max(0, size - rung.size)
    reading = size * rung.reading_seconds / rung.size if new else 0
    networks = new * rung.runner.network_rate(name)
    return reading + networks + fits * rung.fold_seconds(name, alone=True) * size / rung.size


def fit_on_largest_sample(
    name: str, fit: Callable[[Labelled], T], builder: RungBuilder, rung: Rung, end: float
) -> tuple[T, int]:
    """Fit on the largest sample that is likely to fit, and again if a clearly larger one then does.

    If that fails for lack of time, the smallest sample is fitted, however late it is.
    """
    y = builder.work.data.y
    sizes = _sizes(len(y), min(_smallest(builder.work.data), rung.size))

    def fitted(size: int) -> tuple[T, int]:
        rows = builder.rows(size)
        with collected_messages(hold=True):  # the comparison has reported the copies
            design = rung.design if size <= rung.size else builder.design(rows, None)[0]
        return fit(design.data.part(rows)), len(rows)

    best, done, pace = None, 0, 1.0  # `pace` corrects the estimate by what the last fit took
    with suppress(OutOfTime), deadline(end):
        while done < len(y):
            start = time.time()
            room = SAFETY * (end - start) / pace
            size = next((it for it in sizes if last_fit_seconds(rung, name, it) < room), 0)
            if size < min(1.3 * done + 1, len(y)):
                break
            best, done = fitted(size), size
            pace = max(time.time() - start, 1e-9) / max(last_fit_seconds(rung, name, size), 1e-9)
    best = best or fitted(sizes[-1])
    if best[1] < len(y):
        warn(f"The time limit lets {name} be fitted on only {best[1]:,} of the {len(y):,} images.")
    return best
