"""Layers and losses, and tools to inspect a network made of them."""

from skvision.nn._activations import Dropout, LeakyReLU, ReLU, Scale, Sigmoid, Tanh
from skvision.nn._augment import Augment
from skvision.nn._chain import (  # noqa: F401
    Chain as Chain,
    adapt as adapt_chain,
    init as init_chain,
    leaves as leaves,
    map_leaves as map_leaves,
    shapes as shapes,
)
from skvision.nn._convolution import Conv1D, Conv2D, Conv3D, convolution_matrix
from skvision.nn._dense import Dense, Flatten
from skvision.nn._folding import fold as fold
from skvision.nn._gradient_check import check_gradients
from skvision.nn._kernels import kernels_for as kernels_for, usable_device as usable_device
from skvision.nn._layer import Arrays as Arrays, Context, Layer
from skvision.nn._losses import (
    LOSSES as LOSSES,
    hinge_loss,
    log_loss,
    make_loss as make_loss,
    rmse_loss,
    squared_hinge_loss,
    targets as targets,
    through_violations as through_violations,
    violations as violations,
)
from skvision.nn._naming import NestedLayersMixin as NestedLayersMixin, named_layers as named_layers
from skvision.nn._network import ONE_BY_ONE as ONE_BY_ONE, Network as Network
from skvision.nn._normalization import BatchNorm, Standardize
from skvision.nn._optimizers import SCHEDULES as SCHEDULES, SGD as SGD, Adam as Adam
from skvision.nn._pooling import GlobalMaxPool, GlobalMeanPool, MaxPool, MeanPool
from skvision.nn._residual import Residual
from skvision.nn._summary import Summary, summary
from skvision.nn._training import Batch as Batch, Trainer as Trainer

__all__ = [
    "Augment",
    "BatchNorm",
    "Context",
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "Dense",
    "Dropout",
    "Flatten",
    "GlobalMaxPool",
    "GlobalMeanPool",
    "Layer",
    "LeakyReLU",
    "MaxPool",
    "MeanPool",
    "ReLU",
    "Residual",
    "Scale",
    "Sigmoid",
    "Standardize",
    "Summary",
    "Tanh",
    "check_gradients",
    "convolution_matrix",
    "hinge_loss",
    "log_loss",
    "rmse_loss",
    "squared_hinge_loss",
    "summary",
]
