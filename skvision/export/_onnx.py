"""`export_onnx`. The modules that need ONNX itself are imported when it is called."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skvision._runtime.extras import require
from skvision._runtime.files import atomic_write, check_writable
from skvision._runtime.types import StrPath
from skvision.backbones import Precision
from skvision.images import ImageBatch

if TYPE_CHECKING:
    from skvision.export._check import Agreement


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
    """Write a fitted model as an ONNX file, after checking it in ONNX Runtime.

    The graph's input ``images`` has shape (N, height, width, channels), for any N from 1 up. It
    does all the preprocessing. A classifier outputs ``probabilities`` (N, n_classes), or ``scores``
    if it has none, and its prediction: ``label`` (N,), an index into the metadata ``classes``, or
    for several labels the indicator matrix ``labels``. A `RegionClassifier` adds the ``heat_map``
    that `explain` gives. A regressor outputs ``number`` (N,), and if it is calibrated, the 90%
    ``interval`` (N, 2). A transformer outputs ``features``. This needs the ``onnx`` extra.

    Parameters
    ----------
    model : estimator
        Any recipe, or pipelines, unions and searches of skvision's estimators, with
        scikit-learn's `StandardScaler`, `Normalizer` and linear regressors.
    path : str or path-like
        The file to write, atomically.
    size : int or (height, width) or "any", optional
        The size of the images that the graph takes. By default it takes any size, one for each
        batch, and resizes as the model does. A graph of hand-made descriptors, or of words with
        ``tiles="auto"``, takes one size only: by default the one that all training images share.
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
        The images on which the file is compared with the model. The default is 16 synthetic images,
        which for 8 bits are crops of two photos.

    Returns
    -------
    agreement : object
        Print it for a summary. Of its `n_images`, the fraction `same_label` got the model's
        prediction, which is 1 if the file was written. The fraction `within_tolerance` got
        probabilities within `tolerance` of the model's (0.02, or 0.1 in 8 bits), and
        `largest_difference` is the worst. For scores and features, both are fractions of their
        range. For a number they have its unit, and `tolerance` is that fraction of the interval's
        half-width, or without one of the predictions' range. Every number must be
        within it, and even in 8 bits `mean_difference` must be within the fraction 0.02.
        `n_resized` images were first resized to the graph's size. Of those, and of the images that
        lost channels, the fraction `same_label_as_originals` got the model's prediction for the
        original image.

    Raises
    ------
    ValueError
        If a part cannot be exported: `KeypointSIFT`, a layer, descriptor or subclass of your own,
        or another library's step. Also if the graph needs one size and the training images had
        several; name the `size` then.
    RuntimeError
        If the check finds an image whose prediction differs from the model's. Nothing is written.

    See Also
    --------
    save : A file for skvision itself, from which training can continue.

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
    in_8_bits = _models.has_int8_weights(model, precision)
    if in_8_bits and check is None:
        _models.check_has_no_threshold(model)
    form = _input.choose_input(_models.first_steps(model), size, channels, dtype)
    output = _file.output_of(model)
    content = _file.serialized(model, form, output, precision)
    agreement = _check.agreement(content, model, check, form, output, in_8_bits)
    _check.refuse_wrong_results(agreement, in_8_bits)
    with atomic_write(path) as file:
        file.write(content)
    return agreement
