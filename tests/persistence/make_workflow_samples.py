"""Write what everyday work leaves: python -m tests.persistence.make_workflow_samples FOLDER.

These are the files of `skvision train`, calibrated and auto models with groups, copies or a rare
class, and pickled results. Run it once for each new format version, on the folder of
`make_samples`.
"""

import contextlib
import json
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision.cli import main as skvision


def images(labels, seed):
    """Noise whose brightness half tells the class."""
    codes = np.unique(labels, return_inverse=True)[1]
    noise = np.random.default_rng(seed).normal(100, 50, (len(labels), 4, 4))
    return (noise + 25 * codes[:, None, None]).clip(0, 255).astype(np.uint8)


y = np.array(["crack", "dent", "good", "good"] * 12)
X, GROUPS = images(y, 0), np.arange(48) // 4
X[4] = X[0]  # a copy in another group
NEW = np.concatenate([images(y[:8], 1), np.eye(4, dtype=np.uint8)[None] * 255])


def trained(folder):
    """Yield the name of each file that the command line wrote."""
    commands = {
        "train_softmax": ["--model", "pixels-softmax"],
        "train_svm_grid": ["--model", "pixels-svm", "--grid", "alpha=0.1,1"],
        "train_mlp": ["--model", "mlp", "--set", "hidden_layer_sizes=4"],
        "train_default": ["--set", "recipes=['pixels-softmax','pixels-svm']"],
        "train_recall": ["--model", "pixels-svm", "--positive", "crack", "--recall", "0.8"],
    }
    with tempfile.TemporaryDirectory() as data, contextlib.chdir(data):
        for index, (image, label) in enumerate(zip(X, y, strict=True)):
            Path(label).mkdir(exist_ok=True)
            Image.fromarray(image).save(f"{label}/{index}.png")
        for name, flags in commands.items():
            assert (
                skvision(["train", ".", "-o", f"{folder / name}.skv", "--jobs", "1", *flags]) == 0
            )
            yield name


def fitted():
    """Yield each name and fitted model."""
    svm = make_pipeline(sv.RawPixels(), sv.LinearClassifier("hinge", 0.1))
    yield "calibrated_binary", sv.CalibratedClassifier(svm).fit(X, y == "crack", groups=GROUPS)
    cnn = sv.CNNClassifier(width=2, depth=1, max_iter=3, random_state=0)
    yield "calibrated_cnn", sv.CalibratedClassifier(cnn).fit(X, y)
    auto = sv.AutoClassifier(recipes=["pixels-softmax", "pixels-svm"], n_jobs=1, random_state=0)
    yield "auto_groups", auto.fit(X, (y == "good").astype(int), groups=GROUPS)
    catcher = sv.CalibratedClassifier(svm, positive=["crack", "dent"], recall=0.8)
    yield "calibrated_recall", catcher.fit(X, y, groups=GROUPS)
    labels, names = np.column_stack([y != "good", y != "crack"]), ["faulty", "bright"]
    settings = {"recipes": ["pixels-softmax"], "n_jobs": 1, "random_state": 0}
    auto = sv.AutoClassifier(positive="faulty", recall=0.8, **settings)
    yield "auto_labels", auto.fit(X, labels, GROUPS, names)
    yield "auto_number", sv.AutoRegressor(**settings).fit(X, X[:, :2].max(axis=(1, 2)), GROUPS)


def comparisons():
    """Yield each name and result."""
    models = {
        "softmax": make_pipeline(sv.RawPixels(), sv.LinearClassifier(alpha=0.1)),
        "guess": DummyClassifier(),
        "broken": make_pipeline(sv.RawPixels(), sv.LinearClassifier(alpha=-1)),
    }
    grids = {"softmax": {"linearclassifier__alpha": [0.1, 1]}}
    more = {"scoring": "f1_macro", "param_grids": grids, "train_sizes": [0.5, 1.0]}
    yield "folds", sv.compare(models, X, y, cv=3, groups=GROUPS, n_jobs=1, **more)
    test = np.concatenate([NEW[:8], X[:4]]), y[:12]
    yield "test_set", sv.compare(models, X, y, test=test, n_jobs=1)


def answers(model):
    methods = "predict", "predict_proba", "predict_interval", "familiarity"
    return {name: getattr(model, name)(NEW).tolist() for name in methods if hasattr(model, name)}


def main(folder):
    (folder / "results").mkdir(parents=True)
    for name, model in fitted():
        sv.save(model, folder / f"{name}.skv")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
    for name in trained(folder):
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(sv.load(folder / f"{name}.skv")))
    for file in folder.glob("*.skv"):
        file.with_suffix(".json").write_text(json.dumps(answers(sv.load(file))))
    for name, result in comparisons():
        (folder / f"results/{name}.pickle").write_bytes(pickle.dumps(result))
        (folder / f"results/{name}.json").write_text(json.dumps(json.loads(result.to_json())))
    found = sv.datasets.check_dataset(X, y, test=(X[:2], y[1:3]))
    (folder / "results/check.pickle").write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute() / "workflow")
