"""Transformers from images to features, and the local descriptors that some of them use."""

from skvision.features._bag_of_words import BagOfVisualWords
from skvision.features._color import ColorStatistics
from skvision.features._dense_sift import SIFT_WINDOW as SIFT_WINDOW, DenseSIFT
from skvision.features._described import (
    DescriptorChoice as DescriptorChoice,
    DescriptorMixin as DescriptorMixin,
    Source as Source,
)
from skvision.features._encoder import Encoder as Encoder
from skvision.features._fisher import COLOR_WEIGHT as COLOR_WEIGHT, FisherVector
from skvision.features._frozen import extractor_of as extractor_of
from skvision.features._grid import (
    grid_axis as grid_axis,
    grid_positions as grid_positions,
    positions_of as positions_of,
)
from skvision.features._keypoint_sift import KeypointSIFT
from skvision.features._mixture import Mixture as Mixture
from skvision.features._names import feature_names as feature_names
from skvision.features._patches import Patches
from skvision.features._pixels import RawPixels
from skvision.features._polar_coordinates import PolarCoordinates
from skvision.features._polar_warp import PolarWarp
from skvision.features._pretrained import PretrainedFeatures
from skvision.features._pretrained_descriptor import PretrainedDescriptor
from skvision.features._pyramid import cell_weights as cell_weights, finest_cells as finest_cells
from skvision.features._run_extractors import run_extractors as run_extractors
from skvision.features._vectors import Codebook as Codebook
from skvision.features._vlad import VLAD

__all__ = [
    "VLAD",
    "BagOfVisualWords",
    "ColorStatistics",
    "DenseSIFT",
    "FisherVector",
    "KeypointSIFT",
    "Patches",
    "PolarCoordinates",
    "PolarWarp",
    "PretrainedDescriptor",
    "PretrainedFeatures",
    "RawPixels",
]
