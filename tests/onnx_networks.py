"""Tiny networks as people export them. All compute `patches`, in different layouts."""

import atexit
import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIDE, PATCH = 16, 4
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.25)
STATISTICS = {"mean": MEAN, "std": STD}


def kernel(channels=6, seed=0, bands=3):
    return np.random.default_rng(seed).normal(0, 0.2, (channels, bands, PATCH, PATCH))


def patches(X, channels=6, seed=0):
    """The feature maps (n, rows, columns, channels) of uint8 images, in plain NumPy."""
    x = (X / 255 - MEAN) / STD
    x = x.reshape(len(x), x.shape[1] // PATCH, PATCH, x.shape[2] // PATCH, PATCH, 3)
    return np.tanh(np.einsum("nrycxb,kbyx->nrck", x, kernel(channels, seed)) + _bias(channels))


def _bias(channels):
    return np.resize([0.5, -0.5, 0.2], channels)


def network(
    outputs=("vector",),
    shape=("N", 3, SIDE, SIDE),
    dtype="float32",
    last=False,
    channels=6,
    seed=0,
    opset=17,
    bands=3,
):
    """A graph whose names are those that an exported model uses too."""
    nodes, constants = [], []

    def add(operator, *inputs, to_name=None, **attributes):
        names = []
        for it in inputs:
            if not isinstance(it, str):
                it = np.asarray(it)
                it = it.astype("float32") if it.dtype.kind == "f" else it
                constants.append(numpy_helper.from_array(it, f"constant{len(constants)}"))
                it = constants[-1].name
            names.append(it)
        name = to_name or f"{operator}{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [name], name, "/home/ada", **attributes))
        return name

    x = add("Cast", "images", to=onnx.TensorProto.FLOAT)
    x = add("Transpose", x, perm=[0, 3, 1, 2]) if last else x
    if dtype == "uint8":
        x = add("Sub", add("Div", x, 255.0), np.reshape(MEAN, (3, 1, 1)))
        x = add("Div", x, np.reshape(STD, (3, 1, 1)))
    x = add("Conv", x, kernel(channels, seed, bands), _bias(channels), strides=[PATCH] * 2)
    x = add("Tanh", x, to_name="map")
    add("Flatten", add("GlobalAveragePool", x, to_name="column"), to_name="vector")
    add("Transpose", x, perm=[0, 2, 3, 1], to_name="map_last")
    batch = shape[0] if isinstance(shape[0], int) else 0
    flat = add("Reshape", x, np.array([batch, channels, -1]), to_name="flat")
    tokens = add("Transpose", flat, perm=[0, 2, 1], to_name="tokens")
    token = add("Mul", add("Reshape", "vector", np.array([0, 1, channels])), 2.0)
    add("Concat", token, tokens, axis=1, to_name="class_first")
    add("Concat", tokens, token, axis=1, to_name="class_last")
    add("Concat", token, *[add("Neg", token)] * 4, tokens, axis=1, to_name="registers")
    add("Tanh", "vector", to_name="features")
    for stage in 1, 2, 3:
        add("Mul", x, float(stage), to_name=f"stage_{stage}")
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info("images", kind, shape)],
        [helper.make_tensor_value_info(it, onnx.TensorProto.FLOAT, None) for it in outputs],
        constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def write(path, *outputs, external=False, configured=False, **settings):
    """Save a network, and return its path as text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    model = network(outputs or ("vector",), **settings)
    onnx.save(model, path, save_as_external_data=external, location="weights", size_threshold=200)
    if configured:
        width = max(it.dim_value for it in model.graph.input[0].type.tensor_type.shape.dim[2:])
        config = {"pretrained_cfg": {"input_size": [3, SIDE, max(width, SIDE)], **STATISTICS}}
        (path.parent / "config.json").write_text(json.dumps(config))
    return str(path)


@cache
def shared_file():
    """A network for tests that have no folder of their own. It gives a feature map."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return write(folder / "net.onnx", "map", configured=True, shape=(1, 3, SIDE, SIDE))


def write_converted(path):
    """Save a network as the converters do."""
    model = network(("features", "stage_1", "stage_2", "stage_3"))
    own = {"input_size": [3, SIDE, SIDE], "interpolation": "bicubic", "crop_pct": 0.9}
    own |= {"has_class_token": False, "grid": [4, 4], "source": "owner/name", "revision": "abc123"}
    helper.set_model_props(model, {"skvision": json.dumps(own | STATISTICS)})
    onnx.save(model, path)
    return str(path)
