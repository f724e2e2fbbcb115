"""Making small trees of images."""

import io
import os

from PIL import Image

_PNG = io.BytesIO()
Image.new("L", (4, 4)).save(_PNG, "PNG")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(_PNG.getvalue())


def relative(paths, root):
    return [os.path.relpath(path, root).replace(os.sep, "/") for path in paths]


def pairs(data, root):
    return dict(zip(relative(data.data, root), data.target.tolist(), strict=True))
