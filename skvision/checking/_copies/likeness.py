"""Telling a copy from a look-alike, such as a second part of the same design.

Both agree closely once they are aligned. But a copy was computed from its original: by a curve of
grey levels, a slight shift, and a blur or a sharpening. One least-squares fit undoes all three, and
leaves only the fine noise of compression. Between two exposures, more is left: another shading, or
a mark such as a crack.
"""

import cv2
import numpy as np

from skvision._runtime.types import Array
from skvision.checking._copies.agreement import overlaid, share_a_frame
from skvision.checking._copies.sketch import KEYPOINTS_FROM, Sketch

# Set just above what 2,700 altered photos, scenes, steel surfaces and solar cells reached.
_SHADING = 0.8  # grey levels; the root mean square of the blurred residual
_MARK = 4.5  # the residual in one small window, over what is expected there
_REFRAMED = 1.6  # both limits grow so much for a cut or a shift; real crops in 15 Scenes need it
_TINT, _CLIPPED = 0.025, 0.01  # greater differences in these are signs of editing


def are_look_alikes(first: Sketch, second: Sketch, affine: Array) -> bool:
    """Whether two images that agree under an alignment are nevertheless different exposures."""
    # The fit sees only grey, so it cannot undo a change of colours, or clipping in one channel.
    is_edited = (
        np.abs(first.tints - second.tints).max() > _TINT
        or abs(first.clipped - second.clipped) > _CLIPPED
    )
    overlay = overlaid(first, second, affine)
    if is_edited or overlay is None or min(overlay.shared.shape) < KEYPOINTS_FROM:
        return False
    inside = cv2.erode(overlay.shared, np.ones((5, 5), np.uint8), borderValue=(0,)) > 0
    if np.count_nonzero(inside) < KEYPOINTS_FROM**2 / 2:
        return False
    ours, theirs = overlay.first.astype(np.float32), overlay.second.astype(np.float32)
    either_way = _unexplained(ours, theirs, inside), _unexplained(theirs, ours, inside)
    residual = min(either_way, key=lambda error: float(np.sum(error**2)))
    shading = np.sqrt(np.mean(_blurred(residual, 8)[inside] ** 2))
    windows = cv2.blur(residual**2, (7, 7))[inside]
    # Resampling leaves more where both images have fine detail. A mark is in only one of them.
    detail = np.minimum(*(cv2.blur((it - _blurred(it, 1)) ** 2, (7, 7)) for it in (ours, theirs)))
    expected = np.median(windows) + 0.1 + 0.03 * detail[inside]
    mark = np.sqrt(np.max(windows / expected))
    leeway = 1 if share_a_frame(first, second, affine) else _REFRAMED
    return bool(shading > leeway * _SHADING or mark > leeway * _MARK)


def _blurred(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _unexplained(copy: Array, original: Array, inside: Array) -> Array:
    """The residual of `copy`, as (H, W), after the best fit by altered versions of `original`."""
    smooth = _blurred(original, 1)
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in copy.shape), indexing="ij")
    down, across = np.gradient(smooth)
    # Any curve of grey levels is a sum of triangles. A small shift adds a share of the gradient,
    # and a change of focus a share of the second derivatives or of wider blurs.
    tones = [_blurred(np.maximum(0, 1 - np.abs(original / 16 - k)), 1) for k in range(17)]
    shifts = [slope * where for slope in (down, across) for where in (1, x, y)]
    focus = [np.gradient(down, axis=0), *np.gradient(across)]
    focus += [_blurred(original, sigma) - smooth for sigma in (1.4, 2, 3)]
    terms = np.column_stack([term[inside] for term in (*tones, *shifts, *focus)])
    target = _blurred(copy, 1)[inside]
    ridge = 1e-3 * np.eye(terms.shape[1])  # some grey levels may not occur
    residual = np.zeros_like(copy)
    residual[inside] = target - terms @ np.linalg.solve(terms.T @ terms + ridge, terms.T @ target)
    return residual
