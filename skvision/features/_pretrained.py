"""Features from a frozen pretrained network."""

from contextlib import nullcontext
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.cache.store import CacheFolder, caching
from skvision._runtime.docstrings import documented
from skvision._runtime.messages import note
from skvision._runtime.types import Array, Device, Shape, StrPath
from skvision._runtime.validation import check_choice, check_integer
from skvision.backbones import OutputName, Precision, standardize
from skvision.features._chunks import gather
from skvision.features._frozen import NETWORK_DOCS, FrozenNetworkMixin, NetworkPass, PerChannel
from skvision.features._names import feature_names
from skvision.images import ImageBatch, ImageInputMixin, ResizeMode


@documented(NETWORK_DOCS)
class PretrainedFeatures(FrozenNetworkMixin, ImageInputMixin):
    """Extract features with a pretrained network: a built-in one, or any other.

    The network stays frozen. The built-in ones need the ``pretrained`` extra. All others run in
    ONNX Runtime, from the ``onnx`` extra.

    Parameters
    ----------
    model : str or path, default="resnet18"
        "resnet18" and "resnet50", timm's ImageNet ResNets, give 512 and 2,048 features.
        "dinov2-small" and "dinov2-base" are more accurate and slower, and give 768 and 1,536: the
        class token and the mean of the patch tokens. It can also be a timm or transformers model,
        as "owner/name" on the Hugging Face Hub or as a folder, which PyTorch converts once; or an
        ``.onnx`` file that outputs a vector, a feature map or tokens.
    pooling : {"mean", "statistics"}, default="mean"
        "mean" gives the network's own pooled features. "statistics" gives each channel's mean,
        standard deviation, maximum and minimum, and any class token, at three depths: 3,584
        features for ResNet-18 and 5,760 for DINOv2-small. These keep textures and small details
        that the mean loses. They are standardised on the training images, so `fit` also runs the
        network; `fit_transform` runs it only once.
    {size}
    resize_mode : {"stretch", "crop", "pad"}, default="stretch"
        How to fit images of another aspect ratio. "crop" keeps only the centre, which is how the
        ResNets' ImageNet accuracy was measured: 224x224 of an image whose shorter side is 235.
    {precision, mean, std, output, weights, device}
    memory : path or joblib.Memory, optional
        A folder in which each image's features are cached, by its content, so that the folds of a
        search and later runs reuse them.
    {image_shape, value_range, n_jobs, verbose}

    Attributes
    ----------
    class_names_ : ndarray of shape (1000,)
        The ImageNet classes, in the order of their synsets. With `weights` they are the
        ``label_names`` in its ``config.json``. Unknown names are numbers. DINOv2 has none.
    mean_, scale_ : ndarray of shape (n_features,)
        With "statistics", the features are ``(statistics - mean_) / scale_``.
    layers_ : list of (str, Layer)
        The layers of a built-in network.
    params_, state_ : dict
        Its arrays by layer and name.
    graph_ : dict
        For any other network, its ONNX file's "content" and the layout of its input and outputs.
    source_, revision_ : str or None
        The network's name on the Hub, and the commit that it was taken from.

    See Also
    --------
    CNNClassifier : Learns its features from your own images and labels.
    FisherVector : Hand-made features, which need no download.

    References
    ----------
    He, Zhang, Ren and Sun, "Deep residual learning for image recognition", 2016.

    Oquab and others, "DINOv2: learning robust visual features without supervision", 2023.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> from skvision import PretrainedFeatures
    >>> photos = [load_sample_image("flower.jpg")]
    >>> PretrainedFeatures().fit_transform(photos).shape
    (1, 512)
    >>> PretrainedFeatures("dinov2-small", size=112).fit_transform(photos).shape
    (1, 768)
    """

    def __init__(
        self,
        model: StrPath = "resnet18",
        *,
        pooling: Literal["mean", "statistics"] = "mean",
        size: int | tuple[int, int] | None = None,
        resize_mode: ResizeMode = "stretch",
        precision: Precision = "float32",
        mean: PerChannel = None,
        std: PerChannel = None,
        output: str | None = None,
        weights: StrPath | None = None,
        device: Device = "cpu",
        memory: CacheFolder = None,
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.pooling = pooling
        self.size = size
        self.resize_mode = resize_mode
        self.precision = precision
        self.mean = mean
        self.std = std
        self.output = output
        self.weights = weights
        self.device = device
        self.memory = memory
        self.image_shape = image_shape
        self.value_range = value_range
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "preprocessing_")

    def _check_params(self) -> None:
        check_choice("pooling", self.pooling, ("mean", "statistics"))
        check_choice("resize_mode", self.resize_mode, get_args(ResizeMode))
        self._check_network("pooling='statistics'" if self.pooling == "statistics" else None)

    def _prepare(self, X: ImageBatch) -> None:
        """Fit the preprocessing, and load the network."""
        self._check_params()
        self._fit_images(X, "rgb")
        self.class_names_ = np.array(self._load(self.resize_mode))
        self.mean_: Array | None = None
        self.scale_: Array | None = None

    def fit(self, X: ImageBatch, y: object = None) -> Self:
        """Load the weights, and learn the scale of the pixels and of any statistics."""
        network_pass, output = self._planned_pass(X)
        if output == "statistics":
            self.mean_, self.scale_ = standardize(_table(network_pass, output))
        return self

    def fit_transform(self, X: ImageBatch, y: object = None) -> Array:
        """Fit and transform, with one pass of the network. `y` is ignored."""
        with caching(self.memory) if self.pooling == "statistics" else nullcontext():
            return self.fit(X, y).transform(X)

    def _pass(self, X: ImageBatch) -> NetworkPass:
        check_is_fitted(self)
        return NetworkPass(self._extractor(), self._check_images(X), self)

    def _planned_pass(self, X: ImageBatch) -> tuple[NetworkPass, OutputName]:
        """Fit the preprocessing, and return the pass and the output that `transform` requests."""
        self._prepare(X)
        return self._pass(X), "statistics" if self.pooling == "statistics" else "features"

    def transform(self, X: ImageBatch) -> Array:
        """Return float32 of shape (n_images, n_features)."""
        network_pass = self._pass(X)
        if self.scale_ is None:
            return _table(network_pass, "features")
        features = _table(network_pass, "statistics")
        features -= self.mean_
        features /= self.scale_
        return features

    def predict_logits(self, X: ImageBatch) -> Array:
        """Return the scores of the ImageNet classes, of shape (n_images, 1000)."""
        check_is_fitted(self)
        if (layer := self._extractor().class_layer) is None:
            raise ValueError(f"{self.model} has no classification layer. Use a built-in ResNet.")
        return _table(self._pass(X), "features") @ layer["weight"] + layer["bias"]

    def predict_top(self, X: ImageBatch, k: int = 5) -> tuple[Array, Array]:
        """Return the likeliest ImageNet classes' names and probabilities, each (n_images, k)."""
        check_integer("k", k, 1, 1000)
        probabilities = softmax(self.predict_logits(X), axis=1)
        if self.class_names_[0] == "0":
            note("The ImageNet classes are given by number, since their names are not available.")
        best = np.argsort(-probabilities, axis=1)[:, :k]
        return self.class_names_[best], np.take_along_axis(probabilities, best, axis=1)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return "<model>_<channel>", or for statistics such as "<model>_stage0_max_<channel>"."""
        check_is_fitted(self)
        extractor = self._extractor()
        names = range(extractor.n_features) if self.scale_ is None else extractor.statistic_names
        model = Path(self.model).name
        return feature_names(self, input_features, (f"{model}_{name}" for name in names))


def _table(network_pass: NetworkPass, output: OutputName) -> Array:
    rows = (features[None] for features in network_pass.outputs(output))
    return gather(rows, len(network_pass.images))
