"""Downloading a file from the Hugging Face Hub, and saying why that failed."""

import errno
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skvision._runtime.clock import untimed
from skvision._runtime.extras import require
from skvision._runtime.files import retried
from skvision._runtime.messages import note

_PAUSES = (0.5, 1.0)  # seconds between tries to reach the Hub
_TIMEOUT = 60  # seconds, which is how long the Hub's own client waits for an answer
_UNWRITABLE = (errno.EACCES, errno.EDQUOT, errno.ENOSPC, errno.ENOTDIR, errno.EROFS)
_LOG_IN = "run `hf auth login` or set HF_TOKEN"


def hub_client() -> Any:
    """The module `huggingface_hub`, with two submodules that it does not import by itself."""
    for suffix in ".constants", ".errors", "":
        client = require(f"huggingface_hub{suffix}", "pretrained", "A pretrained model")
    return client


def download(
    repository: str, revision: str, file: str, argument: str, pauses: tuple[float, ...] = _PAUSES
) -> Path:
    """The file in the Hub's cache. `FileNotFoundError` means that the model has no such file.

    `argument` is the parameter that takes a folder instead, for a user who cannot reach the Hub.
    """
    hub = hub_client()
    try:
        known = hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(known, str):
            return Path(known)
        with untimed():
            _reach(hub.hf_hub_url(repository, file, revision=revision), pauses)
            return _fetch(repository, revision, file)
    except Exception as error:  # each HTTP client has errors of its own
        kind, reason = _diagnosis(error, repository, argument)
        raise kind(f"Cannot download {file} of {repository}. {reason}") from error


def _reach(url: str, pauses: tuple[float, ...]) -> None:
    """Raise unless the Hub answers. Offline, the download itself would go on trying for 23 s."""
    hub = hub_client()

    def ask() -> Exception | None:
        try:
            hub.get_hf_file_metadata(url, timeout=max(_TIMEOUT, hub.constants.HF_HUB_ETAG_TIMEOUT))
        except hub.errors.HfHubHTTPError:
            pass  # the Hub is reachable, and the download handles the error
        except Exception as error:
            if _is_timeout(error) or isinstance(error, hub.errors.OfflineModeIsEnabled):
                return error  # not worth another try
            raise
        return None

    if failure := retried(ask, (Exception,), pauses):
        raise failure


def _fetch(repository: str, revision: str, file: str) -> Path:
    hub = hub_client()
    try:
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except hub.errors.HfHubHTTPError as refusal:
        if _status(refusal) != 401 or not hub.get_token():
            raise
        try:  # an expired token is refused even for a public model
            path = hub.hf_hub_download(repository, file, revision=revision, token=False)
        except Exception as error:
            raise (refusal if _status(error) == 401 else error) from None
    note(f"The Hub refused your token, so {file} of {repository} was downloaded without it.")
    return Path(path)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and its causes. The client reports many failures as connection errors."""
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    return next((it.status_code for it in responses if it is not None), None)


def _is_timeout(error: BaseException) -> bool:
    return any("Timeout" in type(cause).__name__ for cause in _causes(error))


def _diagnosis(error: Exception, repository: str, argument: str) -> tuple[type[OSError], str]:
    """The type of error to raise, and a message with the cause and the remedy."""
    hub, status = hub_client(), _status(error)
    *_, root = causes = list(_causes(error))
    page = f"https://huggingface.co/{repository}"

    def is_due_to(kind: type[Exception]) -> bool:
        return any(isinstance(cause, kind) for cause in causes)

    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        return OSError, (
            f"Cannot write to the cache {hub.constants.HF_HUB_CACHE}: {error.strerror}. Set "
            "HF_HUB_CACHE to another folder."
        )
    if is_due_to(hub.errors.HFValidationError):
        return OSError, "That is not a valid name on the Hub, which has the form owner/name."
    if is_due_to(hub.errors.GatedRepoError):
        return OSError, f"The model is gated. Ask for access at {page}, then {_LOG_IN}."
    if is_due_to(hub.errors.RepositoryNotFoundError):
        return OSError, f"The Hub has no public model of this name. If it is private, {_LOG_IN}."
    if is_due_to(hub.errors.RevisionNotFoundError):
        return OSError, f"The model has no such revision; see {page}."
    if status == 404:
        return FileNotFoundError, "The Hub has no such file (HTTP 404)."
    if status == 401:
        return OSError, f"The Hub needs a valid token (HTTP 401). To give it one, {_LOG_IN}."
    if status == 403:
        reason = "Access is forbidden (HTTP 403). Check your token's permissions and any proxy"
    elif status == 429:
        reason = "The Hub has had too many requests (HTTP 429). Try again later"
    elif status is not None:
        reason = f"The Hub failed with HTTP {status}. Try again later"
    elif is_due_to(hub.errors.OfflineModeIsEnabled):
        reason = "It is not cached, and HF_HUB_OFFLINE is set. Unset that once"
    elif _is_timeout(error):
        reason = f"{hub.constants.ENDPOINT} did not answer in time. Try again later"
    else:
        reason = (
            f"It is not cached, and the connection to {hub.constants.ENDPOINT} failed "
            f"({str(root) or type(root).__name__}). Check your network and any proxy"
        )
    return OSError, (
        f"{reason}, or copy the model's .json and .safetensors files from {page} into a folder, "
        f"and pass that as {argument}=."
    )
