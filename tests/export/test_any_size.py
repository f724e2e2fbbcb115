"""Files that take any size, files that need one, and files in 8 bits."""

import cv2
import numpy as np
import onnx
import pytest
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer

import skvision as sv
from skvision import nn
from skvision.cli import main
from tests.export.helpers import crops, metadata, run, session_of

# Portraits, landscapes, strips, and sizes that grow along one axis and shrink along the other.
SIZES = [(31, 17), (17, 31), (16, 16), (5, 90), (200, 9), (1, 1), (64, 65), (123, 247)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def mixed(photo):
    return [photo[150 : 150 + height, 100 : 100 + width] for height, width in SIZES]


@pytest.fixture
def small(resnet_folder, short_resnet):
    return {"model": "resnet18", "size": (16, 24), "weights": resnet_folder}


def each(path, images, output=0):
    session = session_of(path)
    return [session.run(None, {"images": image[None]})[output][0] for image in images]


def types_in(graph):
    """Of all constants, casts, inputs and outputs, also in inner graphs."""
    found = {it.data_type for it in graph.initializer}
    found |= {it.type.tensor_type.elem_type for it in (*graph.input, *graph.output)}
    for attribute in (it for node in graph.node for it in node.attribute):
        found |= {attribute.i} if attribute.name == "to" else types_in(attribute.g)
    return found


def assert_runs_on_webgpu(path):
    lacking = {onnx.TensorProto.INT16, onnx.TensorProto.UINT16, onnx.TensorProto.DOUBLE}
    assert not types_in(onnx.load(path).graph) & lacking


@pytest.mark.parametrize("mode", ["stretch", "crop", "pad"])
def test_pixels(mode, mixed, path):
    model = sv.RawPixels((12, 20), resize_mode=mode).fit(mixed)
    assert sv.export_onnx(model, path, check=mixed).n_resized == 0
    np.testing.assert_allclose(each(path, mixed), model.transform(mixed), atol=1e-3)
    assert metadata(path)["input"]["shape"] == [None, None, 3]
    onnx.checker.check_model(path, full_check=True)


@pytest.mark.skipif(cv2.__version__ < "5", reason="OpenCV 4 cannot read the graph")
@pytest.mark.parametrize("size", [None, (48, 72)])
@pytest.mark.parametrize("mode", ["crop", "pad"])
def test_opencv_finds_the_same_frame(mode, size, photo, path):
    X = crops(photo, (48, 72))
    model = sv.RawPixels(16, resize_mode=mode).fit(X)
    sv.export_onnx(model, path, size, check=X[:1])
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(X)
    np.testing.assert_allclose(network.forward().reshape(6, -1), model.transform(X), atol=1e-3)


@pytest.mark.parametrize("mode", ["crop", "pad"])
def test_a_side_that_ends_in_a_half_is_rounded_alike(mode, photo, path):
    photo = np.tile(photo, (2, 2, 1))
    halves = [(h, w) for h in range(3, 400) for w in (200, 400, 800) if h * 56 % (2 * w) == w]
    halves += [(h, w) for h in (200, 400, 600) for w in range(h, 999) if w * 56 % (2 * h) == h][::3]
    X = [photo[:height, :width] for height, width in halves]
    model = sv.RawPixels(28, resize_mode=mode).fit(X)
    sv.export_onnx(model, path, "any", check=X[:1])
    np.testing.assert_allclose(each(path, X), model.transform(X), atol=1e-3)


def test_a_model_of_format_2_rounds_as_it_did():
    X = [np.full((300, 800), 255, np.uint8)]
    new = sv.RawPixels(28, resize_mode="pad", center=False).fit(X)
    state = {**new.__getstate__(), "_format": 2}
    state["_reading"] = {key: it for key, it in state["_reading"].items() if key != "format"}
    del state["_training_sizes"]
    old = sv.RawPixels()
    old.__setstate__(state)
    rows = [it.transform(X).sum() / 28 for it in (new, old)]
    assert rows == pytest.approx([round(10.5), round(300 * (28 / 800))]) and rows[0] != rows[1]


@pytest.mark.filterwarnings("ignore:.*(shrunk|crop)")
@pytest.mark.parametrize("settings", [{}, {"shorter_side": 13}])
def test_a_cnn(settings, mixed, path):
    layers = [nn.Conv2D(3, 3), nn.ReLU(), nn.MaxPool(4)]
    model = sv.CNNClassifier(layers, 10, max_iter=2, **settings).fit(mixed, [0, 1] * 4)
    assert sv.export_onnx(model, path, "any").same_label == 1
    np.testing.assert_allclose(each(path, mixed), model.predict_proba(mixed), atol=1e-3)


@pytest.mark.parametrize("mode", ["stretch", "crop", "pad"])
def test_a_pretrained_network(mode, small, mixed, photo, path):
    model = sv.PretrainedFeatures(resize_mode=mode, **small).fit(mixed)
    sv.export_onnx(model, path, "any", check=mixed[:1])
    X = [*mixed, np.tile(photo, (3, 3, 1))]  # which is shrunk twice
    np.testing.assert_allclose(each(path, X), model.transform(X), atol=5e-3)
    sv.export_onnx(model, path, SIZES[0], check=X[:1])
    np.testing.assert_allclose(each(path, X[:1]), model.transform(X[:1]), atol=5e-3)


@pytest.mark.parametrize("method", ["nearest", "box", "bilinear", "hamming", "lanczos"])
def test_pillows_other_filters(method, small, mixed, path):
    X = [mixed[0], mixed[-1]]
    model = sv.PretrainedFeatures(resize_mode="stretch", **small).fit(X)
    model.preprocessing_["interpolation"] = method
    sv.export_onnx(model, path, "any", check=X[:1])
    np.testing.assert_allclose(each(path, X), model.transform(X), atol=5e-3)


@pytest.mark.parametrize("tiles", [None, (1, 2), "auto"])
def test_regions_and_their_heat_maps(tiles, small, mixed, path):
    X, descriptor = mixed[:5], sv.PretrainedDescriptor(tiles=tiles, **small)
    model = sv.RegionClassifier(descriptor, alpha=1, statistics=True).fit(X, [0, 1, 2, 0, 1])
    sv.export_onnx(model, path, "any", check=X[:1])
    np.testing.assert_allclose(each(path, X), model.predict_proba(X), atol=5e-3)
    for found, expected in zip(each(path, X, 2), sv.explain(model, X), strict=True):
        np.testing.assert_allclose(found, expected, atol=0.01)
    pair = np.stack([X[0], X[0][::-1]])
    np.testing.assert_allclose(run(path, pair), model.predict_proba(pair), atol=5e-3)
    onnx.checker.check_model(path, full_check=True)


def test_the_heat_map_of_overlapping_regions(photo, path):
    X = crops(photo, (24, 40), 13)[1:]
    regions = sv.RegionClassifier(sv.Patches(), alpha=1, random_state=0)
    model = sv.CalibratedClassifier(regions, max_folds=1, random_state=0).fit(X, np.arange(12) % 2)
    sv.export_onnx(model, path, check=X[:1])
    (found,) = session_of(path).run(["heat_map"], {"images": X})
    np.testing.assert_allclose(found, sv.explain(model, X), atol=1e-3)


def test_descriptors_of_mixed_sizes_need_a_size(photo, path):
    X = [*crops(photo, (24, 40), 5), *crops(photo, (25, 40), 3)]
    model = make_pipeline(
        sv.FisherVector(n_words=2, add_color=True, random_state=0), sv.LinearClassifier(alpha=0.1)
    )
    model.fit(X, [0, 1] * 4)
    for size in None, "any":
        with pytest.raises(ValueError, match="62% of its training images are 24x40.*--size"):
            sv.export_onnx(model, path, size)
    assert not path.exists()
    sv.export_onnx(model, path, (25, 40), check=X[5:])
    np.testing.assert_allclose(each(path, X[5:]), model.predict_proba(X[5:]), atol=0.02)
    assert_runs_on_webgpu(path)


def test_descriptors_take_the_one_size_of_training(photo, path):
    X = crops(photo, (24, 40))
    model = make_union(sv.RawPixels(4), sv.FisherVector(n_words=2, random_state=0)).fit(X)
    with pytest.raises(ValueError, match="one size only"):
        sv.export_onnx(model, path, "any")
    sv.export_onnx(model, path, check=X[1:2])
    assert metadata(path)["input"]["shape"] == [24, 40, 3]


def test_a_grey_file_that_loses_labels_is_not_written(path):
    """Red and green are equally bright, so only their colour tells them apart."""
    X = np.tile(np.uint8([[196, 0, 0], [0, 100, 0]] * 2)[:, None, None], (1, 4, 4, 1))
    X[1, 0, 0] = 0
    model = make_pipeline(sv.RawPixels(), sv.LinearClassifier(alpha=1e-3)).fit(X, [0, 1] * 2)
    with pytest.raises(RuntimeError, match="(?s)--channels.*50.0% of those"):
        sv.export_onnx(model, path, channels=1, check=X)
    assert not path.exists()


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_network_that_saw_grey_images_takes_grey_ones(small, photo, path):
    X = crops(photo[..., 0], (24, 40))
    sv.export_onnx(sv.PretrainedFeatures(**small).fit(X), path)
    assert metadata(path)["input"]["shape"] == [None, None, 1]


def test_a_size_that_loses_labels_is_not_written(path):
    """The class is the shape, which stretching takes away."""
    X = [np.full(shape, 255, np.uint8) for shape in [(8, 16)] * 3 + [(16, 8)]]
    pixels = sv.RawPixels(4, resize_mode="pad")
    model = make_pipeline(pixels, sv.LinearClassifier(alpha=1e-3)).fit(X, [0, 0, 0, 1])
    with pytest.raises(RuntimeError, match="not written.*--size"):
        sv.export_onnx(model, path, (8, 16), check=X)
    assert not path.exists()
    sv.export_onnx(model, path)
    assert each(path, [it[..., None] for it in X], 1) == [0, 0, 0, 1]


def test_a_file_does_not_grow_with_the_camera(mixed, path):
    model, lengths = sv.RawPixels(8).fit(mixed[:1]), []
    for size in (30, 40), (1500, 2000):
        sv.export_onnx(model, path, size, check=mixed[:1])
        lengths.append(path.stat().st_size)
    assert lengths[1] < lengths[0] + 200


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_16_bits_without_uint16(dtype, mixed, path):
    X = [image.astype(np.uint16) * 16 for image in mixed]
    model = sv.RawPixels(6).fit(X)
    sv.export_onnx(model, path, "any", dtype=dtype, check=X)
    found = each(path, [image.astype(dtype) for image in X])
    np.testing.assert_allclose(found, model.transform(X), atol=1e-3)
    assert_runs_on_webgpu(path)


def test_what_is_refused(digits, mixed, path):
    with pytest.raises(ValueError, match="resizes nothing"):
        sv.export_onnx(sv.LinearClassifier().fit(*digits), path, "any")
    for options, message in [
        ({"size": "all"}, "size"),
        ({"precision": "int8"}, "this model has none"),
        ({"precision": "half"}, "precision must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            sv.export_onnx(sv.RawPixels(4).fit(mixed), path, **options)


@pytest.fixture
def transformer(tiny_dinov2):
    network = sv.PretrainedFeatures("dinov2-small", size=28)
    return make_pipeline(network, Normalizer(), sv.LinearClassifier(alpha=0.01))


@pytest.mark.parametrize("trained_in", ["float32", "int8"])
def test_dinov2_in_8_bits_from_the_command(trained_in, transformer, photo, tmp_path, path, capsys):
    X = [*crops(photo, (60, 90), 3), *crops(photo, (90, 60), 3)]
    model = transformer.set_params(pretrainedfeatures__precision=trained_in).fit(X, [0, 1, 2] * 2)
    sv.save(model, tmp_path / "m.skv")
    flags = ["--precision", "int8"] if trained_in == "float32" else []
    assert main(["export", str(tmp_path / "m.skv"), "-o", str(path), *flags]) == 0
    assert "8 bits can change" in capsys.readouterr().err
    assert onnx.TensorProto.INT8 in types_in(onnx.load(path).graph)
    np.testing.assert_allclose(each(path, X), model.predict_proba(X), atol=0.03)
    assert_runs_on_webgpu(path)


@pytest.mark.slow
def test_8_bits_must_keep_a_threshold(transformer, striped, path):
    X, y = striped
    model = sv.CalibratedClassifier(transformer, positive="flat", recall=0.5, random_state=0)
    model.fit(X, y)
    with pytest.raises(ValueError, match="threshold.*--check"):
        sv.export_onnx(model, path, precision="int8")

    # Put the threshold between what the model and the rounded file say of one image.
    sv.export_onnx(model, path, precision="int8", check=X[-1:])
    model.threshold_ = (model.predict_proba(X[:1])[0, 0] + run(path, X[:1])[0, 0]) / 2
    before = path.read_bytes()
    with pytest.raises(RuntimeError, match="not written.*float32"):
        sv.export_onnx(model, path, precision="int8", check=X)
    assert path.read_bytes() == before
