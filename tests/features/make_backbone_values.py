"""Record what `transformers` and PyTorch give: python -m tests.features.make_backbone_values.

It needs both. The tests that read the file need neither.
"""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

FILE = Path(__file__).with_name("backbone_values.npz")
CASES = [
    ("dinov2-small", (224, 224)),
    ("dinov2-small", (70, 112)),
    ("dinov2-base", (56, 56)),
    ("resnet18", (224, 224)),
]


def key(name, size):
    return f"{name} {size[0]}x{size[1]}"


def their_features(name, size):
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from transformers import AutoModel

    from skvision.backbones import BACKBONES
    from tests.torch_resnet import ResNet

    repository, revision = BACKBONES[name].repository, BACKBONES[name].revision
    photo = Image.fromarray(load_sample_image("china.jpg"))
    if name == "resnet18":
        pixels = np.asarray(photo.resize((352, 235), Image.BICUBIC))[6:230, 64:288]
    else:
        pixels = np.asarray(photo.resize(size[::-1], Image.BICUBIC))
    x = torch.tensor((pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    x = x.permute(2, 0, 1)[None]
    with torch.no_grad():
        if name == "resnet18":
            model = ResNet(name).eval()
            model.load_state_dict(
                load_file(hf_hub_download(repository, "model.safetensors", revision=revision))
            )
            model.fc = torch.nn.Identity()
            return model(x)[0].numpy()
        tokens = AutoModel.from_pretrained(repository, revision=revision)(x).last_hidden_state[0]
        return torch.cat([tokens[0], tokens[1:].mean(0)]).numpy()


if __name__ == "__main__":
    np.savez(FILE, **{key(*case): their_features(*case) for case in CASES})
