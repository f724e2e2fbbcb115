"""How long plain `skvision compare` keeps a user waiting, with an empty cache.

    python benchmarks/wait.py DATA --against CHECKOUT

Each checkout first runs a tiny comparison, so that neither downloads nor compiles while it is
timed. The memory is the peak of the resident sizes of the command and its workers, added up.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from common import describe_machine

WARM_UP = (
    "from common import compile_kernels; compile_kernels(); import numpy, skvision; "
    "X = numpy.random.default_rng(0).integers(256, size=(6, 96, 96, 3), dtype='uint8'); "
    "[skvision.make_recipe(it).fit(X, [0, 1] * 3) for it in ('dinov2', 'pretrained', 'fisher')]"
)


def watch_memory(process, sizes):
    while process.poll() is None:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
            sizes.append(sum(member.memory_info().rss for member in family))
        time.sleep(0.25)


def measure(checkout, data, flags):
    """The seconds in all, those until bovw and dinov2 both have a score, and the peak in MB."""
    paths = os.pathsep.join([str(checkout), str(Path(__file__).resolve().parent)])
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": paths}}
        subprocess.run([sys.executable, "-c", WARM_UP], check=True, **options)
        command = [sys.executable, "-m", "skvision", "compare", data, "--cache", "cache", *flags]
        start, scored, sizes = time.perf_counter(), {}, [0]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
            threading.Thread(target=watch_memory, args=(process, sizes)).start()
            for line in process.stderr:
                print(f"{time.perf_counter() - start:6.1f} s  {line}", end="", flush=True)
                if found := re.search(r"(\S+) done, with", line):
                    scored[found[1]] = time.perf_counter() - start
        if process.returncode:
            sys.exit(process.returncode)
        answered = max(scored.get(name, math.inf) for name in ("bovw", "dinov2"))
        return time.perf_counter() - start, answered, max(sizes) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--against", type=Path, help="a checkout of another version")
    options, flags = parser.parse_known_args()  # any other flags go to the command
    describe_machine()
    data = str(options.data.resolve())
    whole, answered, memory = measure(Path(__file__).resolve().parents[1], data, flags)
    print(f"{whole:.0f} s; bovw and dinov2 after {answered:.0f} s; {memory:,.0f} MB")
    if options.against:
        before, _, memory_before = measure(options.against.resolve(), data, flags)
        print(f"the other version: {before:.0f} s; {memory_before:,.0f} MB")
        print(
            f"of its time: {whole / before:.2f} in all, {answered / before:.2f} until bovw and "
            f"dinov2; of its memory: {memory / memory_before:.2f}"
        )


if __name__ == "__main__":
    main()
