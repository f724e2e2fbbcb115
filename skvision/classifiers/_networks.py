"""The base classes of the neural networks, which train and run a chain of layers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skvision import nn
from skvision._runtime.messages import note
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Auto, Device, Shape
from skvision._runtime.validation import check_choice, check_integer, check_number
from skvision.classifiers._base import BaseClassifier, Data, Outcome, Task
from skvision.classifiers._descent import Descent, descend, planned_descent, prepare_descent
from skvision.nn import Arrays, Chain, Network, Plan, Samples

RESERVED = ("standardize", "features", "scores")  # the layers that the estimator adds
_ADAPTATION_VALUES = 2**20
_SMALLEST_MICRO_BATCH = 8


def _whole_chain(hidden: Chain, n_classes: int) -> Chain:
    copies = [(name, clone(layer)) for name, layer in hidden]
    head = [("features", nn.Flatten()), ("scores", nn.Dense(n_classes))]
    return [("standardize", nn.Standardize()), *copies, *head]


def _new_network(hidden: Chain, n_classes: int, descent: Descent) -> Network:
    """Initialise the weights, and fit data-dependent layers to a sample of the training set."""
    data, chain = descent.task.training, _whole_chain(hidden, n_classes)
    shape = data.samples.shape
    network = Network(chain, *nn.init(chain, shape, descent.rng), shape).astype(data.samples.dtype)
    count = max(16, _ADAPTATION_VALUES // math.prod(shape))
    seen = data.samples.take(np.sort(descent.rng.permutation(data.rows)[:count]))
    nn.adapt(chain, np.moveaxis(seen, 0, -2).copy(), network.params, network.state)
    return network


def _with_batch_statistics(plan: Plan, network: Network) -> Plan:
    """Avoid micro-batches of one sample, from which batch normalisation has no statistics."""
    if not any(path.endswith("/var") for path, _ in nn.leaves(network.state)):
        return plan
    if plan.batch_size == 1:
        note("A batch has one sample, so batch normalisation keeps its running statistics.")
        return plan
    size = min(_SMALLEST_MICRO_BATCH, plan.batch_size)
    note(f"Batch normalisation needs several samples, so micro_batch_size is {size} and not 1.")
    return replace(plan, micro_batch_size=size)


class NetworkClassifier(BaseClassifier):
    """A classifier that is a chain of layers, trained by stochastic descent."""

    layers_: Chain
    params_: Arrays
    state_: Arrays
    input_shape_: Shape
    solver: Literal["auto", "sgd", "adam"]
    device: Device
    micro_batch_size: int | Auto | None
    alpha: float

    def _check_params(self) -> None:
        """Check the parameters that networks have, and the linear classifier lacks."""
        super()._check_params()
        check_choice("solver", self.solver, ("auto", "sgd", "adam"))
        check_number("alpha", self.alpha)
        check_integer("micro_batch_size", self.micro_batch_size, also=("auto", None))
        nn.backend_for(self.device)

    def _previous_network(self, hidden: Chain, task: Task) -> Network | None:
        """For a warm start, a network of the current layers with a copy of the fitted weights."""
        if not task.resume:
            return None
        chain, samples = _whole_chain(hidden, len(self.classes_)), task.training.samples
        needed, _ = nn.init(chain, samples.shape, np.random.default_rng(0))
        old, new = ({k: v.shape for k, v in nn.leaves(tree)} for tree in (self.params_, needed))
        if old != new or needed.keys() != self.params_.keys():
            raise ValueError(
                "The layers changed, so training cannot continue. Use a new estimator."
            )
        network = Network(chain, self.params_, self.state_, samples.shape)
        return network.astype(samples.dtype)

    def _train_layers(self, hidden: Chain, task: Task, plan_for: Callable[[Task], Plan]) -> Outcome:
        """Train these hidden layers: starting from random weights or from the fitted ones."""
        self._check_scores_are_logits()
        previous = self._previous_network(hidden, task)
        descent = prepare_descent(self, task, previous)
        network = previous or _new_network(hidden, len(self.classes_), descent)
        return self._train(descent, network, plan_for(descent.task))

    def _train(self, descent: Descent, network: Network, plan: Plan) -> Outcome:
        """Train and store the network. On a CPU, "auto" keeps the plan's micro-batch size."""
        size = self.micro_batch_size
        if isinstance(size, str):
            size = plan.micro_batch_size if nn.backend_for(self.device).splits_batches else None
        plan = replace(plan, micro_batch_size=size or plan.batch_size, device=self.device)
        if plan.micro_batch_size == 1 or plan.batch_size == 1:
            plan = _with_batch_statistics(plan, network)
        network, outcome = descend(self, descent, network, plan)
        self.layers_, self.params_, self.state_, self.input_shape_ = network
        return outcome

    def _run_layers(self, samples: Samples, stop: int | None = None, mirrored: Shape = ()) -> Array:
        """The output of the fitted layers before `stop`."""
        layers = self.layers_[:stop]
        network = Network(layers, self.params_, self.state_, self.input_shape_)
        network = network.astype(samples.dtype, copy=False)
        with Team(self.n_jobs) as team:
            backend = nn.usable_backend(self.device, network.job(samples.count))
            program = nn.Program(network, backend)
            return program.predict_rows(samples, np.arange(samples.count), team, mirrored)

    def _second_view(self) -> Shape:
        """The axes to flip for test-time augmentation, if there is any."""
        return ()

    def _scores(self, samples: Samples) -> Array:
        return self._without_prior(self._run_layers(samples, mirrored=self._second_view()))

    def summary(self) -> nn.Summary:
        """Return each fitted layer's output shape, parameters, cost and receptive field."""
        check_is_fitted(self)
        return nn.summary(self.layers_, self.input_shape_)


class ImageNetwork(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NetworkClassifier):
    """A classifier that takes images, and whose last layer is linear in the features it learns."""

    image_shape_: Shape
    spatial_dims: int = 2
    shorter_side: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.params_["scores"]["weight"])

    def activations(self, X: Data, layer: str) -> Array:
        """Return the output of a layer of `layers_`: ``(n_samples, *spatial, channels)``."""
        names = [row.name for row in self.summary().layers]
        check_choice("layer", layer, names)
        return self._run_layers(self._samples(X, reset=False), names.index(layer) + 1)

    def transform(self, X: Data) -> Array:
        """Return the learned features, the input of the class scores: (n_samples, n_features)."""
        check_is_fitted(self)
        return self._run_layers(self._samples(X, reset=False), -1, self._second_view())


def samples_seen(steps: Sequence[BaseEstimator], count: int) -> int:
    """The samples that a fit processes: `count`, times the epochs of any network in `steps`."""
    networks = [step for step in steps if isinstance(step, NetworkClassifier)]
    return count * max((planned_descent(step, count)[1] for step in networks), default=1)
