"""Receptive fields and costs.

Pooling enlarges the receptive field. Most weights are in the late layers, but the computation is
spread over all of them.
"""

import matplotlib.pyplot as plt

from skvision import nn

layers = []
for filters in (32, 64, 128):
    layers += [
        nn.Conv2D(filters, 3, padding="same"),
        nn.Conv2D(filters, 3, padding="same"),
        nn.MaxPool(2),
    ]
rows = nn.summary(layers, (32, 32, 3)).layers
panels = {
    "receptive field, pixels": [row.receptive_field[0] for row in rows],
    "thousands of parameters": [row.parameters / 1e3 for row in rows],
    "millions of MACs": [row.macs / 1e6 for row in rows],
}
_, axes = plt.subplots(1, 3, figsize=(9, 3.4), sharey=True, layout="constrained")
for ax, (title, values) in zip(axes, panels.items(), strict=True):
    ax.barh([row.name for row in rows], values)
    ax.set_xlabel(title)
axes[0].invert_yaxis()
plt.show()
