"""Train on a data set's training part and score its test part.

python benchmarks/accuracy.py FOLDER MODEL [MODEL ...] [--arrays] [--per-class N]

A MODEL is a recipe, or one of the settings below. Times run from files to predictions; with
--arrays, from uint8 arrays.
"""

import argparse
from pathlib import Path

import numpy as np
from common import describe_machine, load_split, peak_megabytes, timed
from sklearn.metrics import balanced_accuracy_score, top_k_accuracy_score

from skvision import CNNClassifier, make_recipe, nn
from skvision.datasets import load_image_folder

SETTINGS = {
    "cnn-untuned": lambda: CNNClassifier(random_state=0),
    "cnn-augmented": lambda: CNNClassifier(
        augment=nn.Augment(shift=2, flip=True), average_mirrored=True, max_iter=12, random_state=0
    ),
    # As in Coates, Lee and Ng (2011): many words, summed over the quadrants.
    "patches-large": lambda: make_recipe("patches").set_params(
        features__n_words=4000,
        features__pyramid_levels=1,
        features__pooling="sum",
        features__max_descriptors=300_000,
    ),
}


def draw_split(folder, count, tested=20, label_pattern=None):
    """Caltech-101's protocol: `count` images a class to train on, and up to `tested` to test."""
    X, y = load_image_folder(folder, return_X_y=True, label_pattern=label_pattern)
    rng, classes = np.random.default_rng(0), sorted(set(y) - {"BACKGROUND_Google"})
    shuffled = [rng.permutation(np.flatnonzero(y == label)) for label in classes]
    parts = (
        np.concatenate([rows[s] for rows in shuffled])
        for s in (slice(count), slice(count, count + tested))
    )
    return [(X[rows], y[rows]) for rows in parts]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--arrays", action="store_true")
    parser.add_argument("--per-class", type=int)
    parser.add_argument("--tested", type=int, default=20, help="images a class, with --per-class")
    parser.add_argument("--label-pattern", help="with --per-class")
    arguments = parser.parse_args()
    if arguments.per_class:
        train, test = draw_split(
            arguments.folder, arguments.per_class, arguments.tested, arguments.label_pattern
        )
    elif arguments.arrays:
        train, test = load_split(arguments.folder)
    else:
        train, test = (
            load_image_folder(arguments.folder / s, return_X_y=True) for s in ("train", "test")
        )
    describe_machine()
    for name in arguments.models:
        model = SETTINGS[name]() if name in SETTINGS else make_recipe(name)
        fit_time, _ = timed(model.fit, *train)
        predict_time, scores = timed(model.decision_function, test[0])
        said = model.classes_[scores.argmax(axis=1)]
        print(
            f"{arguments.folder.name}, {name}: accuracy {np.mean(said == test[1]):.2%}, "
            f"per-class {balanced_accuracy_score(test[1], said):.2%}, "
            f"top-5 {top_k_accuracy_score(test[1], scores, k=5):.2%}, fit {fit_time:.0f} s, "
            f"predict {predict_time:.0f} s, peak so far {peak_megabytes():.0f} MB",
            flush=True,
        )
