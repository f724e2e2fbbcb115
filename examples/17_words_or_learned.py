"""Visual words against learned features, as the data grows.

The same folds score each recipe at each size. On your images the curves will cross elsewhere.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from skvision import compare, plotting

digits = load_digits()
models = ["pixels-softmax", "bovw", "cnn"]
result = compare(models, digits.images, digits.target, cv=2, train_sizes=[20, 60, 200, 1.0])
plotting.plot_learning_curves(result)
plt.show()
