"""Checking an exported graph in ONNX Runtime against the model that it came from."""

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
from skvision._runtime.targets import TargetKind
from skvision._runtime.types import Array, Shape
from skvision.evaluation import class_scores, places_in
from skvision.export._input import Input
from skvision.images import Geometry, ImageBatch, Images, Item, as_images, resize, to_array
from skvision.inference import target_of, view_of

Output: TypeAlias = Literal["probabilities", "scores", "number", "features"]

TOLERANCE, TOLERANCE_IN_8_BITS = 0.02, 0.1
_SYNTHETIC = 16
_SYNTHETIC_AREA = 2**19  # fewer images are generated if they are larger, to keep the check quick
_MOST_TIES = 0.25  # more ties than this among the synthetic images suggest a wrong graph
_CHUNK_VALUES = 2**24
_PREDICTED = {"class": "label", "labels": "labels", "number": "number"}  # the output's name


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
    mean_difference: float
    n_resized: int
    same_label_as_originals: float
    tolerance: float
    target: TargetKind

    def __str__(self) -> str:
        images = f"{self.n_images:,} {'synthetic ' * self.made_up}image{'s' * (self.n_images > 1)}"
        same, has_labels = _PREDICTED[self.target], self.output in ("probabilities", "scores")
        labels = f"the same {same} for {self.same_label:.1%}, " * has_labels
        limit = _short(self.tolerance) + " of their range" * (self.output in ("scores", "features"))
        mean = f", mean {_short(self.mean_difference)}" * (self.output == "number")
        lines = [
            f"Input: images, {self.input}. Output: {self.output}.",
            f"ONNX Runtime against the model, on {images}: {labels}{self.output} within {limit} "
            f"for {self.within_tolerance:.1%} "
            f"(largest difference {_short(self.largest_difference)}{mean}).",
        ]
        if self.n_resized:
            lines.append(f"{self.n_resized:,} had another size, and were resized for both.")
        if not math.isnan(share := self.same_label_as_originals):
            if not self.n_resized:
                lines.append("Some had more channels, and were converted for both.")
            lines[-1] += (
                f" {share:.1%} of those got the {same} that the model gives "
                f"{'at their own size' if self.n_resized else 'with all their channels'}."
            )
        if has_labels:
            lines.append(f"Read the prediction from the output {same}, not from the {self.output}.")
        return "\n".join(lines)


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}"


def _noise(shape: Shape, rng: np.random.Generator) -> Array:
    """An image of noise at several scales, which resembles the texture of a photo."""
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


def _synthetic_shapes(form: Input, rng: np.random.Generator) -> list[Shape]:
    """The shapes of the synthetic images. A file of any size gets portraits and landscapes."""
    if not form.any_size:
        count = math.ceil(_SYNTHETIC * _SYNTHETIC_AREA / math.prod(form.shape[:2]))
        return [form.shape] * min(count, _SYNTHETIC)
    typical, shapes = Geometry(max_area=_SYNTHETIC_AREA).scaled(*form.shape[:2]), []
    for sides in (typical, typical[::-1]) * 2:
        shape = (*(math.ceil(side * rng.uniform(0.5, 1.5)) for side in sides), form.shape[2])
        shapes += [shape] * (_SYNTHETIC // 4)
    return shapes


def _synthetic(form: Input, shape: Shape, rng: np.random.Generator, from_photos: bool) -> Array:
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
    file: Item | None = None  # its file, if the graph gets the image unchanged
    is_resized: bool = False


def _samples(X: ImageBatch | None, form: Input, from_photos: bool) -> Iterator[_Sample]:
    """The samples to check on."""
    if X is None:
        rng = np.random.default_rng(0)
        for shape in _synthetic_shapes(form, rng):
            yield _Sample(_synthetic(form, shape, rng, from_photos))
    elif isinstance(X, Sized) and not len(X):
        raise ValueError("check holds no images.")
    elif form.reading is None:
        rows = np.asarray(X)
        if rows.dtype.kind not in "buif" or math.prod(rows.shape[1:]) != math.prod(form.shape):
            raise ValueError(f"Cannot check on these samples: the model takes an array, {form}.")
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
    """The model's values for the graph's first output, and for any interval, as (n, values)."""
    methods = {"probabilities": "predict_proba", "number": "predict", "features": "transform"}
    found = class_scores(model, X) if output == "scores" else getattr(model, methods[output])(X)
    values = np.asarray(found)
    if output == "number" and (view := view_of(model)).calibrator:
        interval = view.calibrator.predict_interval(view.calibrator_input(X))
        values = np.column_stack([values, interval])
    return values.reshape(len(values), -1)


def _prediction_errors(found: Array, model: BaseEstimator, X: ImageBatch) -> list[float]:
    """The distance of each prediction from the model's. Another label gives 1 or more."""
    expected = np.asarray(model.predict(X))
    if target_of(model).kind == "class":
        expected = places_in(model.classes_, expected)
    return list(np.abs(found - expected.reshape(found.shape)).reshape(len(found), -1).max(axis=1))


def _differences(found: Array, expected: Array, output: Output, kind: TargetKind) -> Array:
    """Each row's largest difference; for scores and features, as a fraction of their range."""
    if output == "number":  # an interval may be unbounded
        gaps = np.subtract(found, expected, where=found != expected, out=np.zeros(found.shape))
        return np.abs(gaps).max(axis=1)
    if (output, kind) == ("scores", "class"):  # only the differences between classes matter
        found, expected = (it - it.mean(axis=1, keepdims=True) for it in (found, expected))
    span = max(expected.max(), 0) - min(expected.min(), 0)
    return np.abs(found - expected).max(axis=1) / (1 if output == "probabilities" else span or 1)


def _scale_of(numbers: list[float], model: BaseEstimator) -> float:
    """A model's margin of error, so that its intervals hold for the file; else its range.

    The magnitude is only the last resort: 2% of a year such as 2020 would accept any file.
    """
    margin = np.nan_to_num(getattr(view_of(model).calibrator, "margin_", 0), posinf=0)
    if not (spread := np.ptp(numbers)):
        return float(margin or abs(numbers[0]) / 1000 or 1)
    return float(max(margin or spread, spread / 100))  # an exact model is rounded too


def _chunks(samples: Iterator[_Sample]) -> Iterator[list[_Sample]]:
    """Group consecutive samples of one shape into batches of limited size."""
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
    """Run the graph and the model on the same images, and compare their outputs."""
    session, tolerance = _session_of(graph), TOLERANCE_IN_8_BITS if in_8_bits else TOLERANCE
    kind, n_resized, is_number = target_of(model).kind, 0, output == "number"
    errors: list[float] = []
    original_errors: list[float] = []
    differences: list[float] = []
    numbers: list[float] = []
    for chunk in _chunks(_samples(X, form, from_photos=in_8_bits)):
        batch = np.stack([sample.pixels for sample in chunk])
        outputs = session.run(None, {"images": batch.astype(form.carrier, copy=False)})
        found = np.column_stack(outputs) if is_number else outputs[0].reshape(len(batch), -1)
        predictions = None if output == "features" else outputs[0 if is_number else 1]
        with collected_messages(hold=X is None):  # discard messages about synthetic images
            # In a list, images may have another size than those in training. The model reads
            # files itself, as it does in use: it decodes a large JPEG at a reduced size.
            given = [it.pixels if it.file is None else it.file for it in chunk]
            inputs = batch if form.reading is None else given
            expected = _expected(model, inputs, output)
            errors += [] if predictions is None else _prediction_errors(predictions, model, inputs)
        differences += _differences(found, expected, output, kind).tolist()
        numbers += expected[:, 0].tolist()
        originals = {row: it.original for row, it in enumerate(chunk) if it.original is not None}
        n_resized += sum(sample.is_resized for sample in chunk)
        if originals and predictions is not None:
            own = predictions[list(originals)]
            original_errors += _prediction_errors(own, model, list(originals.values()))
    tolerance *= _scale_of(numbers, model) if is_number else 1
    same, as_originals = (np.less_equal(it, tolerance) for it in (errors, original_errors))
    if X is None and errors:
        # A synthetic image resembles no class, so two classes can tie, and then rounding decides.
        is_tie = np.less_equal(differences, tolerance) & ~same
        if is_tie.mean() <= _MOST_TIES:
            same, differences = same[~is_tie], list(compress(differences, ~is_tie))
    return Agreement(
        input=str(form),
        output=output,
        n_images=len(differences),
        made_up=X is None,
        same_label=float(same.mean()) if errors else math.nan,
        within_tolerance=float(np.mean(np.less_equal(differences, tolerance))),
        largest_difference=float(np.max(differences)),
        mean_difference=float(np.mean(differences)),
        n_resized=n_resized,
        same_label_as_originals=float(as_originals.mean()) if original_errors else math.nan,
        tolerance=tolerance,
        target=kind,
    )


def refuse_wrong_results(found: Agreement, in_8_bits: bool) -> None:
    """Raise if the graph changed any prediction, or the probabilities of most images."""
    # Features may differ widely: one descriptor at a tie can change a whole word's part of VLAD.
    if found.output != "features" and found.within_tolerance < 0.5:
        raise RuntimeError(f"The graph differs from the model, so it was not written.\n{found}")
    if found.same_label < 1:
        cause = ""
        if in_8_bits:
            cause = " Weights in 8 bits can cause this: train and export in float32."
        elif not found.made_up and (found.within_tolerance == 1 or found.output == "number"):
            cause = (
                " Rounding can cause this, and so can the reduced size at which skvision decodes "
                "a large JPEG. If that is acceptable for these images, check on others."
            )
        count = round((1 - found.same_label) * found.n_images)
        raise RuntimeError(
            f"The graph differs from the model, so it was not written: {count:,} of "
            f"{found.n_images:,} images got another prediction.{cause}\n{found}"
        )
    # The file's mean absolute error exceeds the model's by no more than the mean difference.
    most = found.tolerance * TOLERANCE / TOLERANCE_IN_8_BITS
    if in_8_bits and found.output == "number" and found.mean_difference > most:
        raise RuntimeError(
            f"Weights in 8 bits change the number by more than {_short(most)} on average, so the "
            f"file was not written. Train and export in float32.\n{found}"
        )
    if found.same_label_as_originals < 1:
        cure = (
            "Leave out size (--size) if this model can take any size, or else use and check the "
            "file only on images of its own size."
            if found.n_resized
            else "Leave out channels (--channels)."
        )
        raise RuntimeError(
            f"Some images get another prediction once they are converted to {found.input}, so the "
            f"file was not written. {cure}\n{found}"
        )
    if found.within_tolerance < 0.99:
        warn(
            f"The ONNX file's {found.output} and the model's differ by more than "
            f"{_short(found.tolerance)} on {1 - found.within_tolerance:.1%} of the images."
        )
    elif in_8_bits and found.made_up:
        warn(
            "Weights in 8 bits can change predictions, and synthetic images cannot show how "
            "often. Pass some of your own images as check= (--check)."
        )
