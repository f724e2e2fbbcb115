"""The sentences that head a result, and the table beneath them."""

import json
import re
import textwrap

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import skvision
from skvision import ModelResult, compare
from tests.evaluation.helpers import Column, fold_results, hits, ranked

TOP = np.arange(300) % 20 > 1  # 90%
CLOSE = np.roll(TOP, 2) & (np.arange(300) > 5)  # 88.7%, and wrong on other images
FAR = np.arange(300) % 20 > 7  # 60%
KINDS = {"net": "pretrained", "words": "hand-made", "pixels": "raw pixels", "cnn": "trained here"}
KINDS |= {"join": "hand-made + pretrained", "own": "other"}


def result_of(stopped="", groups=None, **right):
    """Each name, without its digits, gives the kind."""
    layout, folds = fold_results(right)
    if stopped:
        folds[stopped] = folds[stopped][:2]
    result = ranked(layout._replace(units=groups), folds)
    for name in result:
        result[name].kind = KINDS[name.rstrip("12")]
    return result


def test_a_kind_wins_by_its_lead_over_the_best_of_another_kind():
    result = result_of(pixels=hits(0.5, 0), words=FAR, net1=TOP, net2=CLOSE)
    low, high = (f"{100 * it:.1f}" for it in result["words"].gap_interval)
    assert result.answer.splitlines()[0] == (
        "Pretrained features win: net1 scores 90.0% in balanced accuracy, and leads the best "
        f"of another kind, words (hand-made), by 30.0 points (95% interval {low} to {high})."
    )
    assert str(result).startswith(result.answer)
    assert json.loads(result.to_json())["answer"] == result.answer


@pytest.mark.parametrize(
    ("models", "start", "part"),
    [
        ({"net": TOP, "words": CLOSE}, "No kind of features is clearly best", "not significant"),
        ({"net": TOP, "words": TOP}, "No kind of features", "words (hand-made) scores the same"),
        ({"net": TOP, "own": CLOSE, "words": FAR}, "No kind of features", "over own is not"),
        ({"join": TOP, "net": CLOSE, "words": FAR}, "Joining features brings no", "over net"),
        ({"join": TOP, "net": FAR}, "Joined features (hand-made + pretrained) win", "30.0 points"),
        ({"net": TOP, "join": CLOSE, "words": FAR}, "Pretrained features win", "words (hand-made)"),
        ({"pixels": TOP, "cnn": FAR}, "Raw pixels win", "cnn (trained here)"),
        ({"words1": TOP, "words2": FAR}, "Only hand-made features were compared", "leads words2"),
        ({"own1": TOP, "own2": FAR}, "One model wins: own1 scores", "leads own2 by 30.0"),
        ({"net": TOP, "own": FAR}, "One model wins: net (pretrained)", "leads own by"),
        ({"own": TOP, "net": CLOSE}, "No model is clearly best", "not significant"),
        ({"net": TOP}, "Only one model was scored: net (pretrained)", "accuracy (95% interval 8"),
        ({"net": TOP, "cnn": FAR, "stopped": "cnn"}, "Only one model has a full score", "net"),
        ({"net": hits(0.5, 0), "words": hits(0.1, 1)}, "No model is clearly better", "is 50.0%"),
    ],
)
def test_the_first_sentence(models, start, part):
    first = result_of(**models).answer.splitlines()[0]
    assert first.startswith(start)
    assert part in first


def test_a_win_must_be_significant_against_each_model_of_another_kind():
    result = result_of(net=TOP, words=FAR, pixels=hits(0.55, 0))
    result["pixels"].p_value = 0.2  # further behind, but with more variance
    assert result.answer.startswith("No kind of features is clearly best")


def test_a_model_that_failed_limits_the_claim():
    result = result_of(net=TOP, pixels=FAR)
    result.results["words"] = ModelResult("words", error="Bad.", verdict="words failed. Bad.")
    assert result.answer.startswith("Pretrained features win among the models that finished:")
    assert re.search(r"^words +failed", str(result), re.MULTILINE)
    assert "words failed. Bad." in str(result)


def test_the_fastest_model_that_is_not_significantly_behind_is_offered():
    near = TOP & (np.arange(300) > 5)
    result = result_of(net1=TOP, net2=near, words=near, pixels=FAR)
    assert "No model that is much faster does as well." in result.answer
    for name, seconds in {"net1": 19.9, "net2": 4.9, "words": 1.9, "pixels": 0.1}.items():
        result[name].fit_time = seconds
    second = result.answer.splitlines()[1]
    assert "words (hand-made) is as good, and takes 2.0 s instead of 20 s" in second
    assert f"up to {100 * result['words'].gap_interval[1]:.1f} points behind" in second


def test_a_model_that_may_be_far_behind_is_not_called_as_good():
    behind = np.roll(TOP, 2) & (np.arange(300) % 20 != 7)  # 85%
    result = result_of(net=TOP, words=behind)
    result["net"].fit_time = 60
    assert result["words"].gap_interval[0] < 0 < 0.1 < result["words"].gap_interval[1]
    assert "More images are needed to tell whether words (hand-made) is as good." in result.answer


def test_a_stopped_model_that_beats_the_rival_is_not_passed_over():
    result = result_of(words=TOP, pixels=hits(0.5, 0), cnn=np.arange(300) % 4 > 0, stopped="cnn")
    first = result.answer.splitlines()[0]
    assert first.startswith("Hand-made features win (no pretrained features were tried):")
    assert "leads the best fully scored model of another kind, pixels" in first
    assert first.endswith(f"was stopped at {result['cnn'].balanced_accuracy:.1%}.")


def test_an_answer_from_a_sample_says_so():
    result = result_of(net=TOP, words=FAR)
    result.sample = [(np.arange(5), np.arange(5, 9))]
    assert result.answer.startswith("On a sample of the images, pretrained features win:")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("n_groups", [2, 4])
def test_too_few_groups_make_no_model_a_winner_or_as_good(n_groups):
    far = np.arange(300) % 20 > 3
    result = result_of(net=np.ones(300, bool), words=far, groups=np.arange(300) * n_groups // 300)
    result["net"].fit_time = 60
    assert not re.search("win|as good|nan", result.answer)


def test_a_loss_ranks_the_lowest_first():
    X, y = load_digits(n_class=2, return_X_y=True)
    models = {"guess": DummyClassifier(), "bayes": GaussianNB()}
    result = compare(models, X, y, scoring="neg_brier_score", n_jobs=1)
    gap = result["bayes"].scores["neg_brier_score"] - result["guess"].scores["neg_brier_score"]
    assert result.answer.startswith("One model wins: bayes scores -0.0")
    assert f"leads guess by {gap:.3f} (95%" in result.answer


@pytest.mark.parametrize("scoring", ["f1_macro", "matthews_corrcoef", "accuracy"])
def test_guessing_is_recognised_under_other_scores(scoring):
    X, y = np.random.default_rng(1).integers(2, size=(60, 1)), np.arange(60) % 2
    result = compare({"coin": Column()}, X, y, test=(X, y), scoring=scoring, n_jobs=1)
    assert result.answer.startswith("No model is clearly better than guessing")


@pytest.mark.parametrize("model", ["pixels-softmax", skvision.make_recipe("pixels-softmax")])
def test_the_python_call_trains_the_best_model(model):
    digits, models = load_digits(n_class=2), {"it's": model}
    X, y = digits.images[:40], digits.target[:40]
    result = compare(models, X, y, cv=2, param_grids={"it's": {"alpha": [0.25]}}, n_jobs=1)
    names = {"models": models, "X": X, "y": y}
    exec(textwrap.dedent(result.answer.split("in Python:")[1]), names)
    assert (names["model"][-1].alpha, names["model"].score(X, y)) == (0.25, 1)


@pytest.mark.parametrize(
    "grid", [{"classifier__alpha": np.array([0.25])}, {"classifier": [GaussianNB(var_smoothing=1)]}]
)
def test_the_python_call_runs_whatever_the_grid_holds(grid):
    digits = load_digits(n_class=2)
    X, y = digits.images[:40], digits.target[:40]
    result = compare("pixels-softmax", X, y, cv=2, param_grids={"pixels-softmax": grid}, n_jobs=1)
    names = {"result": result, "X": X, "y": y}
    exec(textwrap.dedent(result.answer.split("in Python:")[1]), names)
    ((key, (value,)),) = grid.items()
    assert str(names["model"].get_params()[key]) == str(value)


@pytest.mark.parametrize(("recipe", "is_passed"), [("auto", True), ("cnn", False)])
def test_the_python_call_passes_the_groups_to_a_model_that_validates(recipe, is_passed):
    digits = load_digits(n_class=2)
    X, y = digits.images[:40], digits.target[:40]
    for groups in None, np.arange(40) // 2:
        result = compare("polar", X, y, cv=2, groups=groups, n_jobs=1)
        result["polar"].recipe = recipe
        has_groups = result.answer.endswith(".fit(X, y, classifier__groups=groups)")
        assert has_groups == (is_passed and groups is not None)


def test_the_command_is_shown_as_it_is_unless_the_result_is_anonymized():
    result = result_of(net=TOP)
    result.train_command = "skvision train 'Ann  Smith/' --model net -o model.skv"
    assert f"To train net, run:\n  {result.train_command}\n" in str(result)
    assert not re.search("Ann|train net", str(result.anonymized()) + result.anonymized().to_json())


def test_the_table_has_each_figure_once():
    result = result_of(words=FAR, net1=TOP, net2=CLOSE, cnn=hits(0.5, 0), stopped="cnn")
    lines = str(result).split("\n\n")[1].splitlines()
    rows = {line.split()[0]: re.split(r"  +", line) for line in lines}
    own, gap = (
        f"{100 * low:.1f} to {100 * high:.1f}"
        for low, high in (result["words"].score_interval, result["words"].gap_interval)
    )
    assert rows["words"][:9] == [
        "words",
        "60.0%",
        own,
        "30.0",
        gap,
        "*",
        "hand-made",
        "1.1 s",
        "2 kB",
    ]
    assert [name for name in result if "*" in rows[name]] == ["words"]
    assert "stopped" in rows["cnn"]
    assert rows["chance"][1] == "50.0%"
    assert max(map(len, lines)) <= 100
    assert result["words"].verdict not in str(result)


def test_stopped_stands_in_the_column_of_the_gap():
    header = str(result_of(net=TOP, cnn=FAR, stopped="cnn")).split("\n\n")[1].splitlines()[1]
    assert header.split()[:7] == ["model", "balanced", "accuracy", "95%", "CI", "gap", "kind"]


def test_a_model_that_is_named_by_a_path_loses_its_folders_when_anonymized(tmp_path):
    one, other = (str(tmp_path / "Mayo" / name / "net.onnx") for name in "ab")
    result = ranked(*fold_results({one: TOP, f"bovw+{other}": CLOSE, "timm/net.a1": FAR}))
    result[one].recipe, result.warnings = one, [f"{one}: It is slow."]
    public = result.anonymized()
    assert list(public) == ["net.onnx", "bovw+net.onnx (2)", "timm/net.a1"]
    assert public.warnings == ["net.onnx: It is slow."]
    assert "Mayo" not in public.to_json()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("target", ["class", "labels", "number"])
@pytest.mark.parametrize("n_groups", [5, 6])
def test_five_groups_are_said_to_be_too_few_for_a_test(target, n_groups):
    X = np.random.default_rng(0).normal(size=(120, 2))
    y = {"class": X[:, 0] > 0, "labels": (X > 0).astype(int), "number": X[:, 0]}[target]
    model = Ridge() if target == "number" else RidgeClassifier()
    result = compare({"m": model}, X, y, groups=np.arange(120) % n_groups, n_jobs=1)
    start = "There are too few independent groups to test anything (5, and a test needs 6): m "
    assert result.answer.startswith(start if n_groups == 5 else "Only one model was scored")
    assert result["m"].beats_median is ((target, n_groups) == ("number", 6) or None)
