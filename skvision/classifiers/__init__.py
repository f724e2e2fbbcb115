"""The linear classifier, the MLP and the CNN."""

from skvision.classifiers._cnn import CNNClassifier
from skvision.classifiers._linear import LinearClassifier
from skvision.classifiers._mlp import MLPClassifier

__all__ = ["CNNClassifier", "LinearClassifier", "MLPClassifier"]
