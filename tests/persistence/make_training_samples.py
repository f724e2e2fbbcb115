"""Write models in mid-training: python -m tests.persistence.make_training_samples FOLDER.

Run it once for each new format version, after `make_samples` and on the same folder. It also
pickles the model files that are there.
"""

import json
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np

import skvision as sv
from skvision import nn

X = np.random.default_rng(1).integers(256, size=(24, 8, 8, 3), dtype=np.uint8)
y = np.array(["a", "a", "b", "c"] * 6)
POINTS = X[:, 0, :4, 0] / 99


def small_cnn(**settings):
    layers = [nn.Conv2D(2, whiten=True), nn.BatchNorm(), nn.ReLU(), nn.MaxPool()]
    return sv.CNNClassifier(layers, batch_size=8, augment=nn.Augment(1, flip=True), **settings)


# Images whose reading has changed since format 1.
SPECIAL = {
    "checkpoint_grey": X[..., :1].repeat(3, axis=3),
    "checkpoint_deep": X[..., 0].astype(np.uint16) * 16,
    "checkpoint_four": np.concatenate([X, X[..., :1]], axis=3),
}


def data_for(name, model):
    if name in SPECIAL:
        return SPECIAL[name]
    return X if isinstance(model, sv.CNNClassifier) else POINTS


def unfitted():
    """Models by name, whose first word says how they train."""
    common = {"random_state": 0, "remove_prior": True}
    warm = {"warm_start": True, "max_iter": 2, **common}
    return {
        "partial_linear": sv.LinearClassifier(batch_size=8, **common),
        "partial_mlp": sv.MLPClassifier(4, batch_size=8, learning_rate=0.05, **common),
        "partial_cnn": small_cnn(solver="sgd", **common),
        "warm_lbfgs": sv.LinearClassifier(alpha=0.1, **warm),
        "warm_linear": sv.LinearClassifier(solver="sgd", batch_size=8, **warm),
        "warm_mlp": sv.MLPClassifier(4, batch_size=8, learning_rate=0.05, **warm),
        "warm_cnn": small_cnn(learning_rate=0.05, **warm),
    }


def train_more(name, model):
    """Train on, and return the scores."""
    data = data_for(name, model)
    if name.startswith("partial"):
        return model.partial_fit(data, y, classes=["a", "b", "c"]).decision_function(data)
    return model.fit(data, y).decision_function(data)


def checkpointed(folder):
    """Unseeded models: only the checkpoint can lead one to the expected result."""
    common = {"max_iter": 4, "checkpoint": folder, "learning_rate": 0.05}
    return {
        "checkpoint_mlp": sv.MLPClassifier(4, batch_size=8, **common),
        "checkpoint_cnn": small_cnn(solver="sgd", early_stopping=True, **common),
    } | {name: small_cnn(solver="sgd", **common) for name in SPECIAL}


def main(release):
    for file in release.glob("*.skv"):
        file.with_suffix(".pickle").write_bytes(pickle.dumps(sv.load(file)))
    folder, expected = release / "training", {}
    folder.mkdir()
    for name, model in unfitted().items():
        train_more(name, model)
        sv.save(model, folder / f"{name}.skv")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = train_more(name, model)
        if name == "warm_cnn":
            (folder / "warm_cnn_losses.json").write_text(json.dumps(model.loss_curve_))
    for name, model in checkpointed(folder / "checkpoints").items():
        # Ctrl-C comes while the third epoch's file is being written.
        interrupted = mock.patch("os.fsync", side_effect=[None, None, KeyboardInterrupt])
        with interrupted, suppress(KeyboardInterrupt):
            train_more(name, model)
        halfway = {file: file.read_bytes() for file in (folder / "checkpoints").iterdir()}
        expected[name] = train_more(name, model)
        for file, content in halfway.items():
            file.write_bytes(content)
    np.savez(folder / "expected.npz", **expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
