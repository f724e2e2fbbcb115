"""VLFeat through ctypes, from Debian's libvlfeat-dev: an oracle and a peer."""

import ctypes
import ctypes.util
from ctypes import POINTER, c_float, c_int, c_size_t, c_void_p

import numpy as np

PATH = ctypes.util.find_library("vl")
FLOAT, IMPROVED, VLAD_ROOT_AND_INTRA = 1, 3, 3


class _DenseFilter(ctypes.Structure):
    """The head of VlDsiftFilter, whose accessors are inline functions."""

    _fields_ = (
        ("size_steps_bounds", c_int * 8),
        ("geometry", c_int * 5),
        ("flat_window", c_int),
        ("window_size", ctypes.c_double),
        ("count", c_int),
        ("length", c_int),
        ("frames", c_void_p),
        ("descriptors", POINTER(c_float)),
    )


def _library():
    library = ctypes.CDLL(PATH)
    library.vl_set_num_threads(c_size_t(1))
    library.vl_dsift_new_basic.restype = POINTER(_DenseFilter)
    return library


def _pointer(array):
    assert array.dtype == np.float32
    assert array.flags.c_contiguous
    return c_void_p(array.ctypes.data)


def dense_sift(shape, step, bin_size):
    """Return a function from a grey image to its descriptors, with the flat window."""
    library = _library()
    handle = library.vl_dsift_new_basic(shape[1], shape[0], step, bin_size)
    handle.contents.flat_window = 1

    def describe(image):
        library.vl_dsift_process(handle, _pointer(image))
        return np.ctypeslib.as_array(handle.contents.descriptors, (handle.contents.count, 128))

    return describe


def fisher(descriptors, means, variances, weights, flags=IMPROVED):
    result, (count, dims) = np.zeros(2 * means.size, np.float32), means.shape
    mixture = (
        _pointer(means),
        c_size_t(dims),
        c_size_t(count),
        _pointer(variances),
        _pointer(weights),
    )
    data = _pointer(descriptors), c_size_t(len(descriptors))
    _library().vl_fisher_encode(_pointer(result), FLOAT, *mixture, *data, flags)
    return result


def vlad(descriptors, words, flags):
    nearest = ((descriptors[:, None] - words) ** 2).sum(axis=2).argmin(axis=1)
    assignments = np.eye(len(words), dtype=np.float32)[nearest]
    result, sizes = np.zeros(words.size, np.float32), map(c_size_t, words.shape[::-1])
    data = _pointer(descriptors), c_size_t(len(descriptors)), _pointer(assignments)
    _library().vl_vlad_encode(_pointer(result), FLOAT, _pointer(words), *sizes, *data, flags)
    return result
