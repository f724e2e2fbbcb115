"""What `AutoClassifier` and `AutoRegressor` share."""

import time
from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import is_regressor
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.cache.store import CacheFolder, caching
from skvision._runtime.formats import StoredEstimator
from skvision._runtime.messages import collected_messages, note_texts, warning_texts
from skvision._runtime.parallel.threads import check_n_jobs, thread_limit
from skvision._runtime.targets import TargetKind
from skvision._runtime.types import Array, Device, Seed, Shape
from skvision._runtime.validation import check_number, integer_seed
from skvision.checking import NEAR_SEARCH_LIMIT
from skvision.evaluation import Labelled, training_set
from skvision.experiment import Duplicates, Experiment, check_duplicates
from skvision.images import ImageBatch, as_images, to_array
from skvision.inference import samples_to_fit, view_of
from skvision.recipes import auto_recipes, make_recipe
from skvision.selection._device import check_device
from skvision.selection._search import Search


class AutoModel(StoredEstimator):
    """Compare recipes within a time limit, and fit and calibrate the best."""

    def __init__(
        self,
        time_limit: float = 600,
        *,
        recipes: Sequence[str] | None = None,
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
        names = self.recipes
        is_list = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if names is not None and (not is_list or not names or "auto" in names):
            raise ValueError(f"recipes must be a list of recipes other than 'auto'; got {names!r}.")
        # An unknown recipe is refused now, and not after the search for duplicates.
        kind: TargetKind = "number" if is_regressor(self) else "class"
        check_device([make_recipe(name, target=kind) for name in names or ()], self.device)

    def _fit_images(
        self,
        X: ImageBatch,
        y: ArrayLike,
        groups: ArrayLike | None,
        names: Sequence[object] | None = None,
    ) -> Self:
        start, items = time.time(), to_array(X)
        _, values, _, target = samples_to_fit(items, y, None, self, names)
        if not target.can_be_learned(values):
            raise ValueError(
                f"There is nothing to learn: y has one class or value, {values[0]}, in all its "
                f"{len(values)} samples."
            )
        is_table = hasattr(X, "columns") and items.ndim == 2  # whose column names must be kept
        samples, known = X if is_table else items, target.classes(values)
        data = training_set(samples, values, groups, target.kind, known)
        self._fit(data, None, start, self.verbose)
        return self

    def _fit(
        self, data: Labelled, test: Labelled | None, start: float | None, verbose: int
    ) -> Experiment:
        """`train` also has a test set to search for leaks, and a clock that began earlier."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._check_params()
        items, seed = to_array(data.X), integer_seed(self.random_state)
        images = items if self.image_shape is None else as_images(items, self.image_shape).items
        settings = {name: getattr(self, name) for name in ("device", "image_shape", "value_range")}
        settings["random_state"] = seed
        with caching(self.memory), thread_limit(self.n_jobs), collected_messages() as messages:
            experiment = Experiment(
                data,
                test,
                seed=seed,
                start=start,
                time_limit=self.time_limit,
                positive=getattr(self, "positive", None),
                recall=getattr(self, "recall", None),
                trains_winner=True,
                n_jobs=self.n_jobs,
                verbose=verbose,
            )
            search = Search(experiment, data.target.kind, settings, self.recipes is None)
            names = list(self.recipes or auto_recipes(images, data.target.kind))
            with experiment.monitored():
                comparison = search.compare(
                    names, len(items), self.duplicates, self.duplicates_limit
                )
                model, self.n_samples_fit_ = search.fit(comparison.best)
        comparison.warnings, comparison.notes = warning_texts(messages), note_texts(messages)
        self.comparison_ = comparison.anonymized()
        self.recipe_ = self.comparison_.best
        self.estimator_ = model
        of_tables = ("n_features_in_", "feature_names_in_") if items.ndim == 2 else ()
        for name in ("classes_", "target_names_", *of_tables):
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))
        return experiment

    def _call(self, method: str, X: ImageBatch, *arguments: object) -> Array:
        """Call a method of the calibrated last step, on the features of these images."""
        check_is_fitted(self)
        with thread_limit(self.n_jobs):
            view = view_of(self.estimator_)
            return getattr(view.calibrator, method)(view.calibrator_input(X), *arguments)

    def predict(self, X: ImageBatch) -> Array:
        """Return the predictions (n_images,), or the indicator matrix of several labels.

        They are the best recipe's own, unless there is a ``threshold_``.
        """
        return self._call("predict", X)

    def familiarity(self, X: ImageBatch) -> Array:
        """Say how similar each image is to the training set, from 0 to 1, in shape (n_images,).

        About 5% of images from the training set's source fall below 0.05.
        """
        return self._call("familiarity", X)
