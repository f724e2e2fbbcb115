"""Batch normalisation.

Three channels are standardised. On the right, a small network learns the digits with and without
batch normalisation, from three seeds each.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from skvision import CNNClassifier, nn

rng = np.random.default_rng(0)
batch = rng.normal([-3, 1, 4], [0.5, 2, 1], (2000, 3))  # samples and channels
layer = nn.BatchNorm()
normalised, _ = layer.forward(batch, *layer.init((3,), rng), nn.Context(training=True))

_, (before, after, curves) = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")
for ax, title, values in (before, "before", batch), (after, "after", normalised):
    ax.hist(values, np.linspace(-6, 8, 50), histtype="step", color=["C2", "C4", "C5"])
    ax.set(title=title, xlabel="a channel's values", yticks=[])

X, y = load_digits().images[:500], load_digits().target[:500]
settings = {"solver": "sgd", "learning_rate": 0.03, "schedule": "constant", "max_iter": 8}
for name, norm, color in ("without", [], "C0"), ("with", [nn.BatchNorm()], "C1"):
    layers = [nn.Conv2D(8, 3, padding="same"), *norm, nn.ReLU()] * 4
    for seed in range(3):
        model = CNNClassifier(layers, label_smoothing=0, random_state=seed, **settings).fit(X, y)
        curves.plot(range(1, 9), model.history_["loss"], color, label=None if seed else name)
curves.set(title="training", xlabel="epoch", ylabel="loss")
curves.legend()
plt.show()
