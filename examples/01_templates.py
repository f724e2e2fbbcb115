"""Class templates.

Each class's weights form an image, shown below its mean image. Ink on bright pixels raises the
class's score, and ink on dark pixels lowers it.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline

from skvision import LinearClassifier, RawPixels

digits = load_digits()
model = make_pipeline(RawPixels(), LinearClassifier(alpha=0.01)).fit(digits.images, digits.target)
templates = model[-1].coef_.reshape(10, 8, 8)  # plotting.plot_templates(model) draws these alone
reach = abs(templates).max()

_, axes = plt.subplots(2, 10, figsize=(9, 2.2), layout="constrained")
for digit, (above, below) in enumerate(axes.T):
    above.imshow(digits.images[digits.target == digit].mean(axis=0), cmap="gray")
    below.imshow(templates[digit], cmap="gray", vmin=-reach, vmax=reach)
    above.set_title(digit)
plt.setp(axes, xticks=[], yticks=[])
axes[0, 0].set_ylabel("mean")
axes[1, 0].set_ylabel("template")
plt.show()
