"""The convolutional network."""

import copy
import math
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from sklearn.utils import check_array

from skvision import nn
from skvision._runtime.types import Auto, Device, Seed, Shape, Size, StrPath
from skvision._runtime.validation import check_choice, check_flags, check_integer, check_number
from skvision.classifiers._base import Automatic, Data, IncrementalClassifier, Outcome, Task
from skvision.classifiers._descent import make_plan, planned_descent
from skvision.classifiers._labels import ClassWeight
from skvision.classifiers._networks import RESERVED, ImageNetwork
from skvision.classifiers._old_checkpoints import for_old_checkpoint
from skvision.classifiers._samples import ImageSamples
from skvision.images import Color, ResizeMode, check_fixed_size, fit_fixed_size, fixed_geometry
from skvision.nn import Chain, Layers, LossName, Plan, Samples, Schedule, ScheduleName

_WORKING_AREA = 64 * 64
_LONGEST_FINAL_SIDE = 11


def design(shape: Shape, width: int, depth: int | Auto) -> Chain:
    """The network for a `CNNClassifier` that is given no layers.

    Each stage halves the resolution and doubles the channels, up to 8 times `width`. The first is
    one convolution on whitened patches; each later one is two. Pooling comes before normalisation,
    which then has a quarter of the work.
    """
    size = shape[:-1]
    conv = (nn.Conv1D, nn.Conv2D, nn.Conv3D)[len(size) - 1]
    if isinstance(depth, str):  # halve until the longest side is short
        depth = max(2, 1 + math.ceil(math.log2(max(size) / _LONGEST_FINAL_SIDE)))
    chain: Chain = []
    number = 0
    for stage in range(depth):
        filters = width * min(2**stage, 8)
        pooling = tuple(2 if side > 4 and stage < depth - 1 else 1 for side in size)
        kernel = tuple(3 if side > 1 else 1 for side in size)
        for position in range(2 if stage else 1):
            number += 1
            layer = conv(filters, kernel, padding="same", bias=False, whiten=number == 1)
            chain.append((f"conv{number}", layer))
            if max(pooling) > 1 and (position or not stage):
                chain.append((f"pool{stage + 1}", nn.MaxPool(pooling)))
            chain += [(f"norm{number}", nn.BatchNorm()), (f"relu{number}", nn.ReLU())]
        size = tuple(side // factor for side, factor in zip(size, pooling, strict=True))
    return [*chain, ("pool", nn.GlobalMaxPool()), ("scale", nn.Scale(0.25))]


def micro_batch_size(chain: Chain, shape: Shape, batch_size: int) -> int:
    """A size large enough to hide Python's overhead, which still splits the batch in two."""
    values = sum(map(math.prod, nn.shapes(chain, shape)))
    wanted = 64 if values < 2**17 else 32 if values < 2**20 else 16 if values < 2**21 else 8
    return max(8, min(wanted, math.ceil(batch_size / 2)))


def _as_augment(augment: object) -> nn.Augment:
    """The `nn.Augment` that is equivalent to an `augment` of "auto" or None."""
    return nn.Augment(shift="auto" if isinstance(augment, str) else 0)


class CNNClassifier(ImageNetwork, IncrementalClassifier):
    """A convolutional network for images, signals or clips.

    `X` is a batch of images in any form: an array (n, H, W[, C]), or paths, PIL images and arrays
    of mixed sizes. Files and memory maps are read a batch at a time.

    Parameters
    ----------
    layers : list of Layer or of (str, Layer), optional
        The hidden layers; their parameters are nested ones, as in ``conv1__filters``. The
        estimator standardises the input, and appends flattening and the class scores. By default
        it designs a network for the input's size.
    {size}
    augment : nn.Augment or "auto", optional
        Data augmentation of the training batches. "auto" shifts by a 16th of the shortest side when
        training is long enough to gain from it, 15 epochs or more. It never flips, but
        ``set_params(augment__flip=True)`` adds flips to it.
    spatial_dims : {1, 2, 3}, default=2
        1 takes an array of signals (n, T[, C]), and 3 one of clips (n, D, H, W[, C]).
    width : int, default=32
        The number of filters in the first stage of the default network.
    depth : int or "auto", default="auto"
        Its number of stages. "auto" halves the resolution until no side exceeds 11.
    {resize_mode}
    shorter_side : int, optional
        Scale the shorter side to this and crop `size`: at random in training, and from the
        centre in prediction. ImageNet's convention is ``size=224, shorter_side=256``.
    {color, image_shape, value_range}
    {cache_size}
    average_mirrored : bool, default=False
        Predict from the mean scores of an image and its mirror image.
    {loss}
    alpha : float, default=5e-4
        The objective is the weighted mean loss plus ``alpha / 2`` times the squared weights.
    solver : {"auto", "sgd", "adam"}, default="auto"
        "auto" is SGD for the default network with "log_loss", and otherwise Adam.
    max_iter : int or "auto", default="auto"
        Epochs. "auto" is 6, and up to 40 for small sets.
    batch_size : int, "auto" or None, default="auto"
        "auto" grows from 32 to 128 with the number of samples; None is all of them.
    micro_batch_size : int, "auto" or None, default="auto"
        The part of a batch that one thread runs, and over which batch statistics are taken.
        "auto" is 8 to 64 on a CPU, by the network's size. On a GPU it is, like None, the batch.
    learning_rate : float or "auto", default="auto"
        The peak learning rate. "auto" suits the solver and the batch size.
    label_smoothing : float, default=0.1
        The fraction of each target that is spread over all classes. The hinge losses ignore it.
    {device}
    {shared parameters}

    Attributes
    ----------
    {shared attributes}
    {layers_, params_, state_}
    input_shape_ : tuple of int
        The shape of one sample as the network sees it.

    See Also
    --------
    PretrainedFeatures : A network that is already trained, and needs far fewer images.
    MLPClassifier : A network of dense layers, for features that have no layout in space.
    nn.Augment : Random shifts, flips and cutout.

    References
    ----------
    Y. LeCun, L. Bottou, Y. Bengio and P. Haffner, "Gradient-based learning applied to document
    recognition", Proceedings of the IEEE, 1998.

    S. Ioffe and C. Szegedy, "Batch normalization: accelerating deep network training by reducing
    internal covariate shift", ICML 2015.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import CNNClassifier
    >>> digits = load_digits(n_class=4)
    >>> cnn = CNNClassifier(width=16, max_iter=5, random_state=0)
    >>> cnn.fit(digits.images[::2], digits.target[::2]).transform(digits.images[:3]).shape
    (3, 32)
    >>> cnn.score(digits.images[1::2], digits.target[1::2]) > 0.95
    True
    """

    def __init__(
        self,
        layers: Layers | None = None,
        size: Size = None,
        augment: nn.Augment | Auto | None = None,
        spatial_dims: int = 2,
        *,
        width: int = 32,
        depth: int | Auto = "auto",
        resize_mode: ResizeMode = "stretch",
        shorter_side: int | None = None,
        color: Color = "auto",
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        cache_size: float = 400,
        average_mirrored: bool = False,
        loss: LossName = "log_loss",
        alpha: float = 5e-4,
        solver: Literal["auto", "sgd", "adam"] = "auto",
        max_iter: int | Auto = "auto",
        batch_size: int | Auto | None = "auto",
        micro_batch_size: int | Auto | None = "auto",
        learning_rate: float | Auto = "auto",
        label_smoothing: float = 0.1,
        device: Device = "cpu",
        schedule: ScheduleName | Schedule = "triangle",
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        margin: float = 1.0,
        class_weight: ClassWeight = None,
        remove_prior: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        checkpoint: StrPath | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.layers = layers
        self.size = size
        self.augment = augment
        self.spatial_dims = spatial_dims
        self.width = width
        self.depth = depth
        self.resize_mode = resize_mode
        self.shorter_side = shorter_side
        self.color = color
        self.image_shape = image_shape
        self.value_range = value_range
        self.cache_size = cache_size
        self.average_mirrored = average_mirrored
        self.loss = loss
        self.alpha = alpha
        self.solver = solver
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.micro_batch_size = micro_batch_size
        self.learning_rate = learning_rate
        self.label_smoothing = label_smoothing
        self.device = device
        self.schedule = schedule
        self.momentum = momentum
        self.nesterovs_momentum = nesterovs_momentum
        self.margin = margin
        self.class_weight = class_weight
        self.remove_prior = remove_prior
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def set_params(self, **params: object) -> Self:
        """Set parameters, including those of layers, and of `augment` even if "auto" or None."""
        nested = any(name.startswith("augment__") for name in params)
        if nested and (augment := params.get("augment", self.augment)) in (None, "auto"):
            params["augment"] = _as_augment(augment)
        nn.replace_layers(self, params)
        return super().set_params(**params)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the parameters; with `deep`, those of the layers and of `augment` too."""
        if not deep:
            return super().get_params(deep)
        settings = _as_augment(self.augment).get_params()
        implied = {f"augment__{name}": value for name, value in settings.items()}
        return implied | nn.nested_params(self.layers) | super().get_params(deep)

    def _check_params(self) -> None:
        super()._check_params()
        check_integer("spatial_dims", self.spatial_dims, 1, 3)
        check_integer("width", self.width)
        check_integer("depth", self.depth, also=("auto",))
        check_integer("shorter_side", self.shorter_side, also=(None,))
        check_number("cache_size", self.cache_size)
        check_flags(self, "average_mirrored")
        if not isinstance(self.augment, nn.Augment):
            check_choice("augment (unless an nn.Augment)", self.augment, ("auto", None))

    def _samples(self, X: Data, reset: bool) -> Samples:
        if self.spatial_dims != 2:
            return self._array_samples(X, reset)
        images = fit_fixed_size(self, X, _WORKING_AREA) if reset else check_fixed_size(self, X)
        if self.shorter_side and self.shorter_side < max(self.image_shape_[:2]):
            raise ValueError(f"shorter_side must be at least the size, {self.image_shape_[:2]}.")
        geometry = replace(fixed_geometry(self), shorter_side=self.shorter_side)
        cache = self.cache_size * 1e6 if reset or self.warm_start else 0
        return ImageSamples(images, geometry, self.image_shape_, cache)

    def _array_samples(self, X: Data, reset: bool) -> Samples:
        """Check an array of signals or clips, which are neither resized nor rescaled."""
        for name in ("size", "shorter_side", "image_shape", "value_range"):
            if getattr(self, name) is not None:
                raise ValueError(
                    f"{name} applies to images only, not to spatial_dims={self.spatial_dims}."
                )
        X = check_array(X, allow_nd=True, input_name="X")
        if X.ndim - self.spatial_dims not in (1, 2):
            wanted = "(n, T[, C])" if self.spatial_dims == 1 else "(n, D, H, W[, C])"
            raise ValueError(
                f"spatial_dims={self.spatial_dims} needs X of shape {wanted}; got {X.shape}."
            )
        samples = Samples(X[..., None] if X.ndim == self.spatial_dims + 1 else X, np.float32)
        if reset:
            self.input_shape_ = samples.shape
        elif samples.shape != self.input_shape_:
            raise ValueError(f"Samples have shape {samples.shape}; in fit, {self.input_shape_}.")
        return samples

    def _learn(self, task: Task) -> Outcome:
        task = for_old_checkpoint(self, task)
        hidden = self._hidden_layers(task.training.samples.shape)
        return self._train_layers(hidden, task, self._plan)

    def _hidden_layers(self, shape: Shape) -> Chain:
        if self.layers is None:
            return design(shape, self.width, self.depth)
        return nn.named_layers(self.layers, (*RESERVED, *self.get_params(deep=False)))

    def _automatic(self, count: int) -> Automatic:
        batch_size = min(128, 32 * max(1, round(math.sqrt(count / 800))))
        return Automatic(batch_size, steps=1000, least_epochs=6, most_epochs=40)

    def _plan(self, task: Task) -> Plan:
        shape = task.training.samples.shape
        batch_size, epochs = planned_descent(self, len(task.training.rows))
        designed = self.layers is None and self.loss == "log_loss"
        solver, rate = self.solver, 3e-3
        if solver == "auto":
            solver = "sgd" if designed else "adam"
        if solver == "sgd":
            rate = (0.2 if designed else 0.03) * math.sqrt(min(batch_size, 512) / 256)
            rate /= len(self.classes_) if "hinge" in self.loss else 1
        augment = _as_augment("auto") if isinstance(self.augment, str) else self.augment
        if augment is not None and getattr(augment, "shift", 0) == "auto":
            augment = copy.copy(augment)
            augment.shift = min(shape[:-1]) // 16 if epochs >= 15 else 0
        plan = make_plan(self, task, solver, rate, float(self.alpha), epochs, batch_size)
        size = micro_batch_size(self._hidden_layers(shape), shape, batch_size)
        return replace(plan, micro_batch_size=size, augment=augment)

    def _second_view(self) -> Shape:
        return (-2,) if self.average_mirrored else ()
