"""``skvision describe``."""

from argparse import Namespace
from collections.abc import Iterator

from sklearn.base import BaseEstimator

from skvision._runtime.pipelines import steps_of
from skvision._runtime.text import first_few, printable
from skvision.cli._evaluate import catch_text
from skvision.inference import CalibratedClassifier, view_of
from skvision.persistence import load, read_header
from skvision.selection import AutoClassifier

_SETTLED = ("image_shape_", "n_words_", "pyramid_levels_", "alpha_", "n_iter_")


def decision_lines(calibrator: CalibratedClassifier) -> Iterator[str]:
    """What a model was trained to catch, its threshold, and what to expect of it."""
    if calibrator.positive_ is None or calibrator.operating_point_ is None:
        return
    names = first_few(calibrator.positive_.tolist(), 100)
    if calibrator.threshold_ is not None:
        yield (
            f"For a recall of {calibrator.recall:g}, an image is labelled {names} if its "
            f"probability is at least the threshold, {calibrator.threshold_:.4g}."
        )
    yield f"For {names}, expect {catch_text(calibrator.operating_point_)}."


def _lines(model: BaseEstimator) -> Iterator[str]:
    """A model's classes, its steps with what they settled on, and its networks."""
    if hasattr(model, "classes_"):
        yield f"{len(model.classes_)} classes: {first_few(list(model.classes_), 100)}"
    view = view_of(model)
    if view.calibrator is not None:
        yield from decision_lines(view.calibrator)
        yield f"Confidences calibrated with temperature {view.calibrator.temperature_:.3g}"
    if isinstance(model, AutoClassifier) and hasattr(model, "recipe_"):
        yield printable(f"AutoClassifier chose the recipe {model.recipe_}")
    if view.has_outer_threshold:
        yield "The labels are set by one of scikit-learn's threshold classifiers."
    for step in (part for whole in view.steps for part in steps_of(whole)):
        yield printable(" ".join(repr(step).split()))
        for name in _SETTLED:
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
