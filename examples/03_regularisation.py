"""Softmax against SVM.

Stronger regularisation lowers the softmax's confidence long before it lowers either accuracy.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from skvision import LinearClassifier

X, y = load_digits(return_X_y=True)
train, test = (X[::3] / 16, y[::3]), (X[1::3] / 16, y[1::3])
alphas = np.logspace(-4, 1, 11)
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for name, loss in ("SVM", "hinge"), ("softmax", "log_loss"):
    models = [LinearClassifier(loss, alpha).fit(*train) for alpha in alphas]
    left.semilogx(alphas, [model.score(*test) for model in models], ".-", label=name)
confidences = [model.predict_proba(test[0]).max(axis=1).mean() for model in models]
right.semilogx(alphas, confidences, ".-", color="C1")
left.set(xlabel="alpha", ylabel="test accuracy")
right.set(xlabel="alpha", ylabel="the softmax's mean confidence")
left.legend()
plt.show()
