"""Fitted models as ONNX files, which run without Python."""

from skvision.export._onnx import export_onnx

__all__ = ["export_onnx"]
