"""A visual vocabulary.

The top shows the patches nearest to each word. The bottom shows a photo's words and histogram.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

from skvision import BagOfVisualWords, DenseSIFT, plotting

photo = load_sample_image("china.jpg")[30:330, 70:370].mean(axis=2) / 255
crops = [part for row in np.vsplit(photo, 6) for part in np.hsplit(row, 6)]
sift = DenseSIFT(step=5, bin_sizes=4, min_contrast=0.1)
words = BagOfVisualWords(sift, n_words=12, random_state=0).fit(crops)
_, (top, bottom) = plt.subplots(2, figsize=(9, 7.4), height_ratios=(3, 4), layout="constrained")
plotting.plot_visual_words(words, crops, n_words=12, n_patches=4, ax=top)
plotting.plot_image_words(words, photo, ax=bottom)
plt.show()
