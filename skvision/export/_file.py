"""The ONNX model around a graph: its version, and the metadata that tells how to use it."""

import json
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper
from sklearn.base import BaseEstimator

from skvision._runtime.version import VERSION
from skvision.backbones import Precision, check_graph_size
from skvision.export._check import Output
from skvision.export._decisions import RULES
from skvision.export._graph import ANY, BATCH, OPSETS, Graph
from skvision.export._input import Input
from skvision.export._models import decision_of, features_of
from skvision.inference import COVERAGE, target_of, view_of


def output_of(model: BaseEstimator) -> Output:
    """The name of the graph's first output."""
    if target_of(model).kind == "number":
        return "number"
    if hasattr(model, "predict_proba"):
        return "probabilities"
    return "scores" if hasattr(model, "decision_function") else "features"


def _target_entries(model: BaseEstimator) -> dict[str, object]:
    target, calibrator = target_of(model), view_of(model).calibrator
    entries: dict[str, object] = {"target": target.kind}
    if target.kind == "number":
        return entries | ({"coverage": COVERAGE} if calibrator else {})
    entries["classes"] = (target.classes() if target.kind == "labels" else model.classes_).tolist()
    if calibrator and (calibrator.positive_ is not None or calibrator.threshold_ is not None):
        entries["positive"] = np.asarray(calibrator.positive_).tolist()
        entries["threshold"] = np.asarray(calibrator.threshold_).tolist()
        entries["recall"] = calibrator.recall
    return entries


def _metadata(model: BaseEstimator, form: Input, output: Output) -> dict[str, str]:
    shape = [None, None, form.shape[2]] if form.any_size else list(form.shape)
    described: dict[str, object] = {"dtype": form.carrier.name, "shape": shape}
    if form.reading is not None:
        described |= dict(zip(("height", "width", "channels"), shape, strict=True))
        described["value_range"] = form.reading.range_of(form.dtype)
    entries: dict[str, object] = {"input": described}
    if output != "features":
        entries |= _target_entries(model)
    return {key: json.dumps(value, default=str) for key, value in entries.items()}


def _traced(graph: Graph, model: BaseEstimator, form: Input, output: Output) -> onnx.GraphProto:
    shape = (ANY, ANY, form.shape[2]) if form.any_size else form.shape
    images = graph.input("images", form.carrier, (BATCH, *shape))
    pixels = replace(images, stands_for=form.dtype)
    if output == "features":
        results = {"features": features_of(pixels, model)}
    else:
        outputs = RULES[target_of(model).kind].outputs(decision_of(pixels, model), output)
        results = {name: value for name, value in outputs.items() if value is not None}
    check_graph_size("This model", sum(tensor.ByteSize() for tensor in graph.tensors.values()))
    return graph.finish(images, results)


def serialized(model: BaseEstimator, form: Input, output: Output, precision: Precision) -> bytes:
    """The content of a model's ONNX file."""
    graph = Graph(precision)
    traced = _traced(graph, model, form, output)
    # A network has raised the opset, so any network that was added before it must be redone.
    if graph.opsets[""] > OPSETS[0].version:
        traced = _traced(Graph(precision, graph), model, form, output)
    opsets = [helper.make_opsetid(*it) for it in graph.opsets.items()]
    file = helper.make_model(
        traced,
        opset_imports=opsets,
        # So that older runtimes read it.
        ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),
        producer_name="skvision",
        producer_version=VERSION,
    )
    helper.set_model_props(file, _metadata(model, form, output))
    content: bytes = file.SerializeToString()
    onnx.checker.check_model(content)
    return content
