"""Downloads, from a local server that misbehaves."""

import hashlib
import http.server
import threading

import pytest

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
