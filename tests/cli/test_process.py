"""Commands whose streams fail, or that are told to end."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import skvision as sv
from skvision._runtime.text import printable
from skvision.cli import main
from skvision.datasets import load_image_folder

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's signals and shell")


@pytest.fixture
def here(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p").symlink_to(folder)
    sv.save(sv.make_recipe("polar").fit(*load_image_folder("p", return_X_y=True)), "m.skv")


class Failing(io.StringIO):
    def __init__(self, number):
        super().__init__()
        self.number = number

    def write(self, text):
        raise OSError(self.number, os.strerror(self.number))


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(errno.EPIPE, 141), (errno.ENOSPC, 1)])
def test_files_are_written_though_printing_fails(here, monkeypatch, number, status):
    monkeypatch.setattr(sys, "stdout", Failing(number))
    monkeypatch.setattr(sys, "stderr", Failing(errno.EPIPE))
    for line in (
        "predict m.skv p --csv p.csv",
        "check p --no-duplicates --csv c.csv",
        "compare p --models polar --cv 2 --jobs 1 --duplicates ignore --json r.json",
        "train p --model polar --duplicates ignore --no-cache --jobs 1 -o new.skv",
    ):
        assert main(line.split()) == status
    assert len(Path("p.csv").read_text().splitlines()) == 37
    assert Path("c.csv").read_text().startswith('"finding"')
    assert json.loads(Path("r.json").read_text())["n_splits"] == 2
    assert len(sv.load("new.skv").classes_) == 3


def test_errors_never_take_the_place_of_a_closed_stream(here, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", None)
    assert main(["predict", "m.skv", "missing.png", "p/flat/00.png"]) == 1
    assert capsys.readouterr().out.split("\t")[:2] == ["p/flat/00.png", "flat"]


@posix
@pytest.mark.parametrize("ending", ["<&- >&-", "| true"])
def test_a_closed_stream_gives_no_traceback(ending):
    environment = {name: it for name, it in os.environ.items() if name != "PYTHONUNBUFFERED"}
    line = f'"{sys.executable}" -m skvision --help {ending}'
    done = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
@posix
def test_sigterm_leaves_no_temporary_file(here, tmp_path, monkeypatch, capsys):
    scratch, seen = tmp_path / "scratch", []
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def terminate(*arguments, **named):
        seen.extend(scratch.rglob("output.pkl"))
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(sv.LinearClassifier, "fit", terminate)
    line = "train p --model bovw --grid n_words=2,3 --duplicates ignore --no-cache -o new.skv"
    assert main(line.split()) == 143
    assert (bool(seen), list(scratch.iterdir())) == (True, [])
    assert capsys.readouterr().err.endswith("skvision: error: terminated\n")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_names_cannot_break_or_reverse_a_line():
    assert printable("a\u2028b\u2029\u202egnp\u2066") == r"a\u2028b\u2029\u202egnp\u2066"
    assert printable("שלום\u200c猫") == "שלום\u200c猫"
