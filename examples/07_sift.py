"""One SIFT descriptor.

Gradients are summed by direction in 4x4 cells. A long ray means that brightness rises steeply in
its direction. Dimming the image does not change the rays.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_sample_image

from skvision import DenseSIFT

CELL = 12  # pixels
photo = load_sample_image("china.jpg").mean(axis=2)[40:240, 60:260] / 255
photo = gaussian_filter(photo, 1)
sift = DenseSIFT(step=4, bin_sizes=CELL, root=False).fit([photo])
centres = sift.describe(photo)[1] * photo.shape - 0.5
chosen = np.linalg.norm(centres - (58, 50), axis=1).argmin()
row, column = centres[chosen]

_, axes = plt.subplots(2, 2, figsize=(8, 8), layout="constrained")
whole, gradients, bright, dim = axes.ravel()
for ax in whole, gradients:
    ax.imshow(photo, cmap="gray", vmin=0, vmax=1)
corner = column - 2 * CELL, row - 2 * CELL
whole.add_patch(plt.Rectangle(corner, 4 * CELL, 4 * CELL, fill=False, color="red", linewidth=2))
whole.set(title="1. a region of a photo", xticks=[], yticks=[])

down, across = np.gradient(photo)
y, x = np.mgrid[:200:2, :200:2]
gradients.quiver(x, y, across[y, x], down[y, x], color="red", angles="xy", scale=1.5, width=0.004)
gradients.set_title("2. its gradients, from dark to bright")

directions = np.exp(2j * np.pi * np.arange(8) / 8)  # to the right, and then clockwise
lightings = {"3. its descriptor": photo, "4. the same, in less light": 0.3 * photo + 0.1}
for ax, (title, image) in zip((bright, dim), lightings.items(), strict=True):
    ax.imshow(image, cmap="gray", vmin=0, vmax=1)
    ax.set_title(title)
    descriptor = sift.describe(image)[0][chosen].reshape(4, 4, 8)
    for (i, j, direction), value in np.ndenumerate(descriptor):
        start = complex(column + CELL * (j - 1.5), row + CELL * (i - 1.5))
        end = start + 0.5 * CELL * value / descriptor.max() * directions[direction]
        ax.plot([start.real, end.real], [start.imag, end.imag], color="red", linewidth=2)
        ax.plot(start.real, start.imag, "o", color="yellow", markeredgecolor="black", zorder=3)

lines = CELL * np.arange(-2, 3)
for ax in gradients, bright, dim:
    ax.set(xticks=column + lines, yticks=row + lines, xticklabels=[], yticklabels=[])
    ax.set(xlim=column + lines[[0, -1]], ylim=row + lines[[-1, 0]])
    ax.grid(color="deepskyblue")
    ax.tick_params(length=0)
plt.show()
