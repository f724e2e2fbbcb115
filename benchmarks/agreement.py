"""How closely each recipe's ONNX file follows its model, on real test images.

python benchmarks/agreement.py DATA [--label-pattern RE] [--train 120] [--test 400] [--models A,B]

Each recipe is fitted and calibrated as `skvision train` does it. A small training set makes the
test harder: more images then lie near a boundary between classes. Where a label differs, or a
recipe needs images of one size, the row gives the reason for which no file was written.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import skvision as sv
from skvision.datasets import load_splits
from skvision.evaluation import Labelled
from skvision.recipes import RECIPES
from skvision.selection import fit_for_use

MODELS = [*(name for name in RECIPES if name != "auto"), "fisher+patches"]


def add_data_arguments(parser, train_size):
    parser.add_argument("data")
    parser.add_argument("--label-pattern")
    parser.add_argument("--train", type=int, default=train_size, help="training images")
    parser.add_argument("--models", default=",".join(MODELS))


def split(options):
    """Training images with their labels, and the other images in a random order."""
    data = load_splits(options.data, label_pattern=options.label_pattern)["train"]
    X, y = data.data, data.target
    X_train, X_test, y_train, _ = train_test_split(
        X, y, train_size=options.train, stratify=y, random_state=0
    )
    return X_train, y_train, X_test


def trained(name, recipe, X, y, epochs=None):
    if epochs and name.startswith("cnn"):
        recipe.steps[0][1].set_params(max_iter=epochs)
    return fit_for_use(recipe, Labelled(X, y, None), seed=0, max_folds=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_arguments(parser, 120)
    parser.add_argument("--test", type=int, default=400, help="test images")
    parser.add_argument("--epochs", type=int, help="for the CNN")
    options = parser.parse_args()
    X, y, X_test = split(options)
    print(f"{len(X)} training images, {len(np.unique(y))} classes")
    print("| recipe | images | same label | within 0.02 | largest difference | file |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for name in options.models.split(","):
            model = trained(name, sv.make_recipe(name), X, y, options.epochs)
            try:
                found = sv.export_onnx(model, path, check=X_test[: options.test])
            except (RuntimeError, ValueError) as error:
                print(f"| {name} | {' '.join(str(error).split())} |")
                continue
            print(
                f"| {name} | {found.n_images} | {found.same_label:.1%} "
                f"| {found.within_tolerance:.1%} | {found.largest_difference:.1g} "
                f"| {path.stat().st_size / 1e6:.2f} MB |",
                flush=True,
            )
