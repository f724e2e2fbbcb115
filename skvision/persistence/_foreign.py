"""The helper objects within scikit-learn's models, and which of them a file may hold.

skops trusts the estimators themselves, but few of their helpers, and its list changes between
versions. The helpers here are plain Python objects and functions, which only compute.

Decision trees are left out on purpose. Compiled code follows their indices without a check, so a
crafted file could make it read any memory. The trees of nearest neighbours have the same fault,
but they can be built again from the samples, so they are not stored at all.
"""

from types import ModuleType

from sklearn import feature_selection, metrics, model_selection
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import kernels
from sklearn.neighbors import NearestNeighbors

from skvision._runtime.pipelines import estimators_in


def _named(module: ModuleType, *endings: str) -> list[str]:
    """The full names of a module's public members whose names end so."""
    found = (it for name, it in vars(module).items() if name[0] != "_" and name.endswith(endings))
    return [f"{it.__module__}.{it.__name__}" for it in found if callable(it)]


HELPERS = [
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.gaussian_process._gpc._BinaryGaussianProcessClassifierLaplace",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    *_named(feature_selection, "_classif", "chi2"),
    *_named(kernels, "Kernel", "RBF", "Matern", "Quadratic", "Product", "Sum"),
    *_named(metrics, "_score", "_loss", "_corrcoef"),
    *_named(model_selection, "KFold", "Split", "Out"),
]


def keeping_samples(model: BaseEstimator) -> list[str]:
    """The classes in a model that consist of training samples: neighbours and kernel methods."""
    kept = {"_fit_X", "support_vectors_", "X_train_", "X_fit_"}
    found = (it for it in estimators_in(model) if kept & set(getattr(it, "__dict__", ())))
    return sorted({type(it).__name__.lstrip("_") for it in found})


def _neighbours_with_trees(model: BaseEstimator) -> list[BaseEstimator]:
    return [
        estimator
        for estimator in estimators_in(model)
        if type(estimator).__module__.startswith("sklearn.neighbors.")
        and getattr(estimator, "_fit_method", None) in ("kd_tree", "ball_tree")
    ]


def drop_search_trees(model: BaseEstimator) -> None:
    """Take the trees out of a model's nearest neighbours."""
    for neighbours in _neighbours_with_trees(model):
        neighbours._tree = None


def rebuild_search_trees(model: BaseEstimator) -> None:
    """Undo `drop_search_trees`. The same samples and settings give the same tree."""
    for neighbours in _neighbours_with_trees(model):
        if neighbours._tree is None:
            names = ("leaf_size", "metric", "metric_params", "p")
            settings = {name: getattr(neighbours, name) for name in names}
            search = NearestNeighbors(algorithm=neighbours._fit_method, **settings)
            neighbours._tree = search.fit(neighbours._fit_X)._tree
