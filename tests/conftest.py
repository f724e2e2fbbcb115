import json
import os
import shutil
import uuid

# Without this, scikit-learn skips its array API check.
os.environ.setdefault("SCIPY_ARRAY_API", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
# A compiled kernel that reaches outside an array must raise.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
# Idle BLAS and OpenMP threads must sleep. If they spin, they take the other workers' cores.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image
from sklearn.datasets import load_digits, load_sample_image

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """The commands of one test share a cache, and leave the user's alone."""
    folder = tmp_path_factory.getbasetemp() / f"cache-{uuid.uuid4().hex}"
    monkeypatch.setenv("SKVISION_CACHE", str(folder))


@pytest.fixture(scope="session")
def digits():
    """300 images as uint8, and their labels."""
    data = load_digits()
    return (data.images[:300] * 15).astype(np.uint8), data.target[:300]


@pytest.fixture(scope="session")
def photo():
    return load_sample_image("china.jpg")


def stripes(label, rng, size=(24, 24)):
    """A noisy colour image whose stripes run in the label's direction."""
    rows, columns = np.indices(size)
    along = {"flat": rows, "upright": columns, "slanted": rows + columns}[label]
    wave = 128 + 80 * np.sin(along * rng.uniform(0.8, 0.9) + rng.uniform(0, 1))
    return (wave[..., None] + rng.normal(0, 12, (*size, 3))).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def striped():
    """36 images of 24x24 in three classes, and their labels."""
    rng, labels = np.random.default_rng(0), np.repeat(["flat", "slanted", "upright"], 12)
    return np.stack([stripes(label, rng) for label in labels]), labels


@pytest.fixture(scope="session")
def folder(tmp_path_factory, striped):
    """Those images as a folder of class folders. Tests must not change it."""
    root = tmp_path_factory.mktemp("stripes")
    for index, (image, label) in enumerate(zip(*striped, strict=True)):
        (root / label).mkdir(exist_ok=True)
        Image.fromarray(image).save(root / label / f"{index:02}.png")
    return root


@pytest.fixture(scope="session")
def resnet_folder(tmp_path_factory):
    """A ResNet-18 with random weights, in timm's files."""
    from safetensors.numpy import save_file

    rng, tensors = np.random.default_rng(0), {}

    def add(conv, norm, *shape):
        weight = rng.random(shape, np.float32) - np.float32(0.5)
        tensors[f"{conv}.weight"] = weight * np.float32(2 / np.sqrt(weight[0].size))
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{name}"] = np.full(shape[0], value, np.float32)

    add("conv1", "bn1", 64, 3, 7, 7)
    inputs = 64
    for stage, block in np.ndindex(4, 2):
        at, width = f"layer{stage + 1}.{block}", 64 * 2**stage
        add(f"{at}.conv1", f"{at}.bn1", width, inputs, 3, 3)
        add(f"{at}.conv2", f"{at}.bn2", width, width, 3, 3)
        if inputs != width:
            add(f"{at}.downsample.0", f"{at}.downsample.1", width, inputs, 1, 1)
        inputs = width
    tensors["fc.weight"] = rng.normal(0, 0.02, (1000, 512)).astype(np.float32)
    tensors["fc.bias"] = np.zeros(1000, np.float32)
    root = tmp_path_factory.mktemp("resnet")
    save_file(tensors, root / "model.safetensors")
    preprocessing = {"input_size": [3, 64, 64], "interpolation": "bicubic", "crop_pct": 0.95}
    preprocessing |= {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.25, 0.3]}
    config = {"architecture": "resnet18", "pretrained_cfg": preprocessing}
    (root / "config.json").write_text(json.dumps(config))
    return root


@pytest.fixture(scope="session")
def small_backbones(tmp_path_factory, resnet_folder):
    """What `short_resnet` and `tiny_dinov2` put in place of the published networks."""
    from safetensors.numpy import load_file, save_file

    from skvision.backbones import BACKBONES, Backbone, dinov2, resnet

    rng, width, blocks = np.random.default_rng(0), 64, 3
    shapes = {
        "embeddings.position_embeddings": (1, 17, width),
        "embeddings.cls_token": (1, 1, width),
        "embeddings.patch_embeddings.projection.weight": (width, 3, 14, 14),
    }
    ones = ["layernorm.weight"]
    for at in (f"encoder.layer.{block}" for block in range(blocks)):
        for name in "attention.query", "attention.key", "attention.value", "output.dense":
            shapes[f"{at}.attention.{name}.weight"] = width, width
        shapes[f"{at}.mlp.fc1.weight"] = 4 * width, width
        shapes[f"{at}.mlp.fc2.weight"] = width, 4 * width
        for n in 1, 2:
            ones += f"{at}.norm{n}.weight", f"{at}.layer_scale{n}.lambda1"
    tensors = {name: rng.normal(0, 0.05, shape) for name, shape in shapes.items()}
    tensors |= {name: np.ones(width) for name in ones}
    for name in [name for name in tensors if name.endswith(".weight")]:
        tensors[name.replace(".weight", ".bias")] = rng.normal(0, 0.05, len(tensors[name]))
    root = tmp_path_factory.mktemp("dinov2")
    save_file(tensors, root / "model.safetensors")
    config = {"model_type": "dinov2", "hidden_size": 384, "num_hidden_layers": 12}
    (root / "config.json").write_text(json.dumps(config))

    # Each fit hashes its folder of weights, so the short ResNet reads a copy with its own only.
    short = tmp_path_factory.mktemp("short_resnet")
    shutil.copy(resnet_folder / "config.json", short)
    tensors = load_file(resnet_folder / "model.safetensors")
    used = [name for name in tensors if name.startswith(("conv1", "bn1", "layer1.0", "fc"))]
    save_file({name: tensors[name] for name in used}, short / "model.safetensors")

    class Small(Backbone):
        def load(self, name, folder, size, precision):
            instead = {("dinov2-small", "None"): root, ("resnet18", str(resnet_folder)): short}
            return super().load(name, instead.get((name, str(folder)), folder), size, precision)

    source = BACKBONES["resnet18"].repository, BACKBONES["resnet18"].revision
    return {
        "resnet18": Small(**vars(resnet(*source, blocks=(1,), bottleneck=False))),
        "dinov2-small": Small(**vars(dinov2("tiny", "", width, blocks))),
    }


@pytest.fixture
def short_resnet(monkeypatch, small_backbones):
    """Cuts ResNet-18 down to its first block, so that many fits are quick."""
    from skvision.backbones import BACKBONES

    monkeypatch.setitem(BACKBONES, "resnet18", small_backbones["resnet18"])


@pytest.fixture
def tiny_dinov2(monkeypatch, small_backbones):
    """Makes "dinov2-small" a random transformer of 3 blocks and 64 channels, in this process."""
    from skvision.backbones import BACKBONES

    monkeypatch.setitem(BACKBONES, "dinov2-small", small_backbones["dinov2-small"])


@pytest.fixture
def computed(monkeypatch, short_resnet):
    """How many images any frozen network was run on, call by call."""
    from skvision.backbones import Extractor

    counts, outputs = [], Extractor.outputs

    def counted(self, images, *arguments):
        images = list(images)
        counts.append(len(images))
        return outputs(self, images, *arguments)

    monkeypatch.setattr(Extractor, "outputs", counted)
    return counts


@pytest.fixture
def notes(caplog):
    """A function that returns the notes of this test so far, as one text."""
    return lambda: "\n".join(it.getMessage() for it in caplog.records if it.name == "skvision")
