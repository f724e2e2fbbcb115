"""The mean against statistics: python benchmarks/pooling.py DATA TABLES [SET ...].

DATA and TABLES are those of fine_tuning.py, and so are the sets tiles, solar and plankton. A SET
may also be a folder of class folders, from which 400 images are drawn, equally many of each class.
Only training images are used. Scores are mean per-class accuracy over three rounds of five folds,
which keep the tiles' groups together.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from common import compile_kernels, describe_machine
from fine_tuning import ALLOWED, folds, read, score

from skvision import make_recipe
from skvision._runtime.cache.store import caching
from skvision.datasets import load_image_folder

IMAGES, ROUNDS = 400, 3


def training_images(name, data, tables):
    if name in ALLOWED:
        table = read(name, data, tables)
        return table[table.split == "train"] if "split" in table else table
    files, labels = load_image_folder(name, return_X_y=True)
    table = pd.DataFrame({"file": files, "label": labels, "group": range(len(files))})
    shuffled = table.sample(frac=1, random_state=0)
    return shuffled.groupby("label").head(IMAGES // table.label.nunique())


def cross_validated(model, table):
    orders = (table.sample(frac=1, random_state=seed) for seed in range(ROUNDS))
    return np.mean([score(model, folds(order, 5)) for order in orders])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", type=Path)
    parser.add_argument("sets", nargs="*", default=["tiles", "solar", "plankton"])
    parser.add_argument("--recipe", default="pretrained")
    parser.add_argument("--cache", help="a folder that keeps the network's outputs between runs")
    arguments = parser.parse_args()
    describe_machine()
    compile_kernels()
    rows = {}
    for name in arguments.sets:
        table = training_images(name, arguments.data, arguments.tables)
        recipe = make_recipe(arguments.recipe)
        with caching(arguments.cache):
            rows[name] = {
                pooling: cross_validated(recipe.set_params(features__pooling=pooling), table)
                for pooling in ("mean", "statistics")
            }
    scores = pd.DataFrame(rows).T
    scores.loc["all"] = scores.mean()
    print(scores.assign(gain=scores["statistics"] - scores["mean"]).round(1))
