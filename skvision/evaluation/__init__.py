"""Recipes, their comparison, and making a model ready for use."""

from skvision.evaluation._calibration import CalibratedClassifier
from skvision.evaluation._compare import compare
from skvision.evaluation._recipes import (
    default_recipes as default_recipes,
    full_name as full_name,
    make_recipe,
    set_everywhere as set_everywhere,
)
from skvision.evaluation._report import check_can_render as check_can_render
from skvision.evaluation._result import Comparison, ModelResult

__all__ = ["CalibratedClassifier", "Comparison", "ModelResult", "compare", "make_recipe"]
