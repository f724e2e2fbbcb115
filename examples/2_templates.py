"""Class templates.

Each row of a linear classifier's weights is an image: ink on bright pixels speaks for the class.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline

from skvision import LinearClassifier, RawPixels, plotting

digits = load_digits()
model = make_pipeline(RawPixels(), LinearClassifier(alpha=0.1)).fit(digits.images, digits.target)
plotting.plot_templates(model)
plt.show()
