"""The third and the fourth law, for the reports on several labels and on a number."""

import warnings

import matplotlib as mpl
import numpy as np
import pytest
from PIL import Image

from skvision import RawPixels, compare
from skvision.cli import main
from tests.report.test_targets import barred

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--label-column a,b,c --positive a", "--positive"),
        ("--label-column size --target number --positive 1", "--positive"),
        ("--label-column size --target number --models pixels-softmax,cnn", "cnn"),
        ("--label-column size --target number --scoring accuracy", "accuracy"),
    ],
)
def test_what_has_no_meaning_is_refused_before_a_fit(flags, cause, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fits = []
    monkeypatch.setattr(RawPixels, "fit", lambda *arguments: fits.append(arguments))
    lines = ["file,a,b,c,size"]
    for index, (image, row) in enumerate(zip(*barred(12), strict=True)):
        Image.fromarray(image).save(f"{index}.png")
        lines.append(",".join(map(str, [f"{index}.png", *row, index / 7])))
    (tmp_path / "table.csv").write_text("\n".join(lines))
    assert main(f"compare table.csv --models pixels-softmax --jobs 1 {flags}".split()) != 0
    assert cause in capsys.readouterr().err.partition("error:")[2]
    assert not fits


@pytest.mark.parametrize("kind", ["labels", "number"])
def test_a_report_leaves_the_process_and_the_result_as_they_were(kind):
    X, y = barred(24)
    y = y if kind == "labels" else y.sum(axis=1) + np.linspace(0, 1, len(y))
    result = compare(["pixels-softmax"], X, y, cv=2, n_jobs=1, target=kind)
    result.to_html()  # Matplotlib's import may add filters
    before = list(warnings.filters), repr(mpl.rcParams), result.to_json()
    result.to_html()
    assert (list(warnings.filters), repr(mpl.rcParams), result.to_json()) == before
