"""Values that parameters no longer take become those that mean the same."""

import pytest

import skvision as sv


@pytest.mark.parametrize(
    ("old", "name", "value"),
    [
        (sv.PretrainedFeatures("resnet50", resize_mode=None), "resize_mode", "crop"),
        (sv.PretrainedFeatures("dinov2-small", resize_mode=None), "resize_mode", "stretch"),
        (sv.PretrainedFeatures(resize_mode="pad"), "resize_mode", "pad"),
        (sv.PretrainedDescriptor(tiles=True), "tiles", "auto"),
        (sv.PretrainedDescriptor(tiles=False), "tiles", None),
        (sv.PretrainedDescriptor(tiles=1), "tiles", 1),
        (sv.FineTunedClassifier(flip=True), "flip", "horizontal"),
        (sv.FineTunedClassifier(flip=False), "flip", False),
        (sv.FineTunedClassifier(flip="both"), "flip", "both"),
    ],
)
def test_a_state_of_format_3(old, name, value):
    new = type(old)()
    new.__setstate__(old.__getstate__() | {"_format": 3})
    assert new.get_params()[name] == value
