"""Layers and losses, and tools to inspect a network made of them.

Notes
-----
With the ``fast`` extra, a large job in float32 runs on compiled kernels. Its time under NumPy on
one core is estimated from its layers and samples. Training uses the kernels if that is over 1 s for
an epoch, or over 15 s for the whole fit. A prediction of more than 24 images uses them if it is
over 15 s, or over 1 s once they have been compiled.

The backends differ by rounding, and training amplifies that as it would a change of seed. So a
fit's backend never depends on what was compiled before, and a seeded fit repeats exactly. A fit
that would have to compile is abandoned if less than 15 s of a time limit are left.
"""

from skvision.nn._activations import GELU, Dropout, LeakyReLU, ReLU, Scale, Sigmoid, Tanh
from skvision.nn._attention import ClassToken, PositionEmbedding, SelfAttention, TokenPool
from skvision.nn._augment import Augment
from skvision.nn._backends.choice import (
    backend_for as backend_for,
    feature_kernels as feature_kernels,
    usable_backend as usable_backend,
)
from skvision.nn._backends.integers import in_8_bits as in_8_bits
from skvision.nn._chain import Chain as Chain, adapt as adapt, init as init, shapes as shapes
from skvision.nn._checkpoint import (
    History as History,
    TrainingState as TrainingState,
    empty_history as empty_history,
    extend_history as extend_history,
    read_checkpoint as read_checkpoint,
)
from skvision.nn._convolution import Conv1D, Conv2D, Conv3D, convolution_matrix
from skvision.nn._dense import Dense, Flatten
from skvision.nn._gradient_check import check_gradients
from skvision.nn._layer import Context, Layer
from skvision.nn._losses import (
    LOSSES as LOSSES,
    LossName as LossName,
    hinge_loss,
    is_correct as is_correct,
    log_loss,
    make_loss as make_loss,
    rmse_loss,
    squared_hinge_loss,
    targets as targets,
    through_violations as through_violations,
    violations as violations,
)
from skvision.nn._naming import (
    Layers as Layers,
    named_layers as named_layers,
    nested_params as nested_params,
    replace_layers as replace_layers,
)
from skvision.nn._network import ONE_BY_ONE as ONE_BY_ONE, Network as Network, Program as Program
from skvision.nn._normalization import BatchNorm, LayerNorm, Standardize
from skvision.nn._optimizers import (
    SCHEDULES as SCHEDULES,
    SGD as SGD,
    Adam as Adam,
    Schedule as Schedule,
    ScheduleName as ScheduleName,
)
from skvision.nn._pooling import GlobalMaxPool, GlobalMeanPool, MaxPool, MeanPool
from skvision.nn._residual import Residual
from skvision.nn._samples import LabelledSamples as LabelledSamples, Samples as Samples
from skvision.nn._step import Plan as Plan
from skvision.nn._summary import Summary, summary
from skvision.nn._training import train as train
from skvision.nn._trees import Arrays as Arrays, leaves as leaves

__all__ = [
    "GELU",
    "Augment",
    "BatchNorm",
    "ClassToken",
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
    "LayerNorm",
    "LeakyReLU",
    "MaxPool",
    "MeanPool",
    "PositionEmbedding",
    "ReLU",
    "Residual",
    "Scale",
    "SelfAttention",
    "Sigmoid",
    "Standardize",
    "Summary",
    "Tanh",
    "TokenPool",
    "check_gradients",
    "convolution_matrix",
    "hinge_loss",
    "log_loss",
    "rmse_loss",
    "squared_hinge_loss",
    "summary",
]
