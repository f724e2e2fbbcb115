"""Rings made separable.

Two rings become linearly separable in polar coordinates.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_circles
from sklearn.inspection import DecisionBoundaryDisplay

from skvision import LinearClassifier, PolarCoordinates

X, y = make_circles(300, factor=0.5, noise=0.07, random_state=0)
views = {("x", "y"): X, ("radius", "angle"): PolarCoordinates().fit_transform(X)}
_, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, (names, points) in zip(axes, views.items(), strict=True):
    model = LinearClassifier().fit(points, y)
    DecisionBoundaryDisplay.from_estimator(
        model, points, response_method="predict", grid_resolution=400, eps=0.1, alpha=0.2, ax=ax
    )
    ax.scatter(*points.T, c=y, s=14, edgecolors="black", linewidths=0.3)
    ax.set(xlabel=names[0], ylabel=names[1], title=f"accuracy {model.score(points, y):.0%}")
plt.show()
