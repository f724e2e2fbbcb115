import json

import numpy as np
import onnxruntime

import skvision as sv


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run(path, images):
    return session_of(path).run(None, {"images": images})[0]


def metadata(path):
    entries = session_of(path).get_modelmeta().custom_metadata_map
    return {key: json.loads(text) for key, text in entries.items()}


def exported(model, X, folder, **options):
    """What the file of a model, exported for images like X, gives for them."""
    size = X.shape[1:3] if X.ndim == 4 else None
    sv.export_onnx(model, folder / "model.onnx", size, check=X[:2], **options)
    return run(folder / "model.onnx", X)


def crops(photo, size, count=6):
    """Parts of a photo. The first is sky, which is nearly flat."""
    rng = np.random.default_rng(0)
    corners = [(0, 500), *rng.integers(100, 300, (count - 1, 2))]
    return np.stack([photo[top : top + size[0], left : left + size[1]] for top, left in corners])
