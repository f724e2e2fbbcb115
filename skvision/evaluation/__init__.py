"""Folds, scores, statistics and their result; and calibration."""

from skvision.evaluation._calibration import CalibratedClassifier
from skvision.evaluation._compare import compare
from skvision.evaluation._layout import Labelled as Labelled, leak_free_groups as leak_free_groups
from skvision.evaluation._leaks import Duplicates as Duplicates
from skvision.evaluation._prediction import (
    Assessment as Assessment,
    assess as assess,
    predict_files as predict_files,
)
from skvision.evaluation._result import Comparison, ModelResult
from skvision.evaluation._search import Grid as Grid, best_settings as best_settings
from skvision.recipes import make_recipe

__all__ = ["CalibratedClassifier", "Comparison", "ModelResult", "compare", "make_recipe"]
