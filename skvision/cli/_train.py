"""``skvision train``."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

from sklearn.pipeline import Pipeline

from skvision._runtime.progress import progress
from skvision._runtime.targets import TargetKind
from skvision._runtime.text import printable
from skvision.cli._data import held_out, held_out_name, read_parts
from skvision.cli._describe import decision_lines
from skvision.cli._evaluate import assessment_text
from skvision.cli._options import (
    check_outputs,
    computing,
    duplicates_of,
    recipe_named,
    set_parameter,
)
from skvision.evaluation import percent_or_number, training_set
from skvision.inference import assess, check_recall, target_of, view_of
from skvision.persistence import save, skops
from skvision.report import search_text
from skvision.selection import Trained, check_training, train


def _expectation(trained: Trained) -> Iterator[str]:
    """What the saved model will do on new images. Thresholds change the comparison's scores."""
    calibrator, kind = view_of(trained.model).calibrator, target_of(trained.model).kind
    assert calibrator is not None
    said = {name: percent_or_number(name, score) for name, score in trained.expected.items()}
    start = "On new images from the same source, expect"
    if kind == "number":
        yield f"{start} a mean absolute error of about {said['mean_absolute_error']}."
    elif kind == "labels":
        yield "The F1 scores above were computed before each label's threshold was tuned."
    elif calibrator.threshold_ is None:
        accuracy, balanced = said["accuracy"], said["balanced_accuracy"]
        per_class = f", and a balanced accuracy of {balanced}" * (balanced != accuracy)
        yield f"{start} an accuracy of about {accuracy}{per_class}."
    else:
        yield (
            "The accuracies above are those without a threshold. The false-positive rate there is "
            "optimistic, because its threshold was chosen on the same images. The saved threshold "
            "keeps a margin, which more positive images would narrow."
        )
    yield from decision_lines(calibrator)


def _recipe(options: Namespace, kind: TargetKind) -> Pipeline:
    """The recipe of --model for this kind of target, if the other flags allow it."""
    recipe = recipe_named(options.model, options, kind)
    check_recall(options.recall, options.positive, kind)
    check_training(recipe, options.model, dict(options.grid), options.time_limit)
    return recipe


def run(options: Namespace) -> int:
    """Save a model, and score it if the data has a test part."""
    check_outputs(options, options.output)
    skops()
    _recipe(options, options.target or "class")  # a wrong flag is refused before the data is read
    parts = read_parts(options)
    (X, y, groups, target), test = parts["train"], held_out(parts)
    recipe = _recipe(options, target.kind)
    for setting, value in options.set:
        set_parameter(recipe, setting, value)
    data = training_set(
        X, y, False if options.no_groups else groups, target.kind, target.classes(y)
    )._replace(target=target)
    with computing(options):
        trained = train(
            recipe,
            options.model,
            data,
            test,
            grid=dict(options.grid),
            positive=options.positive,
            recall=options.recall,
            duplicates=duplicates_of(options) if options.duplicates else None,
            seed=options.seed,
            start=options.started,
            time_limit=options.time_limit,
            verbose=int(not options.quiet),
        )
        save(trained.model, options.output)
        if trained.comparison is not None:
            print(replace(trained.comparison, warnings=[]), "", *_expectation(trained), sep="\n")
        if trained.search:
            print(search_text(trained.search, "specificity" if options.recall else target.metric))
        said = f"Trained {trained.name} on {trained.n_images:,} images and saved {options.output}"
        print(printable(said), flush=True)
        if test and trained.leaked is not None:
            with progress("test", None, not options.quiet):
                found = assess(trained.model, test, leaked=trained.leaked)
            print(f"On the {held_out_name(parts)} part,", assessment_text(found))
    return 0
