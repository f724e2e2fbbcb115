"""What the MLP and the CNN share: layers with weights as their fitted state."""

import math
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skvision import nn
from skvision._runtime.threads import Team
from skvision._runtime.types import Array, Shape
from skvision._runtime.validation import check_choice, check_integer, check_number
from skvision.classifiers._base import BaseClassifier, Weights
from skvision.classifiers._descent import run_network
from skvision.classifiers._labels import Labelled
from skvision.nn import (
    Arrays,
    Chain,
    Network,
    adapt_chain,
    fold,
    init_chain,
    kernels_for,
    leaves,
    map_leaves,
    usable_device,
)

RESERVED = ("standardize", "features", "scores")  # the layers that the estimator adds
_ADAPTATION_VALUES = 2**20


class NetworkClassifier(BaseClassifier):
    """A classifier with hidden layers."""

    micro_batch_size: int | str | None
    device: str

    def _hidden_layers(self, shape: Shape) -> Chain:
        """The layers between the standardised input and the class scores."""
        raise NotImplementedError

    def _check_params(self) -> None:
        super()._check_params()
        check_choice("solver", self.solver, ("auto", "sgd", "adam"))
        check_number("alpha", self.alpha)
        check_integer("micro_batch_size", self.micro_batch_size, also=("auto", None))
        kernels_for(self.device)

    def _starting_weights(self, data: Labelled, resume: bool, rng: np.random.Generator) -> Weights:
        shape, dtype = data.samples.shape, data.samples.dtype
        hidden = [(name, clone(layer)) for name, layer in self._hidden_layers(shape)]
        head = [("features", nn.Flatten()), ("scores", nn.Dense(len(self.classes_)))]
        chain = [("standardize", nn.Standardize()), *hidden, *head]
        params, state = init_chain(chain, shape, rng)
        if resume:
            old, new = ({k: v.shape for k, v in leaves(p)} for p in (self.params_, params))
            if old != new or params.keys() != self.params_.keys():
                raise ValueError(
                    "The layers changed, so training cannot go on. Use a new estimator."
                )
            params, state = self.params_, self.state_
        params, state = (map_leaves(lambda a: a.astype(dtype), t) for t in (params, state))
        if not resume:
            count = max(16, _ADAPTATION_VALUES // math.prod(shape))
            some = data.samples.take(np.sort(rng.permutation(data.rows)[:count]))
            adapt_chain(chain, np.moveaxis(some, 0, -2).copy(), params, state)
        self.input_shape_ = shape
        return chain, params, state

    def _keep_weights(self, chain: Chain, params: Arrays, state: Arrays) -> None:
        self.layers_, self.params_, self.state_ = chain, params, state

    def _micro_batch_size(self, batch_size: int, automatic: int) -> int:
        if isinstance(self.micro_batch_size, str):
            return automatic if self.device == "cpu" else batch_size
        return self.micro_batch_size or batch_size

    def _run(self, X: Any, layers: slice, mirrored: bool = False) -> Array:
        """The output of some of the fitted layers."""
        check_is_fitted(self)
        samples = self._samples(X, reset=False)
        params, state = (
            map_leaves(lambda array: array.astype(samples.dtype, copy=False), tree)
            for tree in (self.params_, self.state_)
        )
        folded = fold(self.layers_[layers], params, state, self.input_shape_)
        with Team(self.n_jobs) as team:
            network = Network(*folded, usable_device(self.device))
            return run_network(network, samples, np.arange(samples.count), team, mirrored)

    def summary(self) -> nn.Summary:
        """Return each fitted layer's output shape, parameters, cost and receptive field."""
        check_is_fitted(self)
        return nn.summary(self.layers_, self.input_shape_)
