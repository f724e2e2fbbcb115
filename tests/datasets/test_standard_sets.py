import gzip
import hashlib
import http.server
import os
import pickle
import struct
import tarfile
import threading
from functools import partial

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy.io import savemat

from skvision import datasets
from skvision.datasets.standard import _download
from skvision.datasets.standard._cifar import _batch
from skvision.datasets.standard._idx import read_idx

CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}
IMAGES = np.random.default_rng(0).integers(256, size=(5, 32, 32, 3), dtype=np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(5, -1)


def idx(array):
    header = struct.pack(
        f">HBB{array.ndim}I", 0, CODES[array.dtype.str[1:]], array.ndim, *array.shape
    )
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_mnist(folder, suffix=".gz"):
    folder.mkdir(exist_ok=True)
    for prefix, count in ("train", 5), ("t10k", 2):
        for name, array in (
            ("images-idx3", IMAGES[:count, ..., 0]),
            ("labels-idx1", np.arange(count, dtype=np.uint8)),
        ):
            (folder / f"{prefix}-{name}-ubyte{suffix}").write_bytes(
                (gzip.compress if suffix else bytes)(idx(array))
            )
    return folder


@given(
    data=st.data(), dtype=st.sampled_from(list(CODES)), pack=st.sampled_from([bytes, gzip.compress])
)
def test_idx_files_load_whole_or_not_at_all(tmp_path_factory, data, dtype, pack):
    path, array = tmp_path_factory.getbasetemp() / "idx", data.draw(arrays(dtype, array_shapes()))
    content = idx(array)
    path.write_bytes(pack(content))
    np.testing.assert_array_equal(read_idx(path), array)
    cut = data.draw(st.integers(0, len(content) - 1))
    huge = [struct.pack(">HBB3I", 0, 8, 3, side, side, side) + content for side in (2000, 2**31)]
    for bad in (
        *map(pack, [content[:cut], content + b"x", b"\1" + content[1:], *huge]),
        pack(content)[:-1],
    ):
        path.write_bytes(bad)
        with pytest.raises(ValueError, match="idx"):
            read_idx(path)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_mnist_from_a_folder(tmp_path, suffix, notes):
    X, y = datasets.load_mnist(write_mnist(tmp_path, suffix), subset="test", return_X_y=True)
    np.testing.assert_array_equal(X, IMAGES[:2, ..., 0])
    assert [len(part.target) for part in datasets.load_splits(tmp_path).values()] == [5, len(y)]
    assert datasets.load_splits(f"fashion-mnist:{tmp_path}")["test"].target.tolist() == [
        "T-shirt/top",
        "Trouser",
    ]
    labels = tmp_path / f"t10k-labels-idx1-ubyte{suffix}"
    labels.write_bytes(idx(np.zeros(3, np.uint8)))
    with pytest.raises(ValueError, match="does not suit"):
        datasets.load_mnist(tmp_path, subset="test")
    labels.unlink()
    assert len(datasets.load_splits(str(tmp_path))) == 1
    assert "no t10k-labels" in notes()


def write_cifar(root, classes, binary):
    labels, names = np.array([3, 1, 4, 1, 5], np.uint8), [f"name{i}" for i in range(10)]
    if classes == 10:
        folder = root / f"cifar-10-batches-{'bin' if binary else 'py'}"
        parts = {f"data_batch_{i + 1}": [i] for i in range(5)} | {"test_batch": [0, 1]}
        kinds, texts, meta = {"": labels}, ["batches.meta.txt"], "batches.meta"
    else:
        folder, parts = (
            root / f"cifar-100-{'binary' if binary else 'python'}",
            {"train": slice(5), "test": [0, 1]},
        )
        kinds, texts, meta = (
            {"coarse_": labels // 2, "fine_": labels},
            ["coarse_label_names.txt", "fine_label_names.txt"],
            "meta",
        )
    folder.mkdir()
    for name, rows in parts.items():
        if binary:
            (folder / f"{name}.bin").write_bytes(
                np.column_stack([*kinds.values(), PLANES])[rows].tobytes()
            )
        else:
            batch = {f"{kind}labels": values[rows].tolist() for kind, values in kinds.items()}
            (folder / name).write_bytes(pickle.dumps(batch | {"data": PLANES[rows]}, 2))
    for text in texts if binary else ():
        (folder / text).write_text("\n".join(names) + "\n\n")
    if not binary:
        (folder / meta).write_bytes(
            pickle.dumps({f"{kind}label_names": names for kind in kinds}, 2)
        )
    with tarfile.open(
        root / f"cifar-{classes}-{'binary' if binary else 'python'}.tar.gz", "w:gz"
    ) as archive:
        archive.add(folder, folder.name)
    return folder, next(root.glob("*.tar.gz"))


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("classes", [10, 100])
def test_cifar_in_every_edition(tmp_path, classes, binary):
    load, (folder, archive) = (
        getattr(datasets, f"load_cifar{classes}"),
        write_cifar(tmp_path, classes, binary),
    )
    for path in (folder, archive, tmp_path):
        np.testing.assert_array_equal(load(path).data, IMAGES)
        assert load(path).target.tolist() == [3, 1, 4, 1, 5]
        assert datasets.load_splits(str(path))["test"].target.tolist() == ["name3", "name1"]
    if classes == 100:
        assert load(folder, labels="coarse").target.tolist() == [1, 0, 2, 0, 2]
    test = next(folder.glob("test*"))
    for path in (test, archive):
        path.write_bytes(path.read_bytes()[:-2000])
    for path in (folder, archive):
        with pytest.raises(ValueError, match="damaged|truncated"):
            load(path, subset="test")
    test.unlink()
    with pytest.raises(FileNotFoundError, match="lacks test"):
        load(folder, subset="test")


def test_a_python_2_pickle_loads():
    """The opcodes that the official files use: strings of bytes, and numpy.core."""
    data = b"T" + struct.pack("<I", 3072) + PLANES[0].tobytes()
    dtype = b"cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1K\1M\0\x0c\x86"
    )
    content = b"\x80\2}(U\4data" + array + dtype + b"\x89" + data + b"tbU\6labels]K\7au."
    pixels, labels = _batch(content, False, "")
    assert (pixels.tolist(), labels.tolist()) == ([PLANES[0].tolist()], [7])


def test_no_pickle_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder, _ = write_cifar(tmp_path, 10, binary=False)
    (folder / "test_batch").write_bytes(pickle.dumps({"data": Trap()}))
    with pytest.raises(ValueError, match="mkdir"):
        datasets.load_cifar10(folder, subset="test")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("binary", [True, False])
@given(junk=st.binary(max_size=40), cut=st.integers(1, 3000))
def test_damaged_cifar_files_are_refused(tmp_path_factory, binary, junk, cut):
    folder, _ = write_cifar(tmp_path_factory.mktemp("cifar"), 100, binary)
    test = next(folder.glob("test*"))
    terabytes = b"\x80\4\x8e" + struct.pack("<Q", 2**42)
    for content in (junk, test.read_bytes()[:-cut], terabytes + junk, b"\xff" * 3074):
        test.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            datasets.load_cifar100(folder, subset="test")


def test_downloads_are_checked_and_cached(tmp_path, monkeypatch):
    served = write_mnist(tmp_path / "served")
    sums = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in served.iterdir()}
    monkeypatch.setenv("SKVISION_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_download, "_PAUSES", ())
    with http.server.HTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setitem(
            _download.SOURCES, "mnist", (f"http://127.0.0.1:{server.server_port}/", sums)
        )
        assert len(datasets.load_mnist().data) == 5
        (served / "t10k-images-idx3-ubyte.gz").write_text("something else")
        with pytest.raises(ValueError, match="SHA256"):
            datasets.load_mnist(subset="test")
        server.shutdown()
    assert len(datasets.load_mnist().data) == 5
    with pytest.raises(OSError, match="pass its folder"):
        datasets.load_mnist(subset="test")


@pytest.fixture
def imagenet(tmp_path):
    for name in (
        "train/n00000001/a",
        "train/n00000002/b",
        "val/ILSVRC2012_val_00000001",
        "val/ILSVRC2012_val_00000003",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(tmp_path / f"{name}.JPEG")
    return tmp_path


def test_imagenet_with_the_devkit(imagenet):
    with pytest.raises(FileNotFoundError, match="labels_file"):
        datasets.load_imagenet(imagenet, subset="val")
    (imagenet / "data").mkdir()
    (imagenet / "data/ILSVRC2012_validation_ground_truth.txt").write_text("1\n1\n2\n")
    with pytest.raises(FileNotFoundError, match="meta.mat"):
        datasets.load_imagenet(imagenet, subset="val")
    fields = [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words")]
    savemat(
        imagenet / "data/meta.mat",
        {"synsets": np.array([(1, "n00000002", "fox"), (2, "n00000001", "tench")], fields)},
    )
    data = datasets.load_imagenet(imagenet, subset="val")
    assert [data.class_names[synset] for synset in data.target] == ["fox", "tench"]


def test_imagenet_from_kaggle_with_wordnet(imagenet):
    solution = imagenet / "LOC_val_solution.csv"
    solution.write_text(
        "ImageId,PredictionString\nILSVRC2012_val_00000003,n00000001 1 2 3 "
        "4\nILSVRC2012_val_00000001,n00000002 5 6 7 8 \n"
    )
    (imagenet / "LOC_synset_mapping.txt").write_text(
        "n00000001 tench, Tinca tinca\nn00000002 fox\n"
    )
    (imagenet / "wordnet.is_a.txt").write_text("n00000008 n00000001\nn00000009 n00000001\n")
    train, val = datasets.load_splits(f"imagenet:{imagenet}").values()
    assert train.target.tolist() == val.target.tolist()[::-1] == ["n00000001", "n00000002"]
    data = datasets.load_imagenet(imagenet / "train")
    assert (data.class_names["n00000001"], data.parents) == (
        "tench, Tinca tinca",
        {"n00000001": ["n00000008", "n00000009"]},
    )
    assert len(datasets.load_splits(f"imagenet:{imagenet / 'train'}")) == 1
    solution.write_text("ImageId,PredictionString\n")
    for message, options in (
        ("no label for 2", {"subset": "val"}),
        ("Each line", {"is_a_file": solution}),
    ):
        with pytest.raises(ValueError, match=message):
            datasets.load_imagenet(imagenet, **options)
    with pytest.raises(ValueError, match="imagenet:FOLDER"):
        datasets.load_splits("imagenet")
