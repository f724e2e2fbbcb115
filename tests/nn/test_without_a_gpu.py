"""What device="cuda" does on a machine that lacks CuPy or a card."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from skvision import CNNClassifier, MLPClassifier, PretrainedFeatures, make_recipe, save
from skvision.cli import main

NO_CARD = SimpleNamespace(cuda=SimpleNamespace(is_available=lambda: False))
NO_TOOLKIT = SimpleNamespace(
    cuda=SimpleNamespace(is_available=lambda: True), ones=lambda shape: ctypes.CDLL("no-nvrtc")
)


@pytest.fixture(
    params=[(None, r"cuda13.*cuda12"), (NO_CARD, "found no GPU"), (NO_TOOLKIT, "nvrtc.*libraries")],
    ids=["cupy", "card", "toolkit"],
)
def complaint(request, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", request.param[0])
    return request.param[1]


@pytest.mark.parametrize("kind", [CNNClassifier, MLPClassifier, PretrainedFeatures])
def test_fit_says_what_to_install(kind, complaint, digits):
    with pytest.raises((ImportError, RuntimeError), match=complaint):
        kind(device="cuda").fit(*digits)
    with pytest.raises(ValueError, match="device.*'gpu'"):
        kind(device="gpu").fit(*digits)


def test_a_fitted_model_says_that_it_predicts_on_the_cpu(complaint, digits, notes):
    model = MLPClassifier(8, max_iter=1).fit(*digits)
    expected = model.decision_function(digits[0])
    scores = model.set_params(device="cuda").decision_function(digits[0])
    np.testing.assert_array_equal(scores, expected)
    assert "predicts on the CPU" in notes()


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_the_command_line_uses_only_the_device_it_is_given(
    complaint, folder, striped, tmp_path, capsys
):
    model, path = make_recipe("mlp").fit(*striped), tmp_path / "model.skv"
    save(model.set_params(classifier__device="cuda"), path)
    assert main(["predict", str(path), str(folder)]) == 0
    assert capsys.readouterr().err == "skvision: read: images: 36; 8-bit colour\n"
    for arguments in ["predict", str(path), str(folder)], ["compare", "--models", "mlp"]:
        assert main([*arguments, "--device", "cuda"]) != 0
        (line,) = (it for it in capsys.readouterr().err.splitlines() if "skvision: read:" not in it)
        assert "device='cuda'" in line
