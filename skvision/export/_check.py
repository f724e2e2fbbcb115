"""Running an exported graph in ONNX Runtime beside the model that it came from."""

import math
from collections.abc import Iterator, Sized
from dataclasses import dataclass, replace
from itertools import compress, groupby, islice
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import onnxruntime
from sklearn.base import BaseEstimator
from sklearn.datasets import load_sample_image

from skvision._runtime.cache.store import caching
from skvision._runtime.messages import collected_messages, warn
from skvision._runtime.types import Array, Shape
from skvision.evaluation import class_scores
from skvision.export._input import Input
from skvision.images import Geometry, ImageBatch, Images, Item, as_images, resize, to_array

Output: TypeAlias = Literal["probabilities", "scores", "features"]

TOLERANCE, TOLERANCE_IN_8_BITS = 0.02, 0.1
_MADE_UP = 16
_MADE_UP_AREA = 2**19  # of larger images fewer are made up, so that the check stays quick
_MOST_TIES = 0.25  # a larger share of the made-up images is no coincidence
_CHUNK_VALUES = 2**24


@dataclass(frozen=True)
class Agreement:
    """How closely an ONNX file follows its model. `export_onnx` describes the fields."""

    input: str
    output: Output
    n_images: int
    made_up: bool
    same_label: float
    within_tolerance: float
    largest_difference: float
    n_resized: int
    same_label_as_originals: float
    tolerance: float = TOLERANCE

    def __str__(self) -> str:
        images = f"{self.n_images:,} {'made-up ' * self.made_up}image{'s' * (self.n_images > 1)}"
        labels = "" if self.output == "features" else f"the same label for {self.same_label:.1%}, "
        limit = f"{self.tolerance}{' of their range' * (self.output != 'probabilities')}"
        lines = [
            f"Input: images, {self.input}. Output: {self.output}.",
            f"ONNX Runtime against the model, on {images}: {labels}{self.output} within {limit} "
            f"for {self.within_tolerance:.1%} (largest difference {self.largest_difference:.2g}).",
        ]
        if self.n_resized:
            lines.append(f"{self.n_resized:,} had another size, and were stretched for both.")
        if not math.isnan(share := self.same_label_as_originals):
            if not self.n_resized:
                lines.append("Some had more channels, which were mixed down for both.")
            lines[-1] += (
                f" {share:.1%} of those got the label that the model gives "
                f"{'at their own size' if self.n_resized else 'with all their channels'}."
            )
        if self.output != "features":
            lines.append(
                "A further output, label, is the decision: it need not be the likeliest class."
            )
        return "\n".join(lines)


def _noise(shape: Shape, rng: np.random.Generator) -> Array:
    """An image of noise at several scales, as the textures of photos are."""
    height, width, channels = shape
    image = np.full(shape, rng.uniform(0.3, 0.7), np.float32)
    for coarseness in (1, 3, 9, 27):
        coarse = math.ceil(height / coarseness), math.ceil(width / coarseness), channels
        noise = rng.normal(0, rng.uniform(0.02, 0.2), coarse).astype(np.float32)
        image += resize(noise, (height, width))
    return image


def _part_of_a_photo(shape: Shape, rng: np.random.Generator) -> Array:
    photo = load_sample_image(rng.choice(["china.jpg", "flower.jpg"]))
    top, left = rng.integers(np.array(photo.shape[:2]) // 2)
    part = photo[top : top + photo.shape[0] // 2, left : left + photo.shape[1] // 2]
    return resize(part / np.float32(255), (shape[0], shape[1]))[..., np.arange(shape[2]) % 3]


def _made_up_shapes(form: Input, rng: np.random.Generator) -> list[Shape]:
    """For a file of any size, these are a few portraits and landscapes."""
    if not form.any_size:
        count = math.ceil(_MADE_UP * _MADE_UP_AREA / math.prod(form.shape[:2]))
        return [form.shape] * min(count, _MADE_UP)
    typical, shapes = Geometry(max_area=_MADE_UP_AREA).scaled(*form.shape[:2]), []
    for sides in (typical, typical[::-1]) * 2:
        shape = (*(math.ceil(side * rng.uniform(0.5, 1.5)) for side in sides), form.shape[2])
        shapes += [shape] * (_MADE_UP // 4)
    return shapes


def _made_up(form: Input, shape: Shape, rng: np.random.Generator, from_photos: bool) -> Array:
    if form.reading is None:
        values = rng.normal(size=shape) if form.dtype.kind == "f" else rng.random(shape) * 255
        return values.astype(form.dtype)
    image = (_part_of_a_photo if from_photos else _noise)(shape, rng)
    low, high = form.reading.range_of(form.dtype)
    return _stored(low + (high - low) * image.clip(0, 1), form.dtype)


def _stored(values: Array, dtype: np.dtype[np.generic]) -> Array:
    if dtype.kind != "f":
        limits = np.iinfo(dtype.name)
        values = np.rint(values).clip(limits.min, limits.max)
    return values.astype(dtype)


def _as_input(images: Images, index: int, form: Input, size: Shape) -> Array:
    """One of the user's images at some size, with the channels that the graph takes."""
    assert form.reading is not None
    found, (height, width), channels = np.dtype(images.header(index).dtype), size, form.shape[2]
    found = np.dtype(np.uint8) if found.kind == "b" else found
    if found != form.dtype and "u" in (found.kind, form.dtype.kind):
        raise ValueError(
            f"Cannot check on {images.name(index)}: it is {found.name}, but the graph takes "
            f"{form.dtype.name}."
        )
    opaque = channels == 4 and form.reading.alpha
    unit = replace(images, channels=channels - opaque).scaled(index, Geometry((height, width)))
    unit = np.dstack([unit, np.ones((height, width))]) if opaque else unit
    return _stored(unit * images.range_of(found)[1], form.dtype)


class _Sample(NamedTuple):
    pixels: Array  # as the model gets them
    original: Item | None = None  # the user's image, if it has another size or more channels
    file: Item | None = None  # its file, if the graph is given all that it holds
    is_resized: bool = False


def _samples(X: ImageBatch | None, form: Input, from_photos: bool) -> Iterator[_Sample]:
    """The samples to check on."""
    if X is None:
        rng = np.random.default_rng(0)
        for shape in _made_up_shapes(form, rng):
            yield _Sample(_made_up(form, shape, rng, from_photos))
    elif isinstance(X, Sized) and not len(X):
        raise ValueError("check holds no images.")
    elif form.reading is None:
        rows = np.asarray(X)
        if rows.dtype.kind not in "buif" or math.prod(rows.shape[1:]) != math.prod(form.shape):
            raise ValueError(f"Cannot check on these: the model takes an array, {form}.")
        yield from (_Sample(_stored(row, form.dtype).reshape(form.shape)) for row in rows)
    else:
        items = to_array(X)
        images = as_images(items, form.shape if items.ndim == 2 else None)
        images = images.decoded_like(form.reading)
        for index in range(len(images)):
            item, header = images.items[index], images.header(index)
            pixels = _as_input(images, index, form, (header if form.any_size else form.shape)[:2])
            if header[:2] != pixels.shape[:2]:
                yield _Sample(pixels, original=item, is_resized=True)
            elif header.channels > form.shape[2]:
                yield _Sample(pixels, original=item)
            elif isinstance(item, np.ndarray):
                yield _Sample(pixels)
            else:
                yield _Sample(pixels, file=item)


def _expected(model: BaseEstimator, X: ImageBatch, output: Output) -> Array:
    methods = {"probabilities": "predict_proba", "features": "transform"}
    found = class_scores(model, X) if output == "scores" else getattr(model, methods[output])(X)
    values = np.asarray(found)
    return values.reshape(len(values), -1)


def _differences(found: Array, expected: Array, output: Output) -> Array:
    """Each row's largest difference; for scores and features, as a share of their range."""
    if output == "scores":  # only the gaps between scores mean something
        found, expected = (it - it.mean(axis=1, keepdims=True) for it in (found, expected))
    span = max(expected.max(), 0) - min(expected.min(), 0)
    return np.abs(found - expected).max(axis=1) / (1 if output == "probabilities" else span or 1)


def _chunks(samples: Iterator[_Sample]) -> Iterator[list[_Sample]]:
    """Runs of samples that make one batch, which is not too large."""
    for shape, run in groupby(samples, lambda it: it.pixels.shape):
        size = int(np.clip(_CHUNK_VALUES // math.prod(shape), 1, 32))
        while chunk := list(islice(run, size)):
            yield chunk


def _session_of(graph: bytes) -> onnxruntime.InferenceSession:
    """Open a graph in ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the model runs too
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@caching()  # so that labels and probabilities share their features
def agreement(
    graph: bytes,
    model: BaseEstimator,
    X: ImageBatch | None,
    form: Input,
    output: Output,
    in_8_bits: bool,
) -> Agreement:
    """Give the graph and the model the same images, and compare what they say."""
    session, tolerance = _session_of(graph), TOLERANCE_IN_8_BITS if in_8_bits else TOLERANCE
    same: list[bool] = []
    differences: list[float] = []
    as_originals: list[bool] = []
    n_resized = 0
    for chunk in _chunks(_samples(X, form, from_photos=in_8_bits)):
        batch = np.stack([sample.pixels for sample in chunk])
        outputs = session.run(None, {"images": batch.astype(form.carrier, copy=False)})
        found = outputs[0].reshape(len(batch), -1)
        labels = None if output == "features" else model.classes_[outputs[1]]
        with collected_messages(hold=X is None):  # what is said of made-up images is dropped
            # In a list, images may have another size than those in training. The model reads
            # files itself, as it does in use: it decodes a large JPEG at a reduced size.
            given = [it.pixels if it.file is None else it.file for it in chunk]
            inputs = batch if form.reading is None else given
            expected = _expected(model, inputs, output)
            same += [] if labels is None else (labels == model.predict(inputs)).tolist()
        differences += _differences(found, expected, output).tolist()
        originals = {row: it.original for row, it in enumerate(chunk) if it.original is not None}
        n_resized += sum(sample.is_resized for sample in chunk)
        if originals and labels is not None:
            own = model.predict(list(originals.values()))
            as_originals += (labels[list(originals)] == own).tolist()
    if X is None and same:
        # A made-up image is like no class, so two classes can tie, and then rounding decides.
        is_tie = np.less_equal(differences, tolerance) & np.logical_not(same)
        if is_tie.mean() <= _MOST_TIES:
            same, differences = list(compress(same, ~is_tie)), list(compress(differences, ~is_tie))
    return Agreement(
        input=str(form),
        output=output,
        n_images=len(differences),
        made_up=X is None,
        same_label=math.nan if output == "features" else float(np.mean(same)),
        within_tolerance=float(np.mean(np.less_equal(differences, tolerance))),
        largest_difference=float(np.max(differences)),
        n_resized=n_resized,
        same_label_as_originals=float(np.mean(as_originals)) if as_originals else math.nan,
        tolerance=tolerance,
    )


def refuse_wrong_results(found: Agreement, in_8_bits: bool) -> None:
    """Raise if the graph gave any image another label, or most images other probabilities."""
    # Features may differ widely: one descriptor at a tie can change a whole word's part of VLAD.
    if found.output != "features" and found.within_tolerance < 0.5:
        raise RuntimeError(f"The graph differs from the model, so it was not written.\n{found}")
    if found.same_label < 1:
        cause = ""
        if in_8_bits:
            cause = " Weights in 8 bits can cause this: train and export in float32."
        elif found.within_tolerance == 1 and not found.made_up:
            cause = (
                " Each is near a tie between two classes, where rounding decides, or the reduced "
                "size at which skvision decodes a large JPEG. If either label will do for such "
                "images, check on others."
            )
        count = round((1 - found.same_label) * found.n_images)
        raise RuntimeError(
            f"The graph differs from the model, so it was not written: {count:,} of "
            f"{found.n_images:,} images got another label.{cause}\n{found}"
        )
    if found.same_label_as_originals < 1:
        cure = (
            "Leave out size (--size) if this model can take any size, or else use and check the "
            "file only on images of its own size."
            if found.n_resized
            else "Leave out channels (--channels)."
        )
        raise RuntimeError(
            f"Some images get another label once they are converted to {found.input}, so the "
            f"file was not written. {cure}\n{found}"
        )
    if found.within_tolerance < 0.99:
        warn(
            f"The ONNX file's {found.output} differ from the model's by more than "
            f"{found.tolerance} on {1 - found.within_tolerance:.1%} of the images."
        )
    elif in_8_bits and found.made_up:
        warn(
            "Weights in 8 bits can change the label of an image that is near a tie, and made-up "
            "images cannot show how often. Give some of your own as check= (--check)."
        )
