"""Speed and scores against another version of skvision. OTHER is a checkout of that version.

python benchmarks/versions.py speed OTHER PHOTOS [--work compare,words,fit]
python benchmarks/versions.py scores OTHER DATA ... [--models bovw,fisher] [--per-class 15]

Each run is a new process with an empty cache. Memory is the peak of all its processes together,
with shared pages counted once.
"""

import argparse
import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from common import describe_machine

HERE = Path(__file__).resolve().parents[1]
ONE_FIT = """
import sys, time
import numpy as np
from skvision import make_recipe
from skvision.datasets import load_image_folder
X, y = load_image_folder(sys.argv[1], return_X_y=True)
test = np.arange(len(y)) % 5 == 0
start = time.perf_counter()
make_recipe("bovw").fit(X[~test], y[~test]).predict(X[test])
print("seconds", time.perf_counter() - start)
"""
# So that neither version downloads or compiles while it is timed.
WARM_UP = """
import sys
import numpy as np
from skvision import make_recipe
sys.path.append(sys.argv[1])
from common import compile_kernels
compile_kernels()
X = np.random.default_rng(0).integers(256, size=(6, 96, 96, 3), dtype="uint8")
for name in "dinov2", "pretrained", "fisher":
    make_recipe(name).fit(X, [0, 1] * 3)
"""
COMPARE = ["-m", "skvision", "compare"]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    lines: list  # each line of the output, after the seconds at which it came


def memory_of(process):
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            total += member.memory_full_info().pss
    return total / 1e6


def run(version, arguments, verbose=False):
    with tempfile.TemporaryDirectory() as folder:
        settings = {"PYTHONPATH": str(version), "SKVISION_CACHE": folder, "PYTHONUNBUFFERED": "1"}
        start, lines, peak = time.perf_counter(), [], 0
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=folder,
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

        def read():
            for line in process.stdout:
                lines.append((time.perf_counter() - start, line.rstrip()))
                if verbose:
                    print("{:6.1f} {}".format(*lines[-1]), flush=True)

        reader = threading.Thread(target=read)
        reader.start()
        while reader.is_alive():
            peak = max(peak, memory_of(process))
            reader.join(1)
        if process.wait():
            raise RuntimeError("\n".join(line for _, line in lines))
        return Run(time.perf_counter() - start, peak, lines)


def first_score(lines, recipe):
    """The seconds after which the recipe's score was first printed."""
    return next(at for at, line in lines if re.search(rf"(^|\s){recipe} done, with", line))


def speed(options):
    photos = options.photos.resolve()
    work = {
        "fit": ["-c", ONE_FIT, photos],
        "words": [*COMPARE, photos, "--models", "bovw,fisher"],
        "compare": [*COMPARE, photos],
    }
    for version in HERE, options.other.resolve():
        run(version, ["-c", WARM_UP, version / "benchmarks"])
    for name in options.work.split(","):
        ours, theirs = (
            run(it, work[name], options.verbose) for it in (HERE, options.other.resolve())
        )
        if name == "fit":  # without the imports
            ours, theirs = (
                it._replace(seconds=float(it.lines[-1][1].split()[1])) for it in (ours, theirs)
            )
        print(
            f"{name}: {ours.seconds:.1f} s and {ours.megabytes:,.0f} MB against "
            f"{theirs.seconds:.1f} s and {theirs.megabytes:,.0f} MB "
            f"({theirs.seconds / ours.seconds:.2f}x, {ours.megabytes / theirs.megabytes:.2f} of "
            "the memory)",
            flush=True,
        )
        if name == "compare":
            both = max(first_score(ours.lines, recipe) for recipe in ("bovw", "dinov2"))
            print(f"bovw and dinov2: {both:.1f} s, {both / theirs.seconds:.3f} of the other's time")


def scores(options):
    flags = ["--models", options.models, "--max-per-class", options.per_class, "--cv", options.cv]
    found = {}
    for data in options.data:
        for version in HERE, options.other.resolve():
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder) / "result.json"
                run(version, [*COMPARE, data.resolve(), *flags, "--json", file])
                for name, model in json.loads(file.read_text())["models"].items():
                    score = 100 * model["scores"]["balanced_accuracy"]
                    found.setdefault(name, {}).setdefault(version, []).append(score)
        for name, (ours, theirs) in ((name, it.values()) for name, it in found.items()):
            print(f"{data}, {name}: {ours[-1]:.1f} against {theirs[-1]:.1f}", flush=True)
    for name, (ours, theirs) in ((name, it.values()) for name, it in found.items()):
        print(f"mean, {name}: {np.mean(ours):.2f} against {np.mean(theirs):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    timing, scoring = commands.add_parser("speed"), commands.add_parser("scores")
    for command, function in (timing, speed), (scoring, scores):
        command.set_defaults(run=function)
        command.add_argument("other", type=Path)
    timing.add_argument("photos", type=Path)
    timing.add_argument("--work", default="fit,words,compare")
    timing.add_argument("--verbose", action="store_true", help="print what the runs print")
    scoring.add_argument("data", type=Path, nargs="+")
    scoring.add_argument("--models", default="bovw,fisher,mlp")
    scoring.add_argument("--per-class", type=int, default=15)
    scoring.add_argument("--cv", type=int, default=2)
    arguments = parser.parse_args()
    describe_machine()
    arguments.run(arguments)
