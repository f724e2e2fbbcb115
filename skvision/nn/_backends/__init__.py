"""How the layers' arithmetic is done fast: the `Backend` protocol, and choosing one."""

import warnings
from typing import get_args

from skvision._runtime.extras import require
from skvision._runtime.types import Device
from skvision._runtime.validation import check_choice
from skvision.nn._backends.choice import Job, cpu_backend
from skvision.nn._backends.numpy_backend import NumpyBackend
from skvision.nn._backends.protocol import Backend


def backend_for(device: Device, job: Job | None = None) -> Backend:
    """Return a device's best backend for a job, or say why the device cannot be used."""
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
    from skvision.nn._backends.cupy_backend import CupyBackend

    return CupyBackend()


def usable_backend(device: Device, job: Job | None = None) -> Backend:
    """The backend on which a fitted model predicts: the CPU, with a warning, if its GPU is gone."""
    if device != "cuda":
        return backend_for(device, job)
    try:
        return backend_for(device)
    except (ImportError, RuntimeError):
        warnings.warn(
            "This model has device='cuda', but there is no CuPy or no GPU here, so it predicts on "
            "the CPU. set_params(device='cpu') ends this warning.",
            stacklevel=2,
        )
        return backend_for("cpu", job)
