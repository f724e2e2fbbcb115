"""Downloads, from a Hub on loopback, and what is refused before any conversion."""

import errno
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants, errors, file_download

from skvision.backbones import _backbone, _conversion
from skvision.backbones._conversion import converted
from skvision.backbones._hub import download

COMMIT = "c0ffee" + "0" * 34
TIMM, VIT = {"architecture": "resnet18"}, {"model_type": "vit"}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves `files`, unless `refuse(token)` gives a status and an error code, or "hang up"."""
    state = SimpleNamespace(files={"config.json": TIMM}, refuse=lambda token: None, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            *_, revision, file = self.path.split("/")
            state.asked.append((revision, file))
            answer = (200, "") if file in state.files else (404, "EntryNotFound")
            answer = state.refuse(self.headers["Authorization"]) or answer
            if answer == "hang up":
                return
            content = json.dumps(state.files.get(file)).encode()
            self.send_response(answer[0])
            self.send_header("X-Error-Code", answer[1])
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", file.encode().hex())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "assets"),
            "HF_TOKEN_PATH": str(tmp_path / "token"),
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(constants, name, value)
            monkeypatch.setattr(file_download, name, value, raising=False)  # old clients copy them
        monkeypatch.setenv("HF_TOKEN", "made-up")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield state
        server.shutdown()


def get():
    return download("a/b", "main", "config.json", "model", pauses=(0, 0))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, "GatedRepo"), "gated.*huggingface.co/a/b.*HF_TOKEN"),
        ((403, "GatedRepo"), "gated"),
        ((404, "RepoNotFound"), "no public model"),
        ((404, "RevisionNotFound"), "no such revision"),
        ((404, ""), "no such file"),
        ((403, ""), "forbidden.*model="),
        ((501, ""), "HTTP 501"),
        ("hang up", "connection to http://127.0.0.1.* failed.*model="),
    ],
)
def test_each_failure_names_its_cause(hub, answer, cause):
    hub.refuse = lambda token: answer
    with pytest.raises(OSError, match=f"config.json of a/b.*{cause}"):
        get()


def test_a_gated_model_gets_the_token_and_is_then_cached(hub):
    hub.refuse = lambda token: None if token == "Bearer made-up" else (401, "GatedRepo")
    assert json.loads(get().read_text()) == TIMM
    hub.asked.clear()
    assert get().parent.name == COMMIT
    assert hub.asked == []


def test_an_expired_token_does_not_stop_a_public_model(hub, notes):
    hub.refuse = lambda token: token and (401, "")
    assert json.loads(get().read_text()) == TIMM
    assert "refused your token" in notes()


def test_a_passing_fault_is_tried_again(hub):
    hub.refuse = lambda token: "hang up" if len(hub.asked) < 3 else None
    assert json.loads(get().read_text()) == TIMM


@pytest.mark.parametrize(
    ("error", "cause"),
    [(TimeoutError(), "in time"), (errors.OfflineModeIsEnabled(), "_OFFLINE")],
)
def test_a_slow_hub_gets_a_minute_but_only_once(hub, monkeypatch, error, cause):
    patience = []

    def ask(url, timeout):
        patience.append(timeout)
        raise error

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", ask)
    with pytest.raises(OSError, match=cause):
        get()
    assert patience == [60]


def test_an_unwritable_cache_is_named(hub, monkeypatch):
    def fail(*names, revision):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(OSError, match="Cannot write to the cache.*HF_HUB_CACHE"):
        get()


def test_missing_class_names_do_not_stop_a_download(hub):
    hub.refuse = lambda token: (403, "")
    assert _backbone._imagenet_names({}, online=True)[:2] == ["0", "1"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no config.json"),
        ({"config.json": [1]}, "damaged"),
        ({"config.json": {}}, "neither timm's nor transformers'"),
        ({"config.json": {"model_type": "bert"}, "model.safetensors": 0}, "not an image enc.*bert"),
        ({"config.json": {"model_type": "detr", "is_encoder_decoder": True}}, "detr.*not an image"),
        ({"config.json": TIMM, "pytorch_model.bin": 0}, "pickle"),
        (
            {
                "config.json": VIT,
                "preprocessor_config.json": {},
                "model.safetensors.index.json": {"weight_map": {"layer": "part.bin"}},
                "part.bin": 0,
            },
            "part.bin.*not a shard",
        ),
    ],
)
def test_what_is_no_image_encoder_is_refused_before_its_weights(
    hub, tmp_path, monkeypatch, files, cause
):
    monkeypatch.setattr(_conversion, "find_spec", lambda module: "as if it were installed")
    hub.files = files
    for file, content in files.items():
        (tmp_path / file).write_text(json.dumps(content))
    for model in "a/b", tmp_path:
        with pytest.raises(ValueError, match=cause):
            converted(model)
    assert not [file for _, file in hub.asked if file in files and not file.endswith(".json")]
    assert {revision for revision, file in hub.asked if file != "config.json"} <= {COMMIT}


def test_the_missing_extra_is_named_before_the_weights_are_downloaded(hub, monkeypatch):
    monkeypatch.setattr(_conversion, "find_spec", lambda module: None)
    with pytest.raises(ImportError, match=r"a/b@v2.*torch.*\[convert\]"):
        converted("a/b@v2")
    assert set(hub.asked) == {("v2", "config.json")}


def test_a_name_that_cannot_be_one_is_refused(hub):
    with pytest.raises(OSError, match="a/b/c.*owner/name"):
        converted("a/b/c")
