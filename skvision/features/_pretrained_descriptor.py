"""A pretrained network's regions as local descriptors."""

from types import SimpleNamespace
from typing import Literal

import numpy as np

from skvision._runtime.docstrings import documented
from skvision._runtime.types import Array, Device, StrPath
from skvision._runtime.validation import check_choice, per_axis
from skvision.backbones import Precision, Tiles
from skvision.features._descriptor import BaseDescriptor
from skvision.features._frozen import NETWORK_DOCS, FrozenNetworkMixin, NetworkPass, PerChannel
from skvision.features._grid import grid_positions
from skvision.images import Images


@documented(NETWORK_DOCS)
class PretrainedDescriptor(FrozenNetworkMixin, BaseDescriptor):
    """A network's patch tokens, or its last feature map, as local descriptors.

    The network stays frozen, and sees the whole image, stretched to `size`. The estimator that
    holds the descriptor caches the outputs in its `memory`, as float16: 200 kB per tile by default.
    It needs the ``pretrained`` extra.

    Parameters
    ----------
    model : str or path, default="dinov2-small"
        "dinov2-small" and "dinov2-base" give 384 and 768 values for each 14x14 patch of their
        input, and "resnet18" and "resnet50" give 512 and 2,048 for each 32x32 patch. Any other
        network that `PretrainedFeatures` accepts works too, if it outputs a feature map or tokens.
    {size}
    tiles : int, (rows, columns) or "auto", optional
        Cut each image into this many tiles, and resize each to `size`. "auto" uses as many as avoid
        shrinking the image, up to 1,024. Each tile takes as long as a whole image would.
    {precision, mean, std, output, weights, device}

    See Also
    --------
    PretrainedFeatures : The mean of these descriptors, from the same pass of the network.
    RegionClassifier : Classifies an image by its highest-scoring regions.

    References
    ----------
    Cimpoi, Maji and Vedaldi, "Deep filter banks for texture recognition and segmentation", 2015.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> from skvision import PretrainedDescriptor
    >>> photo = load_sample_image("flower.jpg")
    >>> descriptors, positions = PretrainedDescriptor(size=56, tiles=(2, 3)).describe(photo)
    >>> descriptors.shape, positions.shape
    ((96, 384), (96, 2))
    """

    _channels = 3
    _stacks = False
    _sampled = 1

    def __init__(
        self,
        model: StrPath = "dinov2-small",
        *,
        size: int | tuple[int, int] | None = None,
        tiles: int | tuple[int, int] | Literal["auto"] | None = None,
        precision: Precision = "float32",
        mean: PerChannel = None,
        std: PerChannel = None,
        output: str | None = None,
        weights: StrPath | None = None,
        device: Device = "cpu",
    ) -> None:
        self.model = model
        self.size = size
        self.tiles = tiles
        self.precision = precision
        self.mean = mean
        self.std = std
        self.output = output
        self.weights = weights
        self.device = device

    def _check_params(self) -> None:
        self._checked_tiles()
        self._check_network("PretrainedDescriptor")

    def _checked_tiles(self) -> Tiles:
        if isinstance(self.tiles, str):
            check_choice("tiles (unless a number or a pair)", self.tiles, ("auto", None))
            return "auto"
        return (1, 1) if self.tiles is None else per_axis("tiles", self.tiles, 2)

    def _fit(self, sample: list[Array], side: float, shortest: float) -> None:
        self._check_params()
        self._load("stretch")
        self.tiles_ = self._checked_tiles()
        extractor = self._extractor()
        rows, columns = extractor.tiles_for(round(shortest), round(side**2 / shortest))
        down, across, _ = extractor.grid
        self.region_size_ = side / (rows * columns * down * across) ** 0.5

    def region_size(self) -> float:
        return float(self.region_size_)

    def _describe(self, *measured: Array) -> tuple[Array, Array]:
        (stack,) = measured
        no_owner = SimpleNamespace(memory=None, n_jobs=None, verbose=0)
        network_pass = NetworkPass(self._extractor(), Images(stack, channels=3), no_owner)
        grids = np.array([it.grid for it in network_pass.outputs("regions")], np.float32)
        return grids.reshape(len(grids), -1, grids.shape[-1]), grid_positions(*grids.shape[1:3])
