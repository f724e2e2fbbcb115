"""Decision boundaries.

Images of three digits are reduced to two features. Each class's score rises along its arrow.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from skvision import LinearClassifier

X, y = load_digits(n_class=3, return_X_y=True)
points = PCA(2, whiten=True, random_state=0).fit_transform(X)
model = LinearClassifier(alpha=0.03).fit(points, y)

side = np.linspace(-2.8, 2.8, 400)
grid = np.dstack(np.meshgrid(side, side)).reshape(-1, 2)
colors = np.array([to_rgb(f"C{digit}") for digit in range(3)])
views = {
    "the class with the largest score": colors[model.predict(grid)],
    "the softmax's probabilities": model.predict_proba(grid) @ colors,
}
_, axes = plt.subplots(1, 2, figsize=(9, 4.8), layout="constrained")
for ax, (title, paint) in zip(axes, views.items(), strict=True):
    ax.imshow(paint.reshape(400, 400, 3), origin="lower", extent=(-2.8, 2.8) * 2, alpha=0.4)
    ax.scatter(*points.T, c=colors[y], s=10, edgecolors="black", linewidths=0.2)
    ax.set(title=title, xlabel="first feature", ylabel="second feature")
for digit, weights in enumerate(model.coef_):
    axes[0].arrow(0, 0, *weights, width=0.025, color="black", length_includes_head=True)
    axes[0].text(*weights * 1.2, digit, size=14, ha="center", va="center", backgroundcolor="white")
plt.show()
