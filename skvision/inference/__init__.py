"""What is done with a fitted model: calibration, decisions, familiarity, heat maps, predictions."""

from skvision.inference._assessment import (
    Assessment as Assessment,
    Detection as Detection,
    assess as assess,
)
from skvision.inference._calibrated_model import (
    CalibratedModel as CalibratedModel,
    samples_to_fit as samples_to_fit,
)
from skvision.inference._calibration import (
    DECISION_PARAMETERS as DECISION_PARAMETERS,
    CalibratedClassifier,
    CalibratedPipeline,
    CalibratedRegressor,
)
from skvision.inference._calibrators import (
    COVERAGE as COVERAGE,
    LABEL_SMOOTHING as LABEL_SMOOTHING,
    check_positives as check_positives,
)
from skvision.inference._explain import explain, has_exact_maps as has_exact_maps
from skvision.inference._held_out import calibration_folds as calibration_folds
from skvision.inference._occlusion import occlusion_maps as occlusion_maps
from skvision.inference._prediction import (
    Prediction as Prediction,
    Review as Review,
    interval_texts as interval_texts,
    predict_files as predict_files,
)
from skvision.inference._sorting import Sorter as Sorter
from skvision.inference._threshold import check_recall as check_recall
from skvision.inference._training_record import record_training as record_training
from skvision.inference._view import target_of as target_of, view_of as view_of

__all__ = ["CalibratedClassifier", "CalibratedPipeline", "CalibratedRegressor", "explain"]
