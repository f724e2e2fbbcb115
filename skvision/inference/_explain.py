"""`explain`: where in an image a model finds its evidence."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.cache.store import caching
from skvision._runtime.pipelines import column_parts, estimators_in, inherits_parameter
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision.evaluation import SeveralLabels
from skvision.images import ImageBatch, as_images, content_hash, to_array
from skvision.inference._exact_maps import exact_maps
from skvision.inference._occlusion import occlusion_maps
from skvision.inference._prediction import judge
from skvision.inference._table_maps import table_maps
from skvision.inference._view import target_of, view_of

_CELLS = 8


def explain(
    model: BaseEstimator, X: ImageBatch, label: object = None, *, column: str | int | None = None
) -> list[Array]:
    """Return a heat map for each image: what each location adds to a score or a number.

    For these models the map is exact, and takes about as long as a prediction:

    - `RegionClassifier`: the regions' scores. Its `statistics` have no location.
    - A linear model on pixels: each pixel's term in the score.
    - A linear model on `PretrainedFeatures`, and a network that ends in a mean, such as
      `FineTunedClassifier`: the score of each region's features. The image's score is their mean.
      Under ``pooling="statistics"``, regions share a statistic by their distance from the mean.
      Under "mean", this holds only for the built-in networks.

    Other models get an occlusion map: the drop in the score when a cell of an 8x8 grid is covered.
    That takes 50 predictions an image, and misses evidence that is repeated elsewhere in it.

    Parameters
    ----------
    model : estimator
        A fitted classifier or regressor of images, alone or in pipelines, searches, a
        `CalibratedClassifier` or an `AutoClassifier`. Scores are those before any calibration.
        With two classes, each has half of ``decision_function``'s score, with opposite signs.
    X : n_images images
        In any form that the model takes. If that is a table, the model begins with a
        ``ColumnTransformer``, and each row's other columns stay as they are.
    label : class label, or array-like of shape (n_images,), optional
        The class to explain, for all images or for each; by default the predicted one. With several
        labels, a label's name or else its index; by default the likeliest. A regressor takes none:
        its map shows what raises the prediction, before any clipping to the training values.
    column : str or int, optional
        The column of images to explain, if the model reads several.

    Returns
    -------
    maps : list of float32 ndarrays of shape (rows, columns)
        Each covers its whole, upright image, at the model's own resolution. What a model crops
        away gets an exact map's lowest value. A ResNet's cells are 32 pixels wide, and its peak
        tends to lie a few pixels below and to the right of the evidence.

    See Also
    --------
    RegionClassifier : Has the sharpest maps.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skvision import explain, make_recipe
    >>> X, y = load_digits().images, load_digits().target
    >>> model = make_recipe("pixels-softmax").fit(X[:300], y[:300])
    >>> [heat.shape for heat in explain(model, X[:2], label=8)]
    [(8, 8), (8, 8)]
    """
    if not hasattr(model, "predict"):
        raise ValueError(f"explain takes a fitted model and then images; got {model!r} first.")
    check_is_fitted(model)
    view = view_of(model)
    takes_table = bool(column_parts(view.steps[0]))
    if column is not None and not takes_table:
        raise ValueError("column= is only for a model that begins with a ColumnTransformer.")
    with caching():  # so that the label and the map share a network's outputs, where they can
        columns = _columns(model, X, label, len(np.asarray(X) if takes_table else to_array(X)))
        if takes_table:
            maps = table_maps(view, X, column, columns, _CELLS)
        else:
            exact = exact_maps(view.steps, X, columns)
            maps = exact or _by_occlusion(model, _one_by_one(model, X), columns)
        return [np.asarray(values, np.float32) for values in maps]


def has_exact_maps(model: BaseEstimator, X: ImageBatch) -> bool:
    """Whether `explain` needs no occlusion for this model and these images."""
    return exact_maps(view_of(model).steps, X, np.zeros(len(to_array(X)), int)) is not None


def _columns(model: BaseEstimator, X: ImageBatch, label: object, count: int) -> Array:
    """For each image, the column of the model's scores to explain."""
    target = target_of(model)
    if target.kind == "number":
        if label is not None:
            raise ValueError("This model predicts a number, so explain takes no label.")
        return np.zeros(count, int)
    if target.kind == "labels" and label is None:
        return judge(model, X).scores.argmax(axis=1)
    labels = np.asarray(model.predict(X) if label is None else label, object)
    if labels.shape not in ((), (count,)):
        raise ValueError(f"label must be one label, or {count}; got shape {labels.shape}.")
    names = target.names if isinstance(target, SeveralLabels) else model.classes_.tolist()
    # Several labels may also be given by index. A name that is a number takes precedence.
    columns: dict[object, int] = {}
    if target.kind == "labels":
        columns |= {index: index for index in range(len(names))}
        columns |= {int(it): index for index, it in enumerate(map(str, names)) if it.isdecimal()}
    columns |= {name: index for index, name in enumerate(names)}
    wanted = np.broadcast_to(labels, count).tolist()
    if unknown := [it for it in wanted if it not in columns]:
        raise ValueError(
            f"label={unknown[0]!r} is not one of the model's classes: {first_few(names)}."
        )
    return np.array([columns[it] for it in wanted])


def _one_by_one(model: BaseEstimator, X: ImageBatch) -> Array:
    """The images in the form in which they were given, but for flat rows."""
    items = to_array(X)
    if items.ndim != 2:
        return items
    shapes = (
        it.image_shape for it in estimators_in(model) if inherits_parameter(it, "image_shape")
    )
    if (shape := next(filter(None, shapes), None)) is None:
        raise ValueError("A heat map needs images, but X is flat. Set the model's image_shape.")
    return as_images(items, shape).items


def _by_occlusion(model: BaseEstimator, images: Array, columns: Array) -> Iterator[Array]:
    losses: dict[str, Array] = {}  # one image may be given twice, for two labels
    for image, column in zip(images, columns, strict=True):
        if (key := content_hash(image)) not in losses:
            losses = {key: occlusion_maps(model, image, _CELLS)}
        yield losses[key][..., column]
