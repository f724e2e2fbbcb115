"""Time and memory on many files and on large ones: python benchmarks/scale.py SCRATCH_FOLDER.

It makes its own files, as hard links to a few. Each measurement runs in a new process.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import describe_machine, peak_megabytes, timed
from PIL import Image
from sklearn.datasets import load_sample_images

from skvision import BagOfVisualWords, CNNClassifier, make_recipe
from skvision.datasets import load_image_folder

JOBS = {
    "list": lambda X, y: None,
    "cnn, 10 MB cache": lambda X, y: (
        CNNClassifier(width=8, max_iter=1, cache_size=10).fit(X, y).predict(X)
    ),
    "100 words": lambda X, y: BagOfVisualWords(n_words=100, pyramid_levels=0).fit_transform(X),
    "bovw": lambda X, y: make_recipe("bovw").fit(X, y).predict(X),
    "cnn": lambda X, y: make_recipe("cnn").fit(X, y).predict(X),
}


def make(root, count, classes, size):
    photos = load_sample_images().images
    for label in range(classes) if not root.exists() else ():
        folder = root / f"n{label:08}"
        folder.mkdir(parents=True)
        first = folder / f"{folder.name}_0.JPEG"
        Image.fromarray(np.roll(photos[label % 2], label, 1)).resize(size).save(first)
        for number in range(1, count // classes):
            os.link(first, folder / f"{folder.name}_{number}.JPEG")
    return root


def measure(folder, job):
    before = peak_megabytes()
    listing, (X, y) = timed(lambda: load_image_folder(folder, return_X_y=True))
    seconds = listing + timed(JOBS[job], X, y)[0]
    print(
        f"{Path(folder).name}, {job}: {seconds:.1f} s, peak {peak_megabytes():.0f} MB "
        f"({before:.0f} after imports)"
    )


if len(sys.argv) > 2:
    measure(*sys.argv[1:])
else:
    describe_machine()
    for name, layout, jobs in [
        ("1,300,000 files", (1_300_000, 1000, (8, 8)), ["list"]),
        ("10,000 files", (10_000, 10, (24, 24)), ["cnn, 10 MB cache", "100 words"]),
        ("100,000 files", (100_000, 10, (24, 24)), ["cnn, 10 MB cache", "100 words"]),
        ("200 photos of 12 megapixels", (200, 4, (4000, 3000)), ["bovw", "cnn"]),
    ]:
        folder = make(Path(sys.argv[1], name), *layout)
        for job in jobs:
            subprocess.run([sys.executable, __file__, folder, job], check=True)
