"""Time limits, AutoClassifier and familiarity. DATA is whatever the command line takes.

python benchmarks/budget.py limit DATA SECONDS [--images N]
python benchmarks/budget.py overhead DATA SECONDS [--images N_A_CLASS]
python benchmarks/budget.py auto DATA SECONDS [--against RECIPE,RECIPE]
python benchmarks/budget.py familiarity DATA RECIPE,RECIPE --other GLOB [--other ...] [--rare N]

Data without a test part is split at random, keeping copies together: two thirds to train on.
"""

import argparse
import glob
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
from common import describe_machine, timed
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupShuffleSplit

from skvision import AutoClassifier, compare, make_recipe
from skvision._runtime.cache.store import caching
from skvision.cli import main
from skvision.datasets import find_duplicates, load_splits
from skvision.evaluation import Labelled
from skvision.experiment._runner import Runner
from skvision.inference._familiarity import UNFAMILIAR, unfamiliar_batch
from skvision.selection import _search, fit_for_use

READING = ("label_pattern", "label_column", "image_folder", "extension")


def sample(X, y, count):
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:count])
    return X[rows], y[rows]


def read(options):
    parts = load_splits(options.data, **{name: getattr(options, name) for name in READING})
    return [(part.data, part.target) for part in parts.values()]


def split(options):
    first, *others = read(options)
    first = sample(*first, options.images)
    if not others:
        splitter = GroupShuffleSplit(1, test_size=1 / 3, random_state=0)
        parts = next(splitter.split(*first, groups=find_duplicates(first[0])))
        first, *others = ((first[0][rows], first[1][rows]) for rows in parts)
    return first, sample(*others[-1], options.test_images)


def limit(options):
    X, y = sample(*read(options)[0], options.images)
    taken, result = timed(lambda: compare(None, X, y, time_limit=options.seconds, verbose=1))
    print(result)
    print(f"{len(y):,} images: {taken:.0f} s, {taken / options.seconds:.0%} of the limit")


def overhead(options):
    """The share of the command `train` that goes to anything but fits and features."""
    spent = []

    def counted(function):
        def call(*arguments, **keywords):
            start = time.perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                spent.append(time.perf_counter() - start)

        return call

    Runner.run, _search.fit_for_use = counted(Runner.run), counted(_search.fit_for_use)
    imports, _ = timed(subprocess.run, [sys.executable, "-c", "import skvision.cli._train"])
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--time-limit", f"{options.seconds}s", "--cache", f"{folder}/cache"]
        flags += ["--max-per-class", str(options.images)] if options.images else []
        taken, _ = timed(main, ["train", options.data, *flags, "-o", f"{folder}/model.skv"])
    rest = imports + taken - sum(spent)
    print(f"{imports + taken:.0f} s, of which {rest:.1f} s are neither fits nor features")


@caching()  # the rivals come second, and reuse the frozen features that the search paid for
def auto(options):
    training, (X, y) = split(options)
    taken, model = timed(AutoClassifier(options.seconds, random_state=0, verbose=1).fit, *training)
    print(model.comparison_)
    print(f"auto chose {model.recipe_} in {taken:.0f} s, from {len(training[1]):,} images")
    scores = {"auto": balanced_accuracy_score(y, model.predict(X))}
    for name in filter(None, options.against.split(",")):
        scores[name] = balanced_accuracy_score(y, make_recipe(name).fit(*training).predict(X))
    each = ", ".join(f"{name} {score:.1%}" for name, score in scores.items())
    print(f"mean per-class accuracy on {len(y):,} test images: {each}")


def familiarity(options):
    training, (X, y) = split(options)
    batches = {"held out": X}
    if options.rare:
        label = np.unique(training[1])[0]
        surplus = np.flatnonzero(training[1] == label)[options.rare :]
        batches[f"the rare class {label}"] = np.r_[X[y == label], training[0][surplus]]
        training = [np.delete(it, surplus, axis=0) for it in training]
    for pattern in options.other:
        paths = np.array(sorted(glob.glob(pattern, recursive=True)), object)  # noqa: PTH207
        batches[pattern] = sample(paths, paths, options.other_images)[0]
    groups = find_duplicates(training[0])
    for name in options.recipes.split(","):
        recipe = make_recipe(name)
        if options.cache and name in ("dinov2", "pretrained"):
            recipe.set_params(features__memory=options.cache)
        model = fit_for_use(recipe, Labelled(*training, groups), 0, options.folds)
        for title, images in batches.items():
            found = model.familiarity(images)
            flagged = f"flags {np.mean(found < UNFAMILIAR):.1%} of {len(images)}"
            verdict = "warns" if unfamiliar_batch(found) else "does not warn"
            print(f"{name}, {title}: {flagged}, and {verdict}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for part in limit, overhead, auto, familiarity:
        command = commands.add_parser(part.__name__)
        command.set_defaults(run=part)
        command.add_argument("data")
        for flag in ("--images", "--test-images"):
            command.add_argument(flag, type=int, help="a random sample of so many")
        for name in READING:
            command.add_argument("--" + name.replace("_", "-"))
        if part is familiarity:
            command.add_argument("recipes")
            command.add_argument("--other", action="append", default=[], help="foreign images")
            command.add_argument("--rare", type=int, help="train on so many of the first class")
            command.add_argument("--other-images", type=int, default=100)
            command.add_argument("--folds", type=int, default=5, help="of the calibration")
            command.add_argument("--cache", help="a folder for the pretrained features")
        else:
            command.add_argument("seconds", type=float)
        if part is auto:
            command.add_argument("--against", default="")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    describe_machine()
    arguments.run(arguments)
