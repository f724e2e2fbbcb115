"""The kernels of the handcrafted features. They are compiled separately from the networks'."""

from skvision.nn._backends.compiled.features.affine import project
from skvision.nn._backends.compiled.features.mixture import add_moments
from skvision.nn._backends.compiled.features.nearest import WordSearch
from skvision.nn._backends.compiled.features.sift import dense_sift

__all__ = ["WordSearch", "add_moments", "dense_sift", "project"]
