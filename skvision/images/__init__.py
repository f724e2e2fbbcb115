"""What a batch of images is, and how a file becomes pixels."""

from skvision.images._decode import read_image

__all__ = ["read_image"]
