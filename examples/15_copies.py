"""Finding duplicates.

The top row matches keypoints, aligns the images and subtracts them. The bottom row shows the
groups from `find_duplicates`.
"""

import cv2
import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import rotate
from sklearn.datasets import load_sample_images

from skvision import KeypointSIFT
from skvision.datasets import find_duplicates

photos = np.array(load_sample_images().images)[:, :400, 80:480]
temple, flower = (cv2.resize(photo, (200, 200), interpolation=cv2.INTER_AREA) for photo in photos)
turned = rotate(temple, 25, reshape=False)

sift = KeypointSIFT(max_keypoints=60)
(ours, here), (theirs, there) = sift.describe(temple), sift.describe(turned)
distances = np.linalg.norm(ours[:, None] - theirs, axis=2)
nearest, second = np.sort(distances, axis=1)[:, :2].T
clear = nearest < 0.8 * second  # Lowe's ratio test
matches = here[clear], there[distances.argmin(axis=1)[clear]]
here, there = (200 * positions[:, ::-1] - 0.5 for positions in matches)  # x and y, in pixels
affine, agree = cv2.estimateAffine2D(there, here, ransacReprojThreshold=2)
aligned = cv2.warpAffine(turned, affine, (200, 200))
shared = cv2.erode(aligned.max(axis=2), np.ones((5, 5))) > 0

figure = plt.figure(figsize=(9, 4.6), layout="constrained")
above, below = figure.subfigures(2, height_ratios=(3, 2.3))
left, middle, right = above.subplots(1, 3, width_ratios=(2, 1, 1))
left.imshow(np.hstack([temple, turned]))
for (x0, y0), (x1, y1), agrees in zip(here, there, agree.ravel(), strict=True):
    left.plot([x0, 200 + x1], [y0, y1], ".-", color="lime" if agrees else "red", lw=0.6, ms=3)
middle.imshow(aligned)
right.imshow(np.where(shared, cv2.absdiff(temple, aligned).mean(axis=2), np.nan), "gray", vmax=255)
for ax, title in (left, "matched keypoints"), (middle, "aligned"), (right, "difference"):
    ax.set(title=title, xticks=[], yticks=[])

painted = temple.copy()
painted[90:130, 50:110] = 255
images = {
    "original": temple,
    "turned": turned,
    "cropped": temple[30:180, 10:160],
    "painted on": painted,
    "another": flower,
    "mirrored, darker": flower[:, ::-1] // 2,
}
groups = find_duplicates(list(images.values()))
for ax, name, group in zip(below.subplots(1, 6), images, groups, strict=True):
    ax.imshow(images[name])
    ax.set(xlabel=name, title=f"group {group}", xticks=[], yticks=[])
plt.show()
