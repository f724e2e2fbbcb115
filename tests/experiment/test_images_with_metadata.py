"""A table with columns of paths and other columns, under a `ColumnTransformer`."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skvision as sv
from skvision._runtime.cache.store import caching
from skvision.cli import main
from skvision.features import run_extractors

COUNT = 18
y = np.arange(COUNT) % 2


@pytest.fixture
def table(tmp_path):
    """Its index is shuffled, and a column of bare file names comes before the paths."""
    rng, columns = np.random.default_rng(0), {}
    for side in "front", "back":
        columns[side] = [str(tmp_path / f"{side}{row}.png") for row in range(COUNT)]
        for path in columns[side]:
            Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(path)
    others = {"age": y + rng.normal(size=COUNT), "name": [f"{row}.png" for row in range(COUNT)]}
    site = {"site": rng.choice(["north", "south"], COUNT)}
    return pd.DataFrame(others | columns | site, index=rng.permutation(COUNT) + 100)


def joined(*parts):
    others = (StandardScaler(), ["age"]), (OneHotEncoder(handle_unknown="ignore"), ["site"])
    return make_pipeline(make_column_transformer(*others, *parts), sv.LinearClassifier(alpha=0.1))


def pixels(column="front"):
    return sv.RawPixels(4), column


def network(column="front", **settings):
    return sv.PretrainedFeatures("dinov2-small", size=28, **settings), column


def compare(models, X, **options):
    return sv.compare(models, X, y, options.pop("cv", 3), n_jobs=1, **options)


@pytest.mark.parametrize("column", ["front", ["front"], 2, make_column_selector("^front")])
def test_the_network_runs_once_and_the_labels_are_scikit_learn_s(
    column, table, tiny_dinov2, computed, tmp_path
):
    model, folds = joined(network(column)), StratifiedKFold(3)
    result = compare({"m": model}, table, cv=folds, memory=tmp_path / "cache")
    with caching(tmp_path / "cache"):
        assert run_extractors([model], table).keys() == {0}
    assert not [text for text in result.warnings if "read" in text]
    compare({"m": model}, table, cv=2, memory=tmp_path / "cache")
    assert sum(computed) == COUNT
    assert result["m"].predictions.tolist() == cross_val_predict(model, table, y, cv=folds).tolist()


def test_each_column_of_images_gets_one_pass_for_all_outputs(table, tiny_dinov2, computed):
    both = joined(network("front"), network("back"))
    compare({"both": both, "other": joined(network(["back"], pooling="statistics"))}, table)
    assert sum(computed) == 2 * COUNT


@pytest.mark.parametrize(
    ("source", "copy"), [("front", "front"), ("back", "back"), ("back", "front")]
)
def test_rows_that_share_an_image_stay_within_one_fold(source, copy, table):
    for row in 0, 1, 2:
        shutil.copy(table[source].iloc[row], table[copy].iloc[row + 10])
    result = compare({"m": joined(pixels())}, table)
    assert result.duplicates[:3].tolist() == result.duplicates[10:13].tolist()
    assert len(set(result.duplicates)) == COUNT - 3
    assert result.folds[:3].tolist() == result.folds[10:13].tolist()


def test_a_placeholder_beside_another_image_ties_no_rows(table):
    table.iloc[:12, 3] = table["back"].iloc[0]
    result = compare({"m": joined(pixels(), pixels("back"))}, table)
    assert len(set(result.duplicates)) == len(result.indices) == COUNT


def test_a_copy_in_a_test_table_is_not_scored(table):
    shutil.copy(table["back"].iloc[0], table["back"].iloc[13])
    test = table.iloc[12:, ::-1], y[12:]
    result = sv.compare({"m": joined(pixels())}, table.iloc[:12], y[:12], test=test, n_jobs=1)
    assert result.leaked.tolist() == [1]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("cell", "cause"), [("gone.png", "gone.png"), (None, "empty cells")])
def test_a_bad_cell_stops_only_the_models_that_read_it(cell, cause, table):
    table.iloc[0, 3] = cell
    result = compare({"front": joined(pixels()), "back": joined(pixels(["back"]))}, table)
    assert result["front"].finished
    assert cause in result["back"].error
    assert any("back could not be tried" in text for text in result.warnings)


def test_a_wrong_parameter_is_refused_before_any_image_is_read(table):
    with pytest.raises(ValueError, match="pooling"):
        compare({"m": joined(network(pooling="max"))}, table.assign(front="gone.png"))


@pytest.mark.parametrize("models", [None, ["pixels-softmax"]])
def test_a_recipe_says_how_to_use_the_table(models, table):
    with pytest.raises(ValueError, match="ColumnTransformer"):
        compare(models, table)


@pytest.mark.slow
@pytest.mark.parametrize(("column", "output"), [("front", "pandas"), (["front"], "default")])
def test_a_calibrated_model_is_saved_and_loaded(column, output, table, tiny_dinov2, tmp_path):
    model = joined(network(column, pooling="statistics"))
    model[0].set_params(onehotencoder__sparse_output=False).set_output(transform=output)
    model = sv.CalibratedClassifier(model, max_folds=2).fit(table, y)
    sv.save(model, tmp_path / "model.skv")
    loaded = sv.load(tmp_path / "model.skv")
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    with pytest.raises(ValueError, match="Cannot export.*ColumnTransformer"):
        sv.export_onnx(loaded, tmp_path / "model.onnx")


@pytest.mark.parametrize("pooling", ["mean", "statistics"])
def test_the_mean_of_a_row_s_heat_map_is_its_score(pooling, table, tiny_dinov2):
    features = make_pipeline(network(pooling=pooling)[0], StandardScaler())
    model = joined(pixels("back"), (features, [2]))
    model[0].set_params(transformer_weights={"pipeline": 0.5})
    rows = table.iloc[:3, ::-1]
    maps = sv.explain(model.fit(table, y), rows, label=1, column="front")
    assert np.shape(maps) == (3, 2, 2)
    expected = model.decision_function(rows) / 2
    np.testing.assert_allclose(np.mean(maps, axis=(1, 2)), expected, atol=0.01)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_other_models_are_explained_by_covering_the_row_s_image(output, table):
    model = joined(pixels(), (sv.RawPixels(2), ["front"]))
    model[0].set_params(onehotencoder__sparse_output=False).set_output(transform=output)
    model.fit(table, y)
    heat = sv.explain(model, table.iloc[3:5], label=1)[1]
    image = np.array(Image.open(table["front"].iloc[4]))
    image[:4, :4] = np.rint(image.mean(axis=(0, 1)))  # the only cover of the first cell
    Image.fromarray(image).save(covered := table["back"].iloc[4])
    row = table.iloc[[4]]
    loss = model.decision_function(row) - model.decision_function(row.assign(front=covered))
    assert heat[0, 0] == pytest.approx(loss[0] / 2, abs=1e-4)


def test_explain_asks_which_of_several_columns(table):
    model = joined(pixels(), pixels("back")).fit(table, y)
    with pytest.raises(ValueError, match="column=.*front, back"):
        sv.explain(model, table)
    with pytest.raises(ValueError, match="no transformer"):
        sv.explain(joined().fit(table, y), table)


def test_the_predict_command_refuses_a_model_of_a_table(table, tmp_path, capsys):
    sv.save(joined(pixels()).fit(table, y), tmp_path / "model.skv")
    assert main(["predict", str(tmp_path / "model.skv"), table["front"].iloc[0]])
    assert "takes a table" in capsys.readouterr().err
