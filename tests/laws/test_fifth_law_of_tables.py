"""However a table stores several labels or a number, it gives the clean table's target."""

import csv

import numpy as np

from skvision.datasets import load_splits
from tests.datasets.files import touch
from tests.laws.options import pick, seeds

NAMES = np.array(["mildew", "rust", "scab"])


def saved_and_read(root, rng, header, cells, **options):
    """Save the cells with a random separator and title. The last five rows are the test split."""
    touch(root, *(files := [f"leaf{row:02}.png" for row in range(len(cells))]))
    splits = ["train"] * (len(cells) - 5) + ["test"] * 5
    rows = [[*row, *own] for *row, own in zip(files, splits, cells, strict=True)]
    title = pick(rng, [], [["Survey of May"], []])
    with (root / "t.csv").open("w", newline="", encoding=pick(rng, "utf-8", "utf-16")) as file:
        writer = csv.writer(file, delimiter=pick(rng, ",", ";", "\t"))
        writer.writerows([*title, ["file", "split", *header], *rows])
    parts = load_splits(root / "t.csv", **options)
    return np.concatenate([parts["train"].target, parts["test"].target])


@seeds(6, 30)
def test_several_labels(seed, tmp_path):
    rng = np.random.default_rng([9, seed])
    y = np.vstack([np.eye(3, dtype=int), rng.integers(2, size=(20, 3))])
    if seed % 2:
        yes, no = pick(rng, ("1", "0"), ("x", ""), ("True", "False"))
        header, cells = NAMES, np.where(y, yes, no).tolist()
    else:
        join = pick(rng, "|".join, ", ".join, " ".join, ";".join, str)
        spell = [str.lower] * 5 + [str.upper]
        present = (rng.permutation(NAMES[row == 1]).tolist() for row in y)
        header = ["findings"]
        cells = [[join([pick(rng, *spell)(it) for it in row]) or "none"] for row in present]
    np.testing.assert_array_equal(saved_and_read(tmp_path, rng, header, cells), y)


@seeds(6, 30)
def test_a_number(seed, tmp_path):
    rng = np.random.default_rng([10, seed])
    y = np.round(rng.normal(size=20) * 10.0 ** rng.integers(7, size=20), 2)
    marks = str.maketrans(",.", pick(rng, ",.", ".,", " ,", "'."))
    form = pick(rng, "{:.2f}", "{:,.2f}", "${:,.2f}", "{:,.2f} kg")
    cells = [[form.format(it).translate(marks)] for it in y]
    np.testing.assert_array_equal(
        saved_and_read(tmp_path, rng, ["mass"], cells, target="number"), y
    )
