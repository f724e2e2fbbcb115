"""``skvision describe``."""

import math
from argparse import Namespace
from collections.abc import Iterator

from sklearn.base import BaseEstimator

from skvision._runtime.pipelines import steps_of
from skvision._runtime.targets import in_order
from skvision._runtime.text import first_few, printable
from skvision.cli._evaluate import operating_point_text
from skvision.evaluation import Number, percent_or_number
from skvision.inference import COVERAGE, CalibratedModel, target_of, view_of
from skvision.persistence import load, read_header
from skvision.selection import AutoModel

_FITTED_SETTINGS = ("image_shape_", "n_words_", "pyramid_levels_", "alpha_", "n_iter_")


def _class_lines(model: CalibratedModel) -> Iterator[str]:
    if model.positive_ is None or model.operating_point_ is None:
        return
    names = first_few(model.positive_.tolist(), 100)
    if model.threshold_ is not None:
        yield (
            f"For a recall of {model.recall:g}, an image is labelled {names} if its "
            f"probability is at least the threshold, {model.threshold_:.4g}."
        )
    yield f"For {names}, expect {operating_point_text(model.operating_point_)}."


def _label_lines(model: CalibratedModel) -> Iterator[str]:
    pairs = zip(model.target_names_.tolist(), model.threshold_, strict=True)
    thresholds = first_few([f"{name} {threshold:.3g}" for name, threshold in pairs], 100)
    yield f"An image gets each label whose probability reaches its threshold: {thresholds}."
    if (expected := model.expected_scores_) is not None:
        yield (
            f"With these thresholds, expect a micro F1 of about {expected.f1_micro:.1%} and a "
            f"macro F1 of about {expected.f1_macro:.1%} on new images from the same source."
        )
    for name, point in (model.operating_point_ or {}).items():
        yield f"For {printable(name)}, expect {operating_point_text(point)}."


def _number_lines(model: CalibratedModel) -> Iterator[str]:
    if math.isinf(model.margin_):
        yield "The prediction intervals are unbounded, since there were too few images or groups."
    else:
        margin = percent_or_number("mean_absolute_error", model.margin_)
        yield f"Expect {COVERAGE:.0%} of the true values to lie within {margin} of the prediction."


def decision_lines(model: CalibratedModel) -> Iterator[str]:
    """A calibrated model's thresholds or interval, and what to expect of them."""
    lines = {"class": _class_lines, "labels": _label_lines, "number": _number_lines}
    return lines[target_of(model).kind](model)


def _lines(model: BaseEstimator) -> Iterator[str]:
    """What a model predicts, its steps with their fitted settings, and its networks."""
    view, target = view_of(model), target_of(model)
    if isinstance(target, Number):
        quantity = ", in ".join(filter(None, target.quantity or ()))
        yield printable(f"Predicts a number: {quantity}".removesuffix(": "))
    elif target.kind == "labels":
        names = target.classes().tolist()
        yield f"{len(names)} labels, of which an image may have several: {first_few(names, 100)}"
    elif hasattr(model, "classes_"):
        yield f"{len(model.classes_)} classes: {first_few(in_order(model.classes_), 100)}"
    if view.calibrator is not None:
        yield from decision_lines(view.calibrator)
        if target.kind == "class":
            yield f"Confidences calibrated with temperature {view.calibrator.temperature_:.3g}"
    if isinstance(model, AutoModel) and hasattr(model, "recipe_"):
        yield printable(f"{type(model).__name__} chose the recipe {model.recipe_}")
    if view.has_outer_threshold:
        yield "The labels are set by one of scikit-learn's threshold classifiers."
    for step in (part for whole in view.steps for part in steps_of(whole)):
        yield printable(" ".join(repr(step).split()))
        for name in _FITTED_SETTINGS:
            if (value := getattr(step, name, None)) is not None:
                shown = f"{value:.3g}" if isinstance(value, float) else printable(value)
                yield f"  {name.removesuffix('_')}: {shown}"
        network = getattr(step, "descriptor_", step)
        if source := getattr(network, "source_", None):
            yield printable(f"  network: {source}, revision {getattr(network, 'revision_', None)}")
        if hasattr(step, "summary") and hasattr(step, "layers_"):
            yield str(step.summary())


def run(options: Namespace) -> int:
    """Print what a model file holds."""
    header = read_header(options.file)
    written = ", ".join(f"{name} {version}" for name, version in header["versions"].items())
    print(printable(f"Format version {header['format']}, written by {written}"))
    print("\n".join(_lines(load(options.file, trusted=options.trusted))))
    return 0
