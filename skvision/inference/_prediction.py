"""Using a fitted model on files. The labels are always those of its own `predict`."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple

import cv2
import numpy as np
from sklearn.base import BaseEstimator

from skvision._runtime.messages import note, warn
from skvision._runtime.pipelines import column_parts, leading_steps
from skvision._runtime.progress import progress
from skvision._runtime.text import first_few
from skvision._runtime.types import Array
from skvision._runtime.validation import check_integer, check_number
from skvision.evaluation import places_in
from skvision.images import (
    ChannelsError,
    ImageBatch,
    ScaleError,
    why_on_another_scale,
    why_unusable,
)
from skvision.inference import _familiarity
from skvision.inference._calibration import Judgement
from skvision.inference._view import view_of

_FIRST_CHUNK, _LARGEST_CHUNK = 32, 512
_SECONDS_A_CHUNK = 2


def judge(
    model: BaseEstimator, X: ImageBatch, class_shares: Mapping[object, float] | None = None
) -> Judgement:
    """A model's labels, its scores, and if it can tell, how familiar the images are."""
    view = view_of(model)
    if view.calibrator is not None:
        found = view.calibrator._judge(view.calibrator_input(X), class_shares)
    elif class_shares is not None:
        raise ValueError("--class-shares needs a calibrated model, as 'skvision train' makes.")
    elif not hasattr(head := view.head, "predict"):
        raise ValueError("This file holds no classifier.")
    else:
        features = view.transform(X)
        has_probabilities = hasattr(head, "predict_proba")
        scores_of = head.predict_proba if has_probabilities else view_of(head).class_scores
        labels, scores = np.asarray(head.predict(features)), np.asarray(scores_of(features))
        found = Judgement(labels, scores, _familiarity.judge(None, None, scores))
    if view.has_outer_threshold:
        return found._replace(labels=np.asarray(model.predict(X)))
    return found


def warn_if_unfamiliar(p_values: Array) -> None:
    """Warn of a batch of which much is unlike the training images."""
    if text := _familiarity.unfamiliar_batch(p_values):
        warn(text)


@dataclass(frozen=True)
class Review:
    """How many labels to give an image, and which images to leave to a person."""

    top: int = 1
    min_confidence: float = 0.0
    min_familiarity: float | None = None  # far-off images get no label, unless this is 0
    class_shares: Mapping[object, float] | None = None

    def __post_init__(self) -> None:
        check_integer("--top", self.top)
        check_number("--min-confidence", self.min_confidence, "[0, 1]")
        check_number("--min-familiarity", self.min_familiarity, "[0, 1]", also=(None,))

    def check(self, model: BaseEstimator) -> None:
        """Raise if this model cannot tell what is asked."""
        if column_parts(view_of(model).steps[0]):
            raise ValueError(
                "This model takes a table, with other columns beside the images. Load it with "
                "skvision.load, and give its predict such a table."
            )
        if self.min_confidence and not hasattr(model, "predict_proba"):
            raise ValueError(
                "--min-confidence needs a model with probabilities, as 'skvision train' makes."
            )
        if not self.min_familiarity:
            return
        if (summary := getattr(view_of(model).calibrator, "_summary", None)) is None:
            raise ValueError(
                "--min-familiarity needs a model with a summary of its training images. Train it "
                "again with 'skvision train'."
            )
        if self.min_familiarity <= (lowest := _familiarity.lowest_p_value(summary)):
            raise ValueError(
                f"--min-familiarity {self.min_familiarity} can withhold nothing: this model was "
                f"trained on so few images that no familiarity is below {lowest:.3f}."
            )


class Prediction(NamedTuple):
    """A file's label and the likeliest others, with their confidences; or why it has none."""

    path: str
    labels: list[object]
    confidences: list[float]  # NaN if the model has no probabilities
    error: str | None = None
    familiarity: float = math.nan
    lead: float = math.nan  # of its label's score over the best other one
    withheld: Literal["uncertain", "unfamiliar"] | None = None


def _why_off_scale(model: BaseEstimator, paths: list[str]) -> str | None:
    """How the first of these images that is on another scale differs from the training images."""
    steps = leading_steps(view_of(model).steps[0])
    return next((it for step in steps for it in why_on_another_scale(step, paths) if it), None)


def _judged(
    model: BaseEstimator, paths: list[str], review: Review
) -> Iterator[tuple[list[str], Judgement | str]]:
    """Yield the files in runs, each with its judgement. A bad one comes alone, with the reason."""
    try:
        if not (reason := _why_off_scale(model, paths)):
            yield paths, judge(model, paths, review.class_shares)
            return
        failure: Exception = ScaleError(f"{paths[0]} gets no label: {reason}.")
    except (ValueError, OSError, ImportError, MemoryError, cv2.error) as error:
        failure = error.with_traceback(None)  # its frames would hold the pixels
    if len(paths) > 1:
        for half in paths[: len(paths) // 2], paths[len(paths) // 2 :]:
            yield from _judged(model, half, review)
    elif isinstance(failure, MemoryError) or "memory" in getattr(failure, "err", "").lower():
        yield paths, f"Cannot predict {paths[0]}: it is too large for the memory that is free."
    elif (
        problem := str(failure)
        if isinstance(failure, ChannelsError | ScaleError)
        else why_unusable(paths[0])
    ):
        yield paths, problem
    else:  # the image can be read, so the model is at fault
        raise failure


def _predictions(
    model: BaseEstimator, paths: list[str], found: Judgement, review: Review
) -> Iterator[Prediction]:
    has_probabilities = hasattr(model, "predict_proba")
    codes, familiarities = places_in(model.classes_, found.labels), found.familiarity.p_values
    for path, code, scores, familiarity, is_far in zip(
        paths, codes, found.scores, familiarities.tolist(), found.familiarity.is_far, strict=True
    ):
        others = np.argsort(-scores, kind="stable")
        ranked = np.r_[code, others[others != code]]
        best = ranked[: review.top]
        confidences = scores[best].tolist() if has_probabilities else [math.nan] * len(best)
        lead = float(scores[code] - scores[ranked[1:2]].sum())
        result = Prediction(
            path, model.classes_[best].tolist(), confidences, None, familiarity, lead
        )
        if (is_far and review.min_familiarity != 0) or familiarity < (review.min_familiarity or 0):
            yield result._replace(withheld="unfamiliar")
        else:
            yield result._replace(
                withheld="uncertain" if confidences[0] < review.min_confidence else None
            )


def predict_files(
    model: BaseEstimator, paths: list[str], review: Review, verbose: int = 0
) -> Iterator[Prediction]:
    """Yield each file's prediction, a few seconds' worth at a time. A bad one spoils no other."""
    done, size = 0, _FIRST_CHUNK
    far: list[str] = []
    p_values: list[float] = []
    with progress("predict", len(paths), verbose) as advance:
        while chunk := paths[done : done + size]:
            start = time.monotonic()
            runs = list(_judged(model, chunk, review))
            if time.monotonic() - start < _SECONDS_A_CHUNK:
                size = min(2 * size, _LARGEST_CHUNK)
            for run, found in runs:
                if isinstance(found, str):
                    yield Prediction(run[0], [], [], found)
                    continue
                far.extend(compress(run, found.familiarity.is_far))
                p_values.extend(found.familiarity.p_values)
                yield from _predictions(model, run, found, review)
            done += len(chunk)
            advance(len(chunk))
    if far and review.min_familiarity != 0:
        note(
            f"No label is given to images that are far from all training images: "
            f"{first_few(far, 5)}. With --min-familiarity 0 they get one."
        )
    warn_if_unfamiliar(np.array(p_values))
