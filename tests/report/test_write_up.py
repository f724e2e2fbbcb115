"""Tuning in the tables, and the files for a paper."""

import csv
import json
import pickle
import re
import shlex
import shutil
import subprocess
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt  # comes with rich
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skvision import RawPixels, compare
from skvision.cli import main

X, y = make_classification(120, 6, random_state=0)
NAMES = ["=a|b <i>*c*</i> `d` [e](f) &amp;", r"[1] 50%_$x^2$ #{\bad} ~ --", "1. www.a.org"]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    models = RidgeClassifier(), KNeighborsClassifier(), DummyClassifier()
    result = compare(
        dict(zip(NAMES, models, strict=True)) | {"bad": RidgeClassifier(alpha="x")},
        X,
        np.array(NAMES)[y],
        cv=3,
        param_grids={NAMES[1]: {"n_neighbors": [1, 9]}},
        positive=NAMES[0],
        train_sizes=[0.5, 1.0],
        n_jobs=1,
    )
    folder = tmp_path_factory.mktemp("paper") / "new"
    assert sorted(result.write_up(folder)) == sorted(folder.glob("[!.]*"))
    return result, folder


def test_the_curves_of_named_classes_are_written_too(written):
    assert {"roc.pdf", "precision.svg"} <= {path.name for path in written[1].iterdir()}


def test_markdown_shows_users_text_as_it_is(written):
    result, folder = written
    text = (folder / "results.md").read_text("utf-8")
    page = BeautifulSoup(MarkdownIt().enable("table").render(text), "html.parser")
    scores, further, _, tuning = (
        [[cell.get_text() for cell in row.select("td")] for row in table.select("tbody tr")]
        for table in page.select("table")
    )
    assert [row[0] for row in scores] == [*result, "chance"]
    low, high = result[NAMES[2]].gap_interval
    assert (scores[2][0], scores[2][4]) == (NAMES[2], f"{100 * low:.1f} to {100 * high:.1f}")
    assert tuning[0][:3] == [NAMES[1], "n_neighbors", "1, 9"]
    assert f"{result[NAMES[2]].scores['roc_auc']:.3f}" in further[2]
    assert page.p.get_text().startswith(result.answer.splitlines()[0])
    assert (page.strong.get_text(), page.li.get_text()) == (result.best, result["bad"].verdict)
    assert not page.select("a, i, em, code, ol")


def test_latex_escapes_all_that_it_would_obey(written):
    text = (written[1] / "results.tex").read_text("utf-8")
    name = r"{[}1] 50\%\_\$x\textasciicircum{}2\$ \#\{\textbackslash{}bad\} \textasciitilde{} -{}-"
    assert f"\n{name} & " in text
    rows = text[: text.index(r"\end{tabular}")].splitlines()
    assert {row.count(" & ") for row in rows if row.endswith(r"\\")} == {8}


def test_the_latex_table_has_a_label_and_a_bold_winner(tmp_path):
    result = compare({"guess": DummyClassifier(), "ridge": RidgeClassifier()}, X, y, n_jobs=1)
    text = result.write_up(tmp_path)[1].read_text("utf-8")
    assert rf"\textbf{{ridge}} & \textbf{{{100 * result['ridge'].balanced_accuracy:.1f}\%}}" in text
    assert (text.count(r"\textbf"), text.count(r"\label{tab:skvision-scores}")) == (2, 1)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize(
    ("packages", "name"),
    [("", "fisher+dinov2"), (r"\usepackage{graphicx}", "timm/convnext_tiny.fb_in22k" * 2)],
)
def test_latex_compiles_and_its_tables_stay_within_the_text(tmp_path, packages, name):
    models = {name: RidgeClassifier(), r"[1] 5%_$^#{\\}": DummyClassifier()}
    labels = np.array(["dąb", "þorskur"])[y]
    result = compare(models, X, labels, positive="dąb", n_jobs=1)
    result[result.best].kind = "hand-made + pretrained"
    result.write_up(tmp_path)
    # The box that holds a table hides its overhang from TeX's log, so let it keep its width.
    body = r"\def\makebox[#1]{\noindent}\input{results}"
    document = rf"\documentclass{{article}}{packages}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert not re.search(rb"Overfull .*\n\[\] *\n|Missing character", log)


@pytest.mark.slow
def test_letters_fall_back_on_another_font_or_are_warned_of(tmp_path):
    # Of Matplotlib's own fonts, only STIX has the first letter. No font has the second.
    labels = np.array(["\u306e", "\U0010fff0"])[y]
    result = compare({"ridge": RidgeClassifier()}, X, labels, n_jobs=1)
    with pytest.warns(UserWarning, match="letters") as caught:
        result.write_up(tmp_path)
    of_latex, of_fonts = (str(it.message) for it in caught if "letters" in str(it.message))
    assert ("XeLaTeX" in of_latex, "\u306e" in of_latex) == (True, True)
    assert ("\U0010fff0" in of_fonts, "\u306e" in of_fonts) == (True, False)


def test_the_csv_has_plain_numbers_and_no_formula(written):
    result, folder = written
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["model"]: row for row in csv.DictReader(file)}
    assert set(rows) == {"'" + NAMES[0], *NAMES[1:], "bad"}
    found, own = rows[NAMES[1]], result[NAMES[1]]
    assert [float(found[key]) for key in ("balanced_accuracy", "gap_low", "gap_high")] == (
        pytest.approx([own.balanced_accuracy, *own.gap_interval], abs=1e-8)
    )
    assert (rows["bad"]["accuracy"], "n_neighbors" in found["best_params"]) == ("", True)


@pytest.mark.parametrize("figure", ["scores", "time", "confusions", "learning_curves"])
def test_figures_name_things_literally(written, figure):
    assert NAMES[1] in ElementTree.parse(written[1] / f"{figure}.svg").getroot().itertext()
    assert (written[1] / f"{figure}.pdf").read_bytes().startswith(b"%PDF")


def test_every_rendering_says_what_was_tuned_and_what_won():
    grid = {"strategy": ["most_frequent"]}, {"n_neighbors": range(9, 64, 54)}
    models = {"guess": DummyClassifier(), "knn": KNeighborsClassifier()}
    grids = dict(zip(models, grid, strict=True))
    result = compare(models, X, y, param_grids=grids, n_jobs=1)
    won = [it["n_neighbors"] for it in result["knn"].best_params]
    first = max(won, key=won.count)
    for html in (result.to_html(), result._repr_html_()):
        assert f"<td>n_neighbors</td><td>9, 63</td><td>{first} in {won.count(first)} folds" in html
    assert "guess strategy most_frequent most_frequent in 5 folds" in " ".join(str(result).split())
    assert json.loads(result.to_json())["models"]["knn"]["param_grid"] == [{"n_neighbors": [9, 63]}]


def test_the_scores_with_leaks_include_the_ranking_score(striped):
    images, labels = striped[0], np.arange(len(striped[1])) % 2
    models = {"m": make_pipeline(RawPixels(4), RidgeClassifier())}
    test = images[16:], labels[16:]  # the first four are trained on
    result = compare(models, images[:20], labels[:20], test=test, scoring="roc_auc", n_jobs=1)
    scores = models["m"].fit(images[:20], labels[:20]).decision_function(test[0])
    everything, clean = (roc_auc_score(test[1][it:], scores[it:]) for it in (0, 4))
    assert result["m"].scores["roc_auc"] == pytest.approx(clean)
    assert result["m"].scores_with_leaks["roc_auc"] == pytest.approx(everything)
    assert "leaks included</th><th>roc_auc" in result.to_html()
    assert f"{everything:.3f}" in str(result).split("leaks included")[1]


@pytest.mark.slow
@pytest.mark.parametrize("scoring", [[], ["--scoring", "f1_macro"]])
def test_the_flags(folder, tmp_path, capsys, monkeypatch, scoring):
    monkeypatch.chdir(tmp_path)
    line = "--models pixels-softmax,polar --grid alpha=0.01,0.5 --grid pixels-softmax:size=4,(6,6)"
    words = ["compare", str(folder), *line.split(), "--cv", "2", "--jobs", "1", *scoring]
    assert main([*words, "--json", "r.json", "--write-up", "paper"]) == 0
    found = json.loads((tmp_path / "r.json").read_text())
    assert found["models"]["polar"]["param_grid"] == [{"classifier__alpha": [0.01, 0.5]}]
    assert found["models"]["pixels-softmax"]["param_grid"][0]["features__size"] == [4, [6, 6]]
    assert "0.01, 0.5" in (tmp_path / "paper/results.md").read_text("utf-8")
    capsys.readouterr()
    assert main([*shlex.split(found["train_command"])[1:], "--jobs", "1"]) == 0
    assert ("--set" if scoring else "--grid") in found["train_command"]
    out = capsys.readouterr().out
    assert scoring or all(
        it in out for it in ("0.01", "0.5", "balanced accuracy", "Chose classifier__alpha")
    )


def test_bad_flags_are_refused_before_the_work(folder, tmp_path, capsys):
    (tmp_path / "results.csv").write_text("file,label\n")
    for words, text in [
        ([folder, "--grid", "nothing=1,2"], "--grid names 'nothing', which none of polar has"),
        ([folder, "--write-up", tmp_path / "results.csv"], "must name a folder"),
        ([tmp_path / "results.csv", "--write-up", tmp_path], "it is also an input"),
        ([folder, "--write-up", tmp_path], "skvision did not write"),
    ]:
        assert main(["compare", *map(str, words), "--models", "polar"]) != 0
        assert text in capsys.readouterr().err


@pytest.mark.slow
def test_an_earlier_write_up_is_replaced_whole(written, tmp_path, notes):
    folder = shutil.copytree(written[1], tmp_path / "paper")
    (folder / "thesis.tex").write_text("mine")
    files = compare({"m": RidgeClassifier()}, X, y, n_jobs=1).write_up(folder)
    assert set(folder.glob("[!.]*")) == {*files, folder / "thesis.tex"}
    assert "Only one model was scored: m " in (folder / "results.md").read_text("utf-8")
    assert "roc.pdf" in notes()


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_file_of_the_users_is_never_replaced(written, tmp_path, is_edited):
    if is_edited:
        shutil.copytree(written[1], tmp_path, dirs_exist_ok=True)
    (tmp_path / "results.tex").write_text("A week's writing.")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(FileExistsError, match=r"results\.tex\. Give --write-up"):
        written[0].write_up(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


class Indiscreet(DummyClassifier):
    """Names a patient, a file and a folder."""

    def fit(self, X, y):
        if self.strategy == "uniform":
            raise OSError(f"Cannot open {X[0]}")
        for text in "Ann Smith is tall", "see Jo Jones.png", "Mayo is far", "AC/DC has 3 images":
            warnings.warn(text, stacklevel=1)
        return super().fit(X, y)


@pytest.mark.slow
def test_no_path_or_group_name_is_passed_on(tmp_path):
    files = [f"Mayo/{row}.dcm" for row in range(12)]
    groups = np.repeat(["Ann Smith", *"bcdef"], 2)
    models = {"m": Indiscreet(), "bad": Indiscreet(strategy="uniform")}
    with pytest.warns(UserWarning, match="^m: "):
        result = compare(
            models, files, ["AC/DC", "x"] * 6, 2, groups, duplicates="ignore", n_jobs=1
        )
    result.train_command = "skvision train Mayo"
    result["m"].settings = {"checkpoint": str(tmp_path / "Jo Jones" / "run.npz")}
    stored = pickle.dumps(result.anonymized())
    paper = b"".join(path.read_bytes() for path in result.write_up(tmp_path))
    for name in "Smith", "Jones", "Mayo":
        assert name in str(result)
        assert name.encode() not in stored + paper
    for text in b"AC/DC has 3 images", b"3 warnings are withheld", b"bad failed", b"run.npz":
        assert (text in stored, text in paper) == (True, True)


def test_an_old_model_forgets_the_names_in_its_warnings():
    old = pickle.loads((Path(__file__).parents[1] / "persistence/format3/auto.pickle").read_bytes())
    named = ["2 groups have images in both the training and the test set: Ann, Jo.", "See a/b.png"]
    old.comparison_.warnings = [*named, "A class is small."]
    opened = object.__new__(type(old))
    opened.__setstate__(old.__getstate__() | {"_format": 3})
    kept, count = opened.comparison_.warnings
    assert (kept, "withheld" in count) == ("A class is small.", True)
