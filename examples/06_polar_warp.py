"""An image in polar coordinates.

Rotating the flower only shifts its unrolled image sideways, so each ring's Fourier magnitudes
stay the same.
"""

import matplotlib.pyplot as plt
from matplotlib.colors import LogNorm
from scipy.ndimage import rotate
from sklearn.datasets import load_sample_image

from skvision import PolarWarp

flower = load_sample_image("flower.jpg")[35:425:2, 115:505:2]
images = {"as it is": flower, "turned by 60°": rotate(flower, -60, reshape=False, order=1)}
unrolled = PolarWarp(48, 192).fit_transform(list(images.values()))
invariant = PolarWarp(48, 192, invariant=True, color="gray").fit_transform(list(images.values()))

_, axes = plt.subplots(2, 3, figsize=(9, 5), width_ratios=(1, 1.7, 1.1), layout="constrained")
for (left, middle, right), name, polar, row in zip(axes, images, unrolled, invariant, strict=True):
    left.imshow(images[name])
    left.set(title=name, xticks=[], yticks=[])
    middle.imshow(polar.clip(0, 1), extent=(0, 360, 48, 0), aspect="auto")
    middle.set(title="unrolled", xlabel="angle in degrees", ylabel="ring", xticks=range(0, 361, 60))
    right.imshow(row.reshape(48, -1)[:, :30], norm=LogNorm(1e-3, 1), aspect="auto")
    right.set(title="Fourier magnitudes", xlabel="cycles around the ring")
plt.show()
