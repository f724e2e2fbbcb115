"""Words, VLAD and Fisher vectors. The graph encodes one image at a time.

An image's descriptors and their votes take tens of megabytes, too much to hold for a whole batch.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.types import Array
from skvision.export._descriptors import DESCRIPTORS
from skvision.export._graph import Tensor, concatenate, integers, one_by_one, unit_length
from skvision.export._images import resized, working_pixels
from skvision.features import (
    COLOR_WEIGHT,
    VLAD,
    BagOfVisualWords,
    Codebook,
    Encoder,
    FisherVector,
    Mixture,
    cell_weights,
    finest_cells,
)


def _by_cell(x: Tensor, cells: Array, levels: int) -> tuple[Tensor, Array]:
    """Sort rows (m, d) into (cells, most, d). The mask (cells, most, 1) is 0 for the padding."""
    if not levels:
        return x.reshape(1, *x.shape), np.ones((1, 1, 1))
    counts = np.bincount(cells, minlength=4**levels)
    is_member = np.arange(counts.max()) < counts[:, None]
    members = np.zeros(is_member.shape, int)
    members[is_member] = np.argsort(cells, kind="stable")
    return x.take(members, axis=0), is_member[..., None].astype(float)


def _all_levels(finest: Tensor, levels: int, merge: Callable[..., Tensor] = Tensor.sum) -> Tensor:
    """Prepend the coarser levels of the pyramid to the finest level (4^levels, ...)."""
    parts, rest = [finest], finest.shape[1:]
    for level in reversed(range(levels)):
        quads = parts[0].reshape(2**level, 2, 2**level, 2, -1)
        parts.insert(0, merge(quads, 1, 3).reshape(4**level, *rest))
    return concatenate(parts, axis=0)


def _squared_distances(x: Tensor, words: Array) -> Tensor:
    """``|x - w|^2 = [x, 1, |x|^2] . [-2w, |w|^2, 1]``, from (..., d) to (..., K)."""
    squares = (x * x).sum(-1, keepdims=True)
    return concatenate([x, squares * 0 + 1, squares], axis=-1) @ Codebook(words).matrix


def _nearest(x: Tensor, words: Array) -> Tensor:
    return _squared_distances(x, words).apply("ArgMin", axis=1, keepdims=False).astype(np.int32)


def _sum_by_word(rows: Tensor, nearest: Tensor, cells: Array, encoder: Encoder) -> Tensor:
    """Add up rows (m, d) by their cell and their word: (cells, K, d)."""
    n_cells, n_words, dims = 4**encoder.pyramid_levels_, len(encoder.codebook_), rows.shape[1]
    bins = nearest + (cells * n_words).astype(np.int32) if n_cells > 1 else nearest
    bins = bins.reshape(-1, 1).apply("Expand", integers(rows.shape))
    zeros = rows.graph.add("ConstantOfShape", integers([n_cells * n_words, dims]))
    sums = zeros.apply("ScatterElements", bins, rows, axis=0, reduction="add")
    return sums.reshape(n_cells, n_words, dims)


def _softmax(scores: Tensor) -> Tensor:
    floor = scores.max(-1, keepdims=True) - 30  # avoids slow denormal numbers in exp
    return scores.at_least(floor).apply("Softmax", axis=-1)


def _signed_root(values: Tensor) -> Tensor:
    return abs(values).sqrt() * values.apply("Sign")


def _unit_cells(parts: Tensor) -> Tensor:
    return unit_length(unit_length(parts.reshape(parts.shape[0], -1)).reshape(-1))


def _words(x: Tensor, cells: Array, words: BagOfVisualWords) -> Tensor:
    levels, merge = words.pyramid_levels_, Tensor.sum if words.pooling == "sum" else Tensor.max
    if words.assignment == "hard":
        ones = x.slice(0, 1, axis=1) * 0 + 1
        counts = _sum_by_word(ones, _nearest(x, words.codebook_), cells, words)
        finest = (counts if words.pooling == "sum" else counts.apply("Sign")).reshape(4**levels, -1)
    else:
        grouped, mask = _by_cell(x, cells, levels)
        squares = _squared_distances(grouped, words.codebook_)
        if words.assignment == "soft":
            votes = _softmax(squares * (-1 / words.bandwidth_))
        else:
            distances = abs(squares).sqrt()
            votes = (distances.mean(2, keepdims=True) - distances).apply("Relu")
        finest = merge(votes * mask, 1)
    weighted = _all_levels(finest, levels, merge) * cell_weights(levels)[:, None] * words.idf_
    row = weighted.reshape(-1)
    if words.norm in ("l1", "hellinger"):
        shares = row / row.sum(0, keepdims=True).at_least(1e-20)
        return shares.sqrt() if words.norm == "hellinger" else shares
    return unit_length(row) if words.norm == "l2" else row


def _vlad(x: Tensor, cells: Array, vlad: VLAD) -> Tensor:
    nearest = _nearest(x, vlad.codebook_)
    residuals = x - x.graph.add("Gather", vlad.codebook_, nearest)
    v = _all_levels(_sum_by_word(residuals, nearest, cells, vlad), vlad.pyramid_levels_)
    if vlad.norm in ("power", "intra"):
        v = _signed_root(v)
    if vlad.norm == "intra":
        v = unit_length(v)
    return v.reshape(-1) if vlad.norm is None else _unit_cells(v)


def _fisher(x: Tensor, cells: Array, fisher: FisherVector) -> Tensor:
    """The notation is that of `skvision.features._fisher`, which derives the formulas."""
    (T, d), levels = x.shape, fisher.pyramid_levels_
    w, mu, variance = fisher.weights_[:, None], fisher.codebook_, fisher.variances_
    powers = concatenate([x, x * x, x.slice(0, 1, axis=1) * 0 + 1], axis=1)
    powers, mask = _by_cell(powers, cells, levels)
    gamma = _softmax(powers @ Mixture(fisher.weights_, mu, variance).matrix.T)
    moments = _all_levels(gamma.transpose(0, 2, 1) @ (powers * mask), levels)
    S1, S2, S0 = (moments.slice(start, start + d, axis=2) for start in (0, d, 2 * d))

    shift, scale = S1 - S0 * mu, w**-0.5 / T
    G_mu = shift / x.graph.constant(variance).sqrt() * scale
    G_sigma = ((S2 - (S1 + shift) * mu) / variance - S0) * (scale / math.sqrt(2))
    G = concatenate([G_mu, G_sigma], axis=1)
    if fisher.norm is None:
        return G.reshape(-1)
    return _unit_cells(_signed_root(G) if fisher.norm == "power" else G)


ENCODERS: dict[type, Callable[[Tensor, Array, Any], Tensor]] = {
    BagOfVisualWords: _words,
    VLAD: _vlad,
    FisherVector: _fisher,
}


def _encode_one(encoder: Encoder, planes: Tensor) -> Tensor:
    x, positions = DESCRIPTORS[type(encoder.descriptor_)](planes, encoder.descriptor_)
    present = abs(x).max(0, 1).apply("Sign")  # a blank image's features are zero
    if encoder.pca_axes_ is not None:
        x = x @ encoder.pca_axes_ - encoder.pca_mean_ @ encoder.pca_axes_
    if encoder.pca_whiten_:
        x = unit_length(x)
    if encoder.coordinates_:
        x = x.apply("Concat", positions - 0.5, axis=1)
    cells = finest_cells(positions, len(positions), encoder.pyramid_levels_)
    return ENCODERS[type(encoder)](x, cells, encoder) * present


def encode(x: Tensor, encoder: Encoder) -> Tensor:
    """From images (N, H, W, C) to an encoder's features (N, n_features)."""

    def rows_of(part: Encoder) -> Tensor:
        descriptor: BaseEstimator = part.descriptor_
        planes = working_pixels(x, encoder, descriptor.channels_)
        planes = resized(planes, part._geometry())
        return one_by_one(planes, lambda image: [_encode_one(part, image)])[0]

    rows, color = rows_of(encoder), getattr(encoder, "color_", None)
    if color is None:
        return rows
    weight = abs(rows).max(1, keepdims=True).apply("Sign") * COLOR_WEIGHT
    return concatenate([rows, rows_of(color) * weight], axis=1)
