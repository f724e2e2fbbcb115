"""Attention in DINOv2.

These are the class token's attention weights in three heads of the last block. The first run
downloads about 90 MB.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import softmax
from sklearn.datasets import load_sample_images

from skvision import PretrainedFeatures, nn

photos = np.array(load_sample_images().images)[:, 17:409, 124:516]  # 28x28 patches of 14x14 pixels
dino = PretrainedFeatures("dinov2-small", size=392).fit(photos)

pixels = (photos / 255 - dino.preprocessing_["mean"]) / dino.preprocessing_["std"]
x = np.moveaxis(pixels, 0, 2).astype(np.float32)  # a layer takes (height, width, images, channels)
for name, layer in dino.layers_:
    if name == "attention11":  # the last block, which we work out by hand
        break
    x, _ = layer.forward(x, dino.params_[name], dino.state_[name], nn.Context())

params = dino.params_["attention11"]["main"]
tokens, _ = nn.LayerNorm().forward(x, params["norm"], {}, nn.Context())
projections = tokens @ params["heads"]["qkv"]["weight"] + params["heads"]["qkv"]["bias"]
# Each of the three is (images, heads, tokens, d), and token 0 is the class token.
queries, keys, values = projections.reshape(-1, 2, 3, 6, 64).transpose(2, 1, 3, 0, 4)
weights = softmax(queries[:, :, :1] @ keys.swapaxes(2, 3) / np.sqrt(64), axis=-1)
maps = weights[:, :, 0, 1:].reshape(2, 6, 28, 28)

_, axes = plt.subplots(2, 4, figsize=(9, 4.9), layout="constrained")
for (first, *others), photo, heads in zip(axes, photos, maps, strict=True):
    first.imshow(photo)
    for number, ax in enumerate(others):
        ax.imshow(heads[number], cmap="inferno", vmax=np.quantile(heads[number], 0.99))
        ax.set_title(f"head {number + 1}")
plt.setp(axes, xticks=[], yticks=[])
plt.show()
