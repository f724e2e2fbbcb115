"""The multi-layer perceptron."""

from dataclasses import replace
from typing import Literal

import numpy as np

from skvision import nn
from skvision._runtime.types import Auto, Device, Seed, Shape, StrPath
from skvision._runtime.validation import check_choice, check_number, per_axis
from skvision.classifiers._base import Automatic, IncrementalClassifier, Outcome, Task
from skvision.classifiers._descent import make_plan, planned_descent
from skvision.classifiers._labels import ClassWeight
from skvision.classifiers._networks import NetworkClassifier
from skvision.nn import Chain, LossName, Plan, Schedule, ScheduleName

_ACTIVATIONS = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "sigmoid": nn.Sigmoid,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "identity": nn.Scale,
}


class MLPClassifier(NetworkClassifier, IncrementalClassifier):
    """A multi-layer perceptron: a network of dense layers.

    `X` is a dense or sparse matrix (n_samples, n_features); arrays with more axes are flattened.
    It is centred and divided by one overall standard deviation, so its scale does not matter.

    Two parameters differ from those of scikit-learn's ``MLPClassifier``. Its ``alpha`` equals
    ``alpha * batch_size`` here, and its ``learning_rate_init`` is called `learning_rate` here.

    Parameters
    ----------
    hidden_layer_sizes : int or tuple of int, default=(512, 256)
        The units of each hidden layer.
    activation : {"relu", "leaky_relu", "sigmoid", "tanh", "identity"}, default="relu"
        The hidden layers' activation function. "logistic" is a synonym of "sigmoid".
    dropout : float, default=0.0
        The fraction of hidden units dropped in training.
    {loss}
    alpha : float, default=1e-4
        The objective is the weighted mean loss plus ``alpha / 2`` times the squared weights.
    solver : {"auto", "adam", "sgd"}, default="auto"
        "auto" is Adam.
    max_iter : int or "auto", default="auto"
        Epochs. "auto" is 20, and up to 100 for small sets.
    batch_size : int, "auto" or None, default="auto"
        "auto" is 128; None is all samples.
    micro_batch_size : int, "auto" or None, default="auto"
        A larger batch is cut into parts of this size, and one thread runs each. If it is not cut,
        the threads share each layer's products. "auto" is 512; None never cuts a batch.
    learning_rate : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.001 for Adam and 0.05 for SGD.
    {label_smoothing}
    {device}
    {shared parameters}

    Attributes
    ----------
    {shared attributes}
    {layers_, params_, state_}

    See Also
    --------
    LinearClassifier : The same classifier without hidden layers, and with an exact solver.
    CNNClassifier : A network that uses the spatial structure of images.

    References
    ----------
    D. Rumelhart, G. Hinton and R. Williams, "Learning representations by back-propagating errors",
    Nature, 1986.

    D. Kingma and J. Ba, "Adam: a method for stochastic optimization", ICLR 2015.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import MLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> mlp = MLPClassifier(64, random_state=0).fit(X[::2], y[::2])
    >>> mlp.score(X[1::2], y[1::2]) > 0.93
    True
    """

    def __init__(
        self,
        hidden_layer_sizes: int | Shape = (512, 256),
        activation: Literal[
            "relu", "leaky_relu", "sigmoid", "logistic", "tanh", "identity"
        ] = "relu",
        dropout: float = 0.0,
        *,
        loss: LossName = "log_loss",
        alpha: float = 1e-4,
        solver: Literal["auto", "sgd", "adam"] = "auto",
        max_iter: int | Auto = "auto",
        batch_size: int | Auto | None = "auto",
        micro_batch_size: int | Auto | None = "auto",
        learning_rate: float | Auto = "auto",
        label_smoothing: float = 0.0,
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
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.dropout = dropout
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

    def _learn(self, task: Task) -> Outcome:
        return self._train_layers(self._hidden_layers(), task, self._plan)

    def _hidden_layers(self) -> Chain:
        check_choice("activation", self.activation, _ACTIVATIONS)
        check_number("dropout", self.dropout, "[0, 1)")
        sizes = per_axis(
            "hidden_layer_sizes", self.hidden_layer_sizes, np.size(self.hidden_layer_sizes)
        )
        chain: Chain = []
        for number, units in enumerate(sizes, 1):
            chain.append((f"dense{number}", nn.Dense(units)))
            chain.append((f"activation{number}", _ACTIVATIONS[self.activation]()))
            chain.append((f"dropout{number}", nn.Dropout(self.dropout)))
        return chain

    def _automatic(self, count: int) -> Automatic:
        return Automatic(batch_size=128, steps=600, least_epochs=20, most_epochs=100)

    def _plan(self, task: Task) -> Plan:
        batch_size, epochs = planned_descent(self, len(task.training.rows))
        solver, rate = "adam" if self.solver == "auto" else self.solver, 1e-3
        if solver == "sgd":
            rate = 0.05 / (len(self.classes_) if "hinge" in self.loss else 1)
        plan = make_plan(self, task, solver, rate, float(self.alpha), epochs, batch_size)
        return replace(plan, micro_batch_size=512)
