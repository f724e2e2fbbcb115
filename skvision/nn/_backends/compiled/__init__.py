"""Kernels that Numba compiles. They release the GIL, and keep their work in the cache.

Read `vectors` first, then `products`: the convolutions, dense layers and attention build on them.
"""
