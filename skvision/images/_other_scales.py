"""Detecting images whose values are on another scale, in training and in prediction."""

from itertools import permutations
from typing import TypedDict

import numpy as np

from skvision._runtime.messages import warn
from skvision.images._batch import Images
from skvision.images._scale import FEW, FLAT, Extremes, Levels
from skvision.images._values import BYTE, UNIT, WORD, Range, within_unit

_NEXT_DEPTH = 1 / 4  # the share of a range that the next smaller bit depth fills
_MARGIN = 2  # a new image may be this many times darker or brighter than any in training
_CONTRAST_RATIO = 3  # two unused bits make it 4
_WRONG_DEPTH = "BitsStored may declare more bits than the data has"


class ScaleError(ValueError):
    """Readable images have values on a different scale than the model expects."""


class TrainingLevels(TypedDict):
    """What new images are compared with. It is a plain dict, since it is saved."""

    dtypes: list[str]  # of "uint8", "uint16" and "untyped"
    dim_level: float | None  # the peak of the darkest measured image, as a share of the range
    reach: float  # how many times the range the values extend, from its opposite end


def _with_ranges(images: Images, levels: Levels) -> list[tuple[Extremes, Range]]:
    """The measured kinds of images that occur, each with the range in which it is read."""
    kinds = [
        (levels.uint16, images.range_of(np.dtype(np.uint16))),
        (levels.untyped, images.value_range),
    ]
    return [(extremes, read_as) for extremes, read_as in kinds if len(extremes.low)]


def _reach(span: Range, read_as: Range) -> float:
    black, white = read_as
    return max(span[1] - black, white - span[0]) / (white - black)


def training_levels(images: Images, levels: Levels) -> TrainingLevels:
    """Summarise the training images' values. Blank images are ignored, as they show no scale."""
    peaks, reach = [], 1.0
    for found, (black, white) in _with_ranges(images, levels):
        peaks += ((found.high[found.high > found.low] - black) / (white - black)).tolist()
        reach = max(reach, _reach((found.low.min(), found.high.max()), (black, white)))
    dim_level = min(peaks, default=None)
    return {"dtypes": levels.dtypes(), "dim_level": dim_level, "reach": float(reach)}


def refuse_mixed_scales(images: Images, levels: Levels) -> None:
    """Raise if the training images may be on two scales, and no `value_range` says otherwise."""
    for found, read_as in [] if images.forced else _with_ranges(images, levels):
        if len(found.low) < FEW or read_as == UNIT:
            continue
        usual = (
            float(np.quantile(found.low, 0.2, method="higher")),
            float(np.quantile(found.high, 0.8, method="lower")),
        )
        beyond = np.maximum(usual[0] - found.low, found.high - usual[1])
        if found is levels.untyped and (conflict := _conflicting_tags(levels)):
            odd, others = conflict
        elif 0 < usual[1] - usual[0] <= FLAT * (read_as[1] - read_as[0]) < beyond.max():
            odd, others = int(beyond.argmax()), f"most have values from {_text(usual)}, but"
        elif white := _smaller_maximum(found, read_as[1]):
            odd, others = int(found.high.argmax()), f"many reach {white} and go no higher, but"
        else:
            continue
        low, high = read_as
        raise ScaleError(
            f"The images seem to be on two scales: {others} "
            f"{images.name(found.indices[odd])} spans {_text((found.low[odd], found.high[odd]))}. "
            "If they have two bit depths, or no-data values, bring them to one scale. If they "
            f"are on one scale, pass value_range=({low:g}, {high:g}), or on the command line "
            f"--set 'value_range=({low:g},{high:g})'."
        )


def _conflicting_tags(levels: Levels) -> tuple[int, str] | None:
    """If DICOM files' values depend on their tags, one such file's row and how that shows.

    12 bits that are declared as 16 are scaled to near black, or inverted to near white. Images with
    the same tags are never compared with each other, so they may be as dark or bright as they like.
    """
    if not any(levels.declared):
        return None
    _, low, high = levels.untyped
    kinds = np.array(levels.declared)
    rows = {it: np.flatnonzero((kinds == it) & (high > low)) for it in sorted(set(levels.declared))}
    spans = {
        kind: (float(np.median(low[own])), float(np.median(high[own])))
        for kind, own in rows.items()
        if len(own) >= FEW
    }
    for (kind, span), (other, (bottom, top)) in permutations(spans.items(), 2):
        if span[0] > top or _CONTRAST_RATIO * (span[1] - span[0]) < top - bottom:
            return int(rows[other][0]), (
                f"{_WRONG_DEPTH}. Files that are {kind or 'unscaled'} have values from "
                f"{_text(span)}, but of those that are {other or 'unscaled'},"
            )
    return None


def _smaller_maximum(found: Extremes, high: float) -> int | None:
    """The maximum of a smaller bit depth, if many images reach it and almost none exceed it."""
    for white in (1, 255, 1023, 4095, 16383):
        share = found.high[found.low < white / 2] / white
        near = np.sum((share > 0.95) & (share <= 1))
        are_many = white < FLAT * high and near >= len(found.high) / 5
        are_saturated = 1 < white < _NEXT_DEPTH * high and np.sum(share == 1) >= 3
        if (are_many or are_saturated) and np.sum((share > 1) & (share < 1.2)) <= near / 10:
            return white
    return None


def off_scale(images: Images, levels: Levels, trained: TrainingLevels) -> dict[int, str]:
    """Say for each measured image that is on another scale, by its index, how that shows."""
    reasons = {}
    declared = dict(zip(levels.untyped.indices.tolist(), levels.declared, strict=False))
    for found, read_as in _with_ranges(images, levels):
        kind = "uint16" if found is levels.uint16 else "untyped"
        is_new = kind not in trained["dtypes"] and not images.forced
        other_dtype = _other_dtype(kind, images, trained)
        for index, low, high in zip(*(column.tolist() for column in found), strict=True):
            if kind == "untyped" and is_new and within_unit(low, high):
                continue  # it is read as 0 to 1
            # Inverting an image that has fewer bits than it declares leaves it nearly white.
            is_white = declared.get(index, "").startswith("MONOCHROME1") and (
                high > low > read_as[1] - _NEXT_DEPTH * (read_as[1] - read_as[0])
            )
            if is_white or _has_other_values((low, high), read_as, trained, kind):
                reasons[index] = (
                    f"its values span {_text((low, high))}, and the model reads the range "
                    f"{_text(read_as)}" + f" ({_WRONG_DEPTH})" * (declared.get(index, "") != "")
                )
            elif other_dtype:
                reasons[index] = other_dtype
    if len(levels.uint8) and (reason := _other_dtype("uint8", images, trained)):
        reasons |= dict.fromkeys(levels.uint8.tolist(), reason)
    return reasons


def _has_other_values(span: Range, read_as: Range, trained: TrainingLevels, kind: str) -> bool:
    """Whether an image lies far beyond the range, or far below the darkest training image."""
    (low, high), (black, white) = span, read_as
    if low == high:
        return False
    if _reach(span, read_as) > _MARGIN * trained["reach"]:
        return True
    # Fewer bits look like a dark image, so that counts only if training had none so dark.
    is_conventional = kind == "untyped" and read_as in (UNIT, BYTE)
    limit = white * (FLAT if is_conventional else _NEXT_DEPTH)
    if trained["dim_level"] is not None:
        darkest = black + trained["dim_level"] * (white - black)
        limit = min(limit, darkest / _MARGIN)
        if darkest <= 0:  # as with decibels; only floats within 0 to 1 then stand out
            return kind == "untyped" and white - black > 8 and bool(within_unit(low, high))
    return high < limit


def _other_dtype(kind: str, images: Images, trained: TrainingLevels) -> str | None:
    """A new integer dtype has its own range, which may not mean what the training range meant."""
    for name in () if kind in (*trained["dtypes"], "untyped") else trained["dtypes"]:
        fitted = images.range_of(np.dtype(float if name == "untyped" else name))
        if images.forced:
            comparable = kind != "uint8" or fitted[1] < BYTE[1] / _NEXT_DEPTH
        else:
            comparable = fitted in (UNIT, BYTE, WORD)
        if not comparable:
            return f"it is {kind}, and the model was fitted on the range {_text(fitted)}"
    return None


def refuse_another_scale(images: Images, levels: Levels, trained: TrainingLevels) -> None:
    """Raise if most new images are on another scale.

    A few are outliers, which any test fold may have. They only cause a warning, so that the other
    images still get their results.
    """
    if not (reasons := off_scale(images, levels, trained)):
        return
    first = min(reasons)
    example = f"{images.name(first)}: {reasons[first]}"
    # Only a sample of many uint16 images is measured, and it stands for them all.
    in_sample = np.isin(list(reasons), levels.uint16.indices)
    unmeasured = len(images) - len(levels.uint8) - len(levels.untyped.low) - len(levels.uint16.low)
    count = len(reasons) + unmeasured * in_sample.sum() / max(1, len(levels.uint16.low))
    if count > len(images) / 2:
        raise ScaleError(
            f"These images are on another scale than the training images, such as {example}. "
            "Convert them to the training images' scale, or fit the model on images like these."
        )
    warn(
        "Some images lie outside the scale of the training images, so their results are "
        f"unreliable. One is {example}."
    )


def _text(value_range: Range) -> str:
    return f"{value_range[0]:g} to {value_range[1]:g}"
