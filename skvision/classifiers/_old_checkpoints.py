"""Resuming a CNN's checkpoint of format 1, which read some images differently.

Grey stored as RGB had three channels, uint16 spanned its dtype, and an array's fourth channel was
opacity. The weights depend on that, so such a run goes on reading its images as it began.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from skvision._runtime.formats import upgraded
from skvision._runtime.migrations import State
from skvision.classifiers._base import Task
from skvision.classifiers._descent import checkpoint_path
from skvision.classifiers._samples import ImageSamples
from skvision.images import WORD
from skvision.nn import Labelled

if TYPE_CHECKING:
    from skvision.classifiers._cnn import CNNClassifier


def as_first_begun(cnn: CNNClassifier, task: Task) -> Task:
    """Return the task; or, if an old checkpoint waits for it, switch both to the old reading."""
    samples = task.training.samples
    if (
        cnn.checkpoint is None
        or task.resume
        or task.partial
        or not isinstance(samples, ImageSamples)
    ):
        return task
    today = samples.images
    old = replace(today, uint16_range=WORD, alpha=cnn.color != "keep", keep_opacity=False)
    old = replace(old, unit_floats=False, bands=None, is_format_1=True)
    if cnn.color in ("auto", "keep"):
        try:
            old = replace(old, channels=max(header.channels for header in old.survey()))
        except ValueError:  # format 1 could not have read these files
            return task
    if all(getattr(old, it) == getattr(today, it) for it in ("uint16_range", "alpha", "channels")):
        return task  # the checkpoint's name is the same
    assert old.channels is not None
    shape = (*samples.shape[:2], old.channels)

    def reread(data: Labelled) -> Labelled:
        assert isinstance(data.samples, ImageSamples)
        images = replace(old, items=data.samples.images.items)
        room = cnn.cache_size * 1e6
        return data._replace(samples=ImageSamples(images, samples.geometry, shape, room))

    validation = None if task.validation is None else reread(task.validation)
    begun = task._replace(training=reread(task.training), validation=validation)
    if not checkpoint_path(cnn, cnn.checkpoint, begun, None).exists():
        return task
    state: State = {"channels_": old.channels, "image_shape_": shape, "color": cnn.color}
    state["value_range_"] = cnn.value_range_
    for name, value in upgraded(state, 1, ["CNNClassifier", "StoredEstimator"]).items():
        setattr(cnn, name, value)
    return begun
