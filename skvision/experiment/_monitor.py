"""What the user sees during a comparison: the scores so far, under one bar with the time left."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from skvision._runtime.clock import deadline
from skvision._runtime.messages import collected_messages
from skvision._runtime.progress import Bar, log, showing
from skvision._runtime.text import duration
from skvision.evaluation import score_text
from skvision.experiment._forecast import Forecast
from skvision.experiment._rung import Rung
from skvision.report import scores_text

_FOR_A_TABLE = 1  # seconds; intervals that take longer wait for the final result
_IF_OVERDUE = 0.15  # of the time that a step has taken, which it is then expected to need still


def table_so_far(rung: Rung) -> str:
    """The table of the models that have a score, if any has."""
    outcomes = {name: rung.outcomes(name) for name in rung.runner.work.models}
    if not (folds := {name: it for name, it in outcomes.items() if isinstance(it, list)}):
        return ""
    with collected_messages(hold=True), deadline(time.time() + _FOR_A_TABLE):
        return scores_text(rung.comparison(folds))


class _Countdown(Bar):
    """A bar that shows the share of the expected time, and so moves during a long step too.

    It goes back if a model turns out to be slower than expected.
    """

    def __init__(self, title: str, end: float) -> None:
        super().__init__(title, None)
        self._end = end
        self.expect("", (math.inf, math.inf))

    def expect(
        self, note: str, step: tuple[float, float], later: tuple[float, float] = (0, 0)
    ) -> None:
        """Set the least and the most seconds for the step that is running, and for all after it."""
        self.note, self._expected = note, (time.monotonic(), step, later)

    def status(self, inner: Bar | None) -> tuple[float | None, str]:
        now, (since, step, later) = time.monotonic(), self._expected
        floor = _IF_OVERDUE * (now - since)
        if inner and (share := inner.status(None)[0] or 0) > 0.05:
            floor = max(floor, (now - inner.start) * (1 - share) / share)
        least, most = (max(a - (now - since), floor) + b for a, b in zip(step, later, strict=True))
        allowed = self._end - time.time()
        if allowed < 0:
            return 1, "past the time limit"
        if min(most, allowed) == math.inf:
            return None, ""
        if most >= allowed:
            left, text = allowed, f"at most {duration(allowed)} left"
        else:
            left, bounds = (least + most) / 2, dict.fromkeys(map(_roughly, (least, most)))
            text = f"about {' to '.join(bounds)} left"
        taken = now - self.start
        return min(taken / max(taken + left, 1e-9), 0.99), text


def _roughly(seconds: float) -> str:
    return duration(seconds if seconds < 10 else 5 * round(seconds / 5))


class Monitor:
    """Reports on an experiment, if `verbose`. `end` is that of its time limit.

    `recipes` names the recipe of each model that is to run. `afterwards` gives the seconds that
    will follow the comparison on a rung; they are infinite if it may move on to a larger one.
    """

    def __init__(
        self,
        title: str,
        verbose: int,
        end: float,
        recipes: Callable[[], dict[str, str]],
        afterwards: Callable[[Rung], float],
    ) -> None:
        self._verbose, self._recipes, self._afterwards = verbose, recipes, afterwards
        self._bar, self._is_live = _Countdown(title, end), False
        self._rung: Rung | None = None
        self._reported: set[tuple[str, int]] = set()

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Show the bar during the calls inside."""
        if not self._verbose:
            yield
            return
        with showing(self._bar) as self._is_live:
            yield

    def say(self, text: str) -> None:
        """Print a line that stays."""
        if self._verbose:
            log(f"{self._bar.title}: {text}")

    def begin(self, step: str, seconds: float) -> None:
        """Announce the last step, and how long it should take."""
        self._bar.expect(step, (seconds, seconds))
        self.say(step)

    def update(self, rung: Rung, running: str) -> None:
        """Report the models that have ended, and estimate the time anew. One may be `running`."""
        if not self._verbose:
            return
        if rung is not self._rung:
            self._rung, self._reported, self._forecast = rung, set(), Forecast(rung)
            if not rung.is_whole:
                self.say(f"on a sample of about {rung.size:,} images")
        recipes = self._recipes()
        left = self._forecast.seconds(recipes)
        ended = [
            it for it in recipes if it not in left and (it, rung.n_splits) not in self._reported
        ]
        self._reported |= {(name, rung.n_splits) for name in ended}
        if ended and self._is_live:
            self._bar.heading = table_so_far(rung)
        for name in ended:
            # In a terminal the table has the scores, but not the reasons for failures.
            if not (self._is_live and rung.finished([name])):
                self.say(_ending(rung, name))
        step, afterwards = left.pop(running, (0.0, 0.0)), self._afterwards(rung)
        least, most = (afterwards + sum(it[side] for it in left.values()) for side in (0, 1))
        fold = len(rung.runner.folds(running, rung.splits)) + 1
        is_in_folds = rung.runner.is_prepared(running) and 1 < rung.n_splits >= fold
        note = f"{running}, fold {fold} of {rung.n_splits}" if is_in_folds else running
        self._bar.expect(note, step, (least, most))


def _ending(rung: Rung, name: str) -> str:
    if isinstance(folds := rung.outcomes(name), BaseException):
        return f"{name} failed: {folds}"
    if rung.is_stopped(name):
        return f"{name} stopped after {len(folds)} folds, clearly behind the best"
    scorers = rung.runner.work.scorers
    score = score_text(scorers.metric, rung.score(name), scorers.target.kind)
    return f"{name} done, with {score}" + " (from the cache)" * (name not in rung.runner.computed)
