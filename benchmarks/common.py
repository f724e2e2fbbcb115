"""Timing and data for the benchmarks."""

import platform
import resource
import statistics
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
from threadpoolctl import threadpool_info


def compile_kernels():
    """Compile now, so that no timed job waits for that or goes without."""
    from skvision.nn import feature_kernels
    from skvision.nn._backends.compiled import backend, cache  # noqa: F401

    cache.load_kernels()
    feature_kernels()


def describe_machine():
    kernels = {info.get("architecture") for info in threadpool_info()} - {None}
    print(f"{joblib.cpu_count()} cores, {platform.machine()}, BLAS kernels {sorted(kernels)}")


def timed(function, *arguments):
    """Return the seconds that a call took, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def race(contenders, rounds=3):
    """Run the contenders in turn, once to warm up and then `rounds` times: median seconds."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, function in contenders.items():
            time.sleep(0.3)  # the last contender's idle threads spin for a while
            seconds[name].append(timed(function)[0])
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def report(title, seconds, items=None):
    """Print each contender's time, and how many times as fast the first is."""
    ours = next(iter(seconds.values()))
    cells = [
        f"{name} {f'{items / value:,.0f}/s' if items else f'{value:.3g} s'}"
        + (f" ({value / ours:.2f}x)" if index else "")
        for index, (name, value) in enumerate(seconds.items())
    ]
    print(f"{title}: {', '.join(cells)}", flush=True)


def peak_megabytes():
    """The peak resident memory of this process (Linux)."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def load_split(folder):
    """Return (X, y) for training and testing, as uint8 arrays, from IDX files or image folders."""
    from skvision import datasets
    from skvision.images import read_image

    if not (Path(folder) / "train").is_dir():
        return [datasets.load_mnist(folder, subset=s, return_X_y=True) for s in ("train", "test")]
    parts = []
    for subset in ("train", "test"):
        paths, y = datasets.load_image_folder(Path(folder) / subset, return_X_y=True)
        X = np.empty((len(paths), *read_image(paths[0]).shape), np.uint8)
        for index, path in enumerate(paths):
            X[index] = read_image(path)
        parts.append((X, y))
    return parts


def in_onnx_runtime(model, size):
    """Export a fitted model. Return a function of uint8 images and a batch size that runs it."""
    import onnxruntime

    from skvision import export_onnx

    with tempfile.TemporaryDirectory() as folder:
        export_onnx(model, Path(folder, "model.onnx"), size)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = joblib.cpu_count()
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)

    def run(images, batch_size):
        starts = range(0, len(images), batch_size)
        return [session.run(None, {"images": images[i : i + batch_size]}) for i in starts]

    return run
