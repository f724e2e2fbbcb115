"""A visual vocabulary.

Above, the patches nearest to each word. Below, a photo's regions by word, and its histogram.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_images

from skvision import BagOfVisualWords, DenseSIFT, plotting

photos = load_sample_images().images
crops = [
    part for photo in photos for half in np.array_split(photo, 2) for part in np.hsplit(half, 4)
]
words = BagOfVisualWords(DenseSIFT(step=6, bin_sizes=6), n_words=20, random_state=0).fit(crops)
_, (top, bottom) = plt.subplots(2, figsize=(9, 6.4), layout="constrained")
plotting.plot_visual_words(words, crops, n_words=20, n_patches=6, ax=top)
plotting.plot_image_words(words, photos[0], ax=bottom)
plt.show()
