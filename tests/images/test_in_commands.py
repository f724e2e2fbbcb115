"""Scientific images, from the command line."""

import numpy as np
import pytest
import tifffile

from skvision.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command beside data/, which holds 12-bit files whose fifth band tells the class."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, offset in ("dim", 0), ("bright", 3000):
        (tmp_path / "data" / name).mkdir(parents=True)
        for index in range(6):
            pages = rng.integers(1000, size=(5, 16, 16), dtype=np.uint16)
            pages[4] += offset
            tifffile.imwrite(f"data/{name}/{index}.tif", pages, imagej=True)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.slow
def test_a_bad_file_spoils_only_itself(run):
    pages = np.ones((5, 16, 16), np.float32)
    pages[2, 3, 4] = np.nan
    tifffile.imwrite("data/dim/nan.tif", pages, imagej=True)
    fill = [(42113, "s", 0, "65535")]
    tifffile.imwrite("data/dim/fill.tif", np.full((5, 16, 16), 65535, np.uint16), extratags=fill)
    status, out, _ = run("check data --jobs 1")
    assert status == 1 and "nan.tif: it has NaN" in out and "fill.tif: it has the no-data" in out
    quick = "--model pixels-softmax --set alpha=0.01 --quiet --jobs 1"
    assert run(f"train data {quick} --skip-bad -o model.skv")[0] == 0

    tifffile.imwrite("data/dim/fewer.tif", np.ones((2, 16, 16), np.uint16), imagej=True)
    status, out, err = run("predict model.skv data")
    rows = [line.split("\t") for line in out.splitlines()]
    assert status == 1 and len(rows) == 12 and all(label in path for path, label, _ in rows)
    assert all(text in err for text in ("nan.tif", "fill.tif", "fewer.tif has 2"))
