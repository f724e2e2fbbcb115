"""DINOv2 against PyTorch with `transformers`: python benchmarks/dinov2.py PHOTOS [MODEL ...]."""

import sys
from copy import copy
from pathlib import Path

import numpy as np
import torch
from common import compile_kernels, describe_machine, in_onnx_runtime, race, report
from PIL import Image
from transformers import AutoModel

from skvision import PretrainedFeatures
from skvision.backbones import BACKBONES

paths = sorted(Path(sys.argv[1]).glob("*.JPEG"))[:48]
photos = np.stack([Image.open(path).convert("RGB").resize((224, 224)) for path in paths])
mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def compare(name):
    ours, backbone = PretrainedFeatures(name).fit(photos), BACKBONES[name]
    theirs = AutoModel.from_pretrained(backbone.repository, revision=backbone.revision).eval()

    @torch.inference_mode()
    def peer(size):
        pixels = (torch.from_numpy(photos).permute(0, 3, 1, 2) / 255 - mean) / deviation
        tokens = torch.cat([theirs(batch).last_hidden_state for batch in pixels.split(size)])
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    cosines = torch.cosine_similarity(torch.from_numpy(ours.transform(photos)), peer(8))
    print(f"{name}: the least cosine of {len(photos)} photos is {cosines.min():.6f}")
    contenders = {f"PyTorch, batch {n}": lambda n=n: peer(n) for n in (2, 8)}
    exported, plain = in_onnx_runtime(ours, 224), copy(ours).set_params(device="numpy")
    contenders["ONNX Runtime, batch 2"] = lambda: exported(photos, 2)
    contenders["NumPy alone"] = lambda: plain.transform(photos)
    report(name, race({"skvision": lambda: ours.transform(photos), **contenders}, 2), len(photos))


describe_machine()
compile_kernels()
for model in sys.argv[2:] or ["dinov2-small"]:
    compare(model)
