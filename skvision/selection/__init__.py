"""Choosing a model's settings, and training it for use."""

from skvision.selection._auto import AutoClassifier
from skvision.selection._train import train as train

__all__ = ["AutoClassifier"]
