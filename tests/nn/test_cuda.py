"""The GPU's kernels against the CPU's. These tests run where there is a card."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_sample_images

from skvision import CNNClassifier, MLPClassifier, nn
from skvision.nn import _chain
from skvision.nn._network import Network
from tests.layer_cases import CASES

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.skipif(not cupy.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("layer", "shape"), CASES, ids=str)
def test_layers_match_the_cpu_in_float64(layer, shape, training):
    rng, chain = np.random.default_rng(0), [("layer", layer)]
    params, state = _chain.init(chain, shape, rng)
    params = _chain.map_leaves(lambda p: p + rng.normal(0, 0.1, p.shape), params)
    samples, results = rng.normal(size=(5, *shape)), []
    for device in ("cpu", "cuda"):
        network = Network(chain, params, state, device)
        context = network.context(training, rng)
        context.needs_input_grad = True
        y, tape = network.forward(samples, network.state, context)
        found = {"y": y, "state": network.state}
        if training:
            grad = network.kernels.to_device(np.random.default_rng(1).normal(size=y.shape))
            found["x"], found["params"] = _chain.backward(grad, tape, network.params, context)
        results.append(dict(_chain.leaves(network.snapshot(found))))
    assert results[0].keys() == results[1].keys()
    for name, expected in results[0].items():
        np.testing.assert_allclose(results[1][name], expected, rtol=0, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("loss", ["log_loss", "hinge", "squared_hinge", "rmse"])
def test_training_matches_the_cpu_in_float64(solver, loss):
    X, y = load_digits(return_X_y=True)
    settings = {"solver": solver, "loss": loss, "max_iter": 2, "random_state": 0}
    cpu, gpu = (MLPClassifier(16, device=d, **settings).fit(X, y) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.decision_function(X), cpu.decision_function(X), atol=1e-8)


def test_augmentation_matches_the_cpu():
    x, augment = np.random.default_rng(0).random((6, 9, 8, 3)), nn.Augment(2, True, 3)
    on_card = augment(cupy.asarray(x), np.random.default_rng(1))
    np.testing.assert_allclose(on_card.get(), augment(x, np.random.default_rng(1)))


def test_dropout_keeps_its_share():
    context = Network([], {}, {}, "cuda").context(True, np.random.default_rng(0))
    y, _ = nn.Dropout(0.3).forward(cupy.ones((1000, 100)), {}, {}, context)
    assert float((y == 0).mean()) == pytest.approx(0.3, abs=0.01)


def test_a_model_from_the_gpu_is_numpy_and_repeatable(tmp_path):
    digits = load_digits()
    settings = {"augment": nn.Augment(1), "early_stopping": True, "max_iter": 8, "random_state": 0}
    cnn = CNNClassifier(device="cuda", checkpoint=tmp_path, **settings)
    scores = cnn.fit(digits.images, digits.target).decision_function(digits.images)
    assert isinstance(scores, np.ndarray)
    assert cnn.score(digits.images, digits.target) > 0.97
    assert b"cupy" not in pickle.dumps(cnn)
    again = CNNClassifier(device="cuda", **settings).fit(list(digits.images), digits.target)
    np.testing.assert_array_equal(again.decision_function(digits.images), scores)
    on_cpu = cnn.set_params(device="cpu").decision_function(digits.images)
    np.testing.assert_allclose(on_cpu, scores, atol=0.02)


def test_pretrained_features_match_the_cpu(resnet_folder):
    from skvision import PretrainedFeatures

    photos = load_sample_images().images * 5
    cpu, gpu = (
        PretrainedFeatures(weights=resnet_folder, device=device).fit_transform(photos)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu, cpu, atol=0.01 * cpu.max())
