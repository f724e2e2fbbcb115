"""Training and prediction against PyTorch: python benchmarks/networks.py [NAME ...].

Ours is timed as whole calls of `fit` and `predict`. Its batch-norm statistics are per micro-batch
of 32 or 64, PyTorch's per batch of 128. Speed does not depend on the pixels, so they are random.
"""

import sys
import warnings
from copy import copy
from pathlib import Path

import numpy as np
import torch
from common import compile_kernels, describe_machine, in_onnx_runtime, race, report
from peers import as_tensors, ours, sgd, theirs, torch_epoch
from sklearn import neural_network
from torch.nn.utils import fuse_conv_bn_eval

from skvision import FineTunedClassifier, MLPClassifier

rng = np.random.default_rng(0)


def images(count, shape=(32, 32, 3)):
    return rng.integers(256, size=(count, *shape), dtype=np.uint8), rng.integers(10, size=count)


def train(name):
    count = {"medium": 4096, "wide": 2048, "recipe": 1024}.get(name, 25600)
    X, y = images(count, {"lenet": (28, 28, 1), "recipe": (64, 64, 3)}.get(name, (32, 32, 3)))
    tensors = as_tensors(X, y)
    model = theirs(name, tensors[0])
    optimizer = sgd(model)
    contenders = {
        "skvision": lambda: ours(name).fit(X, y),
        "PyTorch": lambda: torch_epoch(model, optimizer, *tensors),
        "NumPy alone": lambda: ours(name, device="numpy").fit(X, y),
    }
    if name == "medium":
        contenders["skvision, one thread"] = lambda: ours(name, n_jobs=1).fit(X, y)
    report(f"train {name}", race(contenders), count)


def predict():
    X, y = images(8192)
    fitted, (tensor, _) = ours("medium").fit(X[:256], y[:256]), as_tensors(X, y)
    model = theirs("medium", tensor).eval()
    for index in range(1, len(model)):
        if isinstance(model[index], torch.nn.BatchNorm2d):
            model[index - 1] = fuse_conv_bn_eval(model[index - 1], model[index])
            model[index] = torch.nn.Identity()

    @torch.inference_mode()
    def peer(size):
        return [model(batch) for batch in tensor.split(size)]

    contenders = {f"PyTorch, folded, batch {n}": lambda n=n: peer(n) for n in (32, 128)}
    exported, plain = in_onnx_runtime(fitted, 32), copy(fitted).set_params(device="numpy")
    contenders["ONNX Runtime, batch 32"] = lambda: exported(X, 32)
    contenders["NumPy alone"] = lambda: plain.predict(X)
    report("predict medium", race({"skvision": lambda: fitted.predict(X), **contenders}), len(X))


def mlp():
    X, y = rng.random((60000, 784), np.float32), rng.integers(10, size=60000)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    model = torch.nn.Sequential(linear(784, 512), relu(), linear(512, 256), relu(), linear(256, 10))
    optimizer = torch.optim.Adam(model.parameters(), weight_decay=1e-4, fused=True)
    torch.set_flush_denormal(True)
    peer = neural_network.MLPClassifier((512, 256), batch_size=128, max_iter=1)
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    settings = {"hidden_layer_sizes": (512, 256), "batch_size": 128, "max_iter": 1}
    contenders = {
        "skvision": lambda: MLPClassifier(**settings).fit(X, y),
        "PyTorch": lambda: torch_epoch(model, optimizer, torch.from_numpy(X), torch.from_numpy(y)),
        "scikit-learn": lambda: peer.fit(X, y),
        "NumPy alone": lambda: MLPClassifier(**settings, device="numpy").fit(X, y),
        "skvision, one thread": lambda: MLPClassifier(**settings, n_jobs=1).fit(X, y),
    }
    report("train mlp", race(contenders), len(X))


def fine_tuning(count=128):
    """ResNet-18 at 224 pixels. Both freeze the stem; only ours augments, and loads its weights."""
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.torch_resnet import ResNet

    X, y = images(count, (224, 224, 3))
    model, tensors = ResNet("resnet18").eval(), as_tensors(X, y)
    model.conv1 = fuse_conv_bn_eval(model.conv1, model.bn1).requires_grad_(False)
    model.bn1, model.fc = torch.nn.Identity(), torch.nn.Linear(512, 10)
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam([it for it in model.parameters() if it.requires_grad], fused=True)
    settings = {"flip": "both", "rotation": 180, "max_iter": 2}
    contenders = {
        "skvision": lambda: FineTunedClassifier(**settings).fit(X, y),
        "PyTorch": lambda: [torch_epoch(model, optimizer, *tensors, 16) for _ in range(2)],
    }
    report("fine-tune ResNet-18", race(contenders), 2 * count)


if __name__ == "__main__":
    describe_machine()
    compile_kernels()
    others = {"predict": predict, "mlp": mlp, "fine-tuning": fine_tuning}
    for name in sys.argv[1:] or ["small", "medium", "wide", "lenet", "recipe", *others]:
        others.get(name, lambda name=name: train(name))()
