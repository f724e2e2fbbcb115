"""Three kinds of gradient descent.

At the same learning rate, the full batch is slow, single samples are noisy, and mini-batches get
closest to the minimum.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from skvision import LinearClassifier

X, y = load_digits(return_X_y=True)
X, y = X[:500] / 16, y[:500]
settings = {"learning_rate": 0.5, "momentum": 0, "schedule": "constant", "random_state": 0}
_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for name, size in ("full batch", None), ("mini-batches of 32", 32), ("single samples", 1):
    model = LinearClassifier(alpha=0.01, solver="sgd", batch_size=size, max_iter=30, **settings)
    ax.plot(range(1, 31), model.fit(X, y).loss_curve_, label=name)
minimum = LinearClassifier(alpha=0.01).fit(X, y).loss_curve_[-1]
ax.axhline(minimum, color="gray", linestyle=":", label="the minimum, by L-BFGS")
ax.set(xlabel="epoch", ylabel="objective")
ax.legend()
plt.show()
