"""The ResNets against PyTorch: python benchmarks/pretrained.py IMAGENET_SAMPLE [MODEL ...]."""

import sys
from copy import copy
from pathlib import Path

import numpy as np
import torch
from common import compile_kernels, describe_machine, in_onnx_runtime, race, report
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file

from skvision import PretrainedFeatures
from skvision.backbones import BACKBONES
from skvision.datasets import load_imagenet

sys.path.append(str(Path(__file__).parents[1]))
from tests.torch_resnet import ResNet

paths, synsets = load_imagenet(sys.argv[1], return_X_y=True)
truth = np.unique(synsets, return_inverse=True)[1]  # the sample has one image of every class
batch = np.random.default_rng(0).integers(256, size=(256, 224, 224, 3), dtype=np.uint8)
mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def prepare(images):
    """As timm does it, for square images."""
    pictures = (Image.fromarray(image).resize((235, 235), Image.BICUBIC) for image in images)
    pixels = np.stack([picture.crop((6, 6, 230, 230)) for picture in pictures])
    return (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - mean) / deviation


def folded(model):
    for module in list(model.modules()):
        for conv, norm in ("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3"), ("0", "1"):
            if isinstance(getattr(module, norm, None), torch.nn.BatchNorm2d):
                pair = getattr(module, conv), getattr(module, norm)
                setattr(module, conv, torch.nn.utils.fuse_conv_bn_eval(*pair))
                setattr(module, norm, torch.nn.Identity())
    return model.to(memory_format=torch.channels_last)


def compare(name):
    ours, theirs = PretrainedFeatures(name, resize_mode="crop").fit(batch), ResNet(name).eval()
    source = BACKBONES[name]
    file = hf_hub_download(source.repository, "model.safetensors", revision=source.revision)
    theirs.load_state_dict(load_file(file))
    theirs = folded(theirs)

    @torch.inference_mode()
    def peer(size, images=batch):
        return torch.cat(
            [theirs(prepare(images[i : i + size])) for i in range(0, len(images), size)]
        )

    photos = np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in paths[:16]])
    gap = np.abs(ours.predict_logits(photos) - peer(8, photos).numpy()).max()
    contenders = {f"PyTorch, batch {n}": lambda n=n: peer(n) for n in (4, 16)}
    exported, plain = in_onnx_runtime(ours, 224), copy(ours).set_params(device="numpy")
    contenders["ONNX Runtime, batch 4"] = lambda: exported(batch, 4)
    contenders["NumPy alone"] = lambda: plain.predict_logits(batch)
    seconds = race({"skvision": lambda: ours.predict_logits(batch), **contenders}, 2)
    report(name, seconds, len(batch))
    hits = np.argsort(-ours.predict_logits(paths), axis=1)[:, :5] == truth[:, None]
    print(
        f"{name}: logits within {gap:.1e}, top-1 {hits[:, 0].mean():.1%}, top-5 "
        f"{hits.any(1).mean():.1%}"
    )


describe_machine()
compile_kernels()
for model in sys.argv[2:] or ["resnet18", "resnet50"]:
    compare(model)
