"""Folds, scores, statistics and their result; and calibration."""

from skvision.evaluation._arguments import training_set as training_set
from skvision.evaluation._budget import (
    Budget as Budget,
    overrun_warning as overrun_warning,
    promise as promise,
)
from skvision.evaluation._calibration import CalibratedClassifier
from skvision.evaluation._compare import compare, conclude as conclude
from skvision.evaluation._costs import seconds as seconds
from skvision.evaluation._folds import Experiment as Experiment
from skvision.evaluation._layout import (
    Labelled as Labelled,
    lay_out as lay_out,
    leak_free_groups as leak_free_groups,
    sample_of as sample_of,
)
from skvision.evaluation._leaks import (
    DUPLICATES_PARAMETERS as DUPLICATES_PARAMETERS,
    Duplicates as Duplicates,
    check_duplicates as check_duplicates,
    copies_in_time as copies_in_time,
    find_copies as find_copies,
    groups_with_copies as groups_with_copies,
)
from skvision.evaluation._prediction import (
    Assessment as Assessment,
    assess as assess,
    familiarity_of as familiarity_of,
    knows_its_training_set as knows_its_training_set,
    lowest_familiarity as lowest_familiarity,
    predict_files as predict_files,
)
from skvision.evaluation._result import Comparison, ModelResult
from skvision.evaluation._runner import Runner as Runner
from skvision.evaluation._search import Grid as Grid, best_settings as best_settings
from skvision.recipes import make_recipe

__all__ = ["CalibratedClassifier", "Comparison", "ModelResult", "compare", "make_recipe"]
