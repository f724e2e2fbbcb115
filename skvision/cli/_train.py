"""``skvision train``."""

from argparse import Namespace

from skvision._runtime.progress import progress
from skvision._runtime.text import printable
from skvision._runtime.threads import allowance
from skvision.cli._data import open_source
from skvision.cli._evaluate import assessment_text
from skvision.cli._options import check_outputs, recipe_named
from skvision.evaluation import assess
from skvision.persistence import save, skops
from skvision.recipes import full_name
from skvision.selection import train


def run(options: Namespace) -> int:
    """Save a model, and score it if the data has a test part."""
    check_outputs(options, options.output)
    skops()
    recipe = recipe_named(options.model, options)
    for name, value in options.set:
        recipe.set_params(**{full_name(recipe, name): value})
    data, *test = open_source(options, options.data)
    with allowance(options.jobs):
        with progress("train", 1, not options.quiet):
            grid = dict(options.grid)
            model, chosen = train(recipe, data.X, data.y, data.groups, grid, options.seed)
        save(model, options.output)
        for name, value in chosen.items():
            print(printable(f"Chose {name}={value}"))
        trained = f"Trained {options.model} on {len(data.y):,} images"
        print(printable(f"{trained} and saved {options.output}"))
        if test:
            print("On the test part,", assessment_text(assess(model, test[0].X, test[0].y)))
    return 0
