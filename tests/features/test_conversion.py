"""timm's and transformers' models against their conversions. `make test-convert` runs these."""

import json
import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import constants
from PIL import Image

from skvision.backbones._conversion import converted
from skvision.backbones._originals import UnsuitableError
from skvision.backbones._preprocessing import prepare
from skvision.backbones._tracing import convert

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

TINY = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}
TINY |= {"num_hidden_layers": 4, "image_size": 32, "patch_size": 8}


@pytest.fixture(autouse=True)
def kept(monkeypatch, tmp_path_factory):
    assets = tmp_path_factory.mktemp("assets")
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(assets))
    torch.manual_seed(0)
    with torch.no_grad():
        yield assets / "skvision"


@pytest.fixture
def square(photo):
    return Image.fromarray(photo[:400, :400])


def run(graph, picture):
    """A graph's description, and its outputs for a picture that is prepared as that says."""
    session = onnxruntime.InferenceSession(graph)
    description = json.loads(session.get_modelmeta().custom_metadata_map["skvision"])
    pixels = prepare(np.asarray(picture) / 255, description).transpose(2, 0, 1)[None]
    return description, session.run(None, {"pixels": pixels})


def assert_close(found, wanted):
    assert found.shape == wanted.shape
    assert np.linalg.norm(found - wanted.numpy()) < 1e-3 * np.linalg.norm(wanted)


def saved(folder, model, processor="ViTImageProcessor", **settings):
    """Write a transformers model, and return a function from a picture to its own pixels."""
    model.eval().save_pretrained(folder)
    settings = {"image_processor_type": processor, "size": 32, **settings}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    own = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    return lambda picture: own(picture, return_tensors="pt")["pixel_values"]


def saved_timm(folder, architecture, channels=3, **arguments):
    from safetensors.torch import save_file

    model = timm.create_model(architecture, num_classes=3, in_chans=channels, **arguments).eval()
    save_file(model.state_dict(), folder / "model.safetensors")
    published = {"input_size": [channels, 64, 64], "mean": [0.4] * channels, "crop_pct": 1.0}
    published |= {"std": [0.3] * channels, "fixed_input_size": "img_size" in arguments}
    config = {"architecture": architecture, "num_classes": 3, "pretrained_cfg": published}
    (folder / "config.json").write_text(json.dumps(config | {"model_args": arguments}))
    return model


def test_a_timm_model_by_name_is_converted_once_and_then_needs_nothing(
    square, notes, kept, monkeypatch
):
    name = "timm/mobilenetv3_small_100.lamb_in1k"
    before = dict(os.environ), random.getstate(), torch.get_rng_state().tolist()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(converted, [name, name])
    assert before == (dict(os.environ), random.getstate(), torch.get_rng_state().tolist())
    assert first == second
    assert notes().count("was converted") == 1
    assert {file.suffix for file in kept.iterdir()} <= {".onnx", ".lock"}
    assert os.fsencode(sys.prefix) not in first.read_bytes()

    description, (features, *stages) = run(first, square)
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(square)[None]
    assert_close(features, model(pixels))
    assert_close(stages[-1], model.forward_features(pixels))
    assert [stage.shape[2:] for stage in stages] == [(28, 28), (14, 14), (7, 7)]
    assert (description["source"], len(description["revision"])) == (name, 40)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(kept / "empty"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert converted(name) == first


def test_a_transformers_folder_is_known_by_its_content_and_its_code_is_not_run(
    tmp_path, square, kept
):
    classifier = transformers.ViTForImageClassification(transformers.ViTConfig(**TINY))
    prepared = saved(tmp_path, classifier, image_mean=[0.1, 0.2, 0.3])
    config = json.loads((tmp_path / "config.json").read_text())
    config["auto_map"] = {"AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit('This must not run.')")

    path = converted(tmp_path)
    description, (features, *stages) = run(path, square)
    # This checkpoint has no pooler, and transformers would draw one at random.
    output = classifier.vit(prepared(square), output_hidden_states=True)
    assert_close(features, output.last_hidden_state[:, 0])
    wanted = [*output.hidden_states[2:4], output.last_hidden_state]
    for pair in zip(stages, wanted, strict=True):
        assert_close(*pair)
    assert (description["grid"], description["has_class_token"]) == ([4, 4], True)
    assert description["source"] is None
    assert os.fsencode(tmp_path) not in path.read_bytes()

    folder = tmp_path.rename(tmp_path.with_name("moved #2"))
    assert converted(folder) == path
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 5}))
    with pytest.raises(ValueError, match="moved #2.*lacks some of the weights"):
        converted(folder)
    assert list(kept.glob("*.onnx")) == [path]


def test_an_image_and_text_model_gives_its_image_features(tmp_path, square):
    text = {**TINY, "vocab_size": 8, "num_hidden_layers": 1}
    model = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=text, vision_config=TINY)
    )
    prepared = saved(tmp_path, model, "SiglipImageProcessor", size={"height": 32, "width": 32})
    description, (features, *_, last) = run(convert("transformers", tmp_path, None, {}), square)
    output = model.vision_model(prepared(square))
    assert_close(features, output.pooler_output)
    assert_close(last, output.last_hidden_state.reshape(1, 4, 4, 16).permute(0, 3, 1, 2))
    assert not description["has_class_token"]


def test_registers_are_removed_at_another_size(tmp_path, square):
    config = transformers.Dinov2WithRegistersConfig(**TINY)
    model = transformers.Dinov2WithRegistersModel(config)
    prepared = saved(tmp_path, model, size={"height": 24, "width": 48})
    description, (features, *_, last) = run(convert("transformers", tmp_path, (24, 48), {}), square)
    output = model(prepared(square))
    assert_close(features, output.pooler_output)
    assert_close(last, output.last_hidden_state[:, [0, *range(5, 23)]])
    assert description["grid"] == [3, 6]
    with pytest.raises(UnsuitableError, match="multiple of 8"):
        convert("transformers", tmp_path, (30, 30), {})


def test_a_crop_swapped_colours_and_unscaled_pixels_are_followed(tmp_path, square):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1])
    model = transformers.ResNetModel(config)
    settings = {"size": 40, "crop_size": 32, "do_rescale": False}
    prepared = saved(tmp_path, model, "MobileViTImageProcessor", **settings)
    description, (features, *stages) = run(convert("transformers", tmp_path, None, {}), square)
    assert_close(features, model(prepared(square).float()).pooler_output.flatten(1))
    assert (description["crop_pct"], len(stages)) == (0.8, 2)


@pytest.mark.parametrize(
    ("architecture", "arguments", "last"),
    [
        ("vit_tiny_patch16_224", {"depth": 2, "reg_tokens": 2, "img_size": 64}, (17, 192)),
        (
            "swin_tiny_patch4_window7_224",
            {"embed_dim": 6, "depths": [1, 1], "num_heads": [1, 1], "img_size": 64},
            (12, 8, 8),
        ),
        ("test_resnet", {"channels": 1}, (96, 2, 2)),
    ],
)
def test_timm_s_layouts(tmp_path, square, architecture, arguments, last):
    model = saved_timm(tmp_path, architecture, **arguments)
    picture = square.resize((64, 64)).convert("L" if "channels" in arguments else "RGB")
    _, (features, *stages) = run(convert("timm", tmp_path, None, {}), picture.convert("RGB"))
    pixels = torch.tensor((np.atleast_3d(picture) / 255 - 0.4) / 0.3).float().permute(2, 0, 1)
    model.reset_classifier(0)
    assert_close(features, model(pixels[None]))
    assert stages[-1].shape[1:] == last


def test_missing_weights_and_other_channels_are_refused(tmp_path):
    saved_timm(tmp_path, "test_resnet", channels=4)
    with pytest.raises(UnsuitableError, match="4 channels"):
        convert("timm", tmp_path, None, {})
    saved_timm(tmp_path, "vit_tiny_patch16_224", depth=1, img_size=64)
    config = tmp_path / "config.json"
    config.write_text(config.read_text().replace('"depth": 1', '"depth": 2'))
    with pytest.raises(RuntimeError, match="Missing key"):
        convert("timm", tmp_path, None, {})


def test_a_model_of_text_is_refused(tmp_path):
    saved(tmp_path, transformers.BertModel(transformers.BertConfig(**TINY, vocab_size=8)))
    with pytest.raises(UnsuitableError, match="not an image encoder.*BertModel"):
        convert("transformers", tmp_path, None, {})


def test_a_graph_that_is_right_only_for_the_traced_pixels_is_refused(tmp_path, monkeypatch):
    saved_timm(tmp_path, "test_resnet")

    def head(self, x, pre_logits):
        return torch.tensor(x.mean((2, 3)).tolist()).mean(0) + 0 * x.mean((2, 3))

    monkeypatch.setattr(timm.models.ResNet, "forward_head", head)
    with pytest.raises(UnsuitableError, match="differ from the original"):
        convert("timm", tmp_path, None, {})
