"""No command overwrites what it reads, or finds out too late that it cannot write."""

import errno
import os
import shutil
import struct
from pathlib import Path

import pytest

import skvision as sv
from skvision.cli import main
from skvision.datasets import load_image_folder

QUICK = "--models polar --cv 2 --jobs 1 --quiet"


@pytest.fixture
def here(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "p")
    paths = sorted(Path("p").glob("*/*"))
    Path("labels.csv").write_text(
        "file,label\n" + "".join(f"{path},{path.parent.name}\n" for path in paths)
    )
    shutil.copytree(folder, "parts/train")
    Path("parts/train.csv").write_text(Path("labels.csv").read_text().replace("p/", ""))
    Path("link.csv").symlink_to("labels.csv")
    os.link("labels.csv", "hard.csv")
    Path("idx").mkdir()
    Path("idx/train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, 2, 1, 1) + b"ab")
    Path("idx/train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, 2) + b"\0\1")
    sv.save(sv.make_recipe("polar").fit(*load_image_folder("p", return_X_y=True)), "m.skv")
    return tmp_path


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train labels.csv --model polar -o labels.csv", "also an input"),
        ("train labels.csv --model polar -o p/../link.csv", "also an input"),
        ("train labels.csv --model polar -o hard.csv", "also an input"),
        ("train parts --model polar -o parts/train.csv", "hold labels"),
        ("check idx --csv idx/train-labels-idx1-ubyte", "among the data"),
        ("predict m.skv p --csv labels.csv", "hold labels"),
        ("check p --test labels.csv --csv labels.csv", "also an input"),
        ("predict m.skv p --csv m.skv", "also an input"),
        ("predict m.skv p --csv p/flat/00.png", "is an image"),
        (f"compare p {QUICK} --json out --report ./out", "Two outputs"),
        (f"compare p {QUICK} --json out --cache out", "Two outputs"),
        (f"compare p {QUICK} --cache labels.csv", "--cache must name a folder"),
        ("train p --model polar -o new/", "is a folder"),
        (f"train p --model polar -o {'x' * 300}", "too long"),
    ],
    ids=lambda text: text[:50],
)
def test_nothing_is_overwritten(here, capsys, line, message):
    before = contents(here)
    assert main(line.split()) == 1
    out, err = capsys.readouterr()
    assert (out, message in err, contents(here) == before) == ("", True, True)


def test_a_full_disk_is_found_before_the_work(here, capsys, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert main(["train", "p", "-o", "new.skv"]) == 1
    assert capsys.readouterr().err == (
        "skvision: error: Cannot write new.skv: no space left on device.\n"
    )


def test_an_earlier_output_and_a_device_may_be_written(here):
    for _ in range(2):
        assert main(["check", "p", "--quiet", "--no-duplicates", "--csv", "p/findings.csv"]) == 0
        assert main(["predict", "m.skv", "p/flat", "--csv", "p/flat/new.csv"]) == 0
        assert main(["evaluate", "m.skv", "labels.csv", "--csv", "each.csv"]) == 0
    assert main(["predict", "m.skv", "p", "--csv", os.devnull]) == 0


def test_predictions_that_were_corrected_in_a_spreadsheet_are_kept(here):
    line = ["predict", "m.skv", "p/flat", "--csv", "new.csv"]
    assert main(line) == 0
    corrected = Path("new.csv").read_bytes().replace(b'"', b"")
    Path("new.csv").write_bytes(corrected)
    assert (main(line), Path("new.csv").read_bytes()) == (1, corrected)


def test_a_file_that_another_program_has_locked_is_found_before_the_work(here, capsys, monkeypatch):
    def refusing(path, mode="r", *arguments, **options):
        if path.name == "open.csv" and mode not in ("r", "rb"):
            raise PermissionError(errno.EACCES, "Access is denied")
        return original(path, mode, *arguments, **options)

    original = Path.open
    Path("open.csv").touch()
    monkeypatch.setattr(Path, "open", refusing)
    assert main(["predict", "m.skv", "p", "--csv", "open.csv"]) == 1
    assert capsys.readouterr() == (
        "",
        "skvision: error: Cannot write open.csv: access is denied.\n",
    )


@pytest.mark.parametrize("stream", [1, 2])
def test_a_log_that_is_added_to_is_not_replaced(here, capsys, stream):
    Path("log").write_text("earlier results")
    kept = os.dup(stream)
    with Path("log").open("a") as log:
        os.dup2(log.fileno(), stream)
        try:
            status = main(["predict", "m.skv", "p", "--csv", "log"])
        finally:
            os.dup2(kept, stream)
            os.close(kept)
    assert (status, Path("log").read_text()) == (1, "earlier results")
    assert "would be lost" in capsys.readouterr().err


@pytest.mark.skipif(os.name == "nt", reason="Windows replaces no read-only file")
def test_a_read_only_file_stops_a_command_early_but_not_a_trained_model(here, capsys, monkeypatch):
    Path("m.skv").chmod(0o444)
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path).name != "m.skv")  # for root
    assert main(["train", "p", "-o", "m.skv"]) == 1
    assert "read-only" in capsys.readouterr().err
    sv.save(sv.RawPixels(7), "m.skv")
    assert sv.load("m.skv").size == 7
