"""``skvision evaluate``."""

import math
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from sklearn.utils import Bunch

from skvision._runtime.text import first_few, printable, table
from skvision._runtime.types import Array
from skvision.cli._data import held_out, read_parts
from skvision.cli._options import check_outputs, computing, load_model
from skvision.cli._output import number, write_csv
from skvision.inference import Assessment, Catch, assess

_THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_CONFUSIONS = 5


def _thresholds(confidence: Array, right: Array) -> str:
    rows = [["min. confidence", "accuracy", "kept", "turned away"]]
    for threshold in _THRESHOLDS:
        kept = confidence >= threshold
        accuracy = f"{right[kept].mean():.1%}" if kept.any() else "-"
        turned_away = f"{(~kept).sum():,} ({(~kept).mean():.0%})"
        rows.append([f"{threshold:.2f}", accuracy, f"{kept.sum():,}", turned_away])
    return f"Mean confidence {confidence.mean():.1%}\n\n{table(rows)}"


def _per_class(found: Assessment) -> str:
    rows = [["class", "recall", "precision", "images"]]
    for label, figures in found.per_class.items():
        shares = [
            "-" if math.isnan(it) else f"{it:.1%}" for it in (figures.recall, figures.precision)
        ]
        rows.append([str(label), *shares, f"{figures.count:,}"])
    lines = [table(rows)]
    if found.confusions:
        lines.append("\nThe commonest confusions:")
    for (label, said), count in found.confusions.most_common(_CONFUSIONS):
        total = found.per_class[label].count
        lines.append(printable(f"  {label} taken for {said}: {count:,} of {total:,}"))
    return "\n".join(lines)


def catch_text(point: Bunch) -> str:
    """A recall and a share of false alarms, with their intervals."""

    def figure(name: str) -> str:
        low, high = point[f"{name}_interval"]
        return "-" if math.isnan(point[name]) else f"{point[name]:.1%} ({low:.1%} to {high:.1%})"

    recall, alarms = figure("recall"), figure("false_alarms")
    return f"a recall of {recall}, with false alarms on {alarms} of the other images"


def _misses(catch: Catch) -> str:
    """The model's own misses and false alarms, and what other thresholds would trade."""
    positives, negatives = int(catch.is_positive.sum()), int((~catch.is_positive).sum())
    misses = np.sum(catch.is_positive & ~catch.is_called)
    alarms = np.sum(~catch.is_positive & catch.is_called)
    lines = [
        f"Catching {first_few(catch.classes, 12)}: {misses:,} misses of {positives:,}, {alarms:,} "
        f"false alarms of {negatives:,}.",
        f"That is {catch_text(catch.point)}.",
    ]
    rows = [["threshold", "misses", "recall", "false alarms"]]
    for threshold, missed, raised in catch.trade_off() if negatives else ():
        recall, share = f"{1 - missed / positives:.1%}", f"{raised:,} ({raised / negatives:.1%})"
        rows.append([f"{threshold:.4g}", f"{missed:,}", recall, share])
    if rows[1:]:
        lines += [
            "\nOther thresholds (optimistic, since they are chosen on these images):",
            table(rows),
        ]
    return "\n".join(lines)


def _rows(found: Assessment) -> Iterator[list[object]]:
    """A heading, and each image's result, whether or not it was seen in training."""
    found = found.with_leaked or found
    columns = {
        "path": found.names,
        "label": found.labels,
        "prediction": found.said,
        "right": np.where(found.right, "yes", "no"),
    }
    numbers = {"confidence": found.confidence, "familiarity": found.familiarity}
    if found.catch is not None:
        catch = found.catch
        outcomes = np.array([["", "false alarm"], ["missed", "caught"]])
        columns["outcome"] = outcomes[catch.is_positive.astype(int), catch.is_called.astype(int)]
        numbers["positive_score"] = catch.evidence
    for name, values in numbers.items():
        columns[name] = [""] * len(found.names) if values is None else list(map(number, values))
    if found.leaked is not None:
        columns["seen_in_training"] = np.where(found.leaked, "yes", "no")
    yield list(columns)
    yield from map(list, zip(*columns.values(), strict=True))


def _headline(found: Assessment) -> str:
    scores = found.scores
    top_5 = f", top-5 {scores['top5_accuracy']:.1%}" if "top5_accuracy" in scores else ""
    return (
        f"{len(found.right):,} images: accuracy {scores['accuracy']:.1%}, "
        f"mean per-class accuracy {scores['balanced_accuracy']:.1%}{top_5}"
    )


def assessment_text(found: Assessment) -> str:
    """A model's accuracy, what each confidence threshold buys, and how each class fares."""
    lines = [_headline(found)]
    if found.leaked is not None and found.leaked.all():
        lines = [
            f"{len(found.leaked):,} images: all were trained on, or have a copy or their group in "
            "training, so there is no score for new images.",
            f"The training score, on {_headline(found)}",
        ]
    elif found.leaked is not None and found.with_leaked is not None:
        lines += [
            f"That leaves out {found.leaked.sum():,} that were trained on, or have a copy or their "
            "group in training.",
            f"With those, {_headline(found.with_leaked)}",
        ]
    if found.unknown:
        names = first_few(found.unknown)
        lines.append(f"The model does not know these classes, so they count as wrong: {names}.")
    if found.confidence is not None:
        lines.append(_thresholds(found.confidence, found.right))
    lines += ["", _per_class(found)]
    return "\n".join(lines if found.catch is None else [*lines, "", _misses(found.catch)])


def run(options: Namespace) -> int:
    """Print a model's scores on the data, or on its test part."""
    check_outputs(options, options.csv)
    with computing(options):
        model, parts = load_model(options), read_parts(options)
        data = held_out(parts) or parts["train"]
        at_hand = parts["train"].X if len(parts) > 1 else None
        found = assess(model, data, options.positive, at_hand=at_hand)
    print(assessment_text(found))
    if found.leaked is None:
        print(
            "\nThis model has no record of its training images. The score holds if these are new."
        )
    if options.csv:
        write_csv(options.csv, _rows(found))
    return 0
