"""The program that `_conversion` runs: it writes a PyTorch network as network.onnx.

The input is "pixels", normalised RGB (N, 3, height, width). The outputs are "features" (N, D), and
up to three stages from early to late, "stage_1" and on. These are maps (N, C, rows, columns), or
tokens (N, 1 + rows * columns, C) if there is a class token. The metadata "skvision" is JSON
with the `Preprocessing`, "has_class_token", the last stage's "grid", "source" and "revision".
"""

import io
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from skvision._runtime.types import Shape
from skvision.backbones._graph_file import check_graph_size
from skvision.backbones._originals import (
    Original,
    TorchTensor,
    UnsuitableError,
    from_timm,
    from_transformers,
)

_OPSET = 18  # that of `export`, which copies the graph into its own
_MAX_EXTRA_TOKENS = 16  # class, distillation and register tokens, which precede the patches
_TOLERANCE = 0.005  # of a vector's length; a cosine of 0.999 would allow 0.045


def convert(library: str, folder: str, size: Shape | None, origin: dict[str, Any]) -> bytes:
    """The ONNX file of a folder's model, after it has been checked against that model."""
    import onnx
    import torch

    original = (from_timm if library == "timm" else from_transformers)(Path(folder), size)
    original.module.eval().requires_grad_(False)
    encoder = getattr(original.module, "vision_model", original.module)
    check_graph_size("It", sum(it.nbytes for it in encoder.parameters()), UnsuitableError)
    settings = original.preprocessing
    pixels = np.random.default_rng(0).random((5, *settings["input_size"]))
    mean, std = np.reshape([settings["mean"], settings["std"]], (2, 3, 1, 1))
    traced, checked = torch.tensor((pixels - mean) / std, dtype=torch.float32).split([2, 3])
    outputs, layout = _arranged(original, checked[:1], is_resized=size is not None)
    expected = [output.numpy() for output in outputs(checked)]
    if not np.isfinite(expected[0]).all():
        raise UnsuitableError("Its file lacks some of the weights, or they are not finite.")

    class Network(torch.nn.Module):
        def forward(self, pixels: TorchTensor) -> list[TorchTensor]:
            return outputs(pixels)

    network, file = Network(), io.BytesIO()
    network.original = original.module
    _freeze_positions(original.module, lambda: outputs(traced[:1]))
    names = ["features", *(f"stage_{depth}" for depth in range(1, len(expected)))]
    torch.onnx.export(
        network.eval(),
        (traced,),
        file,
        input_names=["pixels"],
        output_names=names,
        dynamic_axes={name: {0: "N"} for name in ["pixels", *names]},
        opset_version=_OPSET,
        dynamo=False,  # the newer exporter takes many times as long
    )
    model = onnx.load_from_string(file.getvalue())
    for node in model.graph.node:
        node.ClearField("doc_string")  # a stack trace, with this machine's paths
    for declared, array in zip(model.graph.output, expected, strict=True):
        kind = onnx.TensorProto.FLOAT  # the exporter leaves many sizes unknown
        declared.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, ["N", *array.shape[1:]]))
    description = {**settings, **layout, **origin}
    onnx.helper.set_model_props(model, {"skvision": json.dumps(description)})
    content = model.SerializeToString()
    _check(content, checked.numpy(), expected)
    return content


def _grid(stage: TorchTensor, size: Shape, patch: int) -> tuple[int, int, int] | None:
    """A stage's rows and columns, and how many tokens precede them. None if that is unclear."""
    if stage.ndim == 4:
        _, _, rows, columns = stage.shape
        has_proportions = abs(rows * size[1] - columns * size[0]) <= sum(size)
        return (rows, columns, 0) if has_proportions else None
    for merged in range(6):  # a hierarchical transformer halves its grid from stage to stage
        rows, columns = (side // patch >> merged for side in size)
        if 0 <= (extra := stage.shape[1] - rows * columns) <= (0 if merged else _MAX_EXTRA_TOKENS):
            return rows, columns, extra
    return None


def _arranged(
    original: Original, pixels: TorchTensor, is_resized: bool
) -> tuple[Callable[[TorchTensor], list[TorchTensor]], dict[str, Any]]:
    """A function that computes the file's outputs, and their layout, as found on one image."""
    pooled, stages = original.run(pixels)
    size, patch = pixels.shape[2:], original.patch
    if is_resized and stages[-1].ndim == 3 and any(side % patch for side in size):
        raise UnsuitableError(f"size must be a multiple of {patch}, the side of its patches.")
    grids = [_grid(stage, size, patch) for stage in stages]
    # A checkpoint for classification often lacks the pooler, and reads the class token instead.
    is_pooled = pooled is not None and bool(pooled.isfinite().all())
    if grids[-1] is None and not is_pooled:
        raise UnsuitableError("It gives neither a vector for each image nor a feature map.")
    known = {depth: grid for depth, grid in enumerate(grids) if grid and grids[-1]}
    has_token = original.has_class_token and {grid[2] > 0 for grid in known.values()} == {True}

    def outputs(pixels: TorchTensor) -> list[TorchTensor]:
        import torch

        features, stages = original.run(pixels)
        arranged = []
        for depth, (rows, columns, extra) in known.items():
            x = stages[depth]
            if has_token and extra > 1:
                x = torch.cat([x[:, :1], x[:, extra:]], dim=1)
            elif not has_token and x.ndim == 3:
                x = x[:, extra:].transpose(1, 2).reshape(-1, int(x.shape[2]), rows, columns)
            arranged.append(x)
        if features is None or not is_pooled:
            features = arranged[-1][:, 0] if has_token else arranged[-1].mean((2, 3))
        return [features.flatten(1), *arranged]

    return outputs, {"has_class_token": has_token, "grid": grids[-1] and grids[-1][:2]}


def _freeze_positions(model: Any, run: Callable[[], object]) -> None:
    """Resize position embeddings once. ONNX would do it for each batch, and lacks some filters."""

    def freeze(module: Any) -> None:
        resize = module.interpolate_pos_encoding

        def first_call(*arguments: object, **named: object) -> TorchTensor:
            positions = resize(*arguments, **named)
            module.interpolate_pos_encoding = lambda *arguments, **named: positions
            return positions

        module.interpolate_pos_encoding = first_call

    resizing = [it for it in model.modules() if hasattr(type(it), "interpolate_pos_encoding")]
    for module in resizing:
        freeze(module)
    if resizing:
        run()


def _check(content: bytes, pixels: Any, expected: list[Any]) -> None:
    """Raise unless the graph agrees with PyTorch, on other pixels and batches than were traced."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    for count in 1, len(pixels):
        outputs = session.run(None, {"pixels": pixels[:count]})
        for found, wanted in zip(outputs, (it[:count] for it in expected), strict=True):
            limit = _TOLERANCE * np.linalg.norm(wanted)
            if found.shape != wanted.shape or not np.linalg.norm(found - wanted) <= limit:
                raise UnsuitableError("The converted network's outputs differ from the original's.")


if __name__ == "__main__":
    try:
        Path("network.onnx").write_bytes(convert(**json.loads(sys.argv[1])))
    except Exception as error:
        reason = " ".join(str(error).split())[:400]
        if not isinstance(error, UnsuitableError):
            reason = f"{type(error).__name__}: {reason}"
        Path("failure").write_text(reason, "utf-8")
        raise
