"""A grid search.

With `memory=`, each codebook and encoding is computed once for all values of alpha.
"""

from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

from skvision import make_recipe, plotting

digits = load_digits()
grid = {"classifier__alpha": [1e-4, 1e-3, 1e-2, 1e-1], "features__n_words": [4, 16, 64]}
with TemporaryDirectory() as cache:
    model = make_recipe("bovw").set_params(features__memory=cache)
    search = GridSearchCV(model, grid, cv=3).fit(digits.images[:300], digits.target[:300])
plotting.plot_grid_search(search)
plt.show()
