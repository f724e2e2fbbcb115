"""``skvision train``."""

from argparse import Namespace
from dataclasses import replace

from skvision._runtime.progress import progress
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
from skvision.evaluation import training_set
from skvision.inference import assess, check_recall, view_of
from skvision.persistence import save, skops
from skvision.report import search_text
from skvision.selection import Trained, check_training, train


def _expectation(trained: Trained) -> str:
    """What the saved model will do on new images. A threshold is not the rule of the accuracies."""
    calibrator, lines = view_of(trained.model).calibrator, []
    assert calibrator is not None
    if calibrator.threshold_ is None and trained.expected is not None:
        accuracy, balanced = (f"{it:.1%}" for it in trained.expected)  # the table has the interval
        per_class = f", and a mean per-class one of {balanced}" * (balanced != accuracy)
        lines.append(
            f"On new images from the same source, expect an accuracy of about {accuracy}"
            f"{per_class}."
        )
    elif calibrator.threshold_ is not None:
        lines.append(
            "The accuracies above are those without a threshold. The false-positive rate there is "
            "optimistic, because its threshold was chosen on the same images. The saved threshold "
            "keeps a margin, which more positive images would narrow."
        )
    return "\n".join([*lines, *decision_lines(calibrator)])


def run(options: Namespace) -> int:
    """Save a model, and score it if the data has a test part."""
    check_outputs(options, options.output)
    skops()
    recipe, grid = recipe_named(options.model, options), dict(options.grid)
    for setting, value in options.set:
        set_parameter(recipe, setting, value)
    check_recall(options.recall, options.positive)
    check_training(recipe, options.model, grid, options.time_limit)
    parts = read_parts(options)
    (X, y, groups, target), test = parts["train"], held_out(parts)
    data = training_set(
        X, y, False if options.no_groups else groups, target.kind, target.classes(y)
    )
    with computing(options):
        trained = train(
            recipe,
            options.model,
            data,
            test,
            grid=grid,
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
            print(replace(trained.comparison, warnings=[]), "", _expectation(trained), sep="\n")
        if trained.search:
            print(
                search_text(
                    trained.search, "specificity" if options.recall else "balanced_accuracy"
                )
            )
        said = f"Trained {trained.name} on {trained.n_images:,} images and saved {options.output}"
        print(printable(said), flush=True)
        if test and trained.leaked is not None:
            with progress("test", None, not options.quiet):
                found = assess(trained.model, test, leaked=trained.leaked)
            print(f"On the {held_out_name(parts)} part,", assessment_text(found))
    return 0
