"""Convolution, ReLU and pooling.

Each filter responds to one kind of edge: red is positive and blue negative. ReLU keeps the
positive responses, and max pooling keeps the strongest in each window.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

from skvision import nn

photo = load_sample_image("china.jpg")[30:318, 70:358].reshape(72, 4, 72, 4, 3).mean((1, 3, 4))
edge = np.array([[1.0, 0, -1], [2, 0, -2], [1, 0, -1]])
filters = np.stack([edge, edge.T], axis=-1)
params = {"weight": filters[:, :, None], "bias": np.zeros(2)}

x = photo[:, :, None, None] / 255  # a layer takes (height, width, images, channels)
convolved, _ = nn.Conv2D(2, 3).forward(x, params, {}, nn.Context())
rectified, _ = nn.ReLU().forward(convolved.copy(), {}, {}, nn.Context())
pooled, _ = nn.MaxPool(2).forward(rectified, {}, {}, nn.Context())

stages = {"convolution": convolved, "ReLU": rectified, "max pooling": pooled}
_, axes = plt.subplots(2, 5, figsize=(9, 4), width_ratios=(1, 0.6, 1, 1, 1), layout="constrained")
for channel, (first, second, *others) in enumerate(axes):
    first.imshow(photo, cmap="gray")
    first.set_title("input, 72x72", size=10)
    second.imshow(filters[..., channel], cmap="RdBu_r", vmin=-4, vmax=4)
    second.set_title("filter", size=10)
    for (row, column), weight in np.ndenumerate(filters[..., channel]):
        second.text(column, row, f"{weight:.0f}", ha="center", va="center")
    for ax, (name, output) in zip(others, stages.items(), strict=True):
        ax.imshow(output[:, :, 0, channel], cmap="RdBu_r", vmin=-2, vmax=2)
        ax.set_title(f"{name}, {len(output)}x{len(output)}", size=10)
plt.setp(axes, xticks=[], yticks=[])
plt.show()
