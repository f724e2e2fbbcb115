"""Estimators that choose the best recipe within a time limit."""

from collections.abc import Mapping, Sequence
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.cache.store import CacheFolder
from skvision._runtime.docstrings import documented, entries
from skvision._runtime.targets import NamedLabelsMixin
from skvision._runtime.types import Array, Device, Seed, Shape
from skvision.checking import NEAR_SEARCH_LIMIT
from skvision.evaluation import Positive
from skvision.experiment import DUPLICATES_PARAMETERS, Duplicates
from skvision.images import ImageBatch
from skvision.inference import DECISION_PARAMETERS
from skvision.selection._auto_model import AutoModel

_SHARED = entries("""
    time_limit : float, default=600
        Seconds for all of `fit`. It ends sooner if nothing is left to try.
    recipes : list of str, optional
        Names for `make_recipe`. By default they suit the images' size, and include pretrained
        networks if the ``pretrained`` extra is installed.
    memory : path or joblib.Memory, optional
        A cache for duplicates, features and folds. An interrupted `fit` resumes from it.
    random_state : int or RandomState, optional
        Fixes the folds, and seeds the recipes.
    verbose : int, default=0
        Whether to show the progress, and each score as it comes.
    groups : array-like of shape (n_images,) or False, optional
        Images of one group, such as a patient's, stay within one fold. False says that the
        images are independent, whatever their paths suggest.
    comparison_ : Comparison
        What was tried, and what was left out. The best recipe's score is the one to expect, though
        slightly optimistic, since it was chosen as the best. It holds `y` in its order, but no
        images, paths or group names.
    recipe_ : str
        The best recipe's name.
    n_samples_fit_ : int
        The number of images that it was fitted on.
""")


@documented(DUPLICATES_PARAMETERS, DECISION_PARAMETERS, _SHARED)
class AutoClassifier(NamedLabelsMixin, AutoModel):
    """Compare recipes within a time limit, and fit and calibrate the best of them.

    It predicts one class for an image, or several labels if `y` is an indicator matrix.

    A quick baseline and a hand-made recipe run first, and then the most promising others. They are
    cross-validated on folds that keep groups and duplicates together. Unless `recipes` are named,
    a network in training is stopped after two folds if it is clearly behind.

    The best hand-made and the best learned features are then concatenated, and kept so only if
    that scores higher. Fine-tuning gets any time that remains. With more than 3,000 images, the
    comparison uses a sample of about that size. The best recipe is fitted on all images, if time
    allows. It warns if the limit forces a smaller sample or leaves out a recipe, or a recipe fails.

    If there is too little time for DINOv2, it is tried in 8 bits, and then at 112 pixels. Without
    the ``pretrained`` extra, the learned features are the CNN's.

    What fits into the limit depends on the machine and its load, so `random_state` fixes the
    result only as long as the same recipes get to run.

    Parameters
    ----------
    {time_limit, recipes, positive, recall, duplicates, duplicates_limit, device, image_shape}
    {value_range, memory, n_jobs, random_state, verbose}

    Attributes
    ----------
    {comparison_, recipe_, n_samples_fit_}
    estimator_ : Pipeline
        The fitted recipe, which ends in a `CalibratedClassifier`.
    threshold_ : float, None, or ndarray of shape (n_labels,)
        With `recall`, a positive class is predicted if those together have at least this
        probability. The best recipe is then the one with the lowest false-positive rate at that
        recall. With several labels, each has a threshold.
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted. With several labels, the numbers of the columns.
    target_names_ : ndarray of shape (n_labels,)
        Only with several labels: their names.

    See Also
    --------
    AutoRegressor : The same for a number.
    compare : The comparison alone, of any models.
    CalibratedClassifier : The calibration alone.

    References
    ----------
    Cawley and Talbot, "On over-fitting in model selection and subsequent selection bias in
    performance evaluation", 2010.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import AutoClassifier
    >>> digits = load_digits(n_class=3)
    >>> X, y = digits.images, digits.target
    >>> model = AutoClassifier(recipes=["pixels-softmax", "polar"], n_jobs=1, random_state=0)
    >>> model.fit(X[:90], y[:90]).score(X[90:180], y[90:180]) > 0.9
    True
    >>> sorted(model.comparison_)
    ['pixels-softmax', 'polar']
    """

    def __init__(
        self,
        time_limit: float = 600,
        *,
        recipes: Sequence[str] | None = None,
        positive: Positive = None,
        recall: float | None = None,
        duplicates: Duplicates = "group",
        duplicates_limit: int | None = NEAR_SEARCH_LIMIT,
        device: Device = "cpu",
        image_shape: Shape | None = None,
        value_range: tuple[float, float] | None = None,
        memory: CacheFolder = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.time_limit = time_limit
        self.recipes = recipes
        self.positive = positive
        self.recall = recall
        self.duplicates = duplicates
        self.duplicates_limit = duplicates_limit
        self.device = device
        self.image_shape = image_shape
        self.value_range = value_range
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @documented(DECISION_PARAMETERS, _SHARED)
    def fit(
        self,
        X: ImageBatch,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        target_names: Sequence[object] | None = None,
    ) -> Self:
        """Find, fit and calibrate the best recipe.

        Parameters
        ----------
        X : n_images images
            In any form.
        y : array-like of shape (n_images,) or (n_images, n_labels)
            Classes, as numbers or text, or an indicator matrix of several labels.
        {groups, target_names}

        Returns
        -------
        self : AutoClassifier
            The fitted estimator.
        """
        return self._fit_images(X, y, groups, target_names)

    @property
    def threshold_(self) -> float | Array | None:
        check_is_fitted(self)
        return self.estimator_[-1].threshold_

    @documented(DECISION_PARAMETERS)
    def predict_proba(
        self, X: ImageBatch, class_shares: Mapping[object, float] | None = None
    ) -> Array:
        """Return each class's probability, under the training set's class shares or others.

        Parameters
        ----------
        X : n_images images
            In any form.
        {class_shares}

        Returns
        -------
        ndarray of shape (n_images, n_classes)
            The largest need not be that of the class which `predict` gives.
        """
        return self._call("predict_proba", X, class_shares)


@documented(DUPLICATES_PARAMETERS, _SHARED)
class AutoRegressor(RegressorMixin, AutoModel):
    """Predict a number, with the best recipe that a time limit allows, and a 90% interval.

    It works as `AutoClassifier` does. Each recipe is features under a ridge regression, and the
    lowest mean absolute error wins.

    Parameters
    ----------
    {time_limit, recipes, duplicates, duplicates_limit, device, image_shape, value_range, memory}
    {n_jobs, random_state, verbose}

    Attributes
    ----------
    {comparison_, recipe_, n_samples_fit_}
    estimator_ : Pipeline
        The fitted recipe, which ends in a ``CalibratedRegressor``. Its ``margin_`` is how far an
        interval reaches to each side, and is infinite with fewer than nine images or groups.

    See Also
    --------
    AutoClassifier : The same for classes or labels.

    References
    ----------
    Barber, Candès, Ramdas and Tibshirani, "Predictive inference with the jackknife+", 2021.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import AutoRegressor
    >>> X = load_digits().images[:150]
    >>> ink = X.sum(axis=(1, 2))
    >>> model = AutoRegressor(recipes=["pixels-softmax"], n_jobs=1, random_state=0)
    >>> model.fit(X[:100], ink[:100]).score(X[100:], ink[100:]) > 0.9
    True
    >>> model.predict_interval(X[100:]).shape
    (50, 2)
    """

    @documented(_SHARED)
    def fit(self, X: ImageBatch, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Find and fit the best recipe, and set the width of its intervals.

        Parameters
        ----------
        X : n_images images
            In any form.
        y : array-like of shape (n_images,)
            The numbers to predict.
        {groups}

        Returns
        -------
        self : AutoRegressor
            The fitted estimator.
        """
        return self._fit_images(X, y, groups)

    def predict_interval(self, X: ImageBatch) -> Array:
        """Return the lower and upper ends (n_images, 2) of each 90% prediction interval."""
        return self._call("predict_interval", X)
