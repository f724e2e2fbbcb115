"""Running a comparison: add models, run them within a time limit, and take the result."""

from skvision.experiment._compare import DefaultModels as DefaultModels, compare
from skvision.experiment._experiment import Experiment as Experiment
from skvision.experiment._folds import Grid as Grid, with_settings as with_settings
from skvision.experiment._scan import (
    DUPLICATES_PARAMETERS as DUPLICATES_PARAMETERS,
    Duplicates as Duplicates,
    check_duplicates as check_duplicates,
)

__all__ = ["compare"]
