"""A spatial pyramid.

Two images have the same textures in different places. Their histograms are similar overall, but
differ in each quarter.
"""

import matplotlib.pyplot as plt
import numpy as np

from skvision import BagOfVisualWords, DenseSIFT

y, x = np.indices((96, 96))
upright, level, slanted = (np.sin(wave) / 2 + 0.5 for wave in (0.6 * x, 0.6 * y, 0.4 * (x + y)))
pictures = [
    np.block([[upright, upright], [level, slanted]]),
    np.block([[slanted, level], [upright, upright]]),
]
sift = DenseSIFT(step=3, bin_sizes=5)
words = BagOfVisualWords(sift, n_words=4, pyramid_levels=1, norm="l1", random_state=0)
histograms = words.fit_transform(pictures).reshape(2, 5, 4)  # pictures, cells, words

cells = ["whole image", "top left", "top right", "bottom left", "bottom right"]
_, axes = plt.subplots(2, 6, figsize=(9, 3.6), width_ratios=(1.5, *[1] * 5), layout="constrained")
for (first, *others), picture, rows in zip(axes, pictures, histograms, strict=True):
    first.imshow(picture, cmap="gray")
    first.set_axis_off()
    for ax, name, shares in zip(others, cells, rows, strict=True):
        ax.bar(list("ABCD"), shares, color=["C0", "C1", "C2", "C3"])
        ax.set(title=name, ylim=(0, 1.05 * histograms.max()), yticks=[], xlabel="word")
plt.show()
