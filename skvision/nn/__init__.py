"""Layers and losses, and tools to inspect a network made of them."""

from skvision.nn._activations import Dropout, LeakyReLU, ReLU, Scale, Sigmoid, Tanh
from skvision.nn._augment import Augment
from skvision.nn._convolution import Conv1D, Conv2D, Conv3D, convolution_matrix
from skvision.nn._dense import Dense, Flatten
from skvision.nn._gradient_check import check_gradients
from skvision.nn._layer import Context, Layer
from skvision.nn._losses import hinge_loss, log_loss, rmse_loss, squared_hinge_loss
from skvision.nn._normalization import BatchNorm, Standardize
from skvision.nn._pooling import GlobalMaxPool, GlobalMeanPool, MaxPool, MeanPool
from skvision.nn._residual import Residual
from skvision.nn._summary import Summary, summary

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
