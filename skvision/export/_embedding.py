"""Adding a frozen network to the graph: as our own layers, or as an ONNX graph made elsewhere."""

import numpy as np
from onnx import ModelProto, helper, inliner, version_converter

from skvision._runtime.types import Shape
from skvision.backbones import checked_graph, messages_in
from skvision.export._graph import Tensor, one_by_one
from skvision.export._layers import run_pretrained


def _in_common_opsets(model: ModelProto, opsets: dict[str, int]) -> ModelProto:
    """Bring a model and the file to the same opset: the later of the two."""
    model = inliner.inline_local_functions(model) if model.functions else model
    used = {getattr(part, "domain", "") for part in messages_in(model.graph)}
    for opset in model.opset_import:
        domain = "" if opset.domain == "ai.onnx" else opset.domain
        if domain in used:
            opsets[domain] = max(opsets.get(domain, 0), opset.version)
        if not domain:
            version = opset.version
    if version == opsets[""]:
        return model
    try:
        return version_converter.convert_version(model, opsets[""])
    except Exception as error:  # the converter's errors share no base class
        raise ValueError(
            f"Cannot export this network: its operators cannot be converted from opset {version}. "
            f"Export the network itself with opset {opsets['']}, and train on that file. {error}"
        ) from error


def _rename(model: ModelProto, prefix: str) -> None:
    """Put a prefix before the name of each node and value, in inner graphs too."""
    for part in messages_in(model.graph):
        kind = part.DESCRIPTOR.name
        if kind in ("NodeProto", "ValueInfoProto", "TensorProto") and part.name:
            part.name = prefix + part.name
        if kind == "NodeProto":
            for names in part.input, part.output:
                names[:] = [name and prefix + name for name in names]  # "" omits an operand


class GraphTracer:
    """The `Tracer` through which an `Extractor` adds its network to the graph."""

    __call__ = staticmethod(run_pretrained)
    one_by_one = staticmethod(one_by_one)

    @staticmethod
    def add_graph(content: bytes, name: str, x: Tensor, shapes: dict[str, Shape]) -> list[Tensor]:
        """Give `x` to a graph's input of this name, and return the outputs of these shapes."""
        graph, prefix = x.graph, f"network{next(x.graph.numbers)}/"
        model = _in_common_opsets(checked_graph(content), graph.opsets)
        _rename(model, prefix)
        graph.nodes.append(helper.make_node("Identity", [x.name], [prefix + name]))
        graph.nodes += [
            helper.make_node("Constant", [], [it.values.name], sparse_value=it)
            for it in model.graph.sparse_initializer
        ]
        graph.nodes += model.graph.node
        graph.tensors |= {tensor.name: tensor for tensor in model.graph.initializer}
        types = {it.name: it.type.tensor_type.elem_type for it in model.graph.output}
        return [
            graph.input(key, np.dtype(helper.tensor_dtype_to_np_dtype(types[key])), shape)
            for key, shape in ((prefix + output, shape) for output, shape in shapes.items())
        ]
