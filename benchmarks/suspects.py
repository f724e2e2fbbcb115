"""How many of the suspects are wrong labels: python benchmarks/suspects.py FOLDER [RECIPE].

FOLDER holds class folders. A tenth of the labels are changed at random, five times over, and the
tenth that `Comparison.suspects` ranks first is held against them.
"""

import sys

import numpy as np

from skvision import compare, make_recipe
from skvision.datasets import find_duplicates, load_image_folder


def with_changed_labels(y, rng):
    """Move a tenth of the images to another class. Return the labels, and which were changed."""
    classes, codes = np.unique(y, return_inverse=True)
    changed = rng.choice(len(y), len(y) // 10, replace=False)
    codes[changed] = (codes[changed] + rng.integers(1, len(classes), len(changed))) % len(classes)
    return classes[codes], changed


def main(folder, name="pretrained"):
    X, y = load_image_folder(folder, return_X_y=True)
    recipe, groups = make_recipe(name), find_duplicates(X)
    features = recipe["features"].fit_transform(X)  # they never see a label, so once is enough
    shares = []
    for seed in range(5):
        labels, changed = with_changed_labels(y, np.random.default_rng(seed))
        result = compare({name: recipe["classifier"]}, features, labels, groups=groups)
        suspects = result.suspects(len(changed))
        found = [suspect for suspect in suspects if suspect.index in changed]
        restored = np.mean([suspect.suggested == y[suspect.index] for suspect in found])
        shares.append(len(found) / len(changed))
        print(
            f"seed {seed}: {shares[-1]:.1%} were changed; {restored:.1%} of those get their label"
        )
    print(f"{name}, {len(y):,} images: {np.mean(shares):.1%} of the top tenth were changed")


if __name__ == "__main__":
    main(*sys.argv[1:])
