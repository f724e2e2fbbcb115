"""Converted timm networks against PyTorch, from files: python benchmarks/onnx_speed.py FOLDER.

Further arguments are networks' names. PyTorch runs channels-last, and its images are read by as
many threads as skvision uses. With OMP_NUM_THREADS=1, both are timed in CPU seconds.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from common import describe_machine, race, report
from PIL import Image

from skvision import PretrainedFeatures

NAMES = "timm/mobilenetv3_small_100.lamb_in1k", "timm/convnext_tiny.fb_in22k"
threads = torch.get_num_threads()
if threads == 1:
    time.perf_counter = time.process_time


def compare(name, paths):
    ours = PretrainedFeatures(name, n_jobs=threads).fit(paths)
    theirs = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    theirs, settings = theirs.to(memory_format=torch.channels_last), theirs.pretrained_cfg
    mean, std = (255 * np.array(settings[key], np.float32) for key in ("mean", "std"))

    def read(path):
        method = Image.Resampling[settings["interpolation"].upper()]
        picture = Image.open(path).convert("RGB").resize(settings["input_size"][:0:-1], method)
        return (np.asarray(picture) - mean) / std

    @torch.inference_mode()
    def peer(size):
        with ThreadPoolExecutor(threads) as pool:
            parts = (paths[start : start + size] for start in range(0, len(paths), size))
            batches = (torch.from_numpy(np.stack(list(pool.map(read, it)))) for it in parts)
            return torch.cat([theirs(it.permute(0, 3, 1, 2)) for it in batches]).numpy()

    contenders = {f"PyTorch, batch {size}": lambda size=size: peer(size) for size in (4, 16)}
    report(name, race({"skvision": lambda: ours.transform(paths)} | contenders), len(paths))


describe_machine()
for name in sys.argv[2:] or NAMES:
    compare(name, sorted(Path(sys.argv[1]).rglob("*.jpg"))[:256])
