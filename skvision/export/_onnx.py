"""`export_onnx`. The modules that need ONNX itself are imported when it is called."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.extras import require
from skvision._runtime.files import atomic_write, check_writable
from skvision._runtime.messages import warn
from skvision._runtime.types import StrPath
from skvision.backbones import Precision
from skvision.images import Geometry, ImageBatch

if TYPE_CHECKING:
    from skvision.export._check import Agreement
    from skvision.export._input import Input

_SAME_LABEL, _WITHIN_TOLERANCE = 0.995, 0.99  # the shares of images that rounding leaves alone
_MADE_UP_AREA = 2**19  # the most pixels of a made-up image, so that a large size is checked quickly


def _smaller(form: Input) -> Input:
    if form.reading is None:
        return form
    size = Geometry(max_area=_MADE_UP_AREA).scaled(*form.shape[:2])
    return form._replace(shape=(*size, form.shape[2]))


def _on_stretching(form: Input, cost: str, agreement: Agreement) -> list[str]:
    notes = []
    if form.stretches:
        notes.append(
            "This model's descriptors need one size, so the graph stretches every image to "
            "{}x{}.".format(*form.shape)
        )
    if cost:
        notes.append(cost)
    if notes and agreement.made_up:
        notes.append("Give check (--check) some of your images, to count the labels that change.")
    if cost and not form.any_size:
        notes.append('With size="any" (--size any), networks and pixel models need no stretching.')
    return notes


def export_onnx(
    model: BaseEstimator,
    path: StrPath,
    size: int | tuple[int, int] | Literal["any"] | None = None,
    *,
    channels: int | None = None,
    dtype: DTypeLike | None = None,
    precision: Precision = "float32",
    check: ImageBatch | None = None,
) -> Agreement:
    """Write a fitted model as an ONNX file, having checked it in ONNX Runtime.

    The graph's input ``images`` has shape (N, height, width, channels), for any N from 1 up. The
    graph does the scaling, the resizing, the features and the classifier. Its output, of shape
    (N, n_classes), is ``probabilities``, or ``scores`` if the model has none; a transformer's is
    ``features``. A classifier's second output, ``label``, is the index into ``classes`` of what its
    `predict` says. A `RegionClassifier`'s third, ``heat_map``, is what `explain` gives for that
    label. The metadata ``classes`` and ``input`` are JSON. It needs the ``onnx`` extra.

    Parameters
    ----------
    model : estimator
        Any recipe, or pipelines, unions and searches of skvision's estimators, with
        scikit-learn's `StandardScaler` and `Normalizer` if need be.
    path : str or path-like
        The file to write, atomically.
    size : int or (height, width) or "any", optional
        The size of the images that the graph takes; by default the training images' median. With
        "any", each batch may have its own, and the graph resizes as the model does. Only for
        hand-made descriptors, and for words of ``tiles="auto"``, it stretches to that median.
    channels : int, optional
        Their channels; by default the training images'. A model of grey or RGB images can take 1,
        3 for RGB, or 4 for RGBA.
    dtype : dtype, optional
        Their type; by default uint8 or uint16 as in training, and float32 for all others. A model
        of uint16 can take the same values as int32 or float32.
    precision : {"float32", "int8"}, default="float32"
        "int8" stores most of DINOv2's weights in 8 bits, for a file of under half the size. A model
        with ``precision="int8"`` is always stored so.
    check : batch of images, optional
        The images on which the file is compared with the model; by default 16 made-up ones,
        which for 8 bits are parts of two photos.

    Returns
    -------
    agreement : object
        Print it for a summary. Of its `n_images`, the share `same_label` got the model's label,
        and the share `within_tolerance` got probabilities within `tolerance` of the model's: 0.02,
        or 0.1 in 8 bits. `largest_difference` is the worst. Scores and features are measured as
        shares of their range. `n_resized` images were first stretched to one size, and the share
        `same_label_as_originals` of those got the label that the model gives at their own size.
        Images that lost channels count in that share too.
        Its `notes` say what the check does not show.

    Raises
    ------
    ValueError
        If a part cannot be exported: `KeypointSIFT`, a layer, descriptor or subclass of your own,
        or another library's step. The message names it, and nothing is written.
    RuntimeError
        If the file differs from a classifier on most images. Nothing is written. If it differs on
        more than a few, there is a warning.

    See Also
    --------
    save : A file for skvision itself, which can go on training.

    Examples
    --------
    >>> import tempfile
    >>> import onnxruntime
    >>> from sklearn.datasets import load_digits
    >>> from skvision import export_onnx, make_recipe
    >>> X, y = (load_digits().images * 15).astype("uint8"), load_digits().target
    >>> model = make_recipe("pixels-softmax").fit(X[:300], y[:300])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     agreement = export_onnx(model, folder + "/digits.onnx", check=X[300:400])
    ...     session = onnxruntime.InferenceSession(folder + "/digits.onnx")
    >>> agreement.same_label
    1.0
    >>> session.run(["label"], {"images": X[:3, :, :, None]})[0]
    array([0, 1, 2]...)
    """
    for module in ("onnx", "onnxruntime"):
        require(module, "onnx", "Exporting a model")
    from skvision.export import _check, _file, _input, _models

    if not hasattr(model, "fit"):
        raise ValueError(f"export_onnx takes a fitted model and then a path; got {model!r} first.")
    check_writable(path)
    check_is_fitted(model)
    _models.check_exportable(model)
    in_8_bits, steps = _models.is_rounded(model, precision), _models.first_steps(model)
    form = _input.choose_input(steps, size, channels, dtype)
    output = _file.output_of(model)
    content = tried = _file.serialized(model, form, output, precision)
    trial, notes = form if check is not None else _smaller(form), []
    if trial.shape != form.shape and not form.is_free:
        _check.session_of(content)
        tried = _file.serialized(model, trial, output, precision)
        notes.append("That was the same graph, built for {}x{}.".format(*trial.shape))
    agreement = _check.agreement(tried, model, check, trial, output, in_8_bits)
    if in_8_bits and check is None:
        notes.append("Those were parts of photos. Check a file in 8 bits on your own images too.")
    notes += _on_stretching(form, cost := _input.stretching_cost(steps, form), agreement)
    if form.reading is not None and _input.training_sizes(steps) is None:
        notes.append(
            "This model is too old to know the sizes of its training images. If yours differ from "
            "each other, or the file takes any size, give check (--check) some of them."
        )
    agreement = replace(agreement, input=str(form), notes=tuple(notes))
    # Features alone may differ: one descriptor at a tie can change a whole word's part of VLAD.
    if output != "features" and agreement.within_tolerance < 0.5:
        raise RuntimeError(f"The graph differs from the model, so it was not written. {agreement}")
    if agreement.same_label < _SAME_LABEL or agreement.within_tolerance < _WITHIN_TOLERANCE:
        warn(
            "The ONNX file differs from the model on some images. Check it on a test set before "
            f"you rely on it. {agreement}"
        )
    changed = agreement.same_label_as_originals < _SAME_LABEL
    if _input.loses_colour(steps, form) and (check is None or changed):
        warn(
            "The model was trained on colour, and this ONNX file takes grey images. Without their "
            "colour, some may get other labels."
        )
    # Whoever names a size has images of that size, unless the check shows others.
    is_unmeasured = cost and check is None and (size is None or form.any_size)
    if is_unmeasured or (changed and agreement.n_resized):
        warn(
            "This ONNX file works at one size, and the images differ in shape. Stretched, some "
            "may get other labels than the model gives them."
        )
    with atomic_write(path) as file:
        file.write(content)
    return agreement
