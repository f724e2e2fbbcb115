"""Kernels that Numba compiles. They release the GIL, and keep their data in the CPU cache.

Read `vectors` first, then `products`: the convolutions, dense layers and attention build on them.
"""
