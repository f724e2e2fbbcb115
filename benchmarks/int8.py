"""DINOv2 in 8 bits against float32: python benchmarks/int8.py speed|accuracy COUNT SET ...

A SET is a folder of class folders, or ROOT:TABLE for a table with the columns file and label. COUNT
images are drawn from each. "accuracy" also makes 16-bit scans of the first set's images: 12 bits of
signal with noise in the lowest four.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import compile_kernels, describe_machine, race, report
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

from skvision import PretrainedFeatures, export_onnx, make_recipe
from skvision.datasets import load_image_folder
from skvision.nn._backends.compiled.integer_vectors import PER_LANE

PRECISIONS = "int8", "float32"
rng = np.random.default_rng(0)


def drawn(name, count):
    """So many images, with as many classes as can have ten each."""
    root, _, table = name.partition(":")
    if table:
        rows = list(csv.DictReader(Path(table).read_text().splitlines()))
        X, y = np.array([(str(Path(root, row["file"])), row["label"]) for row in rows]).T
    else:
        X, y = load_image_folder(root, return_X_y=True)
    classes, counts = np.unique(y, return_counts=True)
    classes = rng.permutation(classes[counts >= 10])[: max(count // 10, 2)]
    members = (rng.permutation(np.flatnonzero(y == it)) for it in classes)
    chosen = np.concatenate([it[: count // len(classes)] for it in members])
    return [str(X[index]) for index in chosen], y[chosen]


def scan(path):
    grey = np.asarray(Image.open(path).convert("L"), np.uint16)
    return grey * 16 + rng.integers(16, size=grey.shape, dtype=np.uint16)


def networks(X):
    return {it: PretrainedFeatures("dinov2-small", precision=it).fit(X) for it in PRECISIONS}


def speed(name, X, y):
    contenders = {key: lambda it=it: it.transform(X) for key, it in networks(X).items()}
    report(f"{name}, {'with' if PER_LANE == 4 else 'without'} VNNI", race(contenders), len(X))


def accuracy(name, X, y):
    rounded, exact = both = [it.transform(X) for it in networks(X).values()]
    cosines = np.vecdot(rounded, exact) / np.prod(np.linalg.norm(both, axis=2), axis=0)
    head = make_recipe("dinov2")[1:]
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    scores = [
        cross_val_score(clone(head), it, y, cv=folds, scoring="balanced_accuracy").mean()
        for it in both
    ]
    print(
        f"{name}, {len(X)} images: lowest cosine {cosines.min():.4f}, median "
        f"{np.median(cosines):.4f}; score {scores[0]:.1%} against {scores[1]:.1%}",
        flush=True,
    )
    return scores[0] - scores[1]


task, count, *names = sys.argv[1:]
sets = {Path(name).stem: drawn(name, int(count)) for name in names}
describe_machine()
compile_kernels()
if task == "speed":
    for name, data in sets.items():
        speed(name, *data)
else:
    X, y = next(iter(sets.values()))
    sets["16-bit scans"] = [scan(path) for path in X], y
    changes = [accuracy(name, *data) for name, data in sets.items()]
    print(f"The mean score changes by {100 * np.mean(changes):+.2f} points.", flush=True)
    model = make_recipe("dinov2").fit(X[::2], y[::2])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        print(export_onnx(model, path, "any", precision="int8", check=X[1::2]))
        print(f"The file has {path.stat().st_size / 1e6:.1f} MB.")
