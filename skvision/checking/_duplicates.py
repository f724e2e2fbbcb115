"""Finding the images of a data set that are copies of each other."""

from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.cache.keys import Key, data_key, key_of
from skvision._runtime.docstrings import documented
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array, Shape
from skvision.checking._copies.scan import scan_images
from skvision.checking._copies.search import Copies, group_copies, without_look_alikes
from skvision.images import ImageBatch, as_images

NEAR_SEARCH_LIMIT = 100_000  # among more images, near-duplicates are searched only on request
_OPTIONAL_DECODERS = ("pillow_heif", "pydicom", "pylibjpeg", "gdcm", "jpeg_ls")


@documented()
def find_duplicates(
    X: ImageBatch,
    *,
    near: bool = True,
    look_alikes: bool = False,
    image_shape: Shape | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Array:
    """Number the images so that copies of one image share a number.

    Identical pixels are always found, whatever the file format. So are most copies that were
    re-encoded, resized, cropped, rotated, mirrored or brightened: keypoints align two images, and
    they are copies if they then agree everywhere that they overlap. Pass the result as `groups`,
    so that no test image has a copy in the training set.

    Parameters
    ----------
    X : n_images images
        In any form, with any bit depth and number of bands.
    near : bool, default=True
        Whether to look for near-duplicates (altered copies), or only for identical pixels.
    look_alikes : bool, default=False
        Whether also to group different images that look nearly the same, as two parts of one
        design do. `compare` keeps those within one fold too.
    {image_shape, n_jobs, verbose}

    Returns
    -------
    ndarray of int, of shape (n_images,)
        Counted from 0 in order of appearance. A copy of a copy belongs to the same group.

    Raises
    ------
    ValueError, OSError
        If a file cannot be read, or holds NaN or no-data values. `check_dataset` lists all such
        files, and goes on.

    See Also
    --------
    check_dataset : Reports the copies by name, with their labels.

    Notes
    -----
    Under 40 pixels a side, copies are found if mirrored or rotated by right angles, but not if
    cropped. Under 16 pixels a side, only identical images are grouped. A copy that was painted on,
    as with a new caption, counts as a different image, since it cannot be told from a fixed
    camera's next frame. Such frames are grouped if they differ only in a few pixels, faintly, or
    in colour alone.

    Plain shapes, such as digits and masks, are grouped only if they agree almost exactly. Heavy
    compression, added noise or a change of focus can hide a copy of an image that has little
    contrast. A drawing of a standard design, such as a road sign, may be taken for a crop of a
    photo that shows it.

    Look-alikes under 40 pixels a side, or with other colours or clipped highlights, are taken for
    copies, and so are faintly different ones of which one is shifted or cropped. A copy whose
    lighting was corrected place by place is taken for a look-alike.

    References
    ----------
    J. Sivic and A. Zisserman, "Video Google: a text retrieval approach to object matching in
    videos", ICCV 2003.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from skvision.datasets import find_duplicates
    >>> temple, flower = load_sample_images().images
    >>> find_duplicates([temple, flower, temple[50:, 100:], flower[:, ::-1] // 2])
    array([0, 1, 0, 1])
    """
    items = list(as_images(X, image_shape).items)
    with Team(n_jobs) as team:
        scans = scan_images(items, near, team, verbose)
        for index, scan in enumerate(scans):
            if scan.error:
                scan.error.add_note(f"It is image {index} of X.")
                raise scan.error
        copies = group_copies(scans, team, verbose)
        return copies.groups if look_alikes else without_look_alikes(scans, copies, team, verbose)


def reading_key(what: str, batches: Sequence[Array]) -> Key:
    """The cache's key for something that is found by reading batches of images."""
    installed = [bool(find_spec(name)) for name in _OPTIONAL_DECODERS]
    return key_of(fingerprint(what, installed, data_key(list(batches))))


def search_copies(*batches: ImageBatch, verbose: int = 0) -> Copies:
    """Search the concatenated batches for copies. An unreadable file is a group of its own."""
    items = [item for batch in batches for item in _images_or_rows(batch)]
    with Team(None) as team:
        return group_copies(scan_images(items, True, team, verbose), team, verbose)


def _images_or_rows(batch: ImageBatch) -> Array:
    """Numbers in another layout, such as clips, become rows: these can still be identical."""
    try:
        return as_images(batch).items
    except ValueError:
        if not isinstance(batch, np.ndarray) or batch.ndim < 3:
            raise
        return as_images(batch.reshape(len(batch), -1)).items
