"""DICOM files: pydicom's own samples, and files with worked values."""

import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import skvision as sv
from skvision.cli import main
from skvision.datasets import load_image_folder, load_splits
from skvision.features import RawPixels
from skvision.images import read_header, read_image
from tests.dicom_files import write_dicom

pydicom = pytest.importorskip("pydicom")
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def sequence(**tags):
    item = pydicom.Dataset()
    for name, value in tags.items():
        setattr(item, name, value)
    return [item]


def rescale(slope, intercept):
    return {"RescaleSlope": slope, "RescaleIntercept": intercept}


INVERTED, CT = {"PhotometricInterpretation": "MONOCHROME1"}, {"Modality": "CT"}
HOUNSFIELD = CT | rescale(1, -1024)
TABLE = sequence(LUTDescriptor=[3, 5, 16], LUTData=np.uint16([10, 300, 60000]).tobytes())
ENHANCED = sequence(PixelValueTransformationSequence=sequence(**rescale(2, -10)))
PALETTE = {"PhotometricInterpretation": "PALETTE COLOR"}
for colour, entries in ("Red", [65535, 0]), ("Green", [0, 0x8000]), ("Blue", [0x1000, 0x2000]):
    PALETTE[f"{colour}PaletteColorLookupTableDescriptor"] = [2, 0, 16]
    PALETTE[f"{colour}PaletteColorLookupTableData"] = np.uint16(entries).tobytes()


@pytest.mark.parametrize(
    ("stored", "tags", "expected"),
    [
        (np.uint8([0, 200]), {}, np.uint8([0, 200])),
        (np.uint8([0, 200]), INVERTED, np.uint8([255, 55])),
        (np.uint8([5, 15]), {"BitsStored": 4}, np.uint8([85, 255])),
        (np.uint8([0, 200]), rescale(10, -1000), [-1000, 1000]),
        (np.int16([-5, 700]), {}, [-5, 700]),
        (np.uint16([0xF001, 0x0FFF]), {"BitsStored": 12}, [1, 4095]),  # an overlay in unused bits
        (np.int16([0x0FFF, 1]), {"BitsStored": 12}, [-1, 1]),
        (np.uint16([0, 1000]), INVERTED | {"BitsStored": 12}, [4095, 3095]),
        (np.int16([-2048, 0]), INVERTED | {"BitsStored": 12}, [2047, -1]),
        (np.uint8([0, 51]), {"Modality": "CR"}, [0, 819]),
        (np.uint16([0, 1023]), {"Modality": "CR", "BitsStored": 10}, [0, 4095]),
        (np.uint16([0, 13107]), INVERTED | {"Modality": "DX"}, [4095, 3276]),
        (np.uint16([0, 6, 7, 99]), {"ModalityLUTSequence": TABLE}, [10, 300, 60000, 60000]),
        (np.uint16([0, 7]), {"SharedFunctionalGroupsSequence": ENHANCED}, [-10, 4]),
        (np.int16([-2000, 24]), HOUNSFIELD, [-1024, -1000]),
        (
            np.uint16([4000, 1064]),
            HOUNSFIELD | {"PixelPaddingValue": 4000},
            [-1024, 40],
        ),
        (np.uint16([0, 95]), INVERTED | {"BitsStored": 12, "PixelPaddingValue": 0}, [0, 4000]),
        (
            np.int16([-900, -800, -3, 8]),
            {"PixelPaddingValue": -900, "PixelPaddingRangeLimit": -800},
            [-3, -3, -3, 8],
        ),
        (np.uint8([0, 1]), PALETTE, np.uint8([[255, 0, 16], [0, 128, 32]])),
        (
            np.uint8([[76, 85, 255], [90, 128, 128]]),
            {"PhotometricInterpretation": "YBR_FULL"},
            np.uint8([[254, 0, 0], [90, 90, 90]]),
        ),
    ],
)
def test_worked_values(tmp_path, stored, tags, expected):
    path = write_dicom(tmp_path / "a.dcm", stored[None], **tags)
    expected = np.float32(expected) if isinstance(expected, list) else expected
    assert_array_equal(read_image(path), expected[None], strict=True)
    assert read_header(path).dtype == expected.dtype


@pytest.mark.parametrize("name", ["RLE", "bigendian", "implicit", "jp2klossless"])
def test_every_encoding_of_one_image_gives_its_values(name):
    raw = pydicom.dcmread(SAMPLES / "MR_small.dcm").PixelData
    expected = np.frombuffer(raw, "<i2").reshape(64, 64)
    assert_array_equal(read_image(SAMPLES / f"MR_small_{name}.dcm"), expected)


def test_grey_samples():
    ct = read_image((SAMPLES / "CT_small.dcm").read_bytes())  # its preamble is a TIFF header
    assert (ct.shape, ct.min(), ct.max()) == ((128, 128), 128 - 1024, 2191 - 1024)
    assert read_image(SAMPLES / "693_J2KI.dcm").min() == -1024
    assert np.unique(read_image(SAMPLES / "liver_1frame.dcm")).tolist() == [0, 255]
    assert read_image(SAMPLES / "image_dfl.dcm").dtype == np.uint8


@pytest.mark.parametrize(
    "name", ["rgb_rle", "rgb_jpeg_dcmtk", "ybr_full_422_uncompressed", "rgb_rle_16bit"]
)
def test_colour_bars_are_red_green_and_blue(name):
    pixels = read_image(SAMPLES / f"SC_{name}.dcm")
    assert_allclose(pixels[[5, 25, 45], 50] / np.iinfo(pixels.dtype).max, np.eye(3), atol=0.04)


def test_a_file_without_a_preamble(tmp_path):
    data = pydicom.dcmread(write_dicom(tmp_path / "a.dcm", np.int16([[-1, 2]])))
    data.preamble, data.file_meta = None, pydicom.dataset.FileMetaDataset()
    pydicom.dcmwrite(tmp_path / "b.ima", data, implicit_vr=True, little_endian=True)
    assert read_image(tmp_path / "b.ima").tolist() == [[-1, 2]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("rtdose", "15 frames"),
        ("rtplan", "no image"),
        ("MR_truncated", "less than expected"),
        ("MR_small_jpeg_ls_lossless", "JPEG-LS Lossless.*decoder"),
    ],
)
def test_refusals_name_the_file_and_the_cause(name, cause):
    with pytest.raises(ValueError, match=f"{name}.dcm.*{cause}"):
        read_image(SAMPLES / f"{name}.dcm")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(ImportError, match=r"CT_small.*'dicom' extra"):
        read_image(SAMPLES / "CT_small.dcm")


def test_scanners_that_store_the_same_units_differently_give_the_same_features(tmp_path):
    units = np.random.default_rng(0).integers(-1000, 2000, (8, 8))
    files = [
        write_dicom(tmp_path / "a.dcm", np.int16(units), **CT),
        write_dicom(tmp_path / "b.dcm", np.uint16(units + 1024), BitsStored=12, **HOUNSFIELD),
        write_dicom(tmp_path / "c.dcm", np.uint16(2 * units + 8000), **CT, **rescale(0.5, -4000)),
        write_dicom(tmp_path / "d.dcm", np.int16(units // 2), **CT),
    ]
    expected = (np.array([units, units, units, units // 2]) - units.min()) / np.ptp(units)
    found = RawPixels().fit_transform(files)
    assert_array_equal(found[[1, 2]], found[[0, 0]])
    assert_allclose(found, RawPixels().fit_transform(expected), atol=1e-6)


def scans(folder, tags=lambda patient: {"PatientID": f"secret{patient}"}, signal=0, suffix=".dcm"):
    """Three slices of each of 12 patients. Only `signal` ties their look to the class."""
    rng = np.random.default_rng(0)
    names = iter(rng.permutation(36))
    for patient in range(12):
        body = rng.normal(1000, 200, (8, 8))
        body[:4] += signal * (patient % 2)
        for _ in range(3):
            stored = np.uint16(body + rng.normal(0, 30, body.shape))
            path = folder / "ab"[patient % 2] / f"{next(names)}{suffix}"
            write_dicom(path, stored, **HOUNSFIELD, **tags(patient))
    return folder


@pytest.mark.parametrize(
    ("tags", "count"),
    [
        (lambda n: {"PatientID": f"p{n}", "StudyInstanceUID": "1.2"}, 12),
        (lambda n: {"PatientID": "Anonymous", "StudyInstanceUID": f"1.{n}"}, 12),
        (lambda n: {"PatientID": f"p{n}" if n else "", "StudyInstanceUID": f"1.{n}"}, 12),
        (lambda n: {"PatientID": f"p{n}" if n else ""}, 11 + 3),
        (lambda n: {"PatientID": "Anonymous"}, None),
        (lambda n: {}, None),
    ],
)
def test_patients_are_the_groups(tmp_path, tags, count):
    groups = load_image_folder(scans(tmp_path, tags)).groups
    assert (None if groups is None else len(set(groups))) == count


def test_other_groups_come_first(tmp_path):
    data = load_image_folder(scans(tmp_path / "data"))
    assert load_splits(tmp_path / "data", groups=False)["train"].groups is None
    assert len(set(load_image_folder(tmp_path / "data", group_pattern=r"(\d)\.dcm").groups)) == 10
    rows = [f"{it},{data.target[n]},{data.groups[n]}-{n % 2}" for n, it in enumerate(data.data)]
    (table := tmp_path / "labels.csv").write_text("\n".join(["file,label,series_id", *rows]))
    assert_array_equal(load_splits(table)["train"].groups, data.groups)  # a patient is wider
    assert len(set(load_splits(table, group_column="series_id")["train"].groups)) > 12


@pytest.mark.slow
def test_paths_given_to_compare_do_not_leak(tmp_path, notes):
    data = load_image_folder(scans(tmp_path))
    model = {"1nn": make_pipeline(RawPixels(), KNeighborsClassifier(1))}

    def score(**options):
        result = sv.compare(model, data.data, data.target, cv=3, duplicates="ignore", **options)
        return result["1nn"].accuracy

    assert score(n_jobs=1) == score(groups=data.groups, n_jobs=1) < 0.7
    assert score(groups=False, n_jobs=1) > 0.85
    assert "PatientID" in str(notes())


@pytest.mark.slow
def test_the_automatic_classifier_groups_by_patient_and_stores_no_id(tmp_path):
    X, y = load_image_folder(scans(tmp_path, signal=900), return_X_y=True)
    model = sv.AutoClassifier(recipes=["pixels-softmax"], duplicates="ignore", n_jobs=1).fit(X, y)
    assert model.comparison_.n_groups == 12
    assert b"secret" not in pickle.dumps(model)


@pytest.mark.slow
def test_from_training_to_onnx_without_patient_ids(tmp_path, monkeypatch, capsys):
    runtime = pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    data = load_image_folder(scans(tmp_path / "data", signal=900))
    assert (
        main(["train", "data", "--model", "pixels-softmax", "-o", "model.skv", "--jobs", "1"]) == 0
    )
    assert "PatientID" in "".join(capsys.readouterr())
    with zipfile.ZipFile("model.skv") as archive:
        stored = b"".join(map(archive.read, archive.namelist()))
    assert not any("secret".encode(code) in stored for code in ("utf-8", "utf-32-le"))

    assert main(["predict", "model.skv", "data", "--jobs", "1"]) == 0
    labels = [line.split("\t")[1] for line in capsys.readouterr().out.splitlines()]
    assert labels == data.target.tolist()

    assert main(["export", "model.skv", "-o", "model.onnx"]) == 0
    session = runtime.InferenceSession("model.onnx")
    stated = json.loads(session.get_modelmeta().custom_metadata_map["input"])
    units = np.float32([pydicom.dcmread(path).pixel_array for path in data.data])[..., None] - 1024
    assert (stated["dtype"], stated["value_range"]) == ("float32", [units.min(), units.max()])
    (found,) = session.run(["probabilities"], {session.get_inputs()[0].name: units})
    assert_allclose(found, sv.load("model.skv").predict_proba(data.data), atol=1e-4)


@pytest.mark.parametrize("suffix", ["", ".840.7", ".IMA"])
def test_files_are_found_without_the_usual_extension(tmp_path, suffix):
    scans(tmp_path / "data", suffix=suffix)
    write_dicom(tmp_path / "data" / "a" / "DICOMDIR", np.uint8([[0, 0]]))
    (tmp_path / "data" / "a" / "README").write_text("Scans.")
    data = load_image_folder(tmp_path / "data")
    assert (len(data.data), len(set(data.groups))) == (36, 12)
    rows = [f"{path},{label}" for path, label in zip(data.data, data.target, strict=True)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *rows]))
    assert_array_equal(load_splits(tmp_path / "labels.csv")["train"].data, data.data)


def test_a_check_finds_a_patient_on_both_sides_of_a_split(tmp_path):
    data = load_image_folder(scans(tmp_path))
    X, y = data.data, data.target
    (warning,) = sv.datasets.check_dataset(X[1:], y[1:], test=(X[:1], y[:1])).warnings
    assert data.groups[0] in warning


def radiographs(folder, inverted, bits, modality="CR", gains=(1,) * 6, true_bits=12):
    rng, files = np.random.default_rng(0), []
    for n, gain in enumerate(gains):
        values = rng.uniform(0.1, 0.8, (8, 8)) * gain
        stored = np.uint16((1 - values if inverted else values) * (2**true_bits - 1))
        tags = {"BitsStored": bits, "Modality": modality} | (INVERTED if inverted else {})
        files.append(write_dicom(folder / f"{inverted}{bits}_{n}.dcm", stored, **tags))
    return files


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ((True, 16), (False, 16)),
        ((True, 16, "OT"), (False, 16, "OT")),
        ((False, 12), (False, 16)),
        ((False, 12), (False, 14)),
        ((True, 12), (True, 16)),
    ],
)
def test_twelve_bits_declared_as_more_are_refused_beside_other_files(tmp_path, one, other):
    one, other = radiographs(tmp_path, *one), radiographs(tmp_path, *other)
    with pytest.raises(ValueError, match="two scales: BitsStored"):
        RawPixels().fit(one + other)
    for trained, new in (one, other), (other, one):
        model = RawPixels().fit(trained)
        assert model.transform(trained).std() > 0.1
        with pytest.raises(ValueError, match="another scale"):
            model.transform(new)


@pytest.mark.filterwarnings("error")
def test_dark_and_bright_radiographs_of_several_true_depths_are_one_scale(tmp_path):
    gains = (0.1, 1) * 4
    files = radiographs(tmp_path, False, 12, gains=gains)
    files += radiographs(tmp_path, True, 16, gains=gains, true_bits=16)
    rows = RawPixels().fit(files).transform(files)
    assert_allclose(rows[:8], rows[8:], atol=1e-3)


@pytest.mark.parametrize(
    ("tags", "right", "wrong"), [({}, "IDENTITY", "INVERSE"), (INVERTED, "INVERSE", "IDENTITY")]
)
def test_tags_that_disagree_on_a_negative_are_refused(tmp_path, tags, right, wrong):
    def read(**shape):
        return read_image(write_dicom(tmp_path / "a.dcm", np.uint8([[0, 200]]), **tags, **shape))

    assert_array_equal(read(PresentationLUTShape=right), read())
    with pytest.raises(ValueError, match=f"PresentationLUTShape is {wrong}"):
        read(PresentationLUTShape=wrong)
