"""Recipes, their comparison, and making a model ready for use."""

from skvision.evaluation._calibration import CalibratedClassifier
from skvision.evaluation._compare import compare
from skvision.evaluation._recipes import make_recipe
from skvision.evaluation._result import Comparison, ModelResult

__all__ = ["CalibratedClassifier", "Comparison", "ModelResult", "compare", "make_recipe"]
