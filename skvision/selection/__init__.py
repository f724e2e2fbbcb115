"""Choosing a model and its settings, and training it for use."""

from skvision.selection._auto import AutoClassifier, AutoRegressor
from skvision.selection._auto_model import AutoModel as AutoModel
from skvision.selection._device import check_device as check_device
from skvision.selection._last_fit import fit_for_use as fit_for_use
from skvision.selection._train import (
    Trained as Trained,
    check_training as check_training,
    train as train,
)

__all__ = ["AutoClassifier", "AutoRegressor"]
