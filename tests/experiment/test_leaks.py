"""Copies and groups, in compare and in train."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, StratifiedGroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skvision as sv
from skvision.cli import main
from skvision.evaluation import Labelled
from skvision.evaluation._splits import stratified
from skvision.experiment import _leaks
from skvision.experiment._design import Design
from skvision.selection import train
from tests.checking.test_groups import write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MEMORY = {"1nn": make_pipeline(sv.RawPixels(8), KNeighborsClassifier(1))}
GUESS = {"guess": DummyClassifier()}


@pytest.fixture(scope="module")
def scans():
    """30 textures with meaningless labels, then each a little brighter."""
    rng = np.random.default_rng(0)
    noise = gaussian_filter(rng.normal(size=(30, 24, 24)), (0, 1.5, 1.5))
    originals = (120 + 30 * noise / noise.std()).clip(0, 240).astype(np.uint8)
    return np.concatenate([originals, originals + 4]), np.tile(np.arange(30) % 3, 2)


def test_copies_stay_in_one_fold(scans, notes):
    grouped, ignored = (
        sv.compare(MEMORY, *scans, duplicates=mode, n_jobs=1) for mode in ("group", "ignore")
    )
    np.testing.assert_array_equal(grouped.folds[:30], grouped.folds[30:])
    assert grouped["1nn"].accuracy < 0.5 < 0.75 < ignored["1nn"].accuracy
    assert (grouped.duplicates_grouped, grouped.n_groups, len(grouped.leaked)) == (True, 30, 0)
    assert "60 images are copies or near-copies of others, in 30 sets" in notes()
    assert ignored.duplicates is None
    with pytest.raises(ValueError, match="duplicates"):
        sv.compare(MEMORY, *scans, duplicates="warn")


def test_copies_join_the_users_groups(scans):
    groups = np.r_[np.arange(30) // 2, 100 + np.arange(30)]
    folds = sv.compare(GUESS, *scans, groups=groups, n_jobs=1).folds
    assert (np.ptp(folds.reshape(2, 15, 2), axis=(0, 2)) == 0).all()
    joined = _leaks.join_groups(np.array(list("aabbcd")), np.array([0, 1, 1, 2, 3, 4]))
    assert joined.tolist() == [0, 0, 0, 0, 1, 2]


def test_the_users_folds_are_scored_without_their_leaks(scans):
    X, y = scans
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))
    result = sv.compare(MEMORY, X, y, cv=folds, train_sizes=[0.5, 1.0], n_jobs=1)
    clean = np.sort([row for _, test in folds for row in test if (row + 30) % 60 in test])
    right = cross_val_predict(MEMORY["1nn"], X, y, cv=folds) == y
    np.testing.assert_array_equal(result.indices, clean)
    np.testing.assert_array_equal(result.leaked, np.setdiff1d(range(60), clean))
    np.testing.assert_array_equal(result.leaked_from, (result.leaked + 30) % 60)
    assert result["1nn"].accuracy == pytest.approx(right[clean].mean())
    assert result["1nn"].scores_with_leaks["accuracy"] == pytest.approx(right.mean())
    assert result["1nn"].learning_curve[40] == result["1nn"].balanced_accuracy


def test_copies_in_a_test_set_change_no_figure_but_the_second_score(scans, notes):
    X, y = scans
    models = MEMORY | GUESS
    leaky, clean = (
        sv.compare(models, X[:15], y[:15], test=(X[start:], y[start:]), positive=0, n_jobs=1)
        for start in (30, 45)
    )
    assert list(leaky) == list(clean)
    for name in models:
        for key in "scores", "score_interval", "gap_interval", "verdict", "per_class":
            np.testing.assert_equal(getattr(leaky[name], key), getattr(clean[name], key))
    assert leaky["1nn"].scores_with_leaks["accuracy"] == pytest.approx(
        (1 + clean["1nn"].accuracy) / 2
    )
    assert "leave out 15 of the 30 test images" in notes()
    assert "on all 30, leaks included" in str(leaky)
    assert "leaks included" not in str(clean)


def test_a_split_that_only_leaks_is_passed_over(scans):
    rows = np.arange(60)
    cv = [(rows[:30], rows[30:40]), (rows[:20], rows[20:30])]
    result = sv.compare(MEMORY, *scans, cv=cv, n_jobs=1)
    assert (result.n_splits, result.indices.tolist()) == (1, [*range(20, 30)])
    assert 'id="evidence"' not in result.to_html()  # only the first split's model was kept


def test_groups_and_rows_that_are_trained_on_do_not_count():
    X, y, rows = np.zeros((8, 1)), [0, 1] * 4, np.arange(8)
    result = sv.compare(GUESS, X, y, groups=rows / 1, test=(X, y, rows + 6), n_jobs=1)
    assert (result.leaked.tolist(), result.leaked_from.tolist()) == ([0, 1], [6, 7])
    result = sv.compare(GUESS, X, y, cv=[(rows[:6], rows[4:])], n_jobs=1)
    assert (result.leaked.tolist(), result.indices.tolist()) == ([4, 5], [6, 7])


class Unfittable(DummyClassifier):
    def fit(self, X, y):
        raise AssertionError


def test_with_nothing_clean_to_score_it_stops_before_any_fit(scans):
    (X, y), rows = scans, np.arange(30)
    one_class = [30, 31, 32, 24, 27]
    for options, way_on in [
        ({"test": (X[30:50], y[30:50])}, "--duplicates ignore"),
        ({"test": (X[one_class], y[one_class])}, "outside the class 0"),
        ({"groups": rows[:21] % 2, "cv": KFold(3)}, "--no-groups"),
        ({"groups": rows[:21] % 7, "test": (X[21:30], y[21:30], rows[:9] % 7)}, "--no-groups"),
        ({"cv": [(rows[:21], rows[:9])]}, "do not overlap"),
    ]:
        with pytest.raises(ValueError, match=way_on):
            sv.compare({"m": Unfittable()}, X[:21], y[:21], n_jobs=1, **options)
    with pytest.raises(ValueError, match="--duplicates ignore"):
        sv.compare({"m": Unfittable()}, X[[0] * 30], CLASSES, n_jobs=1)


def test_above_the_limit_it_asks(scans):
    with pytest.raises(ValueError, match=r"duplicates_limit=None.*duplicates='ignore'"):
        sv.compare(GUESS, *scans, duplicates_limit=59, n_jobs=1)
    assert sv.compare(GUESS, *scans, duplicates_limit=60, n_jobs=1).n_groups == 30


CLASSES = np.arange(30) % 3


@pytest.mark.parametrize(("n_frames", "n_others"), [(70, 8), (10, 0)], ids=["data", "class"])
def test_a_set_too_large_for_a_fold_frees_no_other(scans, n_frames, n_others):
    rng = np.random.default_rng(0)
    pairs = [*range(1, 21), *range(31, 51)]
    frames = scans[0][0] + rng.integers(2, size=(n_frames, 24, 24), dtype="u1")
    X = np.concatenate([scans[0][pairs], frames, scans[0][21 : 21 + n_others]])
    y = np.r_[np.arange(40) % 2, [2] * (n_frames + n_others)]
    result = sv.compare(MEMORY, X, y, n_jobs=1)
    np.testing.assert_array_equal(result.folds[:20], result.folds[20:40])
    assert result.leaked.tolist() == [*range(40, 40 + n_frames)]
    assert result["1nn"].scores_with_leaks["accuracy"] > result["1nn"].accuracy
    assert ("say nothing of these classes" in str(result)) == (n_others == 0)


def test_the_widest_set_is_given_up_first():
    groups, copies = np.arange(40) // 4, np.arange(40)
    copies[::4], copies[5] = 0, 1  # a title card in every group, and one true copy
    spread = _leaks.too_large_for_a_fold(groups % 2, groups, copies)
    assert np.flatnonzero(spread).tolist() == [*range(0, 40, 4)]


@pytest.mark.parametrize(("card", "scans_with_it"), [(0, 12), (0, 2), (np.eye(8) * 255, 12)])
def test_a_blank_slice_or_a_title_card_merges_no_patients(card, scans_with_it):
    def patients(first):
        X = np.random.default_rng(first).integers(256, size=(48, 8, 8), dtype=np.uint8)
        X[: 4 * scans_with_it : 4] = card
        return X, np.arange(48) // 4 % 2, first + np.arange(48) // 4

    X, y, groups = patients(0)
    for test in None, patients(100):
        result = sv.compare(GUESS, X, y, groups=groups, test=test, n_jobs=1)
        assert (result.n_groups, len(result.leaked)) == (12, 12 * np.any(card))


def test_groups_in_the_paths_must_be_given_or_denied(tmp_path):
    X, y, truth = write(tmp_path, "patient{s}_tile{i}.png")
    with pytest.raises(ValueError, match=r"(?s)--group-pattern.*--no-groups"):
        sv.compare({"m": Unfittable()}, X, y, n_jobs=1)
    assert sv.compare(GUESS, X, y, groups=False, n_jobs=1).n_groups == len(X)
    assert sv.compare(GUESS, X, y, groups=[truth[path] for path in X], n_jobs=1).warnings == []


def test_equal_rows_of_features_are_no_copies():
    assert sv.compare(GUESS, np.zeros((30, 4)), CLASSES, n_jobs=1).warnings == []


@pytest.fixture
def files(scans, tmp_path, monkeypatch):
    """Training holds 15 scans twice. Of the 20 test images, 5 are copies of those."""
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("default", UserWarning)  # the commands print them; pytest undoes this
    parts = {"train": [*range(15), *range(30, 45)], "test": range(10, 30)}
    for part, rows in parts.items():
        for row in rows:
            folder = tmp_path / "my data" / part / f"c{scans[1][row]}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(scans[0][row]).save(folder / f"{row}.png")
    return tmp_path / "my data"


def test_copies_are_found_in_a_tables_column_of_files(files):
    data = sv.datasets.load_image_folder(files / "train")
    table = pd.DataFrame({"site": "a", "file": data.data})
    assert sv.compare(GUESS, table, data.target, n_jobs=1).n_groups == 15


def test_sizes_that_predict_the_class_are_reported():
    rng = np.random.default_rng(0)
    X = [rng.integers(256, size=(8 + label, 8), dtype=np.uint8) for label in CLASSES]
    assert "size alone predicts" in sv.compare(GUESS, X, CLASSES, n_jobs=1).warnings[0]


class Watching(sv.LinearClassifier):
    """Notes whether it is ever asked about a near-copy of an image that it was fitted on."""

    leaks = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen_ = X - X.mean(axis=1, keepdims=True)
        return super().fit(X, y)

    def decision_function(self, X):
        gaps = cdist(X - X.mean(axis=1, keepdims=True), self.seen_)
        Watching.leaks.append(bool(gaps.min() < 0.1 * np.median(gaps)))
        return super().decision_function(X)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["group", "ignore"])
def test_train_searches_and_calibrates_without_leaks(mode, scans):
    Watching.leaks.clear()
    recipe = make_pipeline(sv.RawPixels(), Watching(alpha=1))
    train(recipe, "m", Labelled(*scans, None), grid={"size": [8, 12]}, duplicates=(mode, None))
    assert len(Watching.leaks) >= 3 * 2 + 5
    assert set(Watching.leaks) == {mode == "ignore"}


def test_no_recall_is_promised_on_one_picture(scans):
    X, y = scans[0][[0] * 10 + [*range(1, 30)]], np.r_[[2] * 10, np.arange(29) % 2]
    recipe = make_pipeline(sv.RawPixels(), sv.LinearClassifier(alpha=1))
    with pytest.raises(ValueError, match="for this recall: 10 of the 10"):
        train(recipe, "m", Labelled(X, y, None), positive=2, recall=0.5)


@pytest.mark.slow
def test_train_scores_the_test_part_without_its_copies(files, capsys):
    assert main(["train", str(files), "--model", "polar", "--jobs", "1", "-o", "m.skv"]) == 0
    assert re.search(r"On the test part.*\b15\b", capsys.readouterr().out)


def test_the_command_line_tells_all_and_says_what_to_do_next(files, capsys, tmp_path):
    line = "--models polar --jobs 1 --seed 3 --skip-bad --suspects 2 --json r.json"
    assert main(["compare", "my data", *line.split()]) == 0
    out, err = capsys.readouterr()
    written = json.loads((tmp_path / "r.json").read_text())
    assert (len(written["indices"]), len(written["leaked"]), written["warnings"]) == (15, 5, [])
    assert any("5 of the 20 test images" in it and it in err for it in written["notes"])
    assert all(it in out for it in ["without the 5 that have", written["suspects"][0]["path"]])
    assert (
        written["train_command"]
        == "skvision train 'my data' --model polar --skip-bad --seed=3 -o model.skv"
    )


@pytest.mark.parametrize("seed", range(5))
def test_grouped_folds_are_as_even_as_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    groups = rng.geometric(0.02, 600)
    y = np.where(rng.random(600) < 0.8, groups % 4, rng.integers(4, size=600))

    def unevenness(splits):
        return np.std([np.bincount(y[test]) / np.bincount(y) for _, test in splits], axis=0).mean()

    ours = stratified(y, groups, 5, seed)
    assert sorted(np.concatenate([test for _, test in ours])) == list(range(600))
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in ours)
    assert unevenness(ours) <= unevenness(StratifiedGroupKFold().split(y, y, groups)) + 0.003


def test_copies_are_found_in_flat_rows_and_in_nested_lists(scans):
    X, y = scans
    expected = sv.compare(MEMORY, X, y, n_jobs=1)
    shaped = {"1nn": make_pipeline(sv.RawPixels(8, image_shape=(24, 24)), KNeighborsClassifier(1))}
    for models, form in (shaped, X.reshape(60, -1)), (MEMORY, X.tolist()):
        result = sv.compare(models, form, y, n_jobs=1)
        assert result.duplicates_grouped
        assert np.array_equal(result.folds, expected.folds)
    flat = X.reshape(60, -1)
    result = sv.compare(shaped, flat[:20], y[:20], test=(flat[30:], y[30:]), n_jobs=1)
    assert "without the 20 that have a duplicate" in result.to_html()


def test_a_search_that_cannot_read_the_images_says_so(scans):
    X, y = scans
    read = FunctionTransformer(lambda names: X[[int(name[:-4]) for name in names]])
    names = [f"{index}.dcm" for index in range(60)]
    result = sv.compare({"m": make_pipeline(read, MEMORY["1nn"])}, names, y, n_jobs=1)
    assert result.warnings[0].startswith("60 of the 60 images could not be read")


@pytest.mark.parametrize("empty", [0, 5])
def test_a_column_of_files_may_have_empty_cells(files, empty):
    data = sv.datasets.load_image_folder(files / "train")
    table = pd.DataFrame({"file": [None if n == empty else it for n, it in enumerate(data.data)]})
    result = sv.compare(GUESS, table, data.target, n_jobs=1)
    assert (result.n_groups, result.warnings) == (16, [])
    assert "To train guess" in result.to_html()


def test_a_test_set_of_few_pictures_is_little_evidence(scans):
    X, y = scans
    alike = np.repeat([0, 1, 2, 30, 31, 32], 5)
    assert sv.compare(GUESS, X[3:30], y[3:30], test=(X[alike], y[alike]), n_jobs=1).n_groups == 3


def test_a_model_that_only_remembers_does_not_win(scans):
    X, y = scans
    said = MEMORY["1nn"].fit(X[:20], y[:20]).predict(X[20:30])
    labels = np.where(said == 0, 1, 0)  # it is wrong on every new image
    models = MEMORY | {"guess": DummyClassifier(strategy="constant", constant=0)}
    result = sv.compare(models, X[:20], y[:20], test=(X[:30], [*y[:20], *labels]), n_jobs=1)
    leaky = {name: it.scores_with_leaks["balanced_accuracy"] for name, it in result.items()}
    assert (result.best, max(leaky, key=leaky.get)) == ("guess", "1nn")


def test_a_scorer_that_needs_the_model_sees_no_leak_either(notes):
    def mean_input(model, X, y):
        return X.mean()

    X, y, rows = np.arange(8.0)[:, None], [0, 1] * 4, np.arange(8)
    result = sv.compare(GUESS, X, y, cv=[(rows[:6], rows[4:])], scoring=mean_input, n_jobs=1)
    assert result["guess"].scores["score"] == 6.5
    assert "leave out 2 of the 4" in notes()


@pytest.mark.parametrize("seed", range(20))
def test_no_counted_image_has_a_copy_or_its_group_in_training(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(3, 60, p=[0.55, 0.4, 0.05])
    groups = rng.integers(30, size=60) if seed % 2 else None
    copies = np.where(rng.random(60) < 0.3 * (seed % 3), 0, rng.integers(1, 200, size=60))
    design = Design(Labelled(y[:, None], y, groups), None, copies)
    for train_rows, test in design.without_leaks(design.folds(3, 0, np.arange(60), False, False)):
        assert set(copies[train_rows]).isdisjoint(copies[test])
        assert groups is None or set(groups[train_rows]).isdisjoint(groups[test])


@pytest.mark.parametrize("grid", [None, {"max_iter": [2]}])
def test_a_classifier_that_validates_inside_its_fit_gets_the_groups(grid, monkeypatch):
    seen, fit = [], sv.RegionClassifier.fit

    def recorded(self, X, y, groups=None):
        seen.append({(image[0, 0], group) for image, group in zip(X, groups, strict=True)})
        return fit(self, X, y, groups)

    monkeypatch.setattr(sv.RegionClassifier, "fit", recorded)
    groups, bags = np.arange(24) // 2, np.random.default_rng(0).random((24, 3, 2))
    bags[:, 0, 0] = groups
    model = make_pipeline(sv.RegionClassifier("precomputed", alpha=0.1, max_iter=1))
    options = {"param_grids": grid and {"m": grid}, "duplicates": "ignore", "n_jobs": 1}
    sv.compare({"m": model}, bags, groups % 2, 2, groups, **options)
    assert len(seen) == (8 if grid else 2)
    for pairs in seen:  # the groups may be numbered anew
        assert len(pairs) == len(dict(pairs)) == len({group for _, group in pairs})
