"""Recognising a model's training images, their duplicates and their groups, from salted digests.

A digest lets one test whether a given image or group name was trained on. It cannot be turned back
into an image. An image has up to three: of its file, of its pixels, and of a perceptual hash,
which is the signs of its lowest spatial frequencies. Resizing, compression and brightening flip
only signs whose coefficients are near zero. Digests match only exactly, so a new image is looked up
with every combination of its least certain signs, and in all eight right-angle orientations.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypedDict

import cv2
import numpy as np

from skvision._runtime.cache.fingerprint import fingerprint
from skvision._runtime.parallel.threads import Team
from skvision._runtime.types import Array
from skvision.checking import NEAR_SEARCH_LIMIT, search_copies, shared_patient_tags, without_blanks
from skvision.datasets import spelling
from skvision.images import Geometry, ImageBatch, Images, Item, as_images, content_hash

_DECODED = Geometry(max_area=128 * 128)  # a JPEG is decoded much faster at a fraction of its size
_THUMBNAIL = 32  # pixels a side; smaller images are recognised only if they are identical
_FREQUENCIES = 12  # along each side
_UNCERTAIN = 8  # signs
_FLIPS = (np.arange(2**_UNCERTAIN)[:, None] >> np.arange(_UNCERTAIN) & 1).astype(bool)
_DIGEST_BYTES = 8


class TrainingRecord(TypedDict):
    """All that a model keeps to recognise what it was trained on."""

    salt: str
    digests: Array  # uint8 (n, 8), sorted, so that nothing links an image to its group


class _Hashes(NamedTuple):
    """One image's unsalted hashes, which are never stored."""

    file: bytes
    pixels: bytes
    spectrum: Array | None  # (12, 12): the first coefficients of its cosine transform


def _hashes(images: Images, index: int) -> _Hashes:
    pixels, spectrum = images.stored(index, _DECODED)[0], None
    if min(pixels.shape[:2]) >= _THUMBNAIL:
        grey = np.nan_to_num(pixels.mean(axis=2, dtype=np.float32))
        thumbnail = cv2.resize(grey, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
        spectrum = cv2.dct(thumbnail)[:_FREQUENCIES, :_FREQUENCIES].copy()
        # The signs of a blank, striped or symmetric image are mostly rounding errors.
        if np.quantile(np.abs(spectrum), 0.25) <= 1e-5 * np.abs(spectrum).max():
            spectrum = None
    file = content_hash(images.items[index])
    return _Hashes(file.encode(), fingerprint(pixels).encode(), spectrum)


def _all_hashes(X: ImageBatch) -> list[_Hashes]:
    images = as_images(X)
    with Team(None) as team:
        return team.map(lambda index: _hashes(images, index), range(len(images)))


def _signs(spectrum: Array) -> bytes:
    return np.packbits(spectrum > 0).tobytes()


def _likely_signs(spectrum: Array) -> list[bytes]:
    """The perceptual hashes that a duplicate of this image may have."""
    signs = np.tile(spectrum.ravel() > 0, (len(_FLIPS), 1))
    signs[:, np.argsort(np.abs(spectrum), axis=None)[:_UNCERTAIN]] ^= _FLIPS
    packed = np.packbits(signs, axis=1)
    return packed.view(f"V{packed.shape[1]}").ravel().tolist()


def _orientations(spectrum: Array) -> Iterator[Array]:
    """Mirroring an image negates its odd frequencies along that axis."""
    mirror = (-1) ** np.arange(_FREQUENCIES)
    for it in spectrum, spectrum.T:
        yield from (it, it * mirror, it * mirror[:, None], it * mirror * mirror[:, None])


def _distinctive_signs(hashes: list[_Hashes]) -> Iterator[bytes]:
    """The perceptual hashes that fit only one image. A fixed camera's frames may all share one."""
    spectra = list({it.pixels: it.spectrum for it in hashes if it.spectrum is not None}.values())
    owners = defaultdict(list)
    for index, spectrum in enumerate(spectra):
        owners[_signs(spectrum)].append(index)
    shared: set[bytes] = set()
    for index, spectrum in enumerate(spectra):
        near = owners.keys() & _likely_signs(spectrum)
        if any(owners[signs] != [index] for signs in near):
            shared |= near
    yield from owners.keys() - shared


def _group_keys(groups: Array | None) -> list[bytes]:
    """Another table may write the patient P01 as p01, or 007 as 7.0."""
    spelt = map(spelling, [] if groups is None else groups.tolist())
    names = (it if isinstance(it, str) else it.as_integer_ratio() for it in spelt)
    return [f"group {name}".encode(errors="backslashreplace") for name in names]


def _digests(salt: str, keys: Iterable[bytes]) -> Iterator[bytes]:
    start = salt.encode()
    return (hashlib.sha256(start + key).digest()[:_DIGEST_BYTES] for key in keys)


def record_training(X: ImageBatch, groups: Array | None) -> TrainingRecord:
    """Take the digests of some images, and of the names of their groups."""
    hashes = _all_hashes(X)
    exact = sorted({key for it in hashes for key in (it.file, it.pixels)})
    # The salt depends on all images, so it differs between models, but a run can be repeated.
    salt = hashlib.sha256(b"".join(exact)).hexdigest()[:32]
    digests = set(_digests(salt, chain(exact, _distinctive_signs(hashes), _group_keys(groups))))
    table = np.frombuffer(b"".join(sorted(digests)), np.uint8).reshape(-1, _DIGEST_BYTES)
    return TrainingRecord(salt=salt, digests=table.copy())


def copied_from_training(
    record: TrainingRecord, X: Array | Sequence[Item], originals: Array
) -> Array:
    """For each image, whether it duplicates one of the `originals` that was trained on.

    With the originals to compare, this finds the crops and other duplicates that digests miss.
    """
    if len(originals) + len(X) > NEAR_SEARCH_LIMIT:
        return np.zeros(len(X), bool)
    theirs, own = np.split(without_blanks(search_copies(originals, X)).groups, [len(originals)])
    rows = np.flatnonzero(np.isin(theirs, own))
    if len(rows):
        rows = rows[seen_in_training(record, originals[rows], None)]
    return np.isin(own, theirs[rows])


def is_trained_patient(record: TrainingRecord, X: Iterable[object]) -> bool:
    """Whether these DICOM files are all of one patient or study that was trained on."""
    keys = _group_keys(np.array(sorted(shared_patient_tags(X)), object))
    return not set(map(bytes, record["digests"])).isdisjoint(_digests(record["salt"], keys))


def seen_in_training(record: TrainingRecord, X: ImageBatch, groups: Array | None) -> Array:
    """For each image, whether it, a duplicate of it, or its group was trained on."""
    known = set(map(bytes, record["digests"]))

    def is_known(keys: Iterable[bytes]) -> bool:
        return not known.isdisjoint(_digests(record["salt"], keys))

    def keys_of(image: _Hashes) -> Iterator[bytes]:
        yield from (image.file, image.pixels)
        for spectrum in () if image.spectrum is None else _orientations(image.spectrum):
            yield from _likely_signs(spectrum)

    seen = np.array([is_known(keys_of(image)) for image in _all_hashes(X)])
    return seen if groups is None else seen | [is_known([key]) for key in _group_keys(groups)]
