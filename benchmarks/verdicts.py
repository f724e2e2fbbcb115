"""How often `compare` calls a gap significant, and how often its intervals hold the truth.

    python benchmarks/verdicts.py [--trials 400] [--first-seed 1000] [DESIGN ...]

Each trial draws a new data set, in which each of ten learners has features of its own. The
learners are really fitted, so the training sets' overlap shows as it does in use. Their outputs go
through the statistics of `compare`. The truth is a learner's mean score on many new images, over
all trials.
"""

import argparse
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import make_scorer

from skvision import compare
from skvision.evaluation import (
    FoldScores,
    Number,
    Pooled,
    Scorers,
    SeveralLabels,
    Tested,
    is_loss,
    numbered,
    stratified,
)
from skvision.evaluation._estimates import estimate
from skvision.evaluation._outputs import Outputs
from skvision.evaluation._statistics import gaps_to_first, score_interval

CLASSES = np.array([0, 1])
COUNTS = (2, 3, 5, 10)  # of the models in one comparison
NEW_IMAGES = 600  # in each trial, to find the truth


class Design(NamedTuple):
    images: int = 200
    positive: float = 0.5  # the share of the second class
    repeats: int = 1  # of five folds; 0 means a test set, and as many images to train on
    groups: int = 0
    whole_groups: bool = False  # whether all images of a group have one class
    learner: str = "ridge"
    features: int = 20
    distance: float = 2.0  # between the classes' means, in deviations
    failing: float = 0.0  # the share of fits that lose 12 points
    scoring: str = "balanced_accuracy"
    weaker: float | None = None  # if given, every second learner's distance
    shares: tuple[float, ...] = ()  # of the images that have each of several labels
    skew: float = 0.0  # of a number: 0 is normal, and 1 log-normal, as prices are


LABELS = Design(scoring="average_precision", shares=(0.5, 0.3, 0.2, 0.1))
NUMBER = Design(scoring="mean_absolute_error", distance=1.5)


DESIGNS = {
    "folds": Design(),
    "500 features": Design(features=500, distance=3.0),
    "pure noise": Design(distance=0.0),
    "nearest neighbour": Design(learner="neighbour"),
    "nearly perfect": Design(distance=4.5),
    "repeated folds": Design(repeats=4),
    "repeated, nearest neighbour": Design(repeats=4, learner="neighbour"),
    "test set": Design(repeats=0),
    "test set, nearest neighbour": Design(repeats=0, learner="neighbour"),
    "classes 4 to 1": Design(positive=0.2),
    "10 rare images": Design(positive=0.05, features=5),
    "10 rare images, accuracy": Design(positive=0.05, features=5, scoring="accuracy"),
    "5 rare images, test set": Design(positive=0.025, features=5, repeats=0),
    "3 groups": Design(groups=3, images=300),
    "8 groups": Design(groups=8, images=240),
    "40 groups": Design(groups=40, images=240),
    "3 groups, test set": Design(groups=3, images=300, repeats=0),
    "8 groups, test set": Design(groups=8, images=240, repeats=0),
    "20 patients, 10 ill": Design(groups=20, whole_groups=True, features=5),
    "20 patients, 4 ill": Design(groups=20, whole_groups=True, positive=0.2, features=5),
    "20 patients, 3 ill, test set": Design(
        groups=20, whole_groups=True, positive=0.15, features=5, repeats=0
    ),
    "F1": Design(positive=0.2, scoring="f1"),
    "AUC": Design(scoring="auc"),
    "AUC, 10 rare images": Design(positive=0.05, features=5, scoring="auc"),
    "AUC, 8 groups, test set": Design(groups=8, images=240, repeats=0, scoring="auc"),
    "specificity, test set": Design(images=300, positive=0.2, repeats=0, scoring="specificity"),
    "failing fits": Design(failing=1 / 3),
    "failing fits, 600 images": Design(failing=1 / 3, images=600),
    "failing fits, repeated folds": Design(failing=1 / 3, images=600, repeats=4),
    "90% against 75%": Design(distance=2.79, weaker=1.57),
    "90% against 75%, repeated folds": Design(distance=2.79, weaker=1.57, repeats=4),
    "90% against 75%, test set": Design(distance=2.75, weaker=1.53, repeats=0),
    "unequal, 10 rare images": Design(positive=0.05, features=5, distance=3.0, weaker=1.0),
    "unequal, 8 groups": Design(groups=8, images=240, distance=3.2, weaker=1.2),
    "unequal, 40 groups": Design(groups=40, images=240, distance=3.2, weaker=1.9),
    "labels": LABELS,
    "labels, 500 features": LABELS._replace(features=500, distance=3.0),
    "labels, one on 4 images": LABELS._replace(shares=(0.5, 0.3, 0.1, 0.02)),
    "labels, 40 groups": LABELS._replace(groups=40, images=240),
    "labels, test set": LABELS._replace(repeats=0),
    "labels, unequal": LABELS._replace(distance=2.4, weaker=1.6),
    "number": NUMBER,
    "number, 500 features": NUMBER._replace(features=500, distance=3.0),
    "number, skewed": NUMBER._replace(skew=1.0),
    "number, 40 groups": NUMBER._replace(groups=40, images=240),
    "number, test set": NUMBER._replace(repeats=0),
    "number, unequal": NUMBER._replace(distance=1.8, weaker=1.1),
}


# scikit-learn's own take ten times as long, nearly all of it to check their input.
def f1(y, said):
    return 2 * np.sum(y * said) / (y.sum() + said.sum())


def auc(y, scores):
    others = np.sort(scores[y == 0])
    below = sum(np.searchsorted(others, scores[y == 1], side) for side in ("left", "right"))
    return below.mean() / 2 / len(others)


def specificity(y, scores):
    """At a recall of 95%. This is for the truth alone: the comparison uses the package's."""
    positives = np.sort(scores[y == 1])
    return np.mean(scores[y == 0] < positives[int(0.05 * len(positives))])


OF_SCORES = {"auc": auc, "specificity": specificity}
SCORERS = {"f1": make_scorer(f1), "auc": make_scorer(auc, response_method="decision_function")}


def draw(design, rng, images, groups):
    """Features (learners, images, features), labels, and groups of uneven sizes."""
    positive = np.arange(images) < round(design.positive * images)
    y, members = rng.permutation(positive).astype(int), None
    if groups:
        members = np.sort(np.r_[:groups, :groups, rng.integers(groups, size=images - 2 * groups)])
        if design.whole_groups:
            y = (members < round(design.positive * groups)).astype(int)
    distances = np.resize([design.distance, design.weaker or design.distance], 10)[:, None]
    X = rng.standard_normal((10, images, design.features), np.float32)
    if groups:  # each group shifts each learner's features, and shows it the classes more or less
        X += 0.5 * rng.standard_normal((10, groups, design.features))[:, members]
        distances = distances * rng.gamma(8, 1 / 8, (10, groups))[:, members]
    X[..., 0] += distances * (y - 0.5)
    return X, y, members


def decisions(design, X, y, asked, rng):
    """Fit all ten learners, and give their scores (learners, asked images)."""
    if design.learner == "neighbour":
        distances = (X**2).sum(axis=2)[:, None] - 2 * asked @ X.mT
        return distances[..., y == 0].min(axis=2) - distances[..., y == 1].min(axis=2)
    # Ridge regression on the labels -1 and 1, with the classes weighed alike.
    weights = (0.5 / np.bincount(y)[y]).astype(np.float32)
    centre = (weights @ X)[:, None]
    root = np.sqrt(weights)[:, None]
    A, b = (X - centre) * root, root * (2 * y[:, None] - 1).astype(np.float32)
    penalty = np.eye(min(A.shape[1:]), dtype=np.float32) / 10
    if A.shape[2] < A.shape[1]:
        coef = np.linalg.solve(A.mT @ A + penalty, A.mT @ b)
    else:
        coef = A.mT @ np.linalg.solve(A @ A.mT + penalty, b[None])
    scores = ((asked - centre) @ coef)[..., 0]
    fails = rng.random((10, 1)) < design.failing
    return np.where(fails & (rng.random(scores.shape) < 0.19), -scores, scores)


def true_scores(design, y, scores):
    if design.scoring in ("f1", *OF_SCORES):
        return [
            f1(y, it > 0) if design.scoring == "f1" else OF_SCORES[design.scoring](y, it)
            for it in scores
        ]
    right = (scores > 0) == y
    if design.scoring == "accuracy":
        return right.mean(axis=1)
    return (right[:, y == 0].mean(axis=1) + right[:, y == 1].mean(axis=1)) / 2


def trial(design, seed):
    """Each learner's outputs as `compare` pools them, their groups, and their true scores."""
    rng = np.random.default_rng(seed)
    X, y, groups = X_test, y_test, _ = draw(design, rng, design.images, design.groups)
    splits = [it for n in range(design.repeats) for it in stratified(y, groups, 5, seed + 9973 * n)]
    if not design.repeats:
        X, y, _ = draw(design, rng, design.images, design.groups and 40)
        splits = [(np.arange(len(y)), np.arange(len(y_test)))]
    X_new, y_new, _ = draw(design, rng, NEW_IMAGES, design.groups and 200)
    folds, truths = [], []
    for number, (train, test) in enumerate(splits):
        asked = np.hstack(
            [X_test[:, test], X_new[:, : NEW_IMAGES * (number == seed % len(splits))]]
        )
        scores = decisions(design, X[:, train], y[train], asked, rng)
        folds.append(scores[:, : len(test)])
        if scores.shape[1] > len(test):
            truths = true_scores(design, y_new, scores[:, len(test) :])
    tested = Tested.of(splits, y, y_test)
    scorers = (
        Scorers({design.scoring: SCORERS.get(design.scoring, design.scoring)})
        if design.scoring != "specificity"
        else Scorers("specificity", CLASSES[1:])
    )
    models = [
        Pooled([as_fold(scores[learner]) for scores in folds], scorers, tested)
        for learner in range(10)
    ]
    return models, numbered(tested.indices if groups is None else groups[tested.indices]), truths


def draw_other(design, rng, images, groups):
    """The same for several labels or a number. Each label, or the number, shifts one feature."""
    if design.shares:
        y = np.column_stack([rng.permutation(images) < it * images for it in design.shares]) * 1
        signal = y
    else:
        signal = rng.standard_normal((images, 1))
        y = np.exp(signal[:, 0]) if design.skew else signal[:, 0]
    distances = np.resize([design.distance, design.weaker or design.distance], 10)[:, None]
    X, members = rng.standard_normal((10, images, design.features), np.float32), None
    if groups:
        members = np.sort(np.r_[:groups, rng.integers(groups, size=images - groups)])
        X += 0.5 * rng.standard_normal((10, groups, design.features))[:, members]
        distances = distances * rng.gamma(8, 1 / 8, (10, groups))[:, members]
    X[..., : signal.shape[1]] += distances[..., None] * signal
    return X, y, members


def ridge_outputs(target, X, y, asked):
    """Fit all ten learners, and give the outputs of each."""
    centre, goal = X.mean(axis=1, keepdims=True), y.reshape(len(y), -1).astype(np.float32)
    A, b = X - centre, goal - goal.mean(axis=0)
    penalty = np.eye(min(A.shape[1:]), dtype=np.float32) * len(y) / 10
    if A.shape[2] < A.shape[1]:
        coef = np.linalg.solve(A.mT @ A + penalty, A.mT @ b)
    else:
        coef = A.mT @ np.linalg.solve(A @ A.mT + penalty, b[None])
    values = (asked - centre) @ coef + goal.mean(axis=0)
    if target.kind == "number":
        return [target.certain(target.classes(), it[:, 0]) for it in values]
    return [Outputs(target.classes(), (it > 0.5) * 1, it - 0.5, None) for it in values]


def other_trial(design, seed):
    """A `trial` for several labels or a number."""
    rng = np.random.default_rng(seed)
    target = SeveralLabels(tuple(range(len(design.shares)))) if design.shares else Number()
    X, y, groups = X_test, y_test, _ = draw_other(design, rng, design.images, design.groups)
    splits = stratified(target.strata(y), groups, 5, seed)
    if not design.repeats:
        X, y, _ = draw_other(design, rng, design.images, 0)
        splits = [(np.arange(len(y)), np.arange(len(y_test)))]
    folds = [ridge_outputs(target, X[:, rows], y[rows], X_test[:, test]) for rows, test in splits]
    X_new, y_new, _ = draw_other(design, rng, NEW_IMAGES, design.groups and 200)
    rows, sign = splits[0][0], -1 if is_loss(design.scoring) else 1
    truths = [
        sign * target.score(design.scoring, y_new, it.predictions, it.scores, None)
        for it in ridge_outputs(target, X[:, rows], y[rows], X_new)
    ]
    tested, scorers = Tested.of(splits, y, y_test, target), Scorers(target=target)
    by_learner = zip(*folds, strict=True)
    models = [Pooled([FoldScores(it, {}) for it in own], scorers, tested) for own in by_learner]
    return models, numbered(tested.indices if groups is None else groups[tested.indices]), truths


def as_fold(scores):
    both = np.column_stack([-scores, scores]) / 2
    return FoldScores(Outputs(CLASSES, (scores > 0).astype(int), both, None), {})


class Figures(NamedTuple):
    """Shares of the comparisons or of the intervals. A withheld interval counts as a miss."""

    called_real: dict[int, float]  # by the number of models: that some gap was called real
    gaps_held: float  # of two models
    scores_held: float
    truths: np.ndarray  # of the first learner and the second


def measure(design, seeds, counts=COUNTS):
    """In each trial, the ten learners make as many comparisons as they can without sharing one."""
    scores, truths = [], []
    for seed in seeds:
        is_of_classes = design.scoring not in (LABELS.scoring, NUMBER.scoring)
        models, groups, truth = (trial if is_of_classes else other_trial)(design, seed)
        scores.append([estimate(model, design.scoring, groups, seed) for model in models])
        truths.append(truth)
    truth = np.full(10, np.mean(truths))
    if design.weaker:
        truth = np.resize(np.reshape(truths, (-1, 2)).mean(axis=0), 10)
    real, gaps_held, scores_held = {count: [] for count in counts}, [], []
    for found in scores:
        for (low, high), value in zip(map(score_interval, found), truth, strict=True):
            scores_held.append(low <= value <= high)
        for count in counts:
            for taken in np.arange(10 // count * count).reshape(-1, count):
                best, *others = sorted(taken, key=lambda index: -found[index].value)
                gaps = gaps_to_first([found[index] for index in (best, *others)])
                real[count].append(any(gap.p_value < 0.05 for gap in gaps))
                if count == 2:
                    low, high = gaps[0].interval
                    gaps_held.append(low <= truth[best] - truth[others[0]] <= high)
    called_real = {count: np.mean(found) for count, found in real.items()}
    return Figures(called_real, np.mean(gaps_held), np.mean(scores_held), truth[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "designs",
        nargs="*",
        metavar="DESIGN",
        help=f"digits; {'; '.join(DESIGNS)}".replace("%", "%%"),
    )
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=1000, help="0 to 499 chose the constants")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.trials)
    print("| design | true scores | 2 | 3 | 5 | 10 | gap held | score held |")
    for name in options.designs or [*DESIGNS, "digits"]:
        if name == "digits":
            print(compare(None, load_digits().images, load_digits().target))
            continue
        found = measure(DESIGNS[name], seeds)
        truths = ", ".join(dict.fromkeys(f"{100 * abs(it):.0f}" for it in found.truths))
        shares = [*found.called_real.values(), found.gaps_held, found.scores_held]
        cells = " | ".join(f"{100 * it:.1f}" for it in shares)
        print(f"| {name} | {truths} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
