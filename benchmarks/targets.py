"""Several labels and numbers, on real data.

python benchmarks/targets.py calibration TABLE [--images DIR] [--recipe dinov2] [--target number]

`calibration` computes the recipe's features once. Each of 20 splits then trains and calibrates the
recipe's head on three quarters of the groups, as `skvision train` does, and tests on the rest.
"""

import argparse

import numpy as np
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import GroupShuffleSplit

from skvision import CalibratedClassifier, make_recipe
from skvision._runtime.cache.store import caching
from skvision.datasets import load_image_table
from skvision.inference import CalibratedRegressor


def report_number(models, X, y, tests, names):
    """The intervals should hold 87 to 95% of new values."""
    rows = []
    for model, test in zip(models, tests, strict=True):
        low, high = model.predict_interval(X[test]).T
        error = np.abs(model.predict(X[test]) - y[test]).mean()
        rows.append([np.mean((low <= y[test]) & (y[test] <= high)), np.mean(high - low), error])
    held, width, error = np.array(rows).T
    print(f"intervals hold {held.mean():.1%} (single splits: {held.min():.1%} to {held.max():.1%})")
    print(f"mean width {width.mean():.4g}, mean absolute error {error.mean():.4g}")


def report_labels(models, X, y, tests, names):
    """Each label's mean confidence should be within 7 points of how often it is right."""
    pairs = list(zip(models, tests, strict=True))
    chances = np.vstack([model.predict_proba(X[test]) for model, test in pairs])
    given = np.vstack([model.predict(X[test]) for model, test in pairs]) == 1
    truth = y[np.concatenate(tests)]
    print(f"{'label':36} prevalence confidence | times given  precision confidence")
    for k, name in enumerate(names):
        rows = given[:, k]
        text = f"{name[:36]:36} {truth[:, k].mean():10.1%} {chances[:, k].mean():10.1%} |"
        if rows.any():
            text += (
                f" {rows.sum():11} {truth[rows, k].mean():10.1%} {chances[rows, k].mean():10.1%}"
            )
        print(text)
    print(f"mean average precision {average_precision_score(truth, chances):.3f}")
    for average in "micro", "macro":
        expected = np.mean([model.expected_scores_[f"f1_{average}"] for model in models])
        found = f1_score(truth, given, average=average)
        print(f"{average} F1: expected {expected:.3f}, found {found:.3f}")


def calibration(options):
    data = load_image_table(
        options.table,
        image_folder=options.images,
        file_column=options.file_column,
        label_column=options.label_column,
        group_column=options.group_column,
        target=options.target,
    )
    rows = np.random.default_rng(0).permutation(len(data.target))[: options.sample]
    y, groups = data.target[rows], rows if data.groups is None else data.groups[rows]
    recipe = make_recipe(options.recipe, target=data.target_kind)
    with caching(options.cache):
        X = recipe[:-1].fit_transform(data.data[rows])  # these features do not depend on y
    calibrated, report = {
        "labels": (CalibratedClassifier, report_labels),
        "number": (CalibratedRegressor, report_number),
    }[data.target_kind]
    splitter = GroupShuffleSplit(options.splits, test_size=0.25, random_state=0)
    trains, tests = zip(*splitter.split(X, y, groups), strict=True)
    models = [
        calibrated(recipe[-1], random_state=seed).fit(X[train], y[train], groups[train])
        for seed, train in enumerate(trains)
    ]
    print(f"{options.recipe} on {len(y):,} images, {options.splits} splits")
    report(models, X, y, tests, data.target_names.tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("calibration", help="confidences and intervals over many splits")
    command.set_defaults(run=calibration)
    command.add_argument("table")
    for flag in "images", "file-column", "label-column", "group-column", "target":
        command.add_argument(f"--{flag}", help="as in `skvision train`")
    command.add_argument("--recipe", default="dinov2")
    command.add_argument("--sample", type=int, help="use only this many images")
    command.add_argument("--splits", type=int, default=20)
    command.add_argument("--cache", help="a folder that keeps the network's outputs between runs")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
