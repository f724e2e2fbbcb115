"""The docstring entries that the three encoders share."""

from skvision._runtime.docstrings import entries

ENCODER_DOCS = entries("""
    descriptor : descriptor, "precomputed" or None, default=None
        An object with ``fit(images)`` and ``describe(image)``. None means ``DenseSIFT()``. With
        "precomputed", each item of `X` is an array (n_regions, n_dimensions), or a pair of such an
        array and the positions.
    pca_dims : int or None, default=64
        The number of principal components to which the descriptors are reduced.
    pca_whiten : bool, default=False
        Whether to whiten the principal components, and then scale each descriptor to unit length.
    pyramid_levels : int or "auto", default=0
        0 encodes the whole image. 1 adds its quarters, 2 its sixteenths, and so on up to 4. All
        cells have the same weight. "auto" is 0.
    coordinates : bool, default=True
        Append each descriptor's position to it, if it has one.
    max_descriptors : int, default=100_000
        The size of the random sample from which the codebook is learned.
    max_area : int or None, default=90_000
        Images with more pixels are shrunk to this area first, unless the descriptor is a
        `PretrainedDescriptor`, which has its own `size`.
    memory : path or joblib.Memory, optional
        A folder in which codebooks, features and descriptors are cached, by the images' content.
    codebook_ : ndarray of shape (n_words, n_dimensions)
        The visual words: the centres that k-means found.
    descriptor_ : descriptor or None
        The fitted descriptor; None with "precomputed".
    n_words_ : int
        The number of words, which is at most the number of distinct descriptors.
    pyramid_levels_ : int
        The number of pyramid levels.
""")
