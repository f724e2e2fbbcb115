"""A user who reads no warning still gets a right result.

Each draw adds a leak or a usual misspelling to a clean set. The command must then give the clean
set's result, or stop with an error that names a way on.
"""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision.cli import main
from tests.dicom_files import write_dicom
from tests.laws.options import noisy_stripes, pick, seeds
from tests.onnx_networks import shared_file


def put(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)


class Photos:
    """A clean set, with a train and a test part, that a fault can then change."""

    def __init__(self, root, rng):
        self.root, self.rng, self.flags = root, rng, []
        self.X, self.y = noisy_stripes(rng, pick(rng, (20, 20), (26, 14, 6)))
        places = np.array([np.sum(self.y[:i] == label) for i, label in enumerate(self.y)])
        self.parts = np.where(places % 3 == 0, "test", "train")
        self.files = [
            f"{part}/{label}/{index:03}.png"
            for index, (part, label) in enumerate(zip(self.parts, self.y, strict=True))
        ]
        self.path = root
        for image, file in zip(self.X, self.files, strict=True):
            put(root / file, image)

    def write_table(self, **columns):
        columns = {"file": self.files, "label": self.y, "split": self.parts} | columns
        columns = {name: values for name, values in columns.items() if values is not None}
        # In the folders' order, because a model's seeded inner folds follow the order of the rows.
        rows = [list(columns), *sorted(zip(*columns.values(), strict=True))]
        self.path = self.root / "labels.csv"
        self.path.write_text("\n".join(",".join(map(str, row)) for row in rows))

    def some_training_rows(self):
        return self.rng.permutation(np.flatnonzero(self.parts == "train"))[:6]


def capitalised_test_folders(photos):
    for folder in sorted((photos.root / "test").iterdir()):
        folder.rename(folder.with_name(folder.name.title()))


def labels_typed_in_several_ways(photos):
    forms = (str.lower,) * 4 + (str.upper, str.title, " {} ".format)
    photos.write_table(label=[pick(photos.rng, *forms)(str(label)) for label in photos.y])


def numbers_typed_in_several_ways(photos):
    codes = np.unique(photos.y, return_inverse=True)[1] + 1
    photos.write_table(label=[pick(photos.rng, "{}", "{}.0", "0{}").format(it) for it in codes])


def training_images_in_the_test_part(photos):
    for row in photos.some_training_rows():
        put(photos.root / f"test/{photos.y[row]}/again{row}.png", photos.X[row])


def training_patients_in_the_test_part(photos):
    patients = [f"P{index}" for index in range(len(photos.y))]
    files, labels, parts = photos.files, list(photos.y), list(photos.parts)
    for row in photos.some_training_rows():
        files.append(f"test/{photos.y[row]}/visit{row}.png")
        put(photos.root / files[-1], noisy_stripes(photos.rng, (1, 1))[0][0])
        patients.append(f"p{row}"), labels.append(photos.y[row]), parts.append("test")
    photos.write_table(label=labels, split=parts, patient_id=patients)


def parts_within_the_classes(photos):
    for file in photos.files:
        part, label, name = file.split("/")
        (photos.root / label / part).mkdir(parents=True, exist_ok=True)
        (photos.root / file).rename(photos.root / label / part / name)
    for part in "train", "test":
        shutil.rmtree(photos.root / part)


def a_column_that_marks_the_test_images(photos):
    photos.write_table(split=None, is_test=(photos.parts == "test").astype(int))


def masks_beside_the_photos(photos):
    for file, label in zip(photos.files, photos.y, strict=True):
        mask = np.zeros((16, 16), np.uint8)
        mask[: len(label)] = 255
        put(photos.root / file.replace(".png", "_mask.png"), mask)


def images_without_a_label(photos):
    for index, image in enumerate(noisy_stripes(photos.rng, (3, 3))[0]):
        put(photos.root / f"train/no_label/{index}.png", image)


FAULTS = [
    capitalised_test_folders,
    labels_typed_in_several_ways,
    numbers_typed_in_several_ways,
    training_images_in_the_test_part,
    training_patients_in_the_test_part,
    parts_within_the_classes,
    a_column_that_marks_the_test_images,
    masks_beside_the_photos,
    images_without_a_label,
]


def score(photos, flags, output):
    """The ranking score of the one model, or None if the command stopped."""
    command = ["compare", str(photos.path), *flags, "--jobs", "1", "--quiet", "--json", str(output)]
    if main(command):
        return None
    found = json.loads(output.read_text())
    return found["models"][found["best"]]["balanced_accuracy"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
@seeds(1, 2)
def test_a_fault_gives_the_clean_result(fault, seed, tmp_path, capsys):
    rng = np.random.default_rng([6, seed, len(fault.__name__)])
    photos = Photos(tmp_path / "data", rng)
    flags = ["--models", pick(rng, "pixels-softmax", "pixels-svm"), "--set", "alpha=0.1"]
    flags += pick(rng, [], ["--time-limit", "1h"]) + pick(rng, [], ["--no-cache"])
    clean = score(photos, flags, tmp_path / "clean.json")
    assert clean is not None
    fault(photos)
    # None of these is ambiguous, so an error would not do.
    assert score(photos, flags, tmp_path / "faulty.json") == clean, capsys.readouterr().err


@pytest.mark.parametrize("where", ["copies", "patient_id", "camera", "folder", "name", "dicom"])
@seeds(1, 2)
def test_meaningless_labels_score_at_chance_or_are_refused(where, seed, tmp_path, capsys):
    """Each source's images look alike and share a random label, so only a leak can predict it."""
    rng = np.random.default_rng([7, seed, len(where)])
    looks, rows = rng.uniform(60, 200, (40, 4, 4)), ["file,label," + where]
    for source, shot in np.ndindex(40, 4):
        noise = 0 if where == "copies" else rng.normal(0, 25, (16, 16))
        image = (np.kron(looks[source], np.ones((4, 4))) + noise).clip(0, 255).astype(np.uint8)
        label, name = "ab"[source % 2], rng.bytes(4).hex()
        name = {"folder": f"s{source}/{name}", "name": f"s{source}_{shot}"}.get(where, name)
        if where == "dicom":
            write_dicom(tmp_path / f"data/{label}/{name}.dcm", image, PatientID=f"s{source}")
        else:
            put(tmp_path / f"data/{label}/{name}.png", image)
        rows.append(f"data/{label}/{name}.png,{label},s{source}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    data = tmp_path / ("labels.csv" if where in ("patient_id", "camera") else "data")
    flags = ["--models", "pixels-softmax", "--set", "alpha=0.01", "--jobs", "1", "--quiet"]
    status = main(["compare", str(data), *flags, "--json", str(tmp_path / "r.json")])
    if status:
        assert where not in ("copies", "patient_id", "dicom")
        assert "--no-groups" in capsys.readouterr().err
    else:
        found = json.loads((tmp_path / "r.json").read_text())
        assert found["models"]["pixels-softmax"]["balanced_accuracy"] < 0.75


@pytest.mark.slow
@pytest.mark.parametrize("column", ["patient_id", "camera"])
def test_a_frames_column_of_groups_is_not_passed_over(column, tmp_path):
    rng = np.random.default_rng(8)
    looks, sources = rng.uniform(60, 200, (20, 4, 4)), np.arange(80) // 4
    files = [str(tmp_path / f"{rng.bytes(4).hex()}.png") for _ in sources]
    for file, source in zip(files, sources, strict=True):
        image = np.kron(looks[source], np.ones((4, 4))) + rng.normal(0, 25, (16, 16))
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(file)
    table = pd.DataFrame({"photo": files, column: sources, "sex": rng.choice(["f", None], 80)})
    table = table.sample(frac=1, random_state=0)
    network = sv.PretrainedFeatures(shared_file(), pooling="statistics")
    steps = make_column_transformer((network, "photo")), sv.LinearClassifier(alpha=0.01)
    models, y = {"net": make_pipeline(*steps)}, table[column] % 2
    with pytest.raises(ValueError, match=f"{column}.*groups=False"):
        sv.compare(models, table, y, 2, n_jobs=1)
    apart = list(GroupKFold(2, shuffle=True, random_state=0).split(table, y, table[column]))
    for way_on in {"cv": 2, "groups": table[column]}, {"cv": apart}:
        assert sv.compare(models, table, y, n_jobs=1, **way_on)["net"].balanced_accuracy < 0.75


def test_one_patient_s_dicom_files_are_not_scored_as_new(tmp_path, capsys):
    rng, parts = np.random.default_rng(0), {}
    for part, patients in ("old", [f"p{i // 2}" for i in range(24)]), ("new", ["p3"] * 4):
        X, y = noisy_stripes(rng, (len(patients) // 2,) * 2)
        for row, patient in enumerate(patients):
            write_dicom(tmp_path / f"{part}/{y[row]}/{row}.dcm", X[row], PatientID=patient)
        parts[part] = sv.datasets.load_image_folder(tmp_path / part)
    old, new = parts.values()
    with pytest.raises(ValueError, match="its group"):
        sv.compare(
            ["pixels-softmax"], old.data, old.target, groups=old.groups, test=(new.data, new.target)
        )
    model, flags = str(tmp_path / "m.skv"), ["--jobs", "1", "--model", "pixels-softmax"]
    assert not main(["train", str(tmp_path / "old"), *flags, "--set", "alpha=1", "-o", model])
    for flags in [], ["--no-groups"]:
        assert not main(["evaluate", model, str(tmp_path / "new"), *flags])
        assert ("no score for new images" in capsys.readouterr().out) == (not flags)
