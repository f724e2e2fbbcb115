"""``skvision compare``."""

from argparse import Namespace

from skvision._runtime.cluster import cluster
from skvision.cli._data import open_parts
from skvision.cli._options import check_outputs, recipe_named
from skvision.datasets import joined
from skvision.evaluation import compare
from skvision.recipes import default_recipes
from skvision.report import check_can_render


def run(options: Namespace) -> int:
    """Print a comparison, and write it to any files."""
    check_outputs(options, options.json, options.report)
    if options.report:
        check_can_render()
    parts = open_parts(options)
    data, *test = parts if options.cv is None else [joined(parts)]
    names = default_recipes(data.X) if options.models is None else options.models.split(",")
    models = {name.strip(): recipe_named(name, options) for name in names}
    with cluster(options.scheduler):
        result = compare(
            models,
            data.X,
            data.y,
            cv=5 if options.cv is None else options.cv,
            groups=data.groups,
            test=(test[0].X, test[0].y) if test else None,
            n_jobs=options.jobs,
            scoring=options.scoring,
            train_sizes=options.train_sizes,
            memory=options.cache,
            random_state=options.seed,
            verbose=not options.quiet,
        )
    print(result, flush=True)
    if options.json:
        result.to_json(options.json)
    if options.report:
        result.to_html(options.report)
    return 0
