"""`train` and `describe` for several labels and for a number."""

import math
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import skvision as sv
from skvision.cli import main

NAMES = ["rust", "scab"]


@pytest.fixture(scope="module")
def leaves(tmp_path_factory):
    """A table of noisy images, in which each label brightens one half."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("orchard")
    y = (rng.random((80, 2)) < [0.5, 0.35]).astype(int)
    X = rng.integers(0, 150, (80, 4, 4)) + 70 * y.repeat(2, axis=1)[:, None]
    files = [str(folder / f"leaf{index}.png") for index in range(80)]
    for file, image in zip(files, X, strict=True):
        Image.fromarray(image.astype(np.uint8)).save(file)
    table = pd.DataFrame(y, columns=NAMES).assign(
        file=files,
        area=X.mean(axis=(1, 2)) + rng.normal(0, 2, 80),
        tree=[f"bramley{index // 2}" for index in range(80)],
        split=["train"] * 60 + ["test"] * 20,
    )
    table.to_csv(folder / "leaves.csv", index=False)
    return str(folder / "leaves.csv"), table


def train(leaves, file, columns, *flags):
    data = [leaves[0], "--label-column", columns, "--group-column", "tree"]
    return main(["train", *data, "-o", str(file), "--jobs", "1", *flags])


def assert_names_nothing(file):
    with zipfile.ZipFile(file) as archive:
        content = b"".join(map(archive.read, archive.namelist())) + pickle.dumps(sv.load(file))
    assert not [word for word in (b"orchard", b"leaf1", b"bramley") if word in content]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ["--model", "pixels-softmax", "--grid", "alpha=0.1,1"],
        ["--set", "recipes=['pixels-svm']", "--time-limit", "10m"],
    ],
)
def test_several_labels(leaves, flags, tmp_path, capsys):
    file = tmp_path / "model.skv"
    assert train(leaves, file, "rust,scab", "--positive", "scab", "--recall", "0.8", *flags) == 0
    said, model, test = capsys.readouterr().out, sv.load(file), leaves[1][60:]
    assert model.target_names_.tolist() == NAMES
    assert (model.predict(list(test.file)) == test[NAMES].to_numpy()).mean() > 0.85
    assert "On the test part" in said
    assert main(["describe", str(file)]) == 0
    for text in said, capsys.readouterr().out:
        assert f"scab {model.threshold_[1]:.3g}" in text
        assert "micro F1" in text
        assert "For scab, expect" in text
    assert_names_nothing(file)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        ["--model", "pixels-softmax", "--set", "alphas=[0.01,0.1]", "--grid", "size=2,4"],
        ["--set", "recipes=['pixels-softmax']"],
    ],
)
def test_a_number(leaves, flags, tmp_path, capsys):
    file = tmp_path / "model.skv"
    assert train(leaves, file, "area", "--target", "number", *flags) == 0
    said, model, test = capsys.readouterr().out, sv.load(file), leaves[1][60:]
    assert np.abs(model.predict(list(test.file)) - test.area).mean() < 3.5
    low, high = model.predict_interval(list(test.file)).T
    assert test.area.between(low, high).mean() >= 0.75
    assert "expect a mean absolute error" in said
    assert "On the test part" in said
    assert main(["describe", str(file)]) == 0
    assert "90% of the true values" in capsys.readouterr().out
    assert_names_nothing(file)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--positive", "3"], "number"), (["--recall", "0.9"], "number"), (["--model", "cnn"], "cnn")],
)
def test_what_a_number_cannot_have_is_refused(leaves, flags, cause, tmp_path, capsys):
    assert train(leaves, tmp_path / "model.skv", "area", "--target", "number", *flags) != 0
    assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_automatic_estimators_ship_the_recipe_that_they_scored(leaves):
    table, options = leaves[1], {"recipes": ["pixels-softmax"], "n_jobs": 1, "random_state": 0}
    X = np.array([Image.open(file) for file in table.file])
    auto = sv.AutoRegressor(math.inf, **options).fit(X, table.area, table.tree)
    scored = sv.make_recipe("pixels-softmax", target="number").fit(X, table.area)
    np.testing.assert_allclose(auto.predict(X), scored.predict(X), rtol=1e-5)  # float32 features
    auto = sv.AutoClassifier(math.inf, **options).fit(X, table[NAMES])
    assert auto.target_names_.tolist() == auto.comparison_.classes.tolist() == NAMES
    np.testing.assert_array_equal(auto.predict(X), auto.predict_proba(X) >= auto.threshold_)
    assert auto.familiarity(X).shape == (80,)


@pytest.fixture(scope="module")
def weighed(leaves, tmp_path_factory):
    """A model file of the column "weight", in grams."""
    folder, table = tmp_path_factory.mktemp("weighed"), leaves[1][:60]
    table.assign(weight=table.area.map("{:.1f} g".format))[["file", "weight"]].to_csv(
        folder / "train.csv", index=False
    )
    flags = ["--target", "number", "--model", "pixels-softmax", "--jobs", "1"]
    assert main(["train", str(folder / "train.csv"), *flags, "-o", str(folder / "m.skv")]) == 0
    return str(folder / "m.skv")


@pytest.mark.parametrize(
    ("columns", "flags", "refusal"),
    [
        ({"label": "{other:.1f} g", "Weight": "{area:.1f} g"}, [], None),
        ({"label": "{area:.1f} g"}, [], None),
        ({"mass": "{area:.1f} g"}, ["--label-column", "mass"], None),
        ({"dry_weight": "{other:.1f} g"}, [], "--label-column"),
        ({"weight": "{other:.1f} oz"}, [], "'oz'"),
    ],
)
def test_a_number_is_scored_only_against_its_own_quantity(
    leaves, weighed, columns, flags, refusal, tmp_path, capsys
):
    test = leaves[1][60:]
    cells = {
        name: [form.format(area=it, other=it / 28) for it in test.area]
        for name, form in columns.items()
    }
    test[["file"]].assign(**cells).to_csv(tmp_path / "test.csv", index=False)
    status = main(["evaluate", weighed, str(tmp_path / "test.csv"), *flags])
    out, err = capsys.readouterr()
    if refusal:
        assert status and refusal in err
    else:
        error = np.abs(sv.load(weighed).predict(list(test.file)) - test.area.round(1)).mean()
        assert f"mean absolute error {error:.2f}," in out


def test_describe_names_the_quantity(weighed, capsys):
    assert main(["describe", weighed]) == 0
    assert "weight, in g" in capsys.readouterr().out


def test_a_test_table_of_another_quantity_is_refused(leaves, tmp_path, capsys):
    for name, rows in ("area_mm", leaves[1][:60]), ("area_cm", leaves[1][60:]):
        rows[["file"]].assign(**{name: rows.area}).to_csv(tmp_path / f"{name}.csv", index=False)
    tables = [str(tmp_path / "area_mm.csv"), "--test", str(tmp_path / "area_cm.csv")]
    assert main(["compare", *tables, "--target", "number", "--models", "pixels-softmax"])
    assert "'area_mm', but those for testing 'area_cm'" in capsys.readouterr().err
