"""Visual words against learned features.

These learning curves use the same folds. On your images, they will cross elsewhere.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from skvision import compare, plotting

X, y = load_digits().images[:400], load_digits().target[:400]
models = ["pixels-softmax", "bovw", "cnn"]
result = compare(models, X, y, cv=2, train_sizes=[20, 60, 1.0])
plotting.plot_learning_curves(result)
plt.show()
