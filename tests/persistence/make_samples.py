"""Write a small file of each estimator: python -m tests.persistence.make_samples FOLDER.

Run it once for each new format version, into a new folder. Files of a release never change.
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision import nn
from skvision.backbones import BACKBONES, resnet
from skvision.nn import _chain, _trees
from tests.onnx_networks import shared_file, write_converted

RNG = np.random.default_rng(0)
X, y = RNG.integers(256, size=(12, 16, 16, 3), dtype=np.uint8), np.array(["a", "b", "c"] * 4)


def outputs(model, X):
    for method in ("predict_proba", "decision_function", "transform"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    raise TypeError(model)


def tiny_pretrained():
    """The fitted state of PretrainedFeatures, with a network small enough to keep."""
    model = sv.PretrainedFeatures()
    model._fit_images(X, "rgb")
    model.preprocessing_ = {
        "input_size": [3, 16, 16],
        "interpolation": "bicubic",
        "crop_pct": 0.95,
        "mean": [0.5] * 3,
        "std": [0.2] * 3,
    }
    model.layers_ = [
        *BACKBONES["resnet18"].layers()[:4],
        ("global_pool", nn.GlobalMeanPool()),
        ("fc", nn.Dense(2)),
    ]
    model.params_, model.state_ = (
        _trees.map_leaves(np.float32, t) for t in _chain.init(model.layers_, (16, 16, 3), RNG)
    )
    model.class_names_ = np.array(["x", "y"])
    model.mean_ = model.scale_ = model.source_ = model.revision_ = None
    return model


def tiny_fine_tuned():
    """The fitted state of FineTunedClassifier, cut down to a network small enough to keep."""
    model = sv.FineTunedClassifier(size=16, flip="both", frozen_stages=4, max_iter=1).fit(X, y)
    model.layers_ = [*model.layers_[:5], *model.layers_[-3:]]
    for tree in model.params_, model.state_:
        for name in tree.keys() - dict(model.layers_).keys():
            del tree[name]
    model.params_["scores"]["weight"] = RNG.normal(0, 0.05, (64, 3)).astype(np.float32)
    return model


def tiny_regions():
    """The fitted state of RegionClassifier, on a network small enough to keep."""
    descriptor = sv.PretrainedDescriptor("resnet18", size=16, tiles=(1, 2))
    source = BACKBONES["resnet18"].repository, BACKBONES["resnet18"].revision
    with mock.patch.dict(BACKBONES, resnet18=resnet(*source, blocks=(), bottleneck=False)):
        model = sv.RegionClassifier(descriptor, statistics=True, random_state=0).fit(X, y)
    network = model.descriptor_
    del network.layers_[-1], network.params_["fc"], network.state_["fc"]
    return model


def samples():
    """Yield each name, fitted model and input."""
    block = nn.Residual([nn.Conv2D(3, 3, padding=1), nn.LeakyReLU()], projection=True)
    layers = [
        nn.Conv2D(2, whiten=True),
        nn.BatchNorm(),
        nn.MaxPool(),
        block,
        nn.MeanPool(),
        nn.Tanh(),
        nn.GlobalMaxPool(),
        nn.Scale(2),
    ]
    transformer = [
        nn.Conv2D(4, 8, stride=8),
        nn.PositionEmbedding(),
        nn.ClassToken(),
        nn.Residual([nn.LayerNorm(), nn.SelfAttention(2), nn.GELU()]),
        nn.TokenPool(),
    ]
    signals, clips, points = X.reshape(12, -1, 3), X.reshape(12, 4, 8, 8, 3), X[:, 0, :4, 0] / 9
    for name, (model, data) in {
        "pixels": (sv.RawPixels(4, scale=True), X),
        "polar_coordinates": (sv.PolarCoordinates("mean"), points),
        "polar_warp": (sv.PolarWarp(3, invariant=True), X),
        "words": (sv.BagOfVisualWords(n_words=4, tfidf=True, assignment="soft"), X),
        "keypoints": (sv.BagOfVisualWords(sv.KeypointSIFT(5), 1, 0), X),
        "patches": (sv.BagOfVisualWords(sv.Patches(), 4, assignment="triangle"), X),
        "vlad": (sv.VLAD(sv.ColorStatistics(), 1, pca_dims=3, norm=None), X),
        "fisher": (sv.FisherVector(n_words=2, pca_dims=3, add_color=True, norm="l2"), X),
        "linear": (sv.LinearClassifier("hinge", 0.1, class_weight={"a": 2}), points),
        "mlp": (sv.MLPClassifier(4, "sigmoid", 0.1, max_iter=2, remove_prior=True), points),
        "cnn": (sv.CNNClassifier(layers, max_iter=2, augment=nn.Augment(1)), X),
        "cnn_1d": (sv.CNNClassifier(spatial_dims=1, width=1, depth=2, max_iter=2), signals),
        "cnn_3d": (sv.CNNClassifier(spatial_dims=3, width=1, max_iter=2), clips),
        "transformer": (sv.CNNClassifier(transformer, max_iter=2), X),
        "whitened_words": (sv.BagOfVisualWords(n_words=4, pca_dims=3, pca_whiten=True), X),
        "pixels_12_bit": (sv.RawPixels(2), X.astype(np.uint16) * 16),
        "auto": (sv.AutoClassifier(recipes=["pixels-softmax"], n_jobs=1), X[:, :2, :2]),
        "calibrated": (
            make_pipeline(sv.RawPixels(2), sv.CalibratedClassifier(sv.LinearClassifier())),
            X,
        ),
    }.items():
        yield name, model.fit(data, y), data
    yield "pretrained", tiny_pretrained(), X
    yield "regions", tiny_regions(), X
    yield "onnx", sv.PretrainedFeatures(shared_file()).fit(X), X
    yield "fine_tuned", tiny_fine_tuned(), X
    words = sv.VLAD(sv.PretrainedDescriptor(shared_file()), 2, pca_dims=None, random_state=0)
    yield "onnx_words", words.fit(X), X
    with tempfile.TemporaryDirectory() as folder:
        network = write_converted(Path(folder) / "net.onnx")
        features = sv.PretrainedFeatures(network, pooling="statistics")
        model = make_pipeline(features, sv.LinearClassifier(alpha=0.1)).fit(X, y)
    yield "converted_statistics", model, X


def checkpointed(folder):
    return sv.MLPClassifier(3, max_iter=2, checkpoint=folder)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    arrays = {}
    for name, model, data in samples():
        sv.save(model, folder / f"{name}.skv")
        arrays |= {f"{name}/input": data, f"{name}/output": outputs(model, data)}
    np.savez_compressed(folder / "expected.npz", **arrays)
    curve = checkpointed(folder / "checkpoint").fit(np.eye(4), [0, 1, 0, 1]).loss_curve_
    (folder / "checkpoint.json").write_text(json.dumps(curve))
