"""What three encoders keep.

Grey points are two-dimensional training descriptors. Coloured points come from one image, which
has equally many near each word.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.patches import Ellipse

from skvision import VLAD, BagOfVisualWords, FisherVector

rng = np.random.default_rng(0)
centres = np.array([[-3.0, -2.0], [3.0, -2.0], [0.0, 3.0]])
training = [rng.normal(centres, 0.8, (30, 3, 2)).reshape(-1, 2) for _ in range(20)]
# The image's first cluster is as usual, the second is shifted, and the third is wide and flat.
shifts, deviations = [[0, 0], [0.9, 0.9], [0, 0]], [[0.8, 0.8], [0.8, 0.8], [1.4, 0.25]]
image = rng.normal(centres + shifts, deviations, (60, 3, 2)).reshape(-1, 2)

settings = {"n_words": 3, "norm": None, "random_state": 0}
words, vlad, fisher = (
    kind("precomputed", **settings).fit(training) for kind in (BagOfVisualWords, VLAD, FisherVector)
)
counts = words.transform([image])[0]
residuals = vlad.transform([image]).reshape(3, 2)
mean_part, deviation_part = fisher.transform([image]).reshape(2, 3, 2)

_, axes = plt.subplots(1, 3, figsize=(9, 3.4), layout="constrained")
titles = "words: how many", "VLAD: in which direction", "Fisher: also how spread out"
for ax, title in zip(axes, titles, strict=True):
    ax.scatter(*np.vstack(training).T, s=4, color="0.85")
    ax.scatter(*image.T, s=6, color="C1")
    ax.set(title=title, xticks=[], yticks=[], aspect="equal", xlim=(-6.5, 6.5), ylim=(-6, 7))
for word, count in zip(words.codebook_, counts, strict=True):
    axes[0].text(*word, f"{count:.0f}", ha="center", va="center", backgroundcolor="white")
arrows = {"angles": "xy", "scale_units": "xy", "width": 0.012}
axes[1].quiver(*vlad.codebook_.T, *residuals.T, scale=30, **arrows)
axes[1].scatter(*vlad.codebook_.T, s=16, color="black")
axes[2].quiver(*fisher.codebook_.T, *mean_part.T, scale=0.35, **arrows)
axes[2].scatter(*fisher.codebook_.T, s=16, color="black")
for mean, variance, pull in zip(fisher.codebook_, fisher.variances_, deviation_part, strict=True):
    size = 4 * np.sqrt(variance)
    axes[2].add_patch(Ellipse(mean, *size, fill=False, linestyle=":"))
    axes[2].add_patch(Ellipse(mean, *size * np.exp(0.8 * pull), fill=False, color="C0", lw=2))
plt.show()
