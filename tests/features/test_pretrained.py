import json
import shutil

import huggingface_hub
import numpy as np
import pytest
from PIL import Image

from skvision import PretrainedFeatures
from skvision.backbones import BACKBONES


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
@pytest.mark.slow
def test_logits_match_pytorch_with_the_published_weights(name, photo):
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file

    from tests.torch_resnet import ResNet

    ours, theirs = PretrainedFeatures(name, resize_mode="crop").fit([photo]), ResNet(name).eval()
    weights = huggingface_hub.try_to_load_from_cache(
        f"timm/{name}.a1_in1k", "model.safetensors", revision=BACKBONES[name].revision
    )
    theirs.load_state_dict(load_file(weights))
    cut = np.asarray(Image.fromarray(photo).resize((352, 235), Image.BICUBIC))[6:230, 64:288]
    x = torch.tensor((cut / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    with torch.no_grad():
        expected = theirs(x.permute(2, 0, 1)[None]).numpy()
    np.testing.assert_allclose(ours.predict_logits([photo]), expected, atol=1e-3)
    names, probabilities = ours.predict_top([photo])
    assert names[0].tolist() == ours.class_names_[np.argsort(-expected[0])[:5]].tolist()
    assert ours.class_names_[0].startswith("tench")
    assert (np.diff(probabilities) <= 0).all()


def test_any_image_from_a_folder_of_weights(resnet_folder, photo):
    X = [photo, photo[:20, :, 0], np.ones((1, 1))] * 3
    model = PretrainedFeatures(weights=resnet_folder).set_output(transform="pandas").fit(X)
    rows = model.transform(X)
    assert (rows.shape, rows.columns[3]) == ((9, 512), "resnet18_3")
    np.testing.assert_allclose(rows.iloc[8], rows.iloc[2], atol=1e-4)


def test_classes_without_names_are_noted_only_where_they_show(resnet_folder, photo, notes):
    model = PretrainedFeatures(weights=resnet_folder).fit([photo])
    assert not notes()
    assert model.predict_top([photo])[0][0, 0].isdigit()
    assert "by number" in notes()


def test_edited_weights_are_read_again(resnet_folder, tmp_path, photo):
    folder = shutil.copytree(resnet_folder, tmp_path / "weights")
    before = PretrainedFeatures(weights=folder).fit_transform([photo])
    config = folder / "config.json"
    config.write_text(config.read_text().replace("0.25", "0.75"))
    assert not np.allclose(PretrainedFeatures(weights=folder).fit_transform([photo]), before)


def test_missing_and_wrong_weights_say_what_to_do(resnet_folder, tmp_path, monkeypatch, photo):
    def offline(*arguments, **named):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *arguments, **named: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url, timeout: None)
    with pytest.raises(OSError, match="weights="):
        PretrainedFeatures().fit([photo])
    with pytest.raises(FileNotFoundError, match="config.json"):
        PretrainedFeatures(weights=tmp_path).fit([photo])
    with pytest.raises(ValueError, match="holds resnet18"):
        PretrainedFeatures("resnet50", weights=resnet_folder).fit([photo])
    shutil.copy(resnet_folder / "config.json", tmp_path)
    (tmp_path / "model.safetensors").write_text(json.dumps({}))
    with pytest.raises(ValueError, match="damaged"):
        PretrainedFeatures(weights=tmp_path).fit([photo])
