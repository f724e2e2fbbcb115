import re
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_image
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline

from skvision import compare
from skvision.checking import hidden_groups
from skvision.datasets import check_dataset, load_image_folder, load_splits
from skvision.features import RawPixels


def write(root, form, stain=30, sources=12, seed=0):
    """Six noisy tiles of each source. The sources differ in stain, and so do the classes."""
    rng, truth = np.random.default_rng(seed), {}
    for source in range(sources):
        colour = rng.normal(100 + 60 * (source % 2), stain, 3)
        for i in range(6):
            name = form.format(s=source, i=i, n=6 * source + i, rank=source // 2)
            path = root / "ab"[source % 2] / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.normal(colour, 20, (8, 8, 3)).clip(0, 255).astype("u1")).save(path)
            truth[str(path)] = source
    return *load_image_folder(root, return_X_y=True), truth


@pytest.mark.parametrize(
    "form",
    [
        "patient{s:02}_tile{i}.png",
        "slide_{s:02}/{i}.png",
        "scan{s}/level1/{i}.png",
        "clip{s:02}_frame{n:04}.png",
        "p{s}t{i}.png",
        "{n:04}_mouse-{s}.png",
        "IM-{s:04}-{i:04}.png",
        "SOB_B-14-22{s}AB-40-{i:03}.png",
        "{n}_{s}.png",
        "bird {s} ({i}).png",
        "{s}.{i}.png",
        "{s}L{n}R.png",
    ],
)
def test_the_advised_pattern_gives_the_true_groups(tmp_path, form):
    X, y, truth = write(tmp_path / "run7_x", form)
    pattern = re.search("--group-pattern '(.*?)'", hidden_groups(X, y))[1]
    groups = load_image_folder(tmp_path / "run7_x", group_pattern=pattern).groups
    assert len(set(groups)) == len(set(zip(groups, map(truth.get, X), strict=True))) == 12


def test_of_nested_groups_the_widest_is_advised(tmp_path):
    X, _y, _ = write(tmp_path, "patient{s}_slide{s}0{i}_tile0.png")
    for path in X:  # two tiles a slide
        Image.open(path).save(path.replace("tile0", "tile1"))
    advice = hidden_groups(*load_image_folder(tmp_path, return_X_y=True))
    assert r"'patient(\d+)'" in advice


@pytest.mark.parametrize("seed", range(3))
def test_parts_that_mean_nothing_and_the_classes_own_looks_are_passed_over(tmp_path, seed):
    X, y, _ = write(tmp_path, "batch{s}/img_{i}.png", stain=0, seed=seed)
    assert hidden_groups(X, y) is None


def test_check_advises_unless_groups_are_given(tmp_path):
    X, y, truth = write(tmp_path, "patient{s}_{i}.png")
    assert "--group-pattern" in str(check_dataset(X, y, unlabelled=X[:2]))
    assert not check_dataset(X, y, groups=[truth[path] for path in X]).warnings
    assert not check_dataset(X, y, groups=False, duplicates=False).warnings
    assert not check_dataset([np.asarray(Image.open(path)) for path in X], y).warnings


def test_a_stray_file_is_named_and_a_bad_one_stops_nothing(tmp_path):
    _X, _y, _ = write(tmp_path, "ct_patient{s}_{i}.png")
    (tmp_path / "a/ct_patient0_0.png").write_bytes(b"")
    (tmp_path / "a/logo.png").write_bytes(b"")
    advice = hidden_groups(*load_image_folder(tmp_path, return_X_y=True))
    assert re.search(r"'patient\(.*first rename .*logo.png", advice)


def test_given_folds_are_refused_unless_they_keep_the_groups_whole(tmp_path):
    X, y, truth = write(tmp_path, "patient{s}_{i}.png")
    whole = list(StratifiedGroupKFold(3).split(X, y, [truth[it] for it in X]))
    assert hidden_groups(X, y, whole) is None
    shuffled = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
    with pytest.raises(ValueError, match="--group-pattern.*--no-groups"):
        compare(["pixels-softmax"], X, y, cv=shuffled)


def two_sources(root, form, counts, names=("north", "south")):
    """Images of varied brightness, of which the second source's are a little redder."""
    rng, X, y, sources = np.random.default_rng(0), [], [], []
    for label, of_class in enumerate(counts):
        for source in np.repeat([0, 1], of_class):
            path = root / form.format(source=names[source], label=label, n=len(X))
            path.parent.mkdir(parents=True, exist_ok=True)
            colour = rng.uniform(70, 170) + np.array([12 * source, 0, 0])
            Image.fromarray(rng.normal(colour, 10, (8, 8, 3)).clip(0, 255).astype("u1")).save(path)
            X.append(str(path))
            y.append(label)
            sources.append(names[source])
    return X, y, sources


@pytest.mark.parametrize(
    ("counts", "is_a_leak"),
    [
        ([(36, 4), (4, 36)], True),
        ([(30, 12), (12, 30)], True),
        ([(50, 50), (0, 10)], True),  # a rare class from one hospital
        ([(20, 20), (20, 20)], False),  # like an exposure
        ([(40, 40), (5, 5)], False),
        ([(20, 0), (0, 20)], False),  # a renamed label
        ([(20, 0), (20, 0), (0, 20)], False),  # a coarser one
    ],
)
def test_a_hospital_counts_if_it_tells_the_label(tmp_path, counts, is_a_leak):
    X, y, sources = two_sources(tmp_path, "{label}/{n}.png", counts)
    assert hidden_groups(X, y) is None
    found = hidden_groups(X, y, columns={"hospital": sources})
    assert ("--group-column 'hospital'" in str(found)) == is_a_leak


@pytest.mark.parametrize("form", ["{source}/{label}/{n}.png", "{label}/{source}{n}.png"])
def test_two_cameras_are_found_in_the_paths(tmp_path, form):
    X, y, sources = two_sources(tmp_path, form, [(30, 6), (6, 30)])
    pattern = re.search("--group-pattern '(.*?)'", hidden_groups(X, y))[1]
    below = [Path(path).relative_to(tmp_path).as_posix() for path in X]
    assert [re.search(pattern, path)[1] for path in below] == sources


def test_a_noisy_camera_is_found_among_varied_photos(tmp_path):
    rng, photo = np.random.default_rng(0), load_sample_image("flower.jpg")
    y, cameras = np.arange(60) % 2, (np.arange(60) % 2) ^ (np.arange(60) < 12)
    X = [str(tmp_path / f"{n}.bmp") for n in range(60)]
    for path, camera in zip(X, cameras, strict=True):
        top, left = rng.integers(0, 350, 2)
        pixels = photo[top : top + 48, left : left + 48] + rng.normal(0, 8 * camera, (48, 48, 1))
        Image.fromarray(pixels.clip(0, 255).astype("u1")).save(path)
    assert hidden_groups(X, y, columns={"camera": list(map(str, cameras))})


def test_the_split_is_no_group(tmp_path):
    counts, names = [(30, 6), (6, 30)], ("train", "test")
    assert not hidden_groups(*two_sources(tmp_path, "{source}/{label}/{n}.png", counts, names)[:2])


def test_numbers_that_restart_in_each_class_are_groups(tmp_path):
    X, y, _ = write(tmp_path, "video{rank}/{i}.png")
    assert r"'video(\d+)'" in hidden_groups(X, y)


def test_exposures_that_all_classes_share_are_no_groups(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(96):
        label, exposure = n % 2, n // 2 % 6
        (tmp_path / str(label)).mkdir(exist_ok=True)
        pixels = rng.normal(40 + 50 * label + 20 * exposure, 8, (8, 8)).clip(0, 255)
        Image.fromarray(pixels.astype("u1")).save(tmp_path / f"{label}/exp{exposure}_{n}.png")
    assert hidden_groups(*load_image_folder(tmp_path, return_X_y=True)) is None


def test_devices_are_not_taken_for_a_development_part(tmp_path):
    X, y, truth = write(tmp_path, "{n}.png")
    rows = [f"{path},{label},dev{truth[path]}\n" for path, label in zip(X, y, strict=True)]
    (tmp_path / "t.csv").write_text("".join(["file,label,camera\n", *rows]))
    with pytest.raises(ValueError, match="--group-column 'camera'"):
        load_splits(tmp_path / "t.csv")


def test_the_class_folders_of_several_labels_are_no_groups(tmp_path):
    rng = np.random.default_rng(0)
    for i, row in enumerate(rng.random((120, 3)) < [0.3, 0.5, 0.4]):
        pixels = (rng.integers(0, 90, (8, 8, 3)) + 110 * row).astype("u1")
        for label in np.array(["mite", "rust", "scab"])[row]:
            (tmp_path / label).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / label / f"{i}.png")
    X, y = load_image_folder(tmp_path, return_X_y=True)
    assert "look alike" not in str(check_dataset(X, y))
    model = make_pipeline(RawPixels(size=2), RidgeClassifier())
    result = compare({"m": model}, X, y, cv=2, n_jobs=1, duplicates="ignore")
    assert result["m"].scores["average_precision"] > 0.9


def test_the_folders_of_the_training_and_test_sets_are_no_groups(tmp_path):
    X, y, sources = map(np.array, two_sources(tmp_path, "{source}/{n}.png", [(30, 6), (6, 30)]))
    train, test = ((X[sources == it], y[sources == it]) for it in ("north", "south"))
    assert hidden_groups(X, y)
    assert "look alike" not in str(check_dataset(*train, test=test, duplicates=False))
    model = make_pipeline(RawPixels(), RidgeClassifier())
    assert compare({"m": model}, *train, test=test, n_jobs=1, duplicates="ignore")["m"].finished


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("steps", "stain"), [(50, 0), (20, 0), (8, 0), (20, 20), (10, 20)])
def test_a_column_that_follows_a_number_marks_groups_only_by_looks_of_its_own(
    tmp_path, steps, stain, seed
):
    rng, rows = np.random.default_rng(seed), ["file,label,other"]
    tints = rng.normal(0, stain, (steps, 3))
    for n, target in enumerate(rng.random(100)):
        step = int(steps * target)
        pixels = rng.normal(60 + tints[step], 15, (16, 16, 3))
        pixels[4:12, 4:12] += 150 * target
        Image.fromarray(pixels.clip(0, 255).astype("u1")).save(tmp_path / f"{n}.png")
        rows.append(f"{n}.png,{target:.4f},{step}")
    (tmp_path / "t.csv").write_text("\n".join(rows))
    if stain:
        with pytest.raises(ValueError, match="--group-column 'other'"):
            load_splits(tmp_path / "t.csv", target="number")
    else:
        assert load_splits(tmp_path / "t.csv", target="number")["train"].groups is None


@pytest.mark.parametrize(
    ("folders", "is_a_leak"),
    [
        (["airplane", "beach", "forest", "harbor", "river", "trees"], False),
        (["berlin", "cairo", "lima", "oslo", "paris", "rome"], True),
        (["airplane", "site1", "site2", "site3", "site4", "trees"], True),
        (["airplane", "trees/a", "trees/b", "trees/c", "trees/d", "trees"], True),
    ],
)
@pytest.mark.filterwarnings("ignore:The scores may be limited")
def test_annotated_class_folders_are_no_groups(tmp_path, folders, is_a_leak):
    rng, X, y = np.random.default_rng(0), [], []
    for number, folder in enumerate(folders):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        colour = rng.uniform(40, 215, 3)
        for letters in product("abcde", repeat=2):
            X.append(str(tmp_path / folder / f"{''.join(letters)}.png"))
            Image.fromarray(rng.normal(colour, 9, (8, 8, 3)).astype("u1")).save(X[-1])
            y.append([number < 3, number >= 3, rng.random() < 0.6])
    model, names = (
        make_pipeline(RawPixels(size=2), RidgeClassifier()),
        ["airplane", "trees", "cars"],
    )
    assert ("look alike" in str(check_dataset(X, y, target_names=names))) == is_a_leak
    with pytest.raises(ValueError, match="look alike") if is_a_leak else nullcontext():
        compare({"m": model}, X, y, cv=2, target_names=names, n_jobs=1, duplicates="ignore")
