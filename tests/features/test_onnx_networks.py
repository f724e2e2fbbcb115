"""A user's own ONNX file as a frozen network."""

import json
import pickle
import re
import shutil
import zipfile
from contextlib import ExitStack
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union

import skvision as sv
from skvision.cli import main
from skvision.recipes import split_names

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from tests.onnx_networks import (  # noqa: E402
    MEAN,
    STATISTICS,
    STD,
    kernel,
    network,
    patches,
    write,
    write_converted,
)

X = np.random.default_rng(0).integers(200, size=(20, 16, 16, 3), dtype=np.uint8)
y = np.arange(20) % 2
X[y == 1, :4, 8:12] += 55
MEANS = patches(X).mean(axis=(1, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "private" / "net.onnx"


def features(model, images=X, **settings):
    return sv.PretrainedFeatures(model, **settings).fit_transform(images)


def assert_close(found, expected, atol=1e-5):
    np.testing.assert_allclose(found, expected, atol=atol)


def exported(model, tmp_path, images=X):
    sv.export_onnx(model, tmp_path / "out.onnx", check=images[:4])
    return onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {"images": images})


FORMS = {
    "plain": {},
    "last": {"shape": ("N", 16, 16, 3), "last": True},
    "batch of one": {"shape": (1, 3, 16, 16), "opset": 11},
    "batch of four": {"shape": (4, 3, 16, 16), "opset": 20},
    "free size": {"shape": ("N", 3, "H", "W")},
    "all free": {"shape": ("N", "C", "H", "W")},
    "all free and last": {"shape": (None,) * 4, "last": True},
    "bytes": {"shape": (1, 16, 16, 3), "last": True, "dtype": "uint8"},
    "doubles": {"dtype": "float64"},
    "second file": {"external": True},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_input_gives_the_same_features_and_exports(path, tmp_path, form):
    model = sv.PretrainedFeatures(write(path, configured=True, **FORMS[form])).fit(X)
    shutil.rmtree(path.parent)
    assert_close(model.transform(X), MEANS)
    assert_close(exported(model, tmp_path)[0], MEANS)


@pytest.mark.parametrize(
    "output",
    ["map", "map_last", "flat", "tokens", "class_first", "class_last", "registers"],
)
@pytest.mark.parametrize(("channels", "width"), [(6, 16), (4, 16), (6, 32)])
def test_each_form_of_output_gives_the_same_regions(path, output, channels, width):
    images = np.concatenate([X[:2], X[2:4]], axis=2)[:, :, :width]
    name = write(path, output, configured=True, channels=channels, shape=("N", 3, 16, width))
    maps = patches(images, channels)
    regions, _ = sv.PretrainedDescriptor(name).describe(images[0])
    assert_close(regions, maps[0].reshape(-1, channels), atol=1e-3)
    mean = maps.mean(axis=(1, 2))
    has_token = output.startswith(("class", "registers"))
    assert_close(features(name, images), np.hstack([2 * mean, mean]) if has_token else mean)


def test_a_grey_network_gets_the_luminance(path):
    name, grey = write(path, shape=("N", 1, 16, 16), bands=1), X[..., 0]
    x = (grey / 255 - 0.5).reshape(20, 4, 4, 4, 4) / 0.25
    sums = np.einsum("nrycx,kyx->nrck", x, kernel(bands=1)[:, 0]) + [0.5, -0.5, 0.2] * 2
    assert_close(features(name, grey, mean=0.5, std=0.25), np.tanh(sums).mean(axis=(1, 2)))


@pytest.mark.parametrize("mode", ["stretch", "crop", "pad"])
@pytest.mark.parametrize("bands", [1, 3])
def test_bytes_give_exactly_what_the_same_pixels_as_floats_give(path, mode, bands):
    name, images = write(path, configured=True), np.hstack([X[:3], X[3:6], X[6:9]])[..., :bands]
    found, expected = (features(name, it, resize_mode=mode) for it in (images, images / 255))
    np.testing.assert_array_equal(found, expected)
    darker = features(name, images, resize_mode=mode, value_range=(0, 510))
    assert_close(darker, features(name, images / 510, resize_mode=mode), atol=0.02)


def test_one_of_several_outputs_must_be_named(path):
    name = write(path, "column", "class_first", configured=True)
    with pytest.raises(ValueError, match=r"'column'.*'class_first'.*output="):
        features(name)
    assert_close(features(name, output="column"), MEANS)
    with pytest.raises(ValueError, match="only a vector"):
        sv.PretrainedDescriptor(name, output="column").fit(X)


def test_preprocessing_is_named_or_published_and_never_guessed(path):
    name, beside = write(path), path.parent / "preprocessor_config.json"
    with pytest.raises(ValueError, match="mean= and std="):
        features(name)
    assert_close(features(name, **STATISTICS), MEANS)
    assert_close(features(name, mean=np.multiply(MEAN, 255), std=np.multiply(STD, 255)), MEANS)
    beside.write_text(json.dumps({"do_normalize": True, "size": 16}))
    with pytest.raises(ValueError, match="mean= and std="):
        features(name)
    beside.write_text(json.dumps({"image_mean": MEAN, "image_std": STD, "resample": 3}))
    assert_close(features(name), MEANS)
    beside.write_text(json.dumps({"do_normalize": False, "image_mean": MEAN, "image_std": STD}))
    assert_close(features(name), features(name, mean=0, std=1))
    beside.write_text(json.dumps({"do_flip_channel_order": True, "do_rescale": False}))
    flipped = features(name, X[..., ::-1] // 64)
    beside.unlink()
    assert_close(flipped, features(name, X // 64, mean=0, std=1 / 255))


def configure(path, name="preprocessor_config.json", **settings):
    path.with_name(name).write_text(json.dumps(settings))


def test_a_configuration_is_read_in_its_own_units_and_order(path):
    name, in_bytes = write(path), {key: [255 * x for x in it] for key, it in STATISTICS.items()}
    configure(path, "config.json", input_size=[3, 16, 16], **in_bytes)
    assert_close(features(name), MEANS)
    configure(path, image_mean=in_bytes["mean"], image_std=in_bytes["std"])
    assert_close(features(name), MEANS)
    configure(path, image_mean=MEAN, image_std=STD, do_flip_channel_order=False)
    assert_close(features(name), MEANS)
    configure(path, do_flip_channels=True)
    assert_close(features(name, X[..., ::-1], mean=MEAN[::-1], std=STD[::-1]), MEANS)
    configure(path, image_mean=MEAN, image_std=STD, do_rescale=False)
    with pytest.raises(ValueError, match="mixes pixels"):
        features(name)
    assert_close(features(name, **STATISTICS), MEANS)


@pytest.mark.parametrize("content", [[1], {"input_size": 16}, {"input_size": [16, 16, 3]}])
def test_another_programs_configuration_is_ignored(path, content):
    name = write(path, shape=("N", 3, "H", "W"))
    plain = features(name, X[:2], **STATISTICS)
    path.with_name("config.json").write_text(json.dumps(content))
    assert_close(features(name, X[:2], **STATISTICS), plain)


def test_a_configuration_that_may_be_another_networks_is_not_used(path):
    name = write(path, configured=True)
    write(path.with_name("net_fp16.onnx"))
    sv.export_onnx(sv.PretrainedFeatures(name).fit(X), path.with_name("exported.onnx"))
    assert_close(features(name), MEANS)
    other = Path(write(path.with_name("other.onnx"), seed=1))
    with pytest.raises(ValueError, match=r"other\.onnx.*mean= and std="):
        features(name)
    assert_close(features(name, **STATISTICS), MEANS)
    configure(path, do_flip_channel_order=True)
    with pytest.raises(ValueError, match="folder of its own"):
        features(name, **STATISTICS)
    other.unlink()
    configure(path, image_mean=0.5, image_std=0.5, size=32)
    with pytest.raises(ValueError, match="32x32"):
        features(name)
    assert_close(features(write_converted(other)), np.tanh(MEANS))


def test_tokens_that_form_no_grid_are_not_read_as_channels(path):
    graph = network(["queries"], channels=16)  # which is also the count of 4x4 regions
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(28) % 3, "kept"))
    graph.graph.node.append(
        onnx.helper.make_node("Gather", ["tokens", "kept"], ["queries"], axis=1)
    )
    onnx.save(graph, write(path, configured=True))
    with pytest.raises(ValueError, match="Cannot tell where the channels"):
        features(path)


@pytest.mark.parametrize(
    ("made", "settings", "cause"),
    [
        ({}, {"size": 32}, "only images of 16x16"),
        ({}, {"precision": "int8"}, r"int8.*net\.onnx"),
        ({}, {"weights": "."}, "built-in"),
        ({}, {"mean": 0.5}, "both mean= and std="),
        ({}, {"mean": 0.5, "std": 0}, "positive"),
        ({}, {"mean": (124, 116, 104), "std": 0.017}, "mixes pixels"),
        ({}, {"mean": MEAN, "std": 58}, "mixes pixels"),
        ({}, {"mean": (103.939, 116.779, 123.68), "std": 1}, "BGR"),
        ({}, {"output": "other"}, "output"),
        ({}, {"pooling": "statistics"}, "only a vector"),
        ({"dtype": "uint8"}, STATISTICS, "uint8"),
        ({"shape": ("N", 5, 16, 16)}, {}, "1 or 3 channels"),
        ({"dtype": "int64"}, {}, "floats or uint8"),
    ],
)
def test_what_a_file_cannot_do_is_refused_before_any_image_is_read(path, made, settings, cause):
    with pytest.raises(ValueError, match=cause):
        features(write(path, configured=True, **made), ["missing.png"], **settings)


def test_other_refusals(path):
    with pytest.raises(FileNotFoundError, match=r"net\.onnx"):
        sv.make_recipe(f"bovw+{path}")
    with pytest.raises(ValueError, match="owner/name cannot be fine-tuned"):
        sv.FineTunedClassifier("owner/name").fit(X, y)
    with pytest.raises(FileNotFoundError, match="no folder"):
        features(path.parent / "model")
    for published in "resnet18", "owner/name":
        with pytest.raises(ValueError, match="for an ONNX file"):
            features(published, **STATISTICS)
    name = write(path, configured=True, external=True)
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        with pytest.raises(RuntimeError, match="onnxruntime-gpu"):
            features(name, device="cuda")
    (path.parent / "weights").unlink()
    with pytest.raises(FileNotFoundError, match="'weights'"):
        features(name)
    path.write_text("version https://git-lfs")
    with pytest.raises(ValueError, match="not an ONNX file"):
        features(name)


def test_a_result_depends_on_neither_the_batch_nor_the_threads(path):
    name, many = write(path, "map", configured=True), np.concatenate([X, X])
    alone = np.vstack([features(name, image[None], n_jobs=1) for image in X[:3]])
    np.testing.assert_array_equal(features(name, many, n_jobs=2)[:3], alone)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_the_graph_travels_to_workers(path, backend):
    model = sv.PretrainedFeatures(write(path, configured=True), n_jobs=2).fit(X)
    shutil.rmtree(path.parent)
    with ExitStack() as stack:
        if backend == "dask":
            client = pytest.importorskip("distributed").Client
            stack.enter_context(client(processes=False, n_workers=1, dashboard_address=None))
        stack.enter_context(joblib.parallel_config(backend=backend))
        assert_close(model.transform(X), MEANS)


def test_a_bare_mean_is_given_to_the_onnx_file_alone(path, folder, short_resnet, capsys):
    write(path)
    flags = ["--set", "mean=0.5", "--set", "std=0.2", "--set", "pretrained:size=32", "--cv", "2"]
    flags += ["--set", "alpha=0.1", "--jobs", "1", "--duplicates", "ignore"]
    assert main(["compare", str(folder), "--models", f"pretrained,{path}", *flags]) == 0
    out = capsys.readouterr().out
    assert len(re.findall(r"^\S+ +\d+\.\d% .* pretrained ", out, re.MULTILINE)) == 2


@pytest.mark.slow
def test_the_commands_take_a_file_as_a_recipe(path, folder, tmp_path, monkeypatch, capsys):
    write(path, "map", "vector")
    monkeypatch.chdir(path.parent)
    flags = ["--set", "mean=0.4,0.5,0.6", "--set", "std=0.2", "--set", "alpha=0.1", "--jobs", "1"]
    flags += ["--duplicates", "ignore", "--no-cache"]
    models = ["--models", "net.onnx,pixels-svm+net.onnx", "--set", "output=map", "--cv", "2"]
    assert main(["compare", str(folder), *models, *flags]) == 0
    assert "failed" not in capsys.readouterr().out
    search = ["--model", str(path), "--grid", "output=map,vector", "-o", str(tmp_path / "m.skv")]
    assert main(["train", str(folder), *search, *flags]) == 0
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        assert main(["train", str(folder), *search, *flags, "--device", "cuda"]) != 0
        assert "onnxruntime-gpu" in capsys.readouterr().err
    path.unlink()
    assert main(["evaluate", str(tmp_path / "m.skv"), str(folder)]) == 0
    assert main(["export", str(tmp_path / "m.skv"), "-o", str(tmp_path / "m.onnx")]) == 0
    assert sv.load(tmp_path / "m.skv")["features"].model == ".../net.onnx"


@pytest.mark.parametrize("changed", ["net.onnx", "weights", "config.json"])
def test_the_cache_follows_the_content_of_each_file(path, tmp_path, changed):
    external = changed == "weights"
    name = write(path, configured=True, external=external)
    other = Path(write(tmp_path / "other/net.onnx", external=external, seed=1)).parent
    (other / "config.json").write_text(json.dumps({"input_size": [3, 16, 16], "mean": 0, "std": 9}))
    model = make_pipeline(sv.PretrainedFeatures(name), sv.LinearClassifier(alpha=0.01))

    def loss(memory):
        settings = {"cv": 2, "scoring": "neg_log_loss", "n_jobs": 1, "duplicates": "ignore"}
        found = sv.compare({"net": model}, X, y, memory=memory, **settings)
        return found["net"].scores["neg_log_loss"]

    before = loss(tmp_path / "cache")
    shutil.copy(other / changed, path.parent / changed)
    assert before != loss(tmp_path / "cache") == loss(None)


@pytest.mark.slow
def test_workers_read_a_relative_path_from_the_present_folder(tmp_path, monkeypatch):
    model = make_pipeline(sv.PretrainedFeatures("net.onnx"), sv.LinearClassifier(alpha=0.01))

    def loss(seed, n_jobs):
        write(tmp_path / f"{seed}/net.onnx", configured=True, seed=seed)
        monkeypatch.chdir(tmp_path / str(seed))
        settings = {"cv": 4, "scoring": "neg_log_loss", "n_jobs": n_jobs, "duplicates": "ignore"}
        return sv.compare({"net": model}, X, y, **settings)["net"].scores["neg_log_loss"]

    assert loss(0, n_jobs=2) != loss(1, n_jobs=2) == loss(1, n_jobs=1)


@pytest.mark.slow
def test_the_automatic_choice_names_a_network_without_its_folder(path):
    name = write(path.parent / "a+b/net.onnx", configured=True)
    model = sv.AutoClassifier(recipes=[name], n_jobs=1).fit(X, y)
    assert list(model.comparison_) == [model.recipe_] == ["net.onnx"]
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        with pytest.raises(RuntimeError, match="onnxruntime-gpu"):
            model.set_params(device="cuda").fit(X, y)


def outside(location):
    tensor = onnx.TensorProto(name="stolen", dims=[4], data_type=1, data_location=1)
    tensor.external_data.add(key="location", value=location)
    return tensor


@pytest.mark.parametrize("place", ["weights", "constant", "subgraph", "function", "sparse", "node"])
def test_a_stored_graph_can_name_no_file(path, tmp_path, monkeypatch, place):
    model = sv.PretrainedFeatures(write(path, configured=True)).fit(X)
    graph, tensor, make = network(), outside("notes.bin"), onnx.helper
    constant = make.make_node("Constant", [], ["stolen"], value=tensor)
    if place == "weights":
        graph.graph.initializer.append(tensor)
    elif place == "sparse":
        graph.graph.sparse_initializer.add(values=tensor)
    elif place == "function":
        graph.functions.add(name="unused", node=[constant])
    elif place == "node":
        graph.graph.node.add(op_type="EPContext", domain="com.microsoft")
    else:
        branch = make.make_node("If", [], [], then_branch=make.make_graph([constant], "", [], []))
        graph.graph.node.append(branch if place == "subgraph" else constant)
    model.graph_["content"] = graph.SerializeToString()
    monkeypatch.chdir(tmp_path)
    Path("notes.bin").write_bytes(bytes(16))
    sv.save(model, "crafted.skv")
    for use in (
        lambda: sv.load("crafted.skv"),
        lambda: pickle.loads(pickle.dumps(model)).transform(X),
        lambda: sv.export_onnx(model, "out.onnx"),
    ):
        with pytest.raises(ValueError, match="external file"):
            use()


def test_a_files_weights_must_lie_in_its_folder(path, tmp_path):
    graph = network()
    graph.graph.initializer.append(outside("../notes.bin"))
    (tmp_path / "notes.bin").write_bytes(bytes(16))
    Path(write(path, configured=True)).write_bytes(graph.SerializeToString())
    with pytest.raises(ValueError, match="outside its folder"):
        features(path)


@pytest.mark.parametrize(
    "kind", ["path", "join", "search", pytest.param("auto", marks=pytest.mark.slow)]
)
def test_a_model_file_holds_the_network_and_none_of_its_folders(path, tmp_path, kind):
    first = write(path, configured=True, external=True)
    second = write(path.parent / "a__b/net.onnx", configured=True, seed=1)
    plain = make_pipeline(sv.PretrainedFeatures(path), sv.LinearClassifier())
    model = {
        "path": plain,
        "join": sv.make_recipe(f"{first}+{second}").set_params(classifier__alpha=0.1),
        "search": GridSearchCV(plain, {"pretrainedfeatures__model": [path, second]}, cv=2),
        "auto": sv.AutoClassifier(recipes=[first, second], n_jobs=1),
    }[kind].fit(X, y)
    sv.save(model, tmp_path / "model.skv")
    shutil.rmtree(path.parent)
    with zipfile.ZipFile(tmp_path / "model.skv") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"private" not in content
    assert b"/home/ada" not in content
    loaded = sv.load(tmp_path / "model.skv")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert (exported(loaded, tmp_path)[1] == model.predict(X)).all()


@pytest.mark.parametrize("folder", ["c++", "a,b", "a + b,c"])
def test_a_path_may_hold_the_signs_that_separate_recipes(tmp_path, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / f"private/{folder}/private/net.onnx", configured=True)
    name = f"~/private/{folder}/private/net.onnx"
    assert split_names(f"bovw, {name},polar+{name}", ",") == ["bovw", name, f"polar+{name}"]
    model = sv.make_recipe(f"{name}+pixels-svm").set_params(classifier__alpha=0.1).fit(X, y)
    sv.save(model, tmp_path / "model.skv")
    assert b"private" not in zipfile.ZipFile(tmp_path / "model.skv").read("schema.json")


def test_a_join_stays_one_beside_a_file_of_its_name(path, monkeypatch):
    write(path), write(path.with_name("bovw+net.onnx"))
    monkeypatch.chdir(path.parent)
    assert list(sv.make_recipe("bovw+net.onnx")[0].named_transformers) == ["bovw", "net.onnx"]
    assert sv.make_recipe("./bovw+net.onnx")[0].model == "./bovw+net.onnx"


def test_networks_of_different_opsets_are_exported_together_and_once(path, tmp_path):
    names = [
        write(path.parent / f"{opset}/net.onnx", "map", configured=True, opset=opset, channels=400)
        for opset in (11, 20)
    ]
    model = make_union(*map(sv.PretrainedFeatures, names)).fit(X)
    assert_close(exported(model, tmp_path)[0], np.tile(patches(X, 400).mean(axis=(1, 2)), 2))
    assert (tmp_path / "out.onnx").stat().st_size < 2.9 * Path(names[0]).stat().st_size


def test_functions_inner_graphs_and_half_precision_are_exported(path, tmp_path):
    graph = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17, "own": 1]>
        tiny (float16[1, 3, 16, 16] images) => (float16[1, 3] label) <bool yes = {1}> {
            doubled = own.twice(images)
            pooled = If(yes) <
                then_branch = a () => (float16[1, 3, 1, 1] m) { m = GlobalAveragePool(doubled) },
                else_branch = b () => (float16[1, 3, 1, 1] n) { n = GlobalMaxPool(doubled) }>
            label = Flatten(pooled)
        }
        <domain: "own", opset_import: ["": 17]>
        twice (x) => (y) { y = Add(x, x) }
    """)
    onnx.save(graph, write(path))
    model = sv.PretrainedFeatures(path, mean=0, std=1).fit(X)
    for found in model.transform(X), exported(model, tmp_path)[0]:
        assert_close(found, 2 * X.mean(axis=(1, 2)) / 255, atol=0.002)


def test_a_network_in_training_mode_is_refused(path):
    graph = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        tiny (float[1, 3, 16, 16] x) => (float[1, 768] y) <float half = {0.5}, bool yes = {1}> {
            dropped = Dropout(x, half, yes)
            y = Flatten(dropped)
        }
    """)
    onnx.save(graph, write(path))
    with pytest.raises(ValueError, match="evaluation mode"):
        features(path, mean=0, std=1)


@pytest.mark.slow
@pytest.mark.parametrize("output", ["map", "class_first"])
def test_regions_are_explained_and_exported(path, tmp_path, output):
    name = write(path, output, configured=True, shape=(1, 3, 16, 16))
    linear = sv.make_recipe(name).set_params(classifier__alpha=0.01).fit(X, y)
    maps = np.array(sv.explain(linear, X, label=1))
    assert maps.shape == (20, 4, 4)
    assert_close(2 * maps.mean(axis=(1, 2)), linear.decision_function(X), atol=0.01)
    descriptor = sv.PretrainedDescriptor(name, tiles=(1, 2))
    regions = sv.RegionClassifier(descriptor, alpha=0.01, statistics=True, random_state=0).fit(X, y)
    assert_close(exported(regions, tmp_path)[2], sv.explain(regions, X), atol=0.01)
    words = sv.FisherVector(descriptor, 2, pca_dims=3, random_state=0).fit(X)
    assert_close(exported(words, tmp_path)[0], words.transform(X), atol=0.01)


def test_a_converted_file_says_all_about_itself(tmp_path, capsys):
    name = write_converted(tmp_path / "converted.onnx")
    model = make_pipeline(sv.PretrainedFeatures(name), sv.LinearClassifier()).fit(X, y)
    assert_close(model[0].transform(X), np.tanh(MEANS))
    # Its features are no mean of its regions, so the map is found by occlusion.
    assert sv.explain(model, X[:1])[0].shape == (8, 8)
    model.set_params(pretrainedfeatures__pooling="statistics").fit(X, y)
    raw = model[0].transform(X) * model[0].scale_ + model[0].mean_
    assert_close(raw[:, 48:54], 3 * MEANS)
    assert (exported(model, tmp_path)[1] == model.predict(X)).all()
    sv.save(model, tmp_path / "model.skv")
    assert main(["describe", str(tmp_path / "model.skv")]) == 0
    assert "owner/name, revision abc123" in capsys.readouterr().out


def test_a_file_over_the_limit_is_refused_before_it_is_read(tmp_path):
    with (path := tmp_path / "large.onnx").open("wb") as file:
        file.truncate(2_050_000_000)  # a sparse file
    with pytest.raises(ValueError, match=r"takes 2\.05 GB, and the limit for ONNX is 2 GB"):
        sv.PretrainedFeatures(model=str(path)).fit(np.zeros((2, 8, 8, 3), np.uint8))
