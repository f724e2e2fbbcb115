"""Converted networks: python benchmarks/converted.py agreement|scores FOLDER [MODEL ...].

"agreement" holds each against its own library, in features and speed, with the extra "convert".
"scores" cross-validates each on a folder of class folders.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from common import describe_machine, race, report
from PIL import Image

import skvision
from skvision.backbones._conversion import converted
from skvision.datasets import load_image_folder

MODELS = [
    "timm/mobilenetv3_small_100.lamb_in1k",
    "timm/resnet50.a1_in1k",
    "microsoft/resnet-50",
    "timm/convnext_tiny.fb_in22k",
    "facebook/dinov2-small",
    "google/vit-base-patch16-224",
    "google/siglip-base-patch16-224",
]
BATCH = 8


def from_timm(name):
    """The library's own preprocessing of a picture, its network, and its features of a batch."""
    import timm

    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
    return timm.data.create_transform(**timm.data.resolve_model_data_config(model)), model, model


def from_transformers(name):
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    model, loading = transformers.AutoModel.from_pretrained(name, output_loading_info=True)
    model = getattr(model, "vision_model", model)

    def features(pixels):
        if loading["missing_keys"]:  # ViT's checkpoint has no pooler
            return model(pixels).last_hidden_state[:, 0]
        return model(pixels).pooler_output.flatten(1)

    return lambda it: processor(it, return_tensors="pt")["pixel_values"][0], model, features


def least_cosine(ours, theirs):
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    return (np.sum(ours * theirs, axis=1) / lengths).min()


def agreement(name, paths):
    import torch

    prepare, model, features = (from_timm if name.startswith("timm/") else from_transformers)(name)
    model.eval().to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def run(pixels):
        return features(pixels.contiguous(memory_format=torch.channels_last)).numpy()

    def read(files):
        return torch.stack([prepare(Image.open(file).convert("RGB")) for file in files])

    graph, few = converted(name), paths[:: len(paths) // 4][:4]
    pixels, megabytes = read(few), graph.stat().st_size / 1e6
    (found,) = onnxruntime.InferenceSession(graph).run(["features"], {"pixels": pixels.numpy()})
    squares = [Image.open(path).convert("RGB").resize((320, 320)) for path in few]
    cropping = skvision.PretrainedFeatures(name, resize_mode="crop")
    on_squares = cropping.fit_transform(np.stack(squares))
    print(
        f"{name}: {megabytes:.0f} MB; least cosine "
        f"{least_cosine(found, run(pixels)):.6f} on the same pixels, and "
        f"{least_cosine(on_squares, run(torch.stack([prepare(it) for it in squares]))):.6f} "
        "on square photos with each side's own preprocessing"
    )

    files = paths[: 256 if megabytes < 20 else 48 if megabytes < 200 else 16]
    ours = skvision.PretrainedFeatures(name).fit(files)
    batches = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
    contenders = {
        "skvision": lambda: ours.transform(files),
        "PyTorch": lambda: [run(read(batch)) for batch in batches],
    }
    report(f"{name}, from {len(files)} files", race(contenders, rounds=1), len(files))


task, folder, *names = sys.argv[1:]
paths, labels = load_image_folder(Path(folder), return_X_y=True)
describe_machine()
if task == "agreement":
    for name in names or MODELS:
        agreement(name, paths)
else:
    print(skvision.compare(names or ["pretrained", *MODELS], paths, labels))
