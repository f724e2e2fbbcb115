"""Downloads, from a local server that misbehaves and from a mock of the Hub."""

import errno
import hashlib
import http.server
import threading

import huggingface_hub as hub
import pytest

from skvision.backbones import _backbone
from skvision.datasets.standard import _download

CONTENT = b"the real data"


@pytest.fixture
def replies(monkeypatch, tmp_path):
    """What the server answers, in turn: bytes, or an HTTP status."""
    waiting = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            reply = waiting.pop(0)
            self.send_response(reply if isinstance(reply, int) else 200)
            self.end_headers()
            self.wfile.write(b"" if isinstance(reply, int) else reply)

    monkeypatch.setenv("SKVISION_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_download, "_PAUSES", (0, 0))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        source = (
            f"http://127.0.0.1:{server.server_port}/",
            {"a": hashlib.sha256(CONTENT).hexdigest()},
        )
        monkeypatch.setitem(_download.SOURCES, "set", source)
        yield waiting
        server.shutdown()


def test_a_download_is_retried_and_a_damaged_copy_replaced(replies):
    replies += [503, CONTENT[:5], CONTENT]
    path = _download.download("set", "a")
    assert _download.download("set", "a").read_bytes() == CONTENT
    path.write_bytes(b"rotten")
    replies.append(CONTENT)
    assert _download.download("set", "a").read_bytes() == CONTENT
    assert list(path.parent.iterdir()) == [path]


def test_each_failure_has_its_own_message(replies, tmp_path):
    replies += [503] * 3 + [b"a proxy's page"] * 3
    with pytest.raises(OSError, match="Cannot download"):
        _download.download("set", "a")
    with pytest.raises(ValueError, match="wrong SHA256 checksum"):
        _download.download("set", "a")
    (tmp_path / "cache/set").rmdir()
    (tmp_path / "cache/set").touch()
    with pytest.raises(OSError, match="Cannot write to the cache.*SKVISION_DATA"):
        _download.download("set", "a")


def mock_hub(monkeypatch, failures, download):
    def ask(url):
        if failures:
            raise failures.pop()

    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *arguments, **named: None)
    monkeypatch.setattr(hub, "get_hf_file_metadata", ask)
    monkeypatch.setattr(hub, "hf_hub_download", download)


def test_the_hub_is_asked_thrice_before_its_slow_download_begins(monkeypatch):
    begun, failures = [], [ConnectionError()] * 5
    mock_hub(monkeypatch, failures, lambda *names, revision: begun.append(revision) or "file")
    with pytest.raises(OSError, match="Cannot download.*weights="):
        _backbone._download("a/b", "abc", "config.json", pauses=(0, 0))
    assert (begun, len(failures)) == ([], 2)
    assert _backbone._download("a/b", "abc", "config.json", pauses=(0, 0)).name == "file"
    assert begun == ["abc"]


def test_an_unwritable_hub_cache_is_named(monkeypatch):
    def download(*names, revision):
        raise OSError(errno.EROFS, "Read-only file system")

    mock_hub(monkeypatch, [], download)
    with pytest.raises(OSError, match="Cannot write to the cache.*HF_HUB_CACHE"):
        _backbone._download("a/b", "abc", "config.json")


def test_missing_class_names_do_not_stop_a_download(monkeypatch):
    mock_hub(monkeypatch, [ConnectionError()], None)
    assert _backbone._imagenet_names({}, online=True)[:2] == ["0", "1"]
