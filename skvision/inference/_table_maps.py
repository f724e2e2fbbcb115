"""Heat maps for one column of images in a table. Each row's other columns stay as they are."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.utils import _safe_indexing

from skvision._runtime.pipelines import column_parts, given_columns, leading_steps
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision.images import ImageBatch, holds_images, to_array
from skvision.inference._exact_maps import as_affine, linear_maps
from skvision.inference._occlusion import occlusion_losses
from skvision.inference._view import ModelView, view_of


class _ImageColumn(NamedTuple):
    """A transformer of a column of images, with its features' slice and weight in the output."""

    transformer: BaseEstimator
    images: Array
    place: slice
    weight: float


def _parts_by_column(joiner: ColumnTransformer, X: Rows) -> dict[object, list[_ImageColumn]]:
    """The transformers that read each column of images, by its name or else its position."""
    found: dict[object, list[_ImageColumn]] = {}
    for name, transformer, columns in column_parts(joiner):
        given: Any = given_columns(joiner, columns, X)
        cells = np.asarray(given).reshape(len(X), -1)
        if cells.shape[1] == 1 and cells.dtype.kind in "OUT" and holds_images(cells[:, 0]):
            if hasattr(X, "columns"):
                key = given.columns[0] if hasattr(given, "columns") else given.name
            else:
                key = np.arange(np.shape(X)[1])[columns].item()
            weight = (joiner.transformer_weights or {}).get(name, 1.0)
            part = _ImageColumn(transformer, to_array(cells), joiner.output_indices_[name], weight)
            found.setdefault(key, []).append(part)
    return found


def _parts_to_explain(joiner: ColumnTransformer, X: Rows, column: object) -> list[_ImageColumn]:
    found = _parts_by_column(joiner, X)
    if not found:
        raise ValueError(
            "A heat map needs images, but no transformer in this model's ColumnTransformer takes a "
            "single column of images or of their paths."
        )
    if column is None and len(found) == 1:
        (column,) = found
    if column not in found:
        raise ValueError(
            f"Set column= to the column of images to explain, one of {first_few(list(found))}; got "
            f"{column!r}."
        )
    return found[column]


def _dense(features: Any) -> Rows:
    return features.toarray() if sparse.issparse(features) else features


def _scores_in_row(
    rest: ModelView, parts: list[_ImageColumn], row: Rows, images: ImageBatch
) -> Array:
    """The class scores of a row of joined features, with each of these images substituted."""
    blocks = [np.asarray(_dense(part.transformer.transform(images))) for part in parts]
    rows = _safe_indexing(row, np.zeros(len(blocks[0]), int)).copy()
    for part, block in zip(parts, blocks, strict=True):
        getattr(rows, "iloc", rows)[:, part.place] = block * part.weight
    return rest.class_scores(rows)


def _exact(
    rest: ModelView, part: _ImageColumn, features: Rows, classes: Array
) -> Iterator[Array] | None:
    first, *scalers = view_of(part.transformer).steps
    if not (whole := as_affine(rest.steps)):
        return None
    others = whole.weights.copy()
    others[:, part.place] = 0
    own = whole._replace(weights=whole.weights[:, part.place] * part.weight).after(scalers)
    matrix = features if sparse.issparse(features) else np.asarray(features, float)
    addends = (matrix @ others.T)[np.arange(len(classes)), classes]
    return own and linear_maps(first, own, part.images, classes, addends)


def table_maps(
    view: ModelView, X: Rows, column: object, classes: Array, n_cells: int
) -> Iterator[Array]:
    """Yield each row's map, for a model whose first step is a `ColumnTransformer`."""
    joiner, rest = view.features[0], ModelView(view.features[1:], view.head)
    parts, features = _parts_to_explain(joiner, X, column), joiner.transform(X)
    if len(parts) == 1 and (maps := _exact(rest, parts[0], features, classes)):
        yield from maps
        return
    reader = leading_steps(view_of(parts[0].transformer).steps[0])[0]
    for index, image in enumerate(parts[0].images):
        scores_of = partial(_scores_in_row, rest, parts, _dense(_safe_indexing(features, [index])))
        yield occlusion_losses(scores_of, reader, image, n_cells)[..., classes[index]]
