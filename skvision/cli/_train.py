"""``skvision train``."""

from argparse import Namespace

from skvision._runtime.progress import progress
from skvision._runtime.text import printable
from skvision._runtime.threads import allowance
from skvision._runtime.types import Array
from skvision.cli._data import held_out, read_parts
from skvision.cli._evaluate import assessment_text
from skvision.cli._options import check_outputs, duplicates_of, recipe_named
from skvision.evaluation import Assessment, Labelled, assess, leak_free_groups
from skvision.persistence import save, skops
from skvision.recipes import full_name
from skvision.selection import train


def _without_copies(found: Assessment, leaked: Array) -> str:
    scores = found.scores_on(~leaked)
    return (
        f"On the {(~leaked).sum():,} test images without a copy in training: accuracy "
        f"{scores['accuracy']:.1%}, mean per-class accuracy {scores['balanced_accuracy']:.1%}"
    )


def run(options: Namespace) -> int:
    """Save a model, and score it if the data has a test part."""
    check_outputs(options, options.output)
    skops()
    recipe = recipe_named(options.model, options)
    for name, value in options.set:
        recipe.set_params(**{full_name(recipe, name): value})
    parts = read_parts(options)
    data, test = parts["train"], held_out(parts)
    with allowance(options.jobs):
        with progress("train", 1, not options.quiet):
            scored = Labelled(*test) if test else None
            groups, leaked = leak_free_groups(Labelled(*data), scored, *duplicates_of(options))
            model, chosen = train(recipe, data.X, data.y, groups, dict(options.grid), options.seed)
        save(model, options.output)
        for name, value in chosen.items():
            print(printable(f"Chose {name}={value}"))
        trained = f"Trained {options.model} on {len(data.y):,} images"
        print(printable(f"{trained} and saved {options.output}"))
        if test:
            found = assess(model, test.X, test.y)
            print("On the test part,", assessment_text(found))
            if leaked.any() and not leaked.all():
                print(f"\n{_without_copies(found, leaked)}")
    return 0
