import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_circles

from skvision import CNNClassifier, MLPClassifier, nn
from skvision.classifiers._cnn import design
from skvision.classifiers._samples import ImageSamples
from skvision.datasets import load_image_folder


@pytest.mark.parametrize("activation", ["relu", "leaky_relu", "sigmoid", "tanh", "identity"])
def test_only_a_nonlinear_mlp_separates_rings(activation):
    X, y = make_circles(200, factor=0.4, noise=0.05, random_state=0)
    mlp = MLPClassifier(
        16, activation, learning_rate=0.1, batch_size=None, n_jobs=1, random_state=0
    ).fit(X * 1000, y)
    assert (mlp.score(X * 1000, y) > 0.95) == (activation != "identity")


@pytest.mark.parametrize("loss", ["log_loss", "hinge", "squared_hinge", "rmse"])
def test_the_cnn_learns_under_every_loss(digits, loss):
    X, y = digits
    assert (
        CNNClassifier(width=16, loss=loss, max_iter=12, n_jobs=1, random_state=0)
        .fit(X[:200], y[:200])
        .score(X[200:], y[200:])
        > 0.8
    )


@pytest.mark.parametrize(("dims", "shape"), [(1, (40,)), (1, (40, 2)), (3, (6, 6, 6, 1))])
def test_signals_and_clips(dims, shape):
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = rng.normal(size=(80, *shape))
    X[y == 1] += 3 * np.cos(np.pi * np.arange(shape[0])).reshape(-1, *[1] * (len(shape) - 1))
    cnn = CNNClassifier(
        spatial_dims=dims, width=4, max_iter=15, augment=nn.Augment(1), random_state=0
    )
    assert cnn.fit(X[:60] * 500, y[:60]).score(X[60:] * 500, y[60:]) > 0.9
    for message, call in {
        "in fit": lambda: cnn.predict(X[:, 1:]),
        "needs X of shape": lambda: cnn.fit(X[..., None, None], y),
        "images only": lambda: cnn.set_params(size=4).fit(X, y),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_layers_are_nested_parameters(digits):
    block = nn.Residual([("conv", nn.Conv2D(4, 3, padding=1))], projection=True)
    cnn = clone(CNNClassifier([nn.Conv2D(2), nn.ReLU(), ("block", block), nn.ReLU()], max_iter=1))
    cnn.set_params(
        conv2d__filters=3, block__conv__filters=5, augment__shift=1, **{"relu-2": "passthrough"}
    )
    rows = {row.name: row.output_shape for row in clone(cnn).fit(*digits).summary().layers}
    assert list(rows) == ["standardize", "conv2d", "relu-1", "block", "features", "scores"]
    assert (rows["conv2d"], rows["block"], cnn.augment.shift) == ((6, 6, 3), (6, 6, 5), 1)
    with pytest.raises(ValueError, match="layers changed"):
        cnn.fit(*digits).set_params(warm_start=True, conv2d__filters=4).fit(*digits)
    with pytest.raises(ValueError, match="Rename the layer 'scores'"):
        CNNClassifier([("scores", nn.ReLU())]).fit(*digits)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 90, 1), (8, 8, 1), (33, 17, 3), (224, 224, 3)])
def test_a_network_is_designed_for_any_size(shape):
    assert nn.summary(design(shape, 8, "auto"), shape).layers[-1].output_shape[0] >= 16
    assert nn.summary(design(shape, 8, 3), shape).layers[-1].output_shape == (32,)


def test_a_last_batch_of_one_does_not_break_batch_norm(digits):
    layers = [nn.Flatten(), nn.Dense(32), nn.BatchNorm(), nn.ReLU()]
    X, y = digits[0][:289], digits[1][:289]
    assert (
        CNNClassifier(layers, batch_size=32, max_iter=20, random_state=0).fit(X, y).score(X, y)
        > 0.95
    )


def test_features_feed_the_scores_and_mirrors_are_averaged(striped):
    X, y = striped
    cnn = CNNClassifier(width=4, max_iter=2).fit(X, y)
    scores, head = cnn.decision_function(X), cnn.params_["scores"]
    np.testing.assert_allclose(cnn.transform(X) @ head["weight"] + head["bias"], scores, atol=1e-5)
    expected = (scores + cnn.decision_function(X[:, :, ::-1])) / 2
    np.testing.assert_allclose(
        cnn.set_params(average_mirrored=True).decision_function(X), expected, atol=1e-5
    )


@pytest.mark.parametrize("size", [None, 16])
def test_files_memory_maps_and_any_cache_train_the_same_network(folder, striped, tmp_path, size):
    X, y = striped
    np.save(tmp_path / "X.npy", X)
    paths = load_image_folder(folder).data
    forms = [
        (X, 400),
        (np.load(tmp_path / "X.npy", "r"), 400),
        (X / 255, 400),
        (paths, 400),
        (paths, 0.01),
    ]
    models = (
        CNNClassifier(size=size, width=4, max_iter=2, cache_size=c, random_state=0).fit(f, y)
        for f, c in forms
    )
    assert len({model.params_["conv1"]["weight"].tobytes() for model in models}) == 1


def test_the_cache_is_bounded_and_crops_are_random_only_in_training(striped):
    X, y = striped
    cnn = CNNClassifier([], size=20, shorter_side=24, max_iter=2, cache_size=0.01).fit(X, y)
    samples = cnn._samples(list(X), reset=True)
    assert isinstance(samples, ImageSamples)
    np.testing.assert_allclose(samples.take(np.arange(36)), X[:, 2:22, 2:22] / 255, atol=1e-6)
    np.testing.assert_allclose(
        samples.take(np.array([0]), np.array([[0, 0.99]])), X[:1, :20, 4:] / 255, atol=1e-6
    )
    assert 0 < sum(image.nbytes for image in samples._cache.values()) <= 10_000
    with pytest.raises(ValueError, match="shorter_side"):
        cnn.set_params(shorter_side=10).fit(X, y)
