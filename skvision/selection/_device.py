"""Whether models can run on a device."""

from skvision._runtime.pipelines import estimators_in, inherits_parameter
from skvision._runtime.types import Device
from skvision.backbones import check_provider, is_graph
from skvision.nn import backend_for


def check_device(models: object, device: Device) -> None:
    """Raise unless a model, or a list of them, can run there. An ONNX network needs no CuPy."""
    users = [it for it in estimators_in(models) if inherits_parameter(it, "device")]
    graphs = [it for it in users if is_graph(getattr(it, "model", None))]
    if graphs:
        check_provider(device)
    if not graphs or graphs != users:
        backend_for(device)
