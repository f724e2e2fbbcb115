"""The commands in the guides and the README run, and print lines of the form that is shown.

Each page runs on a few made-up images in the layout of its real data, with cheap stand-ins for the
slow recipes. Numbers, file names and the names of recipes may differ, but no other word may.
In a page, "..." stands for omitted lines, or for the omitted end of a line.

To add a page, write a function that makes its data in the current folder, and list it in `DATA`.
"""

import io
import re
import shlex
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from string import Template

import numpy as np
import pytest
from joblib import parallel_config
from PIL import Image

from skvision.cli import main
from skvision.recipes import RECIPES
from skvision.recipes._table import Step

ROOT = Path(__file__).parents[1]
CONSOLE = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if CONSOLE.search(page.read_text("utf-8"))
]

# The classes differ only in their tint, which only the stand-ins for pretrained networks can see.
TINTS = np.array([[1, -0.51, 0], [-1, 0.51, 0], [0, -0.19, 1], [0, 0.19, -1], [1, -0.7, 1]]) * 50
NETWORK = Step("PretrainedFeatures", model="dinov2-small", size=28)
PATCHES = Step("PretrainedDescriptor", model="dinov2-small", size=28, tiles=1)
SIFT = Step("DenseSIFT", step=16, bin_sizes=4)
STAND_INS = {
    "pixels-softmax": {"features": Step("RawPixels", size=4, color="gray")},
    "bovw": {"features": Step("BagOfVisualWords", descriptor=SIFT, n_words=4)},
    "fisher": {"features": Step("FisherVector", descriptor=SIFT, n_words=2, pca_dims=4)},
    "cnn": {"classifier": Step("CNNClassifier", size=8, color="gray", width=2, max_iter=1)},
    "pretrained": {"features": NETWORK},
    "dinov2": {"features": NETWORK},
    "dinov2-regions": {"classifier": Step("RegionClassifier", descriptor=PATCHES, alpha=0.01)},
}


def draw(rng, path, tint, width=64):
    """Save an image of grey noise with a tint."""
    pixels = rng.uniform(70, 185, (64, width, 1)) + tint
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)


def class_folders(rng, root, classes, count):
    for name, tint in zip(classes, TINTS, strict=False):
        for index in range(count):
            draw(rng, f"{root}/{name}/{name}{index:02}.png", tint)


def write_table(path, rows, separator=","):
    Path(path).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


def land_use(rng):
    classes = ["agricultural", "airplane", "beach"]
    class_folders(rng, "ucm/train", classes, 9)
    class_folders(rng, "ucm/test", classes, 6)


def tiles(rng):
    rows = [("file", "label", "group", "split")]
    for index, label in enumerate(["Free", "Blowhole", "Break", "Crack", "Fray", "Uneven"]):
        for tile in range(8 + 2 * (label == "Free")):
            file = f"MT_{label}/{tile}.png"
            is_visible = label != "Free" and tile > 0  # so that the model makes some mistakes
            draw(rng, f"tiles/{file}", TINTS[index % 5] * is_visible, width=64 + 2 * index)
            rows.append((file, label, f"{label}{tile}", "train" if tile < 6 else "test"))
    write_table("tiles/labels.csv", rows)


def plankton(rng):
    classes = ["chaetognath", "diatom", "trichodesmium"]
    class_folders(rng, "labelled", classes, 10)
    class_folders(rng, "test", classes, 3)
    between = (TINTS[0] + TINTS[2]) / 2
    for index, tint in enumerate([*TINTS[:3], *TINTS[:3], between, 4 * TINTS[4]]):
        draw(rng, f"new/{index}.png", tint)


def labels_and_numbers(rng):
    names = ["bare-soil", "ship", "dock", "water"]
    rows = [("IMAGE\\LABEL", *names)]
    for index in range(80):
        has = [index // 2 % 2, *[index % 2] * 3]
        folder, split = ["beach", "harbor"][index % 2], "train" if index < 60 else "test"
        draw(rng, f"ucm/{split}/{folder}/photo{index}.png", has[0] * TINTS[0] + has[1] * TINTS[2])
        rows.append((f"photo{index}", *has))
    write_table("LandUse_Multilabeled.txt", rows, "\t")

    rows = [("file", "probability", "split")]
    for index, probability in enumerate(rng.random(60).round(2)):
        draw(rng, f"elpv/cell{index}.png", probability * TINTS[0])
        rows.append((f"cell{index}.png", probability, "train" if index < 40 else "test"))
    write_table("elpv/cells.csv", rows)
    draw(rng, "new/cell.png", TINTS[0] / 2)


DATA = {
    "README.md": lambda rng: class_folders(rng, "photos", ["dress", "hat", "shirt"], 10),
    "labels-and-numbers.md": labels_and_numbers,
    "words-or-features.md": land_use,
    "catch-defects.md": tiles,
    "sort-a-folder.md": plankton,
}


def steps_of(text):
    """Each command of a page's console blocks, with the lines that are shown below it."""
    for block in CONSOLE.findall(text):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, *lines = step.splitlines()
            yield command, [line for line in lines if line.strip() not in ("", "...")]


def form_of(line):
    """A line without what depends on the data."""
    recipes = "|".join(sorted(RECIPES, key=len, reverse=True))
    for pattern, replacement in [
        (r"[\w./-]+\.(png|jpg)\b", "FILE"),
        (rf"(?<![\w-])({recipes})(?![\w-])", "RECIPE"),
        (r"\((raw pixels|hand-made|trained here)\)", "(KIND)"),  # of the best rival
        (r"(?<!\w)-?\d+([.,]\d+)*(e-?\d+)?", "0"),
        (r"\s\*(?=\s|$)", ""),  # the mark of a significant gap
        (r"\s+", " "),
    ]:
        line = re.sub(pattern, replacement, line)
    return line.strip()


def is_among(shown, printed):
    """Whether one of the printed lines has the form of the line that a page shows."""
    form, forms = form_of(shown.removesuffix("...")), map(form_of, printed)
    return any(it.startswith(form) for it in forms) if shown.endswith("...") else form in forms


def run(command, variables):
    """Run one line of a shell session, and return the lines that it prints."""
    match shlex.split(Template(command).substitute(variables), comments=True):
        case ["skvision", *arguments]:
            with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
                status = main(arguments)
            assert status == 0, f"{command}\n{output.getvalue()}"
            return output.getvalue().splitlines()
        case ["cp", "-r", source, target]:
            shutil.copytree(source, target)
        case [assignment] if "=" in assignment:
            variables.update([assignment.split("=", 1)])
        case _:
            pytest.fail(f"This test cannot run {command!r}.")
    return []


@pytest.mark.slow
@pytest.mark.usefixtures("tiny_dinov2")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_print_what_the_page_shows(page, tmp_path, monkeypatch):
    for name, steps in STAND_INS.items():
        monkeypatch.setitem(RECIPES, name, RECIPES[name]._replace(**steps))
    monkeypatch.chdir(tmp_path)
    DATA[page.name](np.random.default_rng(0))
    variables, problems = {}, []
    with parallel_config(backend="threading"):  # worker processes would not have the stand-ins
        for command, shown in steps_of(page.read_text("utf-8")):
            printed = run(command, variables)
            if missing := [line for line in shown if not is_among(line, printed)]:
                problems += [f"$ {command}", *printed, "--- has no line like:", *missing, ""]
    assert not problems, "\n".join(problems)


def test_every_page_with_data_has_commands():
    assert {page.name for page in PAGES} == set(DATA)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("dinov2-regions  scores 98.1% on 1,680 images.", True),
        ("dinov2 scores 98.1% ...", True),
        ("dinov2 scores 98.1%", False),
        ("dinov2 reaches 98.1% ...", False),
        ("dinov2 scores 98.1% on 1,680 photos.", False),
    ],
)
def test_only_names_and_numbers_may_differ(shown, expected):
    assert is_among(shown, ["Done.", "bovw scores 5.0% on 12 images."]) == expected
