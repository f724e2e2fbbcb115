"""One rung of a comparison: all the images or a sample of them, their splits, and the folds run."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from skvision._runtime.clock import OutOfTime, stopwatch
from skvision._runtime.messages import Message, collected_messages
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.evaluation import (
    Curve,
    Labelled,
    Split,
    is_clearly_behind,
    numbered,
    places_in_class,
    rank_models,
    ranking_score,
    sample_rows,
    subsample,
)
from skvision.experiment import _scan
from skvision.experiment._design import Design, curve_sizes
from skvision.experiment._folds import Finished, Work, candidates
from skvision.experiment._runner import Runner
from skvision.recipes import kind_of
from skvision.report import Comparison

FOLDS_BEFORE_STOPPING = 2
_FEWEST_TESTED = 1000  # of a test set, unless the training sample is smaller


class SplitOptions(NamedTuple):
    """How the user wants the images to be split."""

    test: Labelled | None
    n_folds: int | None  # None if there are `given` splits, or the test set is scored
    given: list[Split] | None
    duplicates: _scan.Duplicates
    recall: float | None  # that the winner is to reach
    positives: list[Array]  # a mask of the positive images for each threshold that it needs
    trains_winner: bool
    stops_early: bool  # whether to take only as many folds as a calibration would
    train_sizes: Sequence[float] | None  # of the learning curves


def _in_true_shares(test: Array, codes: Array, sample: Array, seed: int) -> Array:
    """Restore the class prevalences in a sample's test rows, or precision would be too high."""
    counts = np.bincount(codes)
    taken = np.bincount(codes[sample], minlength=len(counts)) / counts
    tested = np.bincount(codes[test], minlength=len(counts))
    wanted = np.maximum(1, np.rint(tested * taken[counts.argmax()] / taken))
    return test[places_in_class(codes[test], seed) < wanted[codes[test]]]


@dataclass(frozen=True)
class RungBuilder:
    """Reads and splits the images of a rung. Smaller samples lie within larger ones."""

    work: Work
    options: SplitOptions
    n_jobs: int | None
    verbose: int
    report: Callable[["Rung", str], None]  # is told of each step, and of the model that is running

    def rows(self, size: int) -> Array:
        """The rows of a sample, in which a rare class has enough images to be learned."""
        y, groups = self.work.data.stratum, self.work.data.groups
        seed, options = self.work.seed, self.options
        rows = sample_rows(np.arange(len(y)), y, size, seed)
        for side in options.given[0] if options.given else ():  # it may be a few rows among many
            if len(np.intersect1d(side, rows)) < size // 20:
                rows = np.union1d(rows, sample_rows(side, y, size // 20, seed))
        for positives in map(np.flatnonzero, options.positives):  # they must be independent
            assert options.recall is not None
            positives = positives[np.argsort(places_in_class(y, seed)[positives], kind="stable")]
            units = positives if groups is None else numbered(groups)[positives]
            firsts = np.sort(np.unique(units, return_index=True)[1])
            rows = np.union1d(rows, positives[firsts[: math.ceil(2 / (1 - options.recall))]])
        return rows

    def design(
        self, rows: Array, test_rows: Array | None
    ) -> tuple[Design, dict[str, BaseException]]:
        """Search these images for copies. Also return the models that cannot read them."""
        work, options = self.work, self.options
        test = None if test_rows is None else options.test
        copies, refused = _scan.read_images(
            [work.data] if test is None else [work.data, test],
            work.models,
            options.duplicates,
            options.given,
            self.verbose,
            [rows] if test_rows is None else [rows, test_rows],
        )
        design = Design(work.data, test, copies)
        for is_positive in options.positives:
            design.check_recall(is_positive)
        return design, refused

    def _within(self, splits: list[Split], rows: Array, test_rows: Array | None) -> list[Split]:
        """The splits, cut down to a sample."""
        y, cut = self.work.data.stratum, []
        for train, test in splits:
            test = np.intersect1d(test, rows if test_rows is None else test_rows)
            if test_rows is None and not self.options.trains_winner:
                test = _in_true_shares(test, y, rows, self.work.seed)
            cut.append((np.intersect1d(train, rows), test))
        return [(train, test) for train, test in cut if len(train) and len(test)]

    def _curve_sizes(self, splits: list[Split], is_whole: bool) -> list[int]:
        """The sizes of the learning curves refer to all images, whatever sample is run."""
        y, options = self.work.data.stratum, self.options
        lengths = [len(train) for train, _ in options.given or splits]
        if not is_whole and options.given is None:
            lengths = [len(y) - math.ceil(len(y) / (options.n_folds or math.inf))]
        return curve_sizes(options.train_sizes, lengths, len(set(y.tolist())))

    def build(self, size: int, earlier: "Rung | None" = None) -> "Rung":
        """Prepare a rung of about so many images. Its messages wait until it is reported.

        It takes over the sizes of the learning curves from an `earlier` rung.
        """
        work, options, rows = self.work, self.options, self.rows(size)
        y, test = work.data.y, options.test
        is_whole = len(rows) == len(y)
        test_rows = None
        if test is not None and (is_whole or options.n_folds is None):
            count = len(test.y) if is_whole else max(size // 2, min(size, _FEWEST_TESTED))
            test_rows = subsample(np.arange(len(test.y)), test.stratum, count, work.seed)
        with stopwatch() as watch, collected_messages(hold=True) as messages:
            design, refused = self.design(rows, test_rows)
            batches = [work.data.part(rows).X]
            if options.n_folds is not None:
                splits = design.folds(
                    options.n_folds, work.seed, rows, options.trains_winner, options.stops_early
                )
            elif options.given is not None:
                splits = design.given(options.given)
            else:
                assert test is not None and test_rows is not None
                splits = design.test_set()
                batches.append(test.part(test_rows).X)
            if not is_whole:
                splits = self._within(splits, rows, test_rows)
                design.layout(splits)  # it raises now if every test image leaks
            if work.scorers.direct:  # these scorers are called on all that a fold tests
                splits = design.without_leaks(splits)
        runner = Runner(work, design, batches, self.n_jobs)
        sizes = earlier.curve_sizes if earlier else self._curve_sizes(splits, is_whole)
        return Rung(
            size,
            is_whole,
            design,
            runner,
            splits,
            len(splits),
            sizes,
            refused,
            messages,
            watch.seconds,
            self.report,
        )


@dataclass
class Rung:
    """The models' results on some of the splits of one sample."""

    size: int
    is_whole: bool  # whether the sample is all the images
    design: Design
    runner: Runner
    all_splits: list[Split]
    n_splits: int  # how many of them are scored
    curve_sizes: list[int]  # the numbers of training images for the learning curves
    refused: dict[str, BaseException]
    messages: list[Message]
    reading_seconds: float
    report: Callable[["Rung", str], None]
    _is_behind: dict[tuple[object, ...], bool] = field(default_factory=dict)

    @property
    def splits(self) -> list[Split]:
        """The splits that are scored. With groups, some may lack a rare class; those go last."""
        if self.n_splits == len(self.all_splits):
            return self.all_splits
        data, tested = self.design.data, self.design.tested

        def n_shared_classes(split: Split) -> int:
            counts = data.target.counts
            return len(counts(data.y[split[0]]).keys() & counts(tested.y[split[1]]).keys())

        return sorted(self.all_splits, key=n_shared_classes, reverse=True)[: self.n_splits]

    def curves(self) -> dict[int, list[Split]]:
        """The splits for each size of a learning curve that this rung has room for."""
        splits, work = self.splits, self.runner.work
        lengths, y, groups = [len(it[0]) for it in splits], work.data.stratum, work.data.groups
        # The smallest training set stands for all of them, unless groups have made them uneven.
        whole = min(lengths) if max(lengths) <= 1.1 * min(lengths) + 1 else max(lengths)
        return {
            size: splits
            if size in (whole, max(lengths))
            else [(subsample(train, y, size, work.seed, groups), test) for train, test in splits]
            for size in self.curve_sizes
            if size <= max(lengths)
        }

    def run(self, names: list[str], end: float = math.inf, first_only: bool = False) -> None:
        """Run these models and their learning curves, until `end` at the latest."""
        names = [name for name in names if name not in self.refused]
        others = [split for splits in self.curves().values() for split in splits]
        run = partial(
            self.runner.run,
            splits=self.splits,
            others=others,
            end=end,
            report=partial(self.report, self),
        )
        if first_only:
            run(names, n_first=1)
            return
        last = [name for name in names if self.may_stop(name)]
        run([name for name in names if name not in last])
        if last:
            run(last, n_first=FOLDS_BEFORE_STOPPING)
            run(self.waiting(last))

    def may_stop(self, name: str) -> bool:
        """Whether a model's first folds decide if it gets the others.

        A learning curve is there to show whether a model would catch up, so it needs all folds.
        """
        has_more = self.n_splits > FOLDS_BEFORE_STOPPING
        return name in self.runner.work.stoppable and has_more and not self.curve_sizes

    def is_stopped(self, name: str) -> bool:
        """Whether a model is stopped early. Cached later folds do not change that."""
        return self.may_stop(name) and self.is_behind(name, FOLDS_BEFORE_STOPPING)

    def is_behind(self, name: str, n_first: int) -> bool:
        """Whether a model that may be stopped is clearly behind the best on the first splits."""
        work, splits, folds = self.runner.work, self.splits, self.runner.folds
        if name not in work.stoppable or len(own := folds(name, splits[:n_first])) < n_first:
            return False
        rivals = self.finished(it for it in work.models if it not in work.stoppable)
        if (key := (name, n_first, self.n_splits, *rivals)) not in self._is_behind:
            self._is_behind[key] = is_clearly_behind(
                self.design.layout(splits),
                [fold.result for fold in own],
                {rival: [fold.result for fold in folds(rival, splits)] for rival in rivals},
                work.scorers,
                work.seed,
            )
        return self._is_behind[key]

    def outcomes(self, name: str) -> list[Finished] | BaseException:
        """A model's folds; or its error, which is `OutOfTime` if some are yet to run."""
        splits = self.splits[: FOLDS_BEFORE_STOPPING if self.is_stopped(name) else None]
        return self.refused.get(name) or self.runner.outcomes(name, splits)

    def score(self, name: str) -> float:
        """A model's ranking score; NaN unless it has finished all splits."""
        if isinstance(folds := self.outcomes(name), BaseException) or self.is_stopped(name):
            return math.nan
        results = [fold.result for fold in folds]
        return ranking_score(self.design.layout(self.splits), results, self.runner.work.scorers)

    def comparison(
        self, folds: Mapping[str, list[Finished]], curves: Mapping[str, Curve] | None = None
    ) -> Comparison:
        """Rank the models that have these folds."""
        work, layout = self.runner.work, self.design.layout(self.splits)
        results = {name: [fold.result for fold in found] for name, found in folds.items()}
        curves = curves or {name: {} for name in folds}
        ranking = rank_models(layout, results, curves, work.scorers, work.seed)
        comparison = Comparison(**vars(ranking))
        for name, result in comparison.items():
            result.kind = kind_of(*candidates(work, name))
        return comparison

    def finished(self, names: Iterable[str]) -> list[str]:
        """Those of these models that have a score."""
        return [name for name in names if isinstance(self.outcomes(name), list)]

    def waiting(self, names: Iterable[str]) -> list[str]:
        """Those that have neither finished nor failed."""
        return [name for name in names if isinstance(self.outcomes(name), OutOfTime)]

    def first_fold(self, name: str) -> Finished | None:
        """A model's result on the first split, if it has come so far."""
        folds = self.runner.outcomes(name, self.splits[:1])
        return folds[0] if isinstance(folds, list) else None

    def fold_seconds(self, name: str, alone: bool = False) -> float:
        """What a model's first fold took on all cores; if `alone`, without any shared steps."""
        if (fold := self.first_fold(name)) is None:
            return 0.0
        return fold.core_seconds * (1 if alone else 1 - fold.reused_share) / Team(None).size
