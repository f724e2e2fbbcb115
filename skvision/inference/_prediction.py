"""Predicting image files. The results are always those of the model's own `predict`."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal, NamedTuple

import cv2
import numpy as np
from scipy.sparse import issparse
from scipy.special import logit
from sklearn.base import BaseEstimator

from skvision._runtime.messages import note, warn
from skvision._runtime.pipelines import column_parts, leading_steps
from skvision._runtime.progress import progress
from skvision._runtime.text import first_few
from skvision._runtime.types import Array, Rows
from skvision._runtime.validation import check_integer, check_number
from skvision.evaluation import label_probabilities
from skvision.images import (
    READ_ERRORS,
    ChannelsError,
    ImageBatch,
    ScaleError,
    why_on_another_scale,
    why_unusable,
)
from skvision.inference import _familiarity
from skvision.inference._calibrated_model import Judgement
from skvision.inference._view import target_of, view_of

_FIRST_CHUNK, _LARGEST_CHUNK = 32, 512
_SECONDS_A_CHUNK = 2


def _uncalibrated(head: BaseEstimator, features: Rows) -> tuple[Array, Array]:
    """A plain estimator's predictions, and its scores in the form of a `Judgement`'s."""
    predictions = head.predict(features)
    predictions = predictions.toarray() if issparse(predictions) else np.asarray(predictions)
    if target_of(head).kind == "number":
        if predictions.size != len(predictions):
            raise ValueError("This model predicts several numbers, but only one is supported.")
        return predictions.ravel(), np.full((len(predictions), 2), np.nan)
    if not hasattr(head, "predict_proba"):
        return predictions, view_of(head).class_scores(features)
    return predictions, label_probabilities(head, features)


def judge(
    model: BaseEstimator, X: ImageBatch, class_shares: Mapping[object, float] | None = None
) -> Judgement:
    """A model's predictions and scores, and the images' familiarity if it can measure that."""
    view = view_of(model)
    if view.calibrator is not None:
        found = view.calibrator._judge(view.calibrator_input(X), class_shares)
    elif class_shares is not None:
        raise ValueError("--class-shares needs a calibrated model, as 'skvision train' makes.")
    elif not hasattr(head := view.head, "predict"):
        raise ValueError("This file holds no classifier or regressor.")
    else:
        labels, scores = _uncalibrated(head, view.transform(X))
        found = Judgement(labels, scores, _familiarity.judge(None, None, scores))
    if view.has_outer_threshold:
        return found._replace(labels=np.asarray(model.predict(X)))
    return found


def warn_if_unfamiliar(p_values: Array) -> None:
    """Warn if many images of a batch are out-of-distribution."""
    if text := _familiarity.unfamiliar_batch(p_values):
        warn(text)


@dataclass(frozen=True)
class Review:
    """How many classes to list for an image, and which predictions to withhold for review."""

    top: int = 1
    min_confidence: float = 0.0
    min_familiarity: float | None = None  # far outliers are withheld too, unless this is 0
    class_shares: Mapping[object, float] | None = None

    def __post_init__(self) -> None:
        check_integer("--top", self.top)
        check_number("--min-confidence", self.min_confidence, "[0, 1]")
        check_number("--min-familiarity", self.min_familiarity, "[0, 1]", also=(None,))

    def check(self, model: BaseEstimator, sorts: bool = False) -> None:
        """Raise if this model cannot provide what the flags ask for."""
        for_classes = {
            "--top": self.top != 1,
            "--min-confidence": self.min_confidence,
            "--class-shares": self.class_shares is not None,
            "--sort": sorts,
        }
        kind, flags = target_of(model).kind, list(compress(for_classes, for_classes.values()))
        if flags and kind != "class":
            raise ValueError(
                f"{flags[0]} needs a model that predicts one class for each image, but this model "
                f"predicts {'a number' if kind == 'number' else 'several labels'}. Leave it out."
            )
        if column_parts(view_of(model).steps[0]):
            raise ValueError(
                "This model takes a table, with other columns beside the images. Load it with "
                "skvision.load, and pass such a table to its predict method."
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
    """What a model predicts for one file, or the error that prevented it."""

    path: str
    labels: list[object]  # the class and the runners-up, or all labels that are present
    confidences: list[float]  # one for each of them; NaN if the model has no probabilities
    error: str | None = None
    familiarity: float = math.nan
    withheld: Literal["uncertain", "unfamiliar"] | None = None
    values: Sequence[float] = ()  # every label's probability, or a number and its interval's ends
    certainty: float = 0.0  # the lower it is, the sooner a person should review the image
    focus: object = None  # the label whose heat map helps that review
    nearness: float = 1.0  # how near the image came to getting that label, from 0 to 1


def interval_texts(value: float, low: float, high: float) -> list[str]:
    """A number and its interval's ends, as precise as three digits of the interval's width.

    Without an interval, the ends are empty and the number has six digits.
    """
    has_interval = math.isfinite(high - low)
    scale = 2 * (high - value) if has_interval and high > value else abs(value) / 1000
    decimals = max(0, 2 - math.floor(math.log10(max(scale, abs(value) * 1e-13) or 1)))
    texts = [f"{it:z.{decimals}f}" for it in (value, low, high)]
    return texts if has_interval else [texts[0], "", ""]


def _why_off_scale(model: BaseEstimator, paths: list[str]) -> str | None:
    """If an image's intensity scale differs from the training images', say how."""
    steps = leading_steps(view_of(model).steps[0])
    return next((it for step in steps for it in why_on_another_scale(step, paths) if it), None)


def _judged(
    model: BaseEstimator, paths: list[str], review: Review
) -> Iterator[tuple[list[str], Judgement | str]]:
    """Yield runs of files with their judgement. A file that fails comes alone, with the reason."""
    try:
        if not (reason := _why_off_scale(model, paths)):
            yield paths, judge(model, paths, review.class_shares)
            return
        failure: Exception = ScaleError(f"Cannot predict {paths[0]}: {reason}.")
    except (*READ_ERRORS, MemoryError, cv2.error) as error:
        failure = error.with_traceback(None)  # its frames would hold the pixels
    if len(paths) > 1:
        for half in paths[: len(paths) // 2], paths[len(paths) // 2 :]:
            yield from _judged(model, half, review)
    elif isinstance(failure, MemoryError) or "memory" in getattr(failure, "err", "").lower():
        yield paths, f"Cannot predict {paths[0]}: it is too large for the available memory."
    elif isinstance(failure, ChannelsError | ScaleError):
        yield paths, str(failure)
    elif problem := why_unusable(paths[0]):
        yield paths, problem
    else:  # the image can be read, so the model is at fault
        raise failure


def _of_class(model: BaseEstimator, path: str, label: Array, scores: Array, top: int) -> Prediction:
    """The predicted class, followed by the likeliest others."""
    code, others = model.classes_.tolist().index(label), np.argsort(-scores, kind="stable")
    ranked = np.r_[code, others[others != code]]
    labels = model.classes_[ranked[:top]].tolist()
    if not hasattr(model, "predict_proba"):
        margin = scores[code] - scores[ranked[1:2]].sum()
        return Prediction(path, labels, [math.nan] * len(labels), certainty=margin, focus=labels[0])
    confidences, focus, nearness = scores[ranked[:top]].tolist(), labels[0], 1.0
    calibrator = view_of(model).calibrator
    positive = getattr(calibrator, "positive_", None)
    if calibrator and positive is not None and len(positive) == 1 and positive[0] != focus:
        focus, share = positive[0], calibrator.class_shares_[model.classes_ == positive[0]].item()
        nearness = min(1.0, (1 - confidences[0]) / (calibrator.threshold_ or share))
    return Prediction(
        path, labels, confidences, certainty=confidences[0], focus=focus, nearness=nearness
    )


def _of_labels(model: BaseEstimator, path: str, row: Array, scores: Array, top: int) -> Prediction:
    """The labels that are present, the likeliest first. The focus is the closest decision."""
    names, chances, margins = target_of(model).classes(), np.full(len(row), np.nan), scores
    if hasattr(model, "predict_proba"):
        threshold = getattr(view_of(model).calibrator, "threshold_", 0.5)
        chances, margins = scores, logit(scores.clip(1e-12, 1 - 1e-12)) - logit(threshold)
    present = [it for it in np.argsort(-scores, kind="stable") if row[it]]
    closest = np.abs(margins).argmin()
    return Prediction(
        path,
        names[present].tolist(),
        chances[present].tolist(),
        values=chances.tolist(),
        certainty=abs(margins[closest]),
        focus=names.tolist()[closest],
        nearness=math.exp(min(margins[closest], 0)),
    )


def _of_number(model: BaseEstimator, path: str, value: Array, ends: Array, top: int) -> Prediction:
    return Prediction(path, [], [], values=[float(value), *ends.tolist()])


_BY_KIND = {"class": _of_class, "labels": _of_labels, "number": _of_number}


def _predictions(
    model: BaseEstimator, paths: list[str], found: Judgement, review: Review
) -> Iterator[Prediction]:
    prediction_of, lowest = _BY_KIND[target_of(model).kind], review.min_familiarity
    for path, label, scores, familiarity, is_far in zip(
        paths, found.labels, found.scores, *found.familiarity, strict=True
    ):
        result = prediction_of(model, path, label, scores, review.top)
        if (is_far and lowest != 0) or familiarity < (lowest or 0):
            result = result._replace(withheld="unfamiliar")
        elif review.min_confidence and result.confidences[0] < review.min_confidence:
            result = result._replace(withheld="uncertain")
        yield result._replace(familiarity=float(familiarity))


def predict_files(
    model: BaseEstimator, paths: list[str], review: Review, verbose: int = 0
) -> Iterator[Prediction]:
    """Yield each file's prediction, in batches of a few seconds. A bad file affects no other."""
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
            "The prediction is withheld for images that are far from all training images: "
            f"{first_few(far, 5)}. Use --min-familiarity 0 to predict them anyway."
        )
    warn_if_unfamiliar(np.array(p_values))
