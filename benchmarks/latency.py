"""The time to label one image with each recipe, in skvision and in ONNX Runtime.

python benchmarks/latency.py DATA [--label-pattern RE] [--train 30] [--models A,B]

"Warm" is the median call on decoded pixels, in a process that has the model loaded. "New process"
is all of `skvision predict`, against a script that opens the ONNX file and the image. The models
are trained briefly and on few images, which changes their weights and not their size.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from agreement import add_data_arguments, split, trained
from common import describe_machine, timed
from PIL import Image

import skvision as sv
from skvision.images import read_image
from skvision.recipes import set_everywhere

SCRIPT = """
import sys, numpy, onnxruntime, PIL.Image
session = onnxruntime.InferenceSession(sys.argv[1])
images = numpy.atleast_3d(PIL.Image.open(sys.argv[2]))[None]
print(session.run(None, {"images": images})[0].argmax())
"""


def warm(function):
    """The median of some calls, after the last contender's threads have gone to sleep."""
    time.sleep(0.3)
    function()
    return statistics.median(timed(function)[0] for _ in range(9))


def new_process(*arguments):
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return timed(run)[0]


def measure(model, pixels, folder):
    """Seconds: warm and in a new process, each in skvision and in ONNX Runtime."""
    saved, exported, image = (folder / name for name in ("m.skv", "m.onnx", "image.png"))
    images = np.atleast_3d(pixels)[None]
    Image.fromarray(pixels).save(image)
    sv.save(model, saved)
    sv.export_onnx(model, exported, images.shape[1:3], channels=images.shape[3], check=images)
    session = onnxruntime.InferenceSession(exported)
    return (
        warm(lambda: model.predict_proba(images)),
        warm(lambda: session.run(None, {"images": images})),
        new_process("-m", "skvision", "predict", saved, image),
        new_process("-c", SCRIPT, exported, image),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_arguments(parser, 30)
    options = parser.parse_args()
    X, y, X_test = split(options)
    pixels = read_image(X_test[0])
    describe_machine()
    print(f"An image of shape {pixels.shape}; ONNX Runtime {onnxruntime.__version__}")
    new_process("-c", "import skvision.cli._predict, skops.io, onnxruntime")  # fills disk caches
    print("| recipe | warm: skvision | ONNX | ratio | new process: skvision | ONNX | ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models.split(","):
            recipe = set_everywhere(sv.make_recipe(name), "max_descriptors", 5000)
            model = trained(name, recipe, X, y, epochs=1)
            ours, theirs, start, their_start = measure(model, pixels, Path(folder))
            print(
                f"| {name} | {1000 * ours:.3g} ms | {1000 * theirs:.3g} ms | {ours / theirs:.1f} "
                f"| {start:.1f} s | {their_start:.2f} s | {start / their_start:.0f} |",
                flush=True,
            )
