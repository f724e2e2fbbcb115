"""A pretrained network, fine-tuned on your images."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from skvision import nn
from skvision._runtime.pipelines import estimators_in
from skvision._runtime.types import Auto, Device, Seed, Shape, Size, StrPath
from skvision._runtime.validation import check_choice, check_integer, check_number
from skvision.backbones import BACKBONES, is_graph, load_backbone
from skvision.classifiers._base import Automatic, Data, Outcome, Task
from skvision.classifiers._descent import make_plan, planned_descent, prepare_descent
from skvision.classifiers._labels import ClassWeight
from skvision.classifiers._networks import ImageNetwork
from skvision.classifiers._samples import ImageSamples
from skvision.classifiers._warping import Flip, Warp, WarpedSamples
from skvision.images import ResizeMode, check_fixed_size, fit_fixed_size, fixed_geometry
from skvision.nn import Network, Samples, Schedule, ScheduleName

_LARGEST_AREA = 224 * 224
_SMALLEST_AREA = 128 * 128  # a ResNet shrinks each side 32-fold, so smaller images are enlarged
_RATE = 1e-3
# Adam's steps do not depend on the gradient's scale, so a layer whose input is five times as large
# learns five times as fast. The new last layer has further to go than the others.
_HEAD_GAIN = 5.0
_FINAL_STEPS = 0.1  # the fraction of training whose batch statistics are kept for prediction


def _forget_old_statistics(network: Network, steps: int) -> None:
    """Shorten batch normalisation's running averages to suit a training of so many steps.

    Otherwise, after a few dozen steps, they would still reflect ImageNet and the initial weights,
    and the network would behave differently in prediction than in training.
    """
    for layer in estimators_in(network.layers):
        if isinstance(layer, nn.BatchNorm):
            layer.momentum = min(max(layer.momentum, 1 / (_FINAL_STEPS * steps)), 1)


class FineTunedClassifier(ImageNetwork):
    """A ResNet that was trained on ImageNet, fine-tuned on your images.

    Images are not cropped. The first convolution is frozen, a new last layer gives the class
    scores, and Adam trains the rest. It needs the ``pretrained`` extra, and runs much faster with
    the ``fast`` extra.

    The default augmentation only moves each image a little within its frame, because any other can
    change a label: a flip turns b into d, a rotation turns 6 into 9, a zoom cuts off a defect at
    the edge, and a change of brightness hides a stain. Enable those that keep your labels valid.
    For cells under a microscope, ``flip="both", rotation=180`` gains several points of accuracy.

    Parameters
    ----------
    model : {"resnet18", "resnet50"}, default="resnet18"
        The network, with timm's weights.
    size : int, (height, width) or "auto", default="auto"
        The size to which images are resized. "auto" has their median aspect ratio, and an area
        between those of 128x128 and 224x224.
    flip : {False, "horizontal", "vertical", "both"}, default=False
        Mirror training images at random: left to right, upside down, or each way. Prediction then
        averages the scores of the image and of its mirror image.
    rotation : float, default=0
        Rotate them by up to this many degrees either way, after resizing to `size`. An oblong
        image shrinks as it turns, so that its ends stay in the frame; only corners leave it. 180
        is any angle; prediction then averages over a half turn.
    zoom : float, default=0
        Enlarge or shrink them by up to this fraction, such as 0.1. Edges leave the frame.
    brightness : float, default=0
        Change their brightness and their contrast by up to this fraction, such as 0.2.
    jitter : float, default=0.06
        Shrink them by up to this fraction, and shift them within the resulting margin. Nothing
        leaves the frame; the gap shows the image's reflection.
    frozen_stages : int, default=0
        How many of the network's four stages are frozen too. Each one saves time.
    weights : path, optional
        A folder with ``config.json`` and ``model.safetensors``. By default `fit` downloads them
        from the Hugging Face Hub, once.
    {resize_mode, image_shape, value_range}
    {cache_size}
    alpha : float, default=0
        The objective is the weighted mean log loss plus ``alpha / 2`` times the squared weights.
    max_iter : int or "auto", default="auto"
        Epochs. "auto" is enough for 400 steps, but from 10 to 30.
    batch_size : int, "auto" or None, default="auto"
        The largest number of images in a step. "auto" is 16; None is all of them.
    micro_batch_size : int, "auto" or None, default="auto"
        The part of a batch that one thread runs, and over which batch statistics are taken.
        "auto" is 8 on a CPU. On a GPU it is, like None, the batch.
    learning_rate : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.001. The last layer learns five times as fast.
    label_smoothing : float, default=0.1
        The fraction of each target that is spread over all classes.
    class_weight : dict, "balanced" or None, default="balanced"
        The weight of each class's images. For several labels, that of each column's positives.
    {schedule, early_stopping, validation_fraction, n_iter_no_change, checkpoint}
    {device, n_jobs, random_state, verbose}

    Attributes
    ----------
    {shared attributes}
    {layers_, params_, state_}
    input_shape_ : tuple of int
        The shape of one image as the network sees it.

    See Also
    --------
    PretrainedFeatures : The same networks, frozen: far quicker, and often less accurate.
    CNNClassifier : A network that learns from your images alone.

    References
    ----------
    K. He, X. Zhang, S. Ren and J. Sun, "Deep residual learning for image recognition", CVPR 2016.

    J. Yosinski, J. Clune, Y. Bengio and H. Lipson, "How transferable are features in deep neural
    networks?", NIPS 2014.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from skvision import FineTunedClassifier
    >>> photos, labels = load_sample_images().images, ["temple", "flower"]
    >>> model = FineTunedClassifier(size=64, flip="horizontal", frozen_stages=3, max_iter=2)
    >>> model.fit(photos, labels).predict_proba(photos).shape
    (2, 2)
    """

    # These are parameters of the other networks, and constants here.
    solver = "adam"
    color = "rgb"
    momentum, nesterovs_momentum, margin = 0.9, True, 1.0
    remove_prior = warm_start = False

    def __init__(
        self,
        model: Literal["resnet18", "resnet50"] = "resnet18",
        *,
        size: Size = "auto",
        flip: Flip = False,
        rotation: float = 0,
        zoom: float = 0,
        brightness: float = 0,
        jitter: float = 0.06,
        frozen_stages: int = 0,
        weights: StrPath | None = None,
        resize_mode: ResizeMode = "stretch",
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        cache_size: float = 400,
        alpha: float = 0,
        max_iter: int | Auto = "auto",
        batch_size: int | Auto | None = "auto",
        micro_batch_size: int | Auto | None = "auto",
        learning_rate: float | Auto = "auto",
        label_smoothing: float = 0.1,
        class_weight: ClassWeight = "balanced",
        schedule: ScheduleName | Schedule = "triangle",
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        checkpoint: StrPath | None = None,
        device: Device = "cpu",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.size = size
        self.flip = flip
        self.rotation = rotation
        self.zoom = zoom
        self.brightness = brightness
        self.jitter = jitter
        self.frozen_stages = frozen_stages
        self.weights = weights
        self.resize_mode = resize_mode
        self.image_shape = image_shape
        self.value_range = value_range
        self.cache_size = cache_size
        self.alpha = alpha
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.micro_batch_size = micro_batch_size
        self.learning_rate = learning_rate
        self.label_smoothing = label_smoothing
        self.class_weight = class_weight
        self.schedule = schedule
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.checkpoint = checkpoint
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_params(self) -> None:
        super()._check_params()
        if is_graph(self.model):
            raise ValueError(
                f"{self.model} cannot be fine-tuned: only 'resnet18' and 'resnet50' can. Use it "
                "frozen, with PretrainedFeatures or as a recipe of its own name."
            )
        check_choice("model", self.model, [it for it in BACKBONES if BACKBONES[it].stage_starts])
        check_integer("frozen_stages", self.frozen_stages, 0, 4)
        check_number("cache_size", self.cache_size)
        self._warp()

    def _warp(self) -> Warp:
        return Warp(self.flip, self.rotation, self.jitter, self.zoom, self.brightness)

    def _samples(self, X: Data, reset: bool) -> Samples:
        images = fit_fixed_size(self, X, _LARGEST_AREA) if reset else check_fixed_size(self, X)
        if reset and isinstance(self.size, str):
            height, width, channels = self.image_shape_
            growth = max(1, math.sqrt(_SMALLEST_AREA / (height * width)))
            self.image_shape_ = round(height * growth), round(width * growth), channels
        cache = self.cache_size * 1e6 if reset else 0
        return ImageSamples(images, fixed_geometry(self), self.image_shape_, cache)

    def _automatic(self, count: int) -> Automatic:
        return Automatic(batch_size=16, steps=400, least_epochs=10, most_epochs=30)

    def _first_network(self) -> Network:
        """The pretrained network, with its own standardisation and a last layer of zeros."""
        loaded = load_backbone(self.model, self.weights)
        body = loaded.body
        count, width = len(self.classes_), nn.shapes(body, self.image_shape_)[-1][0]
        head = [("features", nn.Scale(_HEAD_GAIN)), ("scores", nn.Dense(count))]
        layers = [("standardize", nn.Standardize()), *body, *head]
        params, state = (
            {name: tree.get(name, {}) for name, _ in layers}
            for tree in (loaded.params, loaded.state)
        )
        mean, std = (np.array(loaded.preprocessing[key]) for key in ("mean", "std"))
        state["standardize"] = {"mean": mean, "scale": 1 / std}
        params["scores"] = {"weight": np.zeros((width, count)), "bias": np.zeros(count)}
        return Network(layers, params, state, self.image_shape_).astype(np.float32)

    def _learn(self, task: Task) -> Outcome:
        network, warp = self._first_network(), self._warp()
        warped = task.training._replace(samples=WarpedSamples(task.training.samples, warp))
        descent = prepare_descent(self, task._replace(training=warped), network)
        count = len(descent.task.training.rows)
        batch_size, epochs = planned_descent(self, count)
        _forget_old_statistics(network, epochs * math.ceil(count / batch_size))
        plan = make_plan(self, task, "adam", _RATE, float(self.alpha), epochs, batch_size)
        learners = (*BACKBONES[self.model].stage_starts[self.frozen_stages :], "features")
        frozen = next(i for i, (name, _) in enumerate(network.layers) if name in learners)
        self._mirrored_axes = warp.mirrored_axes
        # A last batch of one image would spoil the running statistics, which prediction uses.
        plan = replace(plan, micro_batch_size=8, frozen_layers=frozen, even_batches=True)
        return self._train(descent, network, plan)

    def _second_view(self) -> Shape:
        return self._mirrored_axes
