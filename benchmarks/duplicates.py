"""How many altered copies `find_duplicates` joins, how many pictures it confuses, and its cost.

python benchmarks/duplicates.py recall PHOTOS [--photos 100]
python benchmarks/duplicates.py listed DATA
python benchmarks/duplicates.py groups DATA
python benchmarks/duplicates.py scaling PHOTOS [--sizes 2000 20000]
python benchmarks/duplicates.py candidates [--sizes 2000 20000]

PHOTOS is a folder, searched at any depth. For `recall` its photos must all be different pictures.
DATA is what `skvision check` takes.
"""

import argparse
import io
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from common import describe_machine, peak_megabytes, timed
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from skvision._runtime.parallel.threads import Team
from skvision.checking import hidden_groups
from skvision.checking._copies.candidates import nearest
from skvision.datasets import find_duplicates, load_splits


def reencoded(image, rng):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(20, 70)))
    return Image.open(file).convert("RGB")


def resized(image, rng):
    scale = rng.uniform(0.3, 1.5)
    return image.resize([round(side * scale) for side in image.size])


def stretched(image, rng):
    return image.resize((224, 224))


def cropped(image, rng):
    width, height = np.multiply(image.size, rng.uniform(0.6, 0.95, 2))
    left, top = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
    return image.crop((left, top, left + width, top + height))


def turned(image, rng):
    fill = str(rng.choice(["black", "black", "white", "gray"]))
    expand = bool(rng.integers(2))
    return image.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, expand, fillcolor=fill)


def mirrored(image, rng):
    return ImageOps.mirror(image) if rng.integers(2) else ImageOps.flip(image)


def brightened(image, rng):
    return ImageEnhance.Brightness(image).enhance(rng.choice([0.5, 0.7, 1.3, 1.6]))


def three_at_once(image, rng):
    for index in rng.permutation(len(SINGLE))[:3]:
        image = SINGLE[index](image, rng)
    return image


def retoned(image, rng):
    gamma, gain = rng.uniform(0.6, 1.6), rng.uniform(0.7, 1.4)
    return ImageEnhance.Contrast(image.point(lambda v: 255 * (v / 255) ** gamma)).enhance(gain)


def recoloured(image, rng):
    hsv = np.array(image.convert("HSV"))
    hsv[..., 0] += rng.integers(-25, 25, 1).astype(np.uint8)
    turned_hues = Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")
    return ImageEnhance.Color(turned_hues).enhance(rng.uniform(0.5, 1.5))


def noisy(image, rng):
    noise = rng.normal(0, rng.uniform(3, 12), np.shape(image))
    return Image.fromarray((image + noise).clip(0, 255).astype(np.uint8))


def refocused(image, rng):
    blur = ImageFilter.GaussianBlur(rng.uniform(0.5, 1.5))
    return image.filter(blur if rng.integers(2) else ImageFilter.UnsharpMask())


SINGLE = [reencoded, resized, stretched, cropped, turned, mirrored, brightened]
ALTERATIONS = [*SINGLE, three_at_once, retoned, recoloured, noisy, refocused]


def photos_in(folder):
    paths = sorted(p for p in Path(folder).rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    return [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]


def opened(path):
    image = Image.open(path).convert("RGB")
    image.thumbnail((500, 500))
    return image


def recall(options):
    """Search each kind of copy by itself, so that no copy is joined by way of another."""
    rng = np.random.default_rng(options.seed)
    photos = [opened(path) for path in photos_in(options.folder)[: options.photos]]
    count, shares, confused, seconds = len(photos), [], set(), 0.0
    for alter in ALTERATIONS:
        images = [np.asarray(image) for image in photos + [alter(photo, rng) for photo in photos]]
        start = time.process_time()
        groups = find_duplicates(images)
        seconds += time.process_time() - start
        shares.append(np.mean(groups[:count] == groups[count:]))
        wider = find_duplicates(images, look_alikes=True)
        pairs = np.argwhere(groups[:, None] == groups) % count
        confused |= {(first, second) for first, second in pairs.tolist() if first < second}
        demoted = np.sum((wider[:count] == wider[count:]) & (groups[:count] != groups[count:]))
        found = f"{shares[-1]:6.1%} of {count} pairs; {demoted} more taken for look-alikes"
        print(f"{alter.__name__:14} {found}", flush=True)
    print(f"{'all':14} {np.mean(shares):6.1%}; pairs of different photos joined: {len(confused)}")
    print(f"{1000 * seconds / (2 * count * len(ALTERATIONS)):.1f} ms of CPU an image")

    family = [three_at_once(photos[0], rng) for _ in range(50)]
    groups = find_duplicates(photos + family)
    print(f"Of 50 copies of one photo, {np.sum(groups[count:] == groups[0])} are in its group")


def listed(options):
    """Count the sets that a real data set's check calls copies, and those it calls look-alikes."""
    parts = load_splits(options.folder).values()
    X, y = (np.concatenate([part[key] for part in parts]) for key in ("data", "target"))
    for look_alikes in (True, False):
        groups = find_duplicates(X, look_alikes=look_alikes)
        sets = np.flatnonzero(np.bincount(groups) > 1)
        mixed = sum(len(set(y[groups == number])) > 1 for number in sets)
        count = np.isin(groups, sets).sum()
        print(
            f"{look_alikes=}: {count} of {len(y)} images in {len(sets)} sets, {mixed} of them mixed"
        )


def groups(options):
    """Say what the search for groups in the paths finds, and what it costs."""
    parts = load_splits(options.folder).values()
    X, y = (np.concatenate([part[key] for part in parts]) for key in ("data", "target"))
    start = time.process_time()
    print(hidden_groups(X, y) or "Silent.", f"({time.process_time() - start:.2f} s of CPU)")


def write_blends(photos, folder, count):
    """Write different pictures, each a blend of two photos; every tenth is a copy of the last."""
    rng = np.random.default_rng(0)
    photos = [opened(path).reduce(2) for path in photos[: min(count, 1000)]]
    paths, image = [str(Path(folder) / f"{index}.jpg") for index in range(count)], None
    for index, path in enumerate(paths):
        if index % 10 == 9:
            image = SINGLE[rng.integers(len(SINGLE))](image, rng)
        else:
            pair = [photos[number] for number in rng.choice(len(photos), 2, replace=False)]
            cuts = [
                cropped(photo, rng).resize((256, 192), Image.Resampling.BILINEAR) for photo in pair
            ]
            image = Image.blend(*cuts, 0.5)
        image.save(path, quality=90)
    return paths


def search(paths):
    start = time.process_time()
    seconds, groups = timed(find_duplicates, paths)
    cpu = 1000 * (time.process_time() - start) / len(paths)
    print(
        f"{len(paths):,} images: {seconds:.1f} s, {cpu:.1f} ms of CPU an image, "
        f"{peak_megabytes():,.0f} MB at the peak; {np.mean(groups[8::10] == groups[9::10]):.1%} "
        f"of the copies joined, largest group {np.bincount(groups).max()}",
        flush=True,
    )
    return seconds


def scaling(options):
    """Search files from start to end, each size in a fresh process."""
    with tempfile.TemporaryDirectory() as folder:
        paths = write_blends(photos_in(options.folder), folder, max(options.sizes))
        seconds = []
        for size in options.sizes:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds.append(process.submit(search, paths[: size - size % 10]).result())
    print(f"The time grew {seconds[-1] / seconds[0]:.1f}-fold")


def candidates(options):
    """Time the one step that grows with the square of the number of images."""
    for size in options.sizes:
        rows, start = np.arange(size), time.process_time()
        for length, count in [(100, 3), (1024, 6)]:  # of thumbnails, and of visual words
            vectors = np.random.default_rng(0).standard_normal((size, length), np.float32)
            with Team(None) as team:
                nearest(vectors, rows, rows, count, team)
        cpu = 1000 * (time.process_time() - start) / size
        print(f"{size:,} images: {cpu:.2f} ms of CPU an image, {peak_megabytes():,.0f} MB")


if __name__ == "__main__":
    runs = {run.__name__: run for run in (recall, listed, groups, scaling, candidates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2000, 20_000])
    options = parser.parse_args()
    describe_machine()
    runs[options.run](options)
