"""``skvision evaluate``."""

import math
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.targets import in_order
from skvision._runtime.text import first_few, printable, table
from skvision._runtime.types import Array
from skvision.cli._data import held_out, read_parts
from skvision.cli._options import check_outputs, computing, load_model
from skvision.cli._output import number, write_csv
from skvision.evaluation import Independent, percent_or_number, score_text
from skvision.inference import Assessment, Detection, assess, interval_texts, target_of

Columns: TypeAlias = dict[str, Iterable[object]]  # of the CSV, each with a cell for each image

_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_CONFUSIONS = 5
_OUTCOMES = np.array([["", "false alarm"], ["missed", "caught"]])  # by truth and prediction
_LEAKED = "were trained on, or have a copy or their group in the training set"


def _percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.1%}"


def _confidences(found: Assessment) -> Array:
    """The probability of each image's predicted class, or NaN."""
    is_predicted = found.predictions[:, None] == found.classes[: found.outputs.shape[1]]
    return found.outputs[is_predicted] * (1 if found.has_probabilities else np.nan)


def _class_details(found: Assessment) -> Iterator[str]:
    """The accuracy above each confidence, each class's figures, and the commonest confusions."""
    if unknown := found.classes[found.outputs.shape[1] :].tolist():
        yield f"Classes that the model does not know count as wrong: {first_few(unknown)}."
    right = found.y == found.predictions
    if found.has_probabilities:
        rows = [["min. confidence", "accuracy", "kept", "withheld"]]
        confidences = _confidences(found)
        for threshold in _THRESHOLDS:
            kept = confidences >= threshold
            accuracy = f"{right[kept].mean():.1%}" if kept.any() else "-"
            withheld = f"{(~kept).sum():,} ({(~kept).mean():.0%})"
            rows.append([f"{threshold:.2f}", accuracy, f"{kept.sum():,}", withheld])
        yield f"Mean confidence {confidences.mean():.1%}\n\n{table(rows)}"
    rows, figures = [["class", "recall", "precision", "images"]], found.per_class()
    for label in in_order(figures):
        it = figures[label]
        rows.append([str(label), _percent(it.recall), _percent(it.precision), f"{it.count:,}"])
    yield f"\n{table(rows)}"
    if not right.all():
        yield "\nThe commonest confusions:"
    confusions = Counter(zip(found.y[~right], found.predictions[~right], strict=True))
    for (label, predicted), count in confusions.most_common(_CONFUSIONS):
        total = figures[label].count
        yield printable(f"  {label} predicted as {predicted}: {count:,} of {total:,}")


def _class_columns(found: Assessment) -> Columns:
    columns: Columns = {
        "label": found.y,
        "prediction": found.predictions,
        "right": np.where(found.y == found.predictions, "yes", "no"),
        "confidence": map(number, _confidences(found)),
    }
    for detection in found.detections():  # there is at most one
        columns["outcome"] = _OUTCOMES[
            detection.is_positive.astype(int), detection.is_flagged.astype(int)
        ]
        columns["positive_score"] = map(number, detection.evidence)
    return columns


def _label_details(found: Assessment) -> Iterator[str]:
    rows = [["label", "average precision", "F1", "recall", "precision", "images"]]
    for label, it in found.per_class().items():
        scores = [percent_or_number("f1_macro", score) for score in (it.average_precision, it.f1)]
        shares = map(_percent, (it.recall, it.precision))
        rows.append([str(label), *scores, *shares, f"{it.count:,}"])
    right = (found.y == found.predictions).all(axis=1)
    yield f"All labels are right on {right.mean():.1%} of the images.\n\n{table(rows)}"


def _label_columns(found: Assessment) -> Columns:
    columns: Columns = {"right": np.where((found.y == found.predictions).all(axis=1), "yes", "no")}
    confidences = found.outputs * (1 if found.has_probabilities else np.nan)
    for index, name in enumerate(found.classes):
        columns[f"label_{name}"] = found.y[:, index]
        columns[f"prediction_{name}"] = found.predictions[:, index]
        columns[f"confidence_{name}"] = map(number, confidences[:, index])
    return columns


def _number_details(found: Assessment) -> Iterator[str]:
    error = percent_or_number("mean_absolute_error", np.abs(found.y - np.median(found.y)).mean())
    yield f"Always predicting the median of these images gives a mean absolute error of {error}."
    if np.isfinite(found.outputs).all():
        low, high = found.outputs.T
        coverage = np.mean((low <= found.y) & (found.y <= high))
        width = percent_or_number("mean_absolute_error", np.mean(high - low))
        yield (
            f"The 90% prediction intervals contain {coverage:.1%} of the true values, and their "
            f"mean width is {width}."
        )


def _number_columns(found: Assessment) -> Columns:
    texts = np.array(list(map(interval_texts, found.predictions, *found.outputs.T))).T
    names = ["prediction", "interval_low", "interval_high"]
    truth = [np.format_float_positional(it, trim="-") for it in found.y]
    return {"label": truth, **dict(zip(names, texts, strict=True))}


_DETAILS = {"class": _class_details, "labels": _label_details, "number": _number_details}
_COLUMNS = {"class": _class_columns, "labels": _label_columns, "number": _number_columns}


def operating_point_text(point: Bunch) -> str:
    """A recall and a false-positive rate, with their intervals."""

    def figure(name: str) -> str:
        low, high = point[f"{name}_interval"]
        return "-" if math.isnan(point[name]) else f"{point[name]:.1%} ({low:.1%} to {high:.1%})"

    return f"a recall of {figure('recall')} and a false-positive rate of {figure('false_alarms')}"


def _misses(detection: Detection) -> Iterator[str]:
    """The model's own misses and false positives, and those at other thresholds."""
    positives, negatives = int(detection.is_positive.sum()), int((~detection.is_positive).sum())
    misses = np.sum(detection.is_positive & ~detection.is_flagged)
    alarms = np.sum(~detection.is_positive & detection.is_flagged)
    yield (
        f"\nDetecting {first_few(detection.classes, 12)}: {misses:,} missed of {positives:,}, and "
        f"{alarms:,} false positives of {negatives:,}.\n"
        f"That is {operating_point_text(detection.point)}."
    )
    rows = [["threshold", "missed", "recall", "false positives"]]
    for threshold, missed, raised in detection.trade_off() if negatives else ():
        recall, share = f"{1 - missed / positives:.1%}", f"{raised:,} ({raised / negatives:.1%})"
        rows.append([f"{threshold:.4g}", f"{missed:,}", recall, share])
    if rows[1:]:
        yield "\nOther thresholds (optimistic, since they are chosen on these images):"
        yield table(rows)


def _rows(found: Assessment) -> list[Iterable[object]]:
    """A heading, and each image's result, whether or not it was seen in training."""
    found = found.with_leaked or found
    columns: Columns = {"path": found.names, **_COLUMNS[found.target.kind](found)}
    columns["familiarity"] = map(number, found.familiarity)
    if found.leaked is not None:
        columns["seen_in_training"] = np.where(found.leaked, "yes", "no")
    return [columns, *zip(*columns.values(), strict=True)]


def _headline(found: Assessment) -> str:
    scores = (score_text(*it, found.target.kind) for it in found.scores().items())
    return f"{len(found.y):,} images: {', '.join(scores)}"


def assessment_text(found: Assessment) -> str:
    """A model's scores with their intervals, and then the details that suit its target."""
    lines = [_headline(found)]
    if found.leaked is not None and found.leaked.all():
        lines = [
            f"{len(found.leaked):,} images: all {_LEAKED}, so there is no score for new images.",
            f"The training score, on {lines[0]}",
        ]
    elif intervals := [
        f"{score_text(name, low, found.target.kind)} to {percent_or_number(name, high)}"
        for name, (low, high) in found.intervals().items()
        if not math.isnan(low)
    ]:
        lines.append(f"95% confidence intervals: {', '.join(intervals)}")
    if found.leaked is not None and found.with_leaked is not None:
        lines.append(f"That leaves out {found.leaked.sum():,} images that {_LEAKED}.")
        lines.append(f"With those, {_headline(found.with_leaked)}")
    lines += _DETAILS[found.target.kind](found)
    return "\n".join(
        [*lines, *(line for detection in found.detections() for line in _misses(detection))]
    )


def run(options: Namespace) -> int:
    """Print a model's scores on the data, or on its test split."""
    check_outputs(options, options.csv)
    with computing(options):
        model = load_model(options)
        parts = read_parts(options, target_of(model))
        originals = np.asarray(parts["train"].X) if len(parts) > 1 else None
        data = held_out(parts) or parts["train"]
        data = Independent(*data) if options.no_groups else data
        found = assess(model, data, options.positive, originals=originals)
    print(assessment_text(found))
    if found.leaked is None:
        print("\nThis model has no record of its training images. The scores assume these are new.")
    if options.csv:
        write_csv(options.csv, _rows(found))
    return 0
