"""Probabilities and decisions.

One part in twenty is cracked. The histograms show calibrated probabilities of new parts, and each
line is a decision threshold.
"""

import matplotlib.pyplot as plt
import numpy as np

from skvision import CalibratedClassifier, LinearClassifier

rng = np.random.default_rng(0)
cracked = np.arange(22_000) % 20 == 0
X = rng.normal(size=(len(cracked), 2)) + 1.4 * cracked[:, None]
model = CalibratedClassifier(LinearClassifier(), positive=True, recall=0.95, random_state=0)
chances = model.fit(X[:2000], cracked[:2000]).predict_proba(X[2000:])[:, 1]
truth = cracked[2000:]

figure, ax = plt.subplots(figsize=(8, 3.6), layout="constrained")
for name, rows in ("good", ~truth), ("cracked", truth):
    shares = np.full(rows.sum(), 1 / rows.sum())
    ax.hist(chances[rows], np.geomspace(1e-4, 1, 40), weights=shares, alpha=0.5, label=name)
rules = {"for 95% recall": model.threshold_, "class prior": 0.05, "one half": 0.5}
for (name, threshold), style in zip(rules.items(), ("-", "--", ":"), strict=True):
    called = chances >= threshold
    recall, false_positives = called[truth].mean(), called[~truth].mean()
    label = f"{name}: recall {recall:.0%}, false positives {false_positives:.0%}"
    ax.axvline(threshold, color="black", linestyle=style, label=label)
ax.set(xscale="log", xlabel="probability of a crack", ylabel="fraction of the class")
ax.legend(loc="upper left", fontsize="small", framealpha=1)
plt.show()
