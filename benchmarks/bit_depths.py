"""The same pictures as 8-, 10-, 12- and 16-bit files: python benchmarks/bit_depths.py FOLDER.

FOLDER has train/ and test/, with a folder for each class, as 15 Scenes does. Where the scores
differ by more than a point, the 8-bit files are tried with another seed, for comparison.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np

from skvision import make_recipe
from skvision.datasets import load_image_folder
from skvision.images import read_image
from skvision.recipes import RECIPES

DEPTHS = (8, 10, 12, 16)
MODELS = ",".join(name for name in RECIPES if name != "auto")


def sample(folder, per_class, side):
    paths, y = load_image_folder(folder, return_X_y=True)
    rng = np.random.default_rng(0)
    chosen = np.concatenate(
        [rng.permutation(np.flatnonzero(y == c))[:per_class] for c in np.unique(y)]
    )
    shrunk = [
        cv2.resize(read_image(p), (side, side), interpolation=cv2.INTER_AREA) for p in paths[chosen]
    ]
    return shrunk, y[chosen]


def written(pictures, bits, folder):
    folder.mkdir()
    paths = [str(folder / f"{index}.png") for index in range(len(pictures))]
    for path, picture in zip(paths, pictures, strict=True):
        values = np.rint(picture * ((2**bits - 1) / 255))
        cv2.imwrite(path, values.astype(np.uint8 if bits == 8 else np.uint16))
    return paths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recipes", default=MODELS)
    parser.add_argument("--train", type=int, default=10, help="images a class")
    parser.add_argument("--test", type=int, default=20, help="images a class")
    parser.add_argument("--side", type=int, default=32)
    options = parser.parse_args()
    train, y_train = sample(options.folder / "train", options.train, options.side)
    test, y_test = sample(options.folder / "test", options.test, options.side)
    with tempfile.TemporaryDirectory() as scratch:
        files = {bits: written(train + test, bits, Path(scratch, str(bits))) for bits in DEPTHS}

        def accuracy(recipe, bits, seed=0):
            model = make_recipe(recipe, random_state=seed).fit(files[bits][: len(train)], y_train)
            return 100 * model.score(files[bits][len(train) :], y_test)

        print("recipe", *(f"{bits} bits" for bits in DEPTHS), "spread", "other seed", sep=" | ")
        for recipe in options.recipes.split(","):
            scores = [accuracy(recipe, bits) for bits in DEPTHS]
            cells = [*scores, np.ptp(scores)]
            if np.ptp(scores) > 1:
                cells.append(accuracy(recipe, 8, seed=1))
            print(recipe, *(f"{cell:.1f}" for cell in cells), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
