"""Time limits, AutoClassifier and familiarity. DATA is whatever the command line takes.

python benchmarks/budget.py limit DATA SECONDS [--images N]
python benchmarks/budget.py auto DATA SECONDS [--against RECIPE,RECIPE]
python benchmarks/budget.py familiarity DATA OTHER_FOLDER RECIPE [RECIPE ...]

Data without a test part is split at random, keeping copies together: two thirds to train on.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from common import describe_machine, timed
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GroupShuffleSplit

from skvision import AutoClassifier, compare, make_recipe
from skvision.datasets import find_duplicates, load_splits
from skvision.evaluation import familiarity_of
from skvision.selection import train


def sample(X, y, count):
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:count])
    return X[rows], y[rows]


def read(options):
    names = ("label_pattern", "label_column", "image_folder", "extension")
    return load_splits(options.data, **{name: getattr(options, name) for name in names})


def split(options):
    first, *others = ((part.data, part.target) for part in read(options).values())
    first = sample(*first, options.images)
    if not others:
        splitter = GroupShuffleSplit(1, test_size=1 / 3, random_state=0)
        parts = next(splitter.split(*first, groups=find_duplicates(first[0])))
        first, *others = ((first[0][rows], first[1][rows]) for rows in parts)
    return first, sample(*others[-1], options.test_images)


def limit(options):
    data, seconds = read(options)["train"], float(options.rest[0])
    X, y = sample(data.data, data.target, options.images)
    taken, result = timed(lambda: compare(None, X, y, time_limit=seconds, verbose=1))
    print(result)
    print(f"{len(y):,} images: {taken:.0f} s, {taken / seconds:.0%} of the limit")


def auto(options):
    (training, (X, y)), seconds = split(options), float(options.rest[0])
    taken, model = timed(AutoClassifier(seconds, random_state=0, verbose=1).fit, *training)
    print(model.comparison_)
    score = balanced_accuracy_score(y, model.predict(X))
    print(
        f"auto chose {model.recipe_} in {taken:.0f} s: {score:.1%} on {len(y)} images", flush=True
    )
    for name in filter(None, options.against.split(",")):
        score = balanced_accuracy_score(y, make_recipe(name).fit(*training).predict(X))
        print(f"{name}: {score:.1%}", flush=True)


def familiarity(options):
    (training, (X, _)), (folder, *names) = split(options), options.rest
    other = np.array(sorted(map(str, Path(folder).rglob(options.other))), object)
    other, _ = sample(other, other, options.test_images)
    groups = find_duplicates(training[0])
    for name in names:
        model, _ = train(make_recipe(name), *training, groups, {}, 0, options.folds)
        same, foreign = ((familiarity_of(model, images) < 0.05).mean() for images in (X, other))
        print(f"{name} flags {same:.1%} of {len(X)} held out, {foreign:.1%} of {len(other)} others")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["limit", "auto", "familiarity"])
    parser.add_argument("data")
    parser.add_argument("rest", nargs="+")
    parser.add_argument("--against", default="")
    parser.add_argument("--other", default="*.[jJ][pP]*[gG]", help="the other folder's files")
    parser.add_argument("--folds", type=int, default=5, help="of the calibration, at most")
    for flag in ("--images", "--test-images"):
        parser.add_argument(flag, type=int, help="a random sample of so many")
    for flag in ("--label-pattern", "--label-column", "--image-folder", "--extension"):
        parser.add_argument(flag)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    describe_machine()
    globals()[arguments.part](arguments)
