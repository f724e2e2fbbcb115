"""The commands give a model's own labels and numbers, for the targets other than one class."""

import csv

import numpy as np
from sklearn.metrics import f1_score, r2_score

import skvision as sv
from skvision.cli import main
from skvision.inference import CalibratedRegressor
from tests.laws.options import MODELS, as_files, noisy_stripes, pick, seeds


@seeds(2, 12)
def test_predict_and_evaluate_follow_the_model(seed, tmp_path, capsys):
    rng = np.random.default_rng([2, 1, seed])
    X, classes = noisy_stripes(rng, (20, 20, 20))
    files, y = as_files(X, classes, tmp_path), np.c_[classes == "flat", classes != "upright"] * 1
    if seed % 2:
        y, names, score = y.sum(axis=1) + rng.random(60), ["label"], r2_score
        recipe = sv.make_recipe(pick(rng, "pixels-softmax", "polar"), target="number")
        model = pick(rng, recipe, CalibratedRegressor(recipe, random_state=0))
    else:
        names, score = ["0", "1"], lambda *both: f1_score(*both, average="micro")
        recipe = MODELS[[it for it in MODELS if it != "bayes"][seed // 2 % 6]]()
        model = pick(rng, recipe, sv.CalibratedClassifier(recipe, random_state=0))
    expected = model.fit(X[:40], y[:40]).predict(X[40:])
    sv.save(model, saved := str(tmp_path / "model.skv"))

    table = tmp_path / "predicted.csv"
    assert main(["predict", saved, *files[40:], "--min-familiarity", "0", "--csv", str(table)]) == 0
    rows = csv.DictReader(table.read_text().splitlines())
    written = np.array([[row[name] for name in names] for row in rows], float)
    np.testing.assert_allclose(written.reshape(expected.shape), expected, atol=0.006)

    lines = [["file", *names], *np.column_stack([files, y])[40:]]
    (tmp_path / "truth.csv").write_text("\n".join(",".join(map(str, it)) for it in lines))
    assert main(["evaluate", saved, str(tmp_path / "truth.csv")]) == 0
    assert f" {score(y[40:], expected):.3f}," in capsys.readouterr().out
