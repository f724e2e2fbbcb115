"""Resuming a CNN's checkpoint of format 1, which read some images differently.

Grey stored as RGB had three channels, uint16 spanned its dtype, and an array's fourth channel was
opacity. The weights depend on that, so such a run continues with the old way of reading.
"""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

from skvision._runtime.formats import upgraded
from skvision._runtime.migrations import State
from skvision.classifiers._base import Task
from skvision.classifiers._descent import checkpoint_path
from skvision.classifiers._samples import ImageSamples
from skvision.images import as_fitted
from skvision.nn import LabelledSamples

if TYPE_CHECKING:
    from skvision.classifiers._cnn import CNNClassifier


def for_old_checkpoint(cnn: CNNClassifier, task: Task) -> Task:
    """Return the task. If it has an old checkpoint, make it and `cnn` read images the old way."""
    samples = task.training.samples
    continues = task.resume or task.partial
    if cnn.checkpoint is None or continues or not isinstance(samples, ImageSamples):
        return task
    state: State = {name: getattr(cnn, name) for name in ("color", "value_range", "value_range_")}
    channels = cnn.channels_
    if cnn.color in ("auto", "keep"):
        first = replace(samples.images, format=1, alpha=cnn.color != "keep", keep_opacity=False)
        try:
            channels = max(header.channels for header in first.survey())
        except ValueError:  # format 1 could not have read these files
            return task
    shape = (*samples.shape[:2], channels)
    state |= {"channels_": channels, "image_shape_": shape}
    state = upgraded(state, 1, ["CNNClassifier", "StoredEstimator"])
    old_cnn = copy.copy(cnn)
    old_cnn.__dict__.update(state)
    today, old = samples.images, as_fitted(old_cnn, samples.images)
    if all(getattr(old, it) == getattr(today, it) for it in ("uint16_range", "alpha", "channels")):
        return task  # the checkpoint's name is the same

    def reread(data: LabelledSamples) -> LabelledSamples:
        assert isinstance(data.samples, ImageSamples)
        images = replace(old, items=data.samples.images.items)
        room = cnn.cache_size * 1e6
        return data._replace(samples=ImageSamples(images, samples.geometry, shape, room))

    validation = None if task.validation is None else reread(task.validation)
    begun = task._replace(training=reread(task.training), validation=validation)
    if not checkpoint_path(cnn, cnn.checkpoint, begun, None).exists():
        return task
    cnn.__dict__.update(state)
    return begun
