"""The linear, MLP, convolutional, fine-tuned and region classifiers, and the ridge regressor."""

from skvision.classifiers._cnn import CNNClassifier
from skvision.classifiers._fine_tuned import FineTunedClassifier
from skvision.classifiers._labels import check_labels as check_labels
from skvision.classifiers._linear import LinearClassifier
from skvision.classifiers._mlp import MLPClassifier
from skvision.classifiers._networks import (
    ImageNetwork as ImageNetwork,
    samples_seen as samples_seen,
)
from skvision.classifiers._regions import RegionClassifier
from skvision.classifiers._ridge import ScaledRidgeCV as ScaledRidgeCV

__all__ = [
    "CNNClassifier",
    "FineTunedClassifier",
    "LinearClassifier",
    "MLPClassifier",
    "RegionClassifier",
]
