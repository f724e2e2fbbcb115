"""Every Python block and skvision command in the manual runs, on a small folder of photos."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from joblib import parallel_config

from skvision.cli import main
from skvision.cli._parser import make_parser

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    p
    for p in [
        ROOT / "README.md",
        *sorted(ROOT.glob("docs/*.md")),
        *sorted(ROOT.glob("docs/methods/*.md")),
    ]
    if BLOCK.search(p.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_the_code_runs(page, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "photos")
    shutil.copytree(folder / "flat", "new")
    rows = [
        f"{path},{path.parent.name},{i % 6}"
        for i, path in enumerate(sorted(Path("photos").glob("*/*")))
    ]
    Path("labels.csv").write_text("\n".join(["file,label,group", *rows]))
    namespace = {}
    with parallel_config(backend="threading"):  # worker processes would outlive this folder
        for language, code in BLOCK.findall(page.read_text("utf-8")):
            if language == "python":
                exec(compile(code, str(page), "exec"), namespace)
            for line in code.splitlines():
                if line.startswith("skvision "):
                    assert main(shlex.split(line, comments=True)[1:]) == 0, line


def test_every_flag_is_in_the_manual():
    text = "\n".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    parser = make_parser()
    # argparse has no public way to list a parser's arguments.
    (commands,) = (action.choices for action in parser._actions if action.dest == "command")
    actions = [action for it in (parser, *commands.values()) for action in it._actions]
    flags = {flag for action in actions for flag in action.option_strings} - {"-h"}
    assert {"--version", "--jobs", "--no-duplicates", "-o"} <= flags
    assert flags - set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)) == set()
