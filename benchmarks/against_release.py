"""Two checkouts side by side, such as this one and the last release, each in its own process.

python benchmarks/against_release.py RELEASE predictions DATA [--checkout FOLDER]
python benchmarks/against_release.py RELEASE speed [--checkout FOLDER]
python benchmarks/against_release.py RELEASE compare DATA [--checkout FOLDER]

DATA has a folder of images for each class, or for `compare` also train/ and test/ with such.
`predictions` exits with 1 if the two disagree. A network's speed does not depend on the pixels, so
`speed` trains on random ones. `compare` times the whole command, from its start to its exit.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from common import describe_machine, report, timed

RECIPES = [
    *("pixels-softmax", "pixels-svm", "polar", "bovw", "vlad", "fisher", "patches"),
    *("mlp", "cnn", "cnn-features", "pretrained", "bovw+polar"),
]
COMPARED = "pixels-softmax,pixels-svm,polar,bovw,fisher,mlp,cnn,cnn-features,pretrained"
ROUNDING = 1e-4
SAMPLES = {"small": 6400, "medium": 1024, "lenet": 12800, "mlp": 25600}


def import_from(checkout):
    sys.path.insert(0, str(checkout))
    import skvision

    if Path(skvision.__file__).parent != checkout / "skvision":
        raise ImportError(f"{checkout} holds no skvision: found {skvision.__file__} instead.")


def start_worker(checkout):
    """A process that lives for the whole run, in which `skvision` is that of the checkout."""
    worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    worker.submit(import_from, checkout.resolve()).result()
    return worker


def fit_and_predict(recipe, folder, images, epochs):
    """Train on two thirds of a sample: the labels and scores of the other third."""
    from sklearn.model_selection import train_test_split

    from skvision import datasets, make_recipe

    X, y = datasets.load_image_folder(folder, return_X_y=True)
    train, test, labels, _ = train_test_split(
        X, y, train_size=images - images // 3, test_size=images // 3, stratify=y, random_state=0
    )
    model = make_recipe(recipe)
    if epochs and recipe.startswith("cnn"):
        model[0].set_params(max_iter=epochs)
    with warnings.catch_warnings(action="ignore"):
        model.fit(train, labels)
    score = model.predict_proba if hasattr(model, "predict_proba") else model.decision_function
    return model.predict(test), score(test)


def predictions(workers, options):
    """Print how far the two differ on each recipe, and return whether they agree on all."""
    agree = True
    for recipe in options.recipes:
        task = fit_and_predict, recipe, options.data, options.images, options.epochs
        (labels, scores), (released_labels, released_scores) = (
            worker.submit(*task).result() for worker in workers
        )
        same, difference = np.sum(labels == released_labels), np.abs(scores - released_scores).max()
        print(
            f"{recipe}: {same} of {len(labels)} labels agree, "
            f"scores differ by at most {difference:.2g}",
            flush=True,
        )
        agree = agree and same == len(labels) and difference <= ROUNDING
    return agree


@cache
def random_data(name, count):
    rng = np.random.default_rng(0)
    if name == "mlp":
        X = rng.random((count, 784), np.float32)
    else:
        shape = (28, 28, 1) if name == "lenet" else (32, 32, 3)
        X = rng.integers(256, size=(count, *shape), dtype=np.uint8)
    return X, rng.integers(10, size=count)


def seconds_to_fit(name, count):
    from peers import ours

    from skvision import MLPClassifier

    model = MLPClassifier((512, 256), batch_size=128, max_iter=1) if name == "mlp" else ours(name)
    time.sleep(0.3)  # the other worker's idle threads spin for a while
    with warnings.catch_warnings(action="ignore"):
        return timed(model.set_params(random_state=0).fit, *random_data(name, count))[0]


def speed(workers, options):
    """Print the median, over rounds, of the release's time divided by the checkout's."""
    describe_machine()
    tested, released = workers
    for name, samples in SAMPLES.items():
        count, ratios = int(samples * options.scale), []
        for worker in workers:
            worker.submit(seconds_to_fit, name, count).result()  # to warm up
        for index in range(options.rounds):
            order = workers[::-1] if index % 2 else workers
            seconds = {each: each.submit(seconds_to_fit, name, count).result() for each in order}
            ratios.append(seconds[released] / seconds[tested])
        print(
            f"train {name}: {statistics.median(ratios):.3f} times the release's speed "
            f"({min(ratios):.2f} to {max(ratios):.2f} in {options.rounds} rounds)",
            flush=True,
        )


def run_compare(checkout, arguments):
    """The seconds that a checkout's `skvision compare` takes, and its results for each recipe."""
    command = [sys.executable, "-m", "skvision", "compare"]  # -m takes the one in the folder
    if not (checkout / "skvision").is_dir():
        raise ImportError(f"{checkout} holds no skvision.")
    if b"--duplicates" in subprocess.check_output([*command, "--help"], cwd=checkout):
        command += ["--duplicates", "ignore"]  # the first release never looked for copies
    with tempfile.TemporaryDirectory() as folder:
        results, start = Path(folder, "results.json"), time.perf_counter()
        subprocess.check_output([*command, *arguments, "--quiet", "--json", results], cwd=checkout)
        return time.perf_counter() - start, json.loads(results.read_text())["models"]


def compare(options):
    """Print each recipe's time and accuracy, and the ratio for the whole command."""
    describe_machine()
    arguments, checkouts = (
        [options.data.resolve(), "--models", options.models],
        [options.checkout, options.release],
    )
    for index in range(options.rounds):
        order = checkouts[::-1] if index % 2 else checkouts
        runs = {checkout: run_compare(checkout, arguments) for checkout in order}
        (seconds, tested), (released_seconds, released) = (runs[each] for each in checkouts)
        for name in options.models.split(","):
            now, before = (
                f"{it['fit_time'] + it['predict_time']:.1f} s, {it['balanced_accuracy']:.1%}"
                for it in (tested[name], released[name])
            )
            print(f"  {name}: {now}; the release {before}")
        print("  (Times are for one split. A step that recipes share counts in each of them.)")
        report("skvision compare", {"this checkout": seconds, "the release": released_seconds})


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("release", type=Path, help="the checkout to compare with")
    parts = parser.add_subparsers(dest="part", required=True)
    answers, timing = parts.add_parser("predictions"), parts.add_parser("speed")
    answers.add_argument("data", type=Path)
    answers.add_argument("--images", type=int, default=90, help="a third of them are for testing")
    answers.add_argument("--epochs", type=int, help="of the CNNs; by default the recipes' own")
    answers.add_argument("--recipes", nargs="+", default=RECIPES)
    timing.add_argument("--rounds", type=int, default=8)
    timing.add_argument("--scale", type=float, default=1, help="multiplies the number of samples")
    whole = parts.add_parser("compare")
    whole.add_argument("data", type=Path)
    whole.add_argument("--models", default=COMPARED)
    whole.add_argument("--rounds", type=int, default=1)
    for part in (answers, timing, whole):
        part.add_argument("--checkout", type=Path, default=Path(__file__).resolve().parents[1])
    return parser.parse_args()


if __name__ == "__main__":
    options = parse_arguments()
    if options.part == "compare":
        compare(options)
        sys.exit()
    with start_worker(options.checkout) as tested, start_worker(options.release) as released:
        if options.part == "speed":
            speed([tested, released], options)
        elif not predictions([tested, released], options):
            sys.exit(1)
