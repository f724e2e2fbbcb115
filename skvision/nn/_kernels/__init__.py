"""How the layers' arithmetic is done fast. `cpu` and `cuda` offer the same functions."""

import warnings
from typing import Any

from skvision._runtime.extras import require
from skvision._runtime.validation import check_choice


def kernels_for(device: str) -> Any:
    """Return the kernel module of a device, or say why it cannot be used."""
    check_choice("device", device, ("cpu", "cuda"))
    if device == "cpu":
        from skvision.nn._kernels import cpu

        return cpu
    try:
        cupy = require("cupy", "cuda13", "device='cuda'")
    except ImportError as error:
        raise ImportError(f"{error} (or '.[cuda12]' for CUDA 12)") from error
    if not cupy.cuda.is_available():
        raise RuntimeError(
            "device='cuda' found no GPU. Install NVIDIA's driver and the CuPy build that matches "
            "its CUDA version, or use device='cpu'."
        )
    from skvision.nn._kernels import cuda

    return cuda


def usable_device(device: str) -> str:
    """The device on which a fitted model predicts: the CPU, with a warning, if its GPU is gone."""
    try:
        kernels_for(device)
    except (ImportError, RuntimeError):
        warnings.warn(
            "This model has device='cuda', but there is no CuPy or no GPU here, so it predicts on "
            "the CPU. set_params(device='cpu') ends this warning.",
            stacklevel=2,
        )
        return "cpu"
    return device
