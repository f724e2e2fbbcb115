"""What any release saved opens, predicts and goes on training as it did then."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import is_regressor

import skvision as sv
from tests.persistence import make_samples, make_training_samples, make_workflow_samples
from tests.persistence.make_training_samples import train_more

RELEASES = sorted(Path(__file__).parent.glob("format*"))

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def each_model_file(folder):
    files = [
        file
        for release in RELEASES
        for pattern in ("*.skv", "*.pickle")
        for file in sorted((release / folder).glob(pattern))
    ]
    assert {file.suffix for file in files} == {".skv", ".pickle"}
    return pytest.mark.parametrize("file", files, ids=lambda file: "-".join(file.parts[-3:]))


def opened(file):
    return sv.load(file) if file.suffix == ".skv" else pickle.loads(file.read_bytes())


@each_model_file(".")
def test_models_predict(file):
    model = opened(file)
    with np.load(file.with_name("expected.npz")) as kept:
        found = make_samples.outputs(model, kept[f"{file.stem}/input"])
        np.testing.assert_allclose(found, kept[f"{file.stem}/output"], rtol=1e-3, atol=1e-3)
    assert model.get_params()  # raises if a newer parameter was not filled in


@each_model_file("workflow")
def test_trained_and_calibrated_models_answer_as_they_did(file):
    model = opened(file)
    for method, expected in json.loads(file.with_suffix(".json").read_text()).items():
        found = getattr(model, method)(make_workflow_samples.NEW)
        if method == "predict" and not is_regressor(model):
            assert found.tolist() == expected
        else:
            np.testing.assert_allclose(found, expected, atol=1e-3)
    assert model.get_params()
    if hasattr(model, "comparison_"):
        assert model.recipe_ == model.comparison_.best
        assert model.recipe_ in str(model.comparison_)


@pytest.mark.parametrize("release", RELEASES[4:], ids=lambda release: release.name)
def test_models_of_labels_and_of_a_number_keep_their_targets(release):
    labels, number = (opened(release / f"workflow/auto_{it}.skv") for it in ("labels", "number"))
    assert labels.target_names_.tolist() == ["faulty", "bright"]
    assert labels.estimator_[-1].operating_point_["faulty"].recall >= 0.8
    assert (labels.comparison_.target, number.comparison_.target) == ("labels", "number")


def assert_holds(now, then):
    """Everything that was there is unchanged; a later version may add keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
@pytest.mark.parametrize("name", ["folds", "test_set"])
def test_pickled_comparisons_keep_their_results(release, name):
    file = release / f"workflow/results/{name}.pickle"
    result = opened(file)
    assert_holds(json.loads(result.to_json()), json.loads(file.with_suffix(".json").read_text()))
    assert list(result) == result.to_frame().index.tolist() == ["softmax", "guess", "broken"]
    assert f"{result['softmax'].accuracy:.1%}" in str(result)
    assert "softmax" in result._repr_html_()
    assert result.suspects(1)


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_pickled_comparisons_make_their_page(release, tmp_path):
    result = opened(release / "workflow/results/folds.pickle")
    result.to_html(tmp_path / "page.html")
    assert f"{result['softmax'].accuracy:.1%}" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_pickled_checks_keep_their_findings(release):
    found = opened(release / "workflow/results/check.pickle")
    assert isinstance(found, sv.datasets.DataCheck)
    assert found.duplicates[0].labels == ["crack", "crack", "dent"]
    assert "2 identical sets, 2 across the split, 2 with conflicting labels" in str(found)


@each_model_file("training")
def test_models_go_on_training(file):
    model = opened(file)
    found = train_more(file.stem, model)
    if file.stem == "warm_cnn":
        # The gradient of a bias before batch norm is pure rounding, which Adam scales up to whole
        # steps. So this model's scores depend on the processor, in any release. Its losses do not.
        losses = json.loads(file.with_name("warm_cnn_losses.json").read_text())
        np.testing.assert_allclose(model.loss_curve_, losses, rtol=1e-5)
        return
    with np.load(file.with_name("expected.npz")) as kept:
        np.testing.assert_allclose(found, kept[file.stem], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_finished_checkpoints_are_found(release, tmp_path):
    model = make_samples.checkpointed(shutil.copytree(release / "checkpoint", tmp_path / "copy"))
    curve = model.fit(np.eye(4), [0, 1, 0, 1]).loss_curve_
    assert curve == json.loads((release / "checkpoint.json").read_text())


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_half_finished_checkpoints_resume(release, tmp_path):
    folder = shutil.copytree(release / "training/checkpoints", tmp_path / "copy")
    for file in folder.iterdir():
        with np.load(file) as archive:
            assert json.loads(archive["run"].item())["epoch"] == 2
    with np.load(release / "training/expected.npz") as kept:
        for name, model in make_training_samples.checkpointed(folder).items():
            np.testing.assert_allclose(train_more(name, model), kept[name], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_the_recalls_of_a_pickled_comparison_make_up_its_balanced_accuracy(release):
    result = opened(release / "workflow/results/test_set.pickle")
    best = result[result.best]
    recalls = [figures.recall for figures in best.per_class.values()]
    assert np.mean(recalls) == pytest.approx(best.balanced_accuracy)
