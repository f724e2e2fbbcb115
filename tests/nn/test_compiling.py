"""When the kernels are compiled, and how they are kept."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from skvision import CNNClassifier, nn
from skvision._runtime.clock import deadline
from skvision.nn._backends import choice
from skvision.nn._backends.choice import Job
from skvision.nn._backends.compiled import backend, cache

SMALL, MIDDLING, LONG = (Job(10**8, 0, samples) for samples in (10, 1000, 100_000))


@pytest.fixture
def chosen(monkeypatch):
    """Whether a job gets the kernels, with or without their having been compiled before."""
    monkeypatch.setattr(cache, "load_kernels", lambda: None)
    monkeypatch.setattr(choice, "_kernels_win", lambda *processor: True)
    monkeypatch.setattr(choice, "_has_kernels", choice._has_kernels.__wrapped__)

    def is_chosen(job, compiled, device="cpu"):
        monkeypatch.setattr(cache, "is_compiled", lambda: compiled)
        return isinstance(nn.backend_for(device, job), backend.NumbaBackend)

    return is_chosen


def test_only_a_long_prediction_waits_for_the_compiler(chosen):
    assert [chosen(job, False) for job in (SMALL, MIDDLING, LONG)] == [False, False, True]
    assert [chosen(job, True) for job in (SMALL, MIDDLING, LONG)] == [False, True, True]
    assert not chosen(LONG, True, "numpy")


@pytest.mark.parametrize("compiled", [False, True])
def test_training_takes_one_backend_whatever_was_compiled_before(chosen, compiled):
    assert not chosen(SMALL._replace(epochs=10), compiled)
    assert chosen(SMALL._replace(epochs=1000), compiled)
    assert chosen(MIDDLING._replace(epochs=1), compiled)
    assert not chosen(SMALL._replace(samples=0, epochs=1000), compiled)


def test_nothing_is_compiled_close_to_a_deadline(chosen):
    with deadline(time.time() + 10):
        assert [chosen(LONG, compiled) for compiled in (False, True)] == [False, True]
    with deadline(time.time() + 60):
        assert chosen(LONG, False)


def test_the_default_network_on_the_digits_is_a_small_job(chosen):
    model = CNNClassifier(max_iter=1).fit(np.zeros((4, 8, 8)), [0, 1, 0, 1])
    network = nn.Network(model.layers_, model.params_, model.state_, model.input_shape_)
    assert not chosen(network.job(1797, 40), True)
    assert chosen(network.job(10**6, 40), True)
    assert not chosen(network.astype(float).job(10**6, 40), True)


def test_without_a_working_numba_it_is_numpy(chosen, monkeypatch, notes):
    monkeypatch.setitem(sys.modules, "numba", None)
    assert not chosen(LONG, True)
    monkeypatch.setattr(choice, "find_spec", lambda name: True)
    assert not chosen(LONG, True)
    assert "Numba cannot be imported" in notes()


def test_where_executable_memory_is_forbidden_it_is_numpy(chosen, monkeypatch, tmp_path, notes):
    (tmp_path / "numba.py").write_text("raise OSError('cannot allocate executable memory')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "numba")
    assert not chosen(LONG, True)
    assert "executable memory" in notes()


@pytest.mark.skipif(sys.platform == "win32", reason="Every user has a folder there.")
def test_without_a_home_it_is_numpy_unless_a_folder_is_named(chosen, monkeypatch, tmp_path, notes):
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", lambda uid: {}[uid])
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    assert not chosen(LONG, True)
    assert "NUMBA_CACHE_DIR" in notes()
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert chosen(LONG, True)


@pytest.mark.parametrize(
    ("system", "machine", "features", "expected"),
    [
        ("Linux", "x86_64", "+avx +avx2 +fma", True),
        ("Windows", "AMD64", "+avx +avx2 +fma", True),
        ("Linux", "x86_64", "+avx -fma +fma4", False),
        ("Linux", "x86_64", "-avx +fma", False),  # Numba has turned AVX off
        ("Darwin", "x86_64", "+sse4.2", False),  # under Rosetta
        ("Darwin", "arm64", "+neon", False),
        ("Linux", "aarch64", "+neon", True),
        ("Linux", "riscv64", "", False),
    ],
)
def test_the_kernels_run_only_where_they_win(system, machine, features, expected):
    assert choice._kernels_win(system, machine, features.split()) == expected


# One small kernel stands for all.
SCRIPT = """
import numpy as np
from skvision.nn._backends.compiled import cache, optimizers
cache.load_kernels()
weight = np.ones(3, np.float32)
optimizers.step(weight, weight.copy(), 0 * weight, 0 * weight, np.float32([0, 0.25, 0, 0, 0, 0]))
print(weight[0], len(optimizers.step.stats.cache_hits))
"""


def start(folder, before=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-c", before + SCRIPT]
    return subprocess.Popen(command, env=environment, text=True, **pipes)


@pytest.mark.slow
def test_of_parallel_first_runs_one_compiles_and_damage_is_mended(tmp_path):
    runs = [start(tmp_path) for _ in range(2)]
    (compiled, line), loaded = sorted(run.communicate() for run in runs)
    assert (compiled, loaded) == ("0.75 0\n", ("0.75 1\n", ""))
    assert line.startswith("Compiling") and line.count("\n") == 1
    for file in tmp_path.rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:100])
    output, line = start(tmp_path).communicate()
    assert output == "0.75 0\n" and "damaged" in line and line.count("\n") == 1
    assert start(tmp_path).communicate() == ("0.75 1\n", "")


@pytest.mark.slow
def test_kernels_run_where_they_cannot_be_kept(tmp_path):
    (tmp_path / "file").touch()  # no folder can be made below it, even by root
    output, line = start(tmp_path / "file").communicate()
    assert output == "0.75 0\n" and "NUMBA_CACHE_DIR" in line and line.count("\n") == 1


# As filelock does on the file systems of many clusters.
WITHOUT_LOCKS = """
import filelock
def refuse(*args, **kwargs):
    raise NotImplementedError("FileSystem does not appear to support flock")
filelock.FileLock.acquire = refuse
"""


@pytest.mark.slow
def test_kernels_run_where_files_cannot_be_locked(tmp_path):
    output, lines = start(tmp_path, WITHOUT_LOCKS).communicate()
    assert output == "0.75 0\n" and "flock" in lines and "NUMBA_CACHE_DIR" in lines


# Ctrl-C comes while the first kernel's machine code is written, and then the user tries again.
INTERRUPTED = """
import signal, threading
from numba.core.codegen import JITCodeLibrary
written, pressed = JITCodeLibrary._object_compiled_hook.__func__, []
def hook(cls, module, code):
    if module.name == "step" and not pressed:
        pressed.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))
    written(cls, module, code)
JITCodeLibrary._object_compiled_hook = classmethod(hook)
signal.signal(signal.SIGINT, signal.default_int_handler)
from skvision.nn._backends.compiled import cache, optimizers
try:
    cache.load_kernels()
except KeyboardInterrupt:
    print("interrupted", cache.is_compiled())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="It has no pthread_kill.")
def test_ctrl_c_ends_compiling_and_loses_no_kernel(tmp_path):
    assert start(tmp_path, INTERRUPTED).communicate()[0] == "interrupted False\n0.75 0\n"
    assert start(tmp_path).communicate() == ("0.75 1\n", "")
