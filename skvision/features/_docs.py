"""Numpydoc for what means the same in all three encoders."""

from skvision._runtime.docstrings import entries

ENCODER_DOCS = entries("""
    descriptor : descriptor, "precomputed" or None, default=None
        An object with ``fit(images)`` and ``describe(image)``; None is ``DenseSIFT()``. With
        "precomputed", `X` holds for each image an array (n_regions, n_dimensions), or a pair of
        that and the positions.
    pca_dims : int or None, default=64
        Reduce the descriptors to so many principal components.
    pca_whiten : bool, default=False
        Give the principal components about equal variance, and then each descriptor unit length.
    pyramid_levels : int or "auto", default=0
        0 encodes the whole image. 1 also encodes each of its quarters, 2 each of its sixteenths
        too, and so on up to 4. All cells count alike. "auto" is 0.
    coordinates : bool, default=True
        Append each descriptor's position to it, if it has one.
    max_descriptors : int, default=100_000
        The size of the random sample from which the codebook is learned.
    max_area : int or None, default=90_000
        Images with more pixels are shrunk to this area first, unless the descriptor is a
        `PretrainedDescriptor`, which has its own `size`.
    memory : path or joblib.Memory, optional
        Keeps codebooks, encodings and descriptors on disk, by the images' content.
    descriptor_ : descriptor or None
        The fitted descriptor; None with "precomputed".
    n_words_ : int
        The number of words in use. There are never more than distinct descriptors.
    pyramid_levels_ : int
        The levels in use.
""")
