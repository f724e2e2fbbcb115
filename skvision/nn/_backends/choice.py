"""Choosing a backend: by the device, and by whether a job is worth the compiled kernels."""

import platform
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import NamedTuple, get_args

from skvision._runtime.clock import OutOfTime, check_deadline, seconds_left, untimed
from skvision._runtime.extras import require
from skvision._runtime.messages import note
from skvision._runtime.types import Device
from skvision._runtime.validation import check_choice
from skvision.nn._backends.numpy_backend import NumpyBackend
from skvision.nn._backends.protocol import Backend

# The smallest jobs that are worth loading or compiling the kernels, in seconds of NumPy on a core.
_WORTH_LOADING = 1.0
_WORTH_COMPILING = 15.0
_COMPILE_TIME, _FEATURES_COMPILE_TIME = 15.0, 10.0  # seconds; compiling cannot be interrupted


class Job(NamedTuple):
    """How much work a network is about to do. It is counted, not timed, so it never varies."""

    macs: int  # the multiply-accumulates for one sample
    values: int  # the entries of all activations of one sample
    samples: int  # 0 if the kernels cannot run this job
    epochs: int = 0  # 0 for a prediction

    def seconds_per_pass(self) -> float:
        """Estimate NumPy's time on one core for an epoch, or for the prediction."""
        return self.samples * (self.macs / 5e10 + self.values / 1e9) * (3 if self.epochs else 1)


def _kernels_win(system: str, machine: str, features: list[str]) -> bool:
    """Whether the kernels beat NumPy on a processor. Timing them would make runs differ."""
    if machine.lower() in ("x86_64", "amd64"):  # without FMA they take 3 to 5 times as long
        return "+avx" in features and "+fma" in features
    # On Apple silicon, NumPy's products run on a matrix unit that the kernels cannot use.
    return machine.lower() in ("aarch64", "arm64") and system != "Darwin"


@cache
def _has_kernels() -> bool:
    """Whether the kernels are installed, can run, and are worth it on this processor."""
    if not all(map(find_spec, ("numba", "filelock", "platformdirs"))):
        return False
    try:
        import numba
    except (ImportError, OSError) as error:  # the latter where executable memory is forbidden
        note(f"Using NumPy without the compiled kernels, because Numba cannot be imported: {error}")
        return False
    from skvision.nn._backends.compiled.jit import cpu_features

    if numba.config.DISABLE_JIT:
        return False
    if not _kernels_win(platform.system(), platform.machine(), cpu_features()):
        return False
    if not numba.config.CACHE_DIR and not _has_home():
        note(
            "Using NumPy without the compiled kernels, because there is no home folder in which to "
            "cache them. Set NUMBA_CACHE_DIR to a writable folder."
        )
        return False
    return True


def _has_home() -> bool:
    from platformdirs import user_cache_path

    try:
        return user_cache_path().is_absolute()  # older versions answer "~/.cache"
    except RuntimeError:
        return False


def cpu_backend(job: Job) -> NumpyBackend:
    """The fastest CPU backend for a job, counting the time to compile it.

    Training amplifies rounding errors, so its backend must not depend on what was compiled before,
    or a seeded fit would not repeat. It raises `OutOfTime` if there is no time left to compile.
    """
    one_pass = job.seconds_per_pass()
    is_long = one_pass * max(job.epochs, 1) > _WORTH_COMPILING
    if not (is_long or one_pass > _WORTH_LOADING) or not _has_kernels():
        return NumpyBackend()
    from skvision.nn._backends.compiled.backend import NumbaBackend
    from skvision.nn._backends.compiled.cache import is_compiled, load_kernels

    if not is_compiled():
        has_time = seconds_left() > _COMPILE_TIME
        if job.epochs and not has_time:
            raise OutOfTime
        if not job.epochs and not (is_long and has_time):
            return NumpyBackend()
    with untimed():
        load_kernels()
    return NumbaBackend()


def feature_kernels() -> ModuleType | None:
    """Load the package of kernels for handcrafted features. Return None if they cannot run here.

    They round differently from NumPy, so callers must choose them by the size of one image alone,
    and not by what was compiled before. With no time left to compile, this raises `OutOfTime`.
    """
    return _loaded_features() if _has_kernels() else None


@cache
def _loaded_features() -> ModuleType:
    from skvision.nn._backends.compiled import features
    from skvision.nn._backends.compiled.cache import is_compiled, load_kernels

    if not is_compiled("features"):
        check_deadline(_FEATURES_COMPILE_TIME)
    with untimed():
        load_kernels("features")
    return features


def backend_for(device: Device, job: Job | None = None) -> Backend:
    """Return a device's best backend for a job, or raise if the device cannot be used."""
    check_choice("device", device, get_args(Device))
    if device != "cuda":
        return cpu_backend(job) if device == "cpu" and job else NumpyBackend()
    try:
        cupy = require("cupy", "cuda13", "device='cuda'")
    except ImportError as error:
        raise ImportError(f"{error} (or '.[cuda12]' for CUDA 12)") from error
    if not cupy.cuda.is_available():
        raise RuntimeError(
            "device='cuda' found no GPU. Install NVIDIA's driver and the CuPy build that matches "
            "its CUDA version, or use device='cpu'."
        )
    try:  # `is_available` only counts GPUs. These need the compiler and cuBLAS.
        float((cupy.ones((2, 2)) @ cupy.ones((2, 2))).sum())
    except Exception as error:  # each missing library raises an error of its own
        raise RuntimeError(
            f"device='cuda' found a GPU, but CuPy cannot compute on it: {error}. Install the extra "
            "'cuda13' or 'cuda12', whichever the driver supports, to get the CUDA libraries."
        ) from error
    from skvision.nn._backends.cupy_backend import CupyBackend

    return CupyBackend()


def usable_backend(device: Device, job: Job | None = None) -> Backend:
    """The backend on which a fitted model predicts: the CPU, with a note, if there is no GPU."""
    if device != "cuda":
        return backend_for(device, job)
    try:
        return backend_for(device)
    except (ImportError, RuntimeError):
        note(
            "This model has device='cuda', but there is no CuPy or no GPU here, so it predicts on "
            "the CPU. Call set_params(device='cpu') to silence this note."
        )
        return backend_for("cpu", job)
