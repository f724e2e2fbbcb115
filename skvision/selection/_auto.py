"""The best model that a time limit allows, with no choice to make."""

import time
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.cache.store import CacheFolder, caching
from skvision._runtime.docstrings import documented
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.messages import collected_messages, note_texts, warning_texts
from skvision._runtime.parallel.threads import allowance, check_n_jobs
from skvision._runtime.types import Array, Device, Seed, Shape
from skvision._runtime.validation import check_number, integer_seed
from skvision.backbones import check_provider, is_graph
from skvision.checking import NEAR_SEARCH_LIMIT
from skvision.classifiers import check_labels
from skvision.evaluation import Labelled, Positive, training_set
from skvision.experiment import DUPLICATES_PARAMETERS, Duplicates, Experiment, check_duplicates
from skvision.images import ImageBatch, as_images, to_array
from skvision.inference import DECISION_PARAMETERS, view_of
from skvision.nn import backend_for
from skvision.recipes import auto_recipes, make_recipe
from skvision.selection._search import Search


@documented(DUPLICATES_PARAMETERS, DECISION_PARAMETERS)
class AutoClassifier(ClassifierMixin, StoredEstimator):
    """Compare recipes within a time limit, and become the best of them, calibrated.

    A quick baseline and a hand-made recipe run first, and then the most promising others. They are
    cross-validated on folds that keep groups and copies of an image together. Unless `recipes` are
    named, a network in training is stopped after two folds if it is clearly behind.

    The best hand-made and the best learned features are then tried side by side, and kept so only
    if that scores higher. Fine-tuning gets any time that remains. With more than 3,000 images, the
    comparison uses a sample of about that size. The winner is fitted on all images, if time allows.
    It warns if the limit forces a smaller sample or leaves out a recipe, and if a recipe fails.

    If DINOv2 does not fit, it is tried in 8 bits, and then at 112 pixels. Without the
    ``pretrained`` extra, the learned features are the CNN's.

    What fits into the limit depends on the machine and its load, so `random_state` fixes the
    result only as long as the same recipes get their turn.

    Parameters
    ----------
    time_limit : float, default=600
        Seconds for all of `fit`. It ends sooner if nothing is left to try.
    recipes : list of str, optional
        Names for `make_recipe`. By default they suit the images' size, and include pretrained
        networks if the ``pretrained`` extra is installed.
    {positive, recall, duplicates, duplicates_limit, device, image_shape, value_range}
    memory : path or joblib.Memory, optional
        A cache for copies, features and folds. A `fit` that was killed takes up its finished work.
    {n_jobs}
    random_state : int or RandomState, optional
        Fixes the folds, and seeds the recipes.
    verbose : int, default=0
        Whether to show the progress, and each score as it comes.

    Attributes
    ----------
    comparison_ : Comparison
        What was tried, and what was left out. The winner's score there is the accuracy to expect;
        having been picked as the best, it is slightly flattered. It holds the labels in their
        order, but no images, paths or group names.
    recipe_ : str
        The winner's name in it.
    estimator_ : Pipeline
        The fitted winner, which ends in a `CalibratedClassifier`.
    threshold_ : float or None
        With `recall`, the probability of the positive classes from which on one of them is named.
        The winner is then the recipe with the fewest false alarms at that recall.
    n_samples_fit_ : int
        The images that it was fitted on.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.

    See Also
    --------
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
        tags.input_tags.three_d_array = True
        return tags

    def _check_params(self) -> None:
        check_number("time_limit", self.time_limit, "(0, inf]")
        check_duplicates(self.duplicates, self.duplicates_limit)
        check_n_jobs(self.n_jobs)
        if (names := self.recipes) is None:
            backend_for(self.device)
            return
        is_list = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if not is_list or not names or "auto" in names:
            raise ValueError(f"recipes must be a list of recipes other than 'auto'; got {names!r}.")
        if all(map(is_graph, names)):  # networks in ONNX form need no CuPy
            check_provider(self.device)
        else:
            backend_for(self.device)
        for name in names:
            make_recipe(name)  # raises for an unknown one now, and not after the search for copies

    def fit(self, X: ImageBatch, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Find, fit and calibrate the best recipe.

        Parameters
        ----------
        X : n_images images
            In any form.
        y : array-like of shape (n_images,)
            Labels: numbers or text.
        groups : array-like of shape (n_images,) or False, optional
            Images of one group, such as a patient's, stay within one fold. False says that the
            images are independent, whatever their paths suggest.

        Returns
        -------
        self : AutoClassifier
            The fitted estimator.
        """
        start = time.time()
        items = to_array(X)
        labels = check_labels(y, len(items))
        if len(np.unique(labels)) < 2:
            raise ValueError(f"A classifier needs two classes, but y has one class: {labels[0]}.")
        is_table = hasattr(X, "columns") and items.ndim == 2  # whose column names must be kept
        self._fit(training_set(X if is_table else items, labels, groups), None, start, self.verbose)
        return self

    def _fit(
        self, data: Labelled, test: Labelled | None, start: float | None, verbose: int
    ) -> Experiment:
        """`train` also has a test set to search for leaks, and a clock that began earlier."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._check_params()
        items, seed = to_array(data.X), integer_seed(self.random_state)
        pictures = items if self.image_shape is None else as_images(items, self.image_shape).items
        settings = {name: getattr(self, name) for name in ("device", "image_shape", "value_range")}
        with caching(self.memory), allowance(self.n_jobs), collected_messages() as messages:
            experiment = Experiment(
                data,
                test,
                seed=seed,
                start=start,
                time_limit=self.time_limit,
                positive=self.positive,
                recall=self.recall,
                trains_winner=True,
                n_jobs=self.n_jobs,
                verbose=verbose,
            )
            search = Search(experiment, settings | {"random_state": seed}, self.recipes is None)
            names = auto_recipes(pictures) if self.recipes is None else list(self.recipes)
            with experiment.monitored():
                comparison = search.compare(
                    names, len(items), self.duplicates, self.duplicates_limit
                )
                model, self.n_samples_fit_ = search.fit(comparison.best)
        comparison.warnings, comparison.notes = warning_texts(messages), note_texts(messages)
        self.comparison_ = comparison.anonymized()
        self.recipe_ = self.comparison_.best
        self.estimator_, self.classes_ = model, model.classes_
        for name in ("n_features_in_", "feature_names_in_"):
            if items.ndim == 2 and hasattr(model, name):
                setattr(self, name, getattr(model, name))
        return experiment

    @property
    def threshold_(self) -> float | None:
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
            The largest need not be that of the label which `predict` gives.
        """
        check_is_fitted(self)
        with allowance(self.n_jobs):
            view = view_of(self.estimator_)
            assert view.calibrator is not None
            return view.calibrator.predict_proba(view.calibrator_input(X), class_shares)

    def predict(self, X: ImageBatch) -> Array:
        """Return the winner's own labels (n_images,), or with `recall`, the threshold's."""
        check_is_fitted(self)
        with allowance(self.n_jobs):
            return self.estimator_.predict(X)

    def familiarity(self, X: ImageBatch) -> Array:
        """Say how like the training images each image is.

        Parameters
        ----------
        X : n_images images
            In any form.

        Returns
        -------
        ndarray of shape (n_images,)
            From 0 to 1. About 5% of images from the training set's source fall below 0.05.
        """
        check_is_fitted(self)
        with allowance(self.n_jobs):
            view = view_of(self.estimator_)
            assert view.calibrator is not None
            return view.calibrator.familiarity(view.calibrator_input(X))
