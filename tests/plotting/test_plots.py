import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import SVC

import skvision as sv
from skvision import nn, plotting
from tests.evaluation.helpers import fold_results, hits, ranked


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


def test_templates_show_the_weights_under_literal_names(digits, ax):
    X, y = digits
    model = make_pipeline(sv.RawPixels(), sv.LinearClassifier(alpha=0.1)).fit(
        X, [rf"$\bad{label}^$" for label in y]
    )
    assert plotting.plot_templates(model, ax=ax) is ax
    assert np.corrcoef(ax.images[3].get_array()[..., 0].ravel(), model[-1].coef_[3])[0, 1] > 0.99
    assert ax.texts[3].get_text() == r"\$\bad3^\$"


def test_templates_of_a_one_vs_one_model_are_named_by_their_pairs(digits, ax):
    X, y = digits
    model = make_pipeline(sv.RawPixels(), SVC(kernel="linear")).fit(X[y < 3], y[y < 3])
    plotting.plot_templates(model, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["0 vs 1", "0 vs 2", "1 vs 2"]
    difference = X[y == 1].mean(axis=0) - X[y == 2].mean(axis=0)
    assert np.corrcoef(ax.images[2].get_array()[..., 0].ravel(), difference.ravel())[0, 1] > 0.5


def test_weights_of_principal_components_are_not_drawn_as_pixels(digits, ax):
    model = make_pipeline(sv.RawPixels(), PCA(64), sv.LinearClassifier(alpha=1)).fit(*digits)
    with pytest.raises(ValueError, match="must belong to pixels"):
        plotting.plot_templates(model, ax=ax)


def test_mistakes_are_the_most_confident_ones(digits, ax):
    X, y = digits
    model = sv.LinearClassifier(alpha=100).fit(X, y)
    assert (
        plotting.plot_mistakes(model, X[:5], y[:5], ax=Figure().subplots()).texts[0].get_text()
        == "no mistakes"
    )
    confidences = model.predict_proba(X).max(axis=1)
    surest = confidences.argmax()
    plotting.plot_mistakes(model, X, (y + 1) % 10, n_images=3, ax=ax)
    assert (
        ax.texts[0].get_text() == f"{y[surest]} {confidences.max():.2f}\nis {(y[surest] + 1) % 10}"
    )


def test_mistakes_are_those_of_predict_under_a_threshold(digits, ax):
    X, y = digits[0], digits[1] == 3
    model = FixedThresholdClassifier(sv.LinearClassifier(alpha=1), threshold=1.0).fit(X, y)
    assert len(plotting.plot_mistakes(model, X, y, n_images=99, ax=ax).images) == y.sum()


@pytest.mark.parametrize(("loss", "as_picture"), [("log_loss", False), ("hinge", True)])
def test_occlusion_finds_the_part_that_matters(ax, loss, as_picture):
    from PIL import Image

    X, y = (
        np.random.default_rng(0).integers(50, size=(40, 16, 16)).astype(np.uint8),
        np.arange(40) % 2,
    )
    X[y == 1, 2:4, 12:14] = 255
    model = make_pipeline(sv.RawPixels(), sv.LinearClassifier(loss, 0.1)).fit(X * 1.0, y)
    heat = (
        plotting.plot_occlusion(model, Image.fromarray(X[1]) if as_picture else X[1], ax=ax)
        .images[1]
        .get_array()
    )
    assert heat[1, 6] == pytest.approx(heat.max(), rel=0.15)
    assert abs(heat[6, 1]) < heat.max() / 10


def test_words_and_their_histogram(photo, ax):
    words = sv.BagOfVisualWords(n_words=6, pyramid_levels=0, norm=None, max_descriptors=999).fit(
        [photo]
    )
    left, right = plotting.plot_image_words(words, photo, ax=ax).child_axes
    counts = words.transform([photo])[0]
    np.testing.assert_allclose([bar.get_height() for bar in right.patches], counts, atol=2)
    assert len(left.collections[0].get_offsets()) == counts.sum()
    ticks = plotting.plot_visual_words(words, [photo], ax=Figure().subplots()).get_xticklabels()
    assert int(ticks[0].get_text()) == counts.argmax()


def test_the_polar_warp_is_drawn_even_if_invariant(photo, ax):
    right = plotting.plot_polar_warp(
        sv.PolarWarp(invariant=True).fit([photo]), photo, ax=ax
    ).child_axes[1]
    np.testing.assert_allclose(
        right.images[0].get_array(), sv.PolarWarp().fit_transform([photo])[0], atol=1e-6
    )


def test_filters_activations_and_curves(digits, ax):
    cnn = sv.CNNClassifier([nn.Conv2D(1, 4), nn.ReLU()], max_iter=3).fit(*digits)
    drawn = plotting.plot_filters(cnn, ax=ax).images[0].get_array()[1:17:4, 1:17:4, 0]
    assert np.corrcoef(drawn.ravel(), cnn.params_["conv2d"]["weight"].ravel())[0, 1] > 0.99
    assert (
        plotting.plot_activations(cnn, digits[0][0], ax=Figure().subplots()).get_title() == "conv2d"
    )
    assert (
        list(plotting.plot_training_curves(cnn, ax=Figure().subplots()).lines[0].get_ydata())
        == cnn.loss_curve_
    )


def test_the_heat_map_takes_the_best_over_other_parameters(digits, ax):
    grid = {"alpha": [1e2, 1e6], "fit_intercept": [True, False], "loss": ["log_loss", "rmse"]}
    search = GridSearchCV(sv.LinearClassifier(), grid, cv=2).fit(*digits)
    drawn = plotting.plot_grid_search(search, x="loss", y="alpha", ax=ax).images[0].get_array()
    np.testing.assert_allclose(
        drawn, search.cv_results_["mean_test_score"].reshape(2, 2, 2).max(axis=1)
    )


def test_unsuitable_models_get_a_message(digits):
    flat = sv.LinearClassifier(alpha=100).fit(digits[0].reshape(300, -1), digits[1])
    for message, call in {
        "image_shape": lambda: plotting.plot_templates(flat),
        "fitted network": lambda: plotting.plot_filters(flat),
        "X is flat": lambda: plotting.plot_mistakes(
            flat, digits[0].reshape(300, -1), digits[1][::-1]
        ),
        "not one of": lambda: plotting.plot_occlusion(flat, digits[0][0], label="cat"),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_the_hooks_for_plots_agree_with_transform(photo):
    words = sv.BagOfVisualWords(sv.DenseSIFT(16, 4), 5, 0, norm=None, random_state=0).fit([photo])
    ((_, positions, distances),) = words.word_distances([photo])
    assert distances.shape == (len(positions), 5)
    counts = np.bincount(distances.argmin(axis=1), minlength=5)
    np.testing.assert_array_equal(counts, words.transform([photo])[0])
    polar = sv.PolarWarp().fit_transform([photo])[0]
    pixels, unrolled = sv.PolarWarp(invariant=True).fit([photo]).unroll(photo)
    assert pixels.ndim == 3
    np.testing.assert_array_equal(unrolled, polar)


def test_with_labels_the_words_are_each_class_s_own_and_not_the_backdrop(ax):
    rng, y = np.random.default_rng(0), np.repeat(["across", "down"], 6)
    X = np.full((12, 64, 64), 128, np.uint8)
    for image, label in zip(X, y, strict=True):
        # The bars run from edge to edge: their ends would be words of the other direction.
        bars = image if label == "down" else image.T
        bars[:, :16] = 128 + 100 * np.sin(np.arange(16) + rng.uniform(0, 6))
    words = sv.BagOfVisualWords(sv.DenseSIFT(12, 4), 10, 0, random_state=0).fit(X)
    commonest = plotting.plot_visual_words(words, X, n_words=1, ax=Figure().subplots())
    assert commonest.images[0].get_array()[5:40, 5:40].std() < 0.01
    drawn = plotting.plot_visual_words(words, X, y, n_words=2, n_patches=1, ax=ax).images[0]
    assert [label.get_text().split(":")[0] for label in ax.get_xticklabels()] == ["across", "down"]
    across, down = (tile[1:-1, 1:-1, 0] for tile in np.hsplit(drawn.get_array(), 2))
    assert across.std(axis=0).mean() > 2 * across.std(axis=1).mean()
    assert down.std(axis=1).mean() > 2 * down.std(axis=0).mean()
    with pytest.raises(ValueError, match="two classes"):
        plotting.plot_visual_words(words, X[:6], y[:6], ax=ax)
    with pytest.raises(ValueError, match="No word"):
        plotting.plot_visual_words(words, X[[0, 0]], ["a", "b"], ax=ax)


def test_a_network_s_picture_is_its_filters_unless_they_are_noise(digits):
    X, y = digits
    cnn = sv.CNNClassifier([nn.Conv2D(2, 3), nn.ReLU()], max_iter=1).fit(X, y)
    mlp = sv.MLPClassifier(8, max_iter=1, learning_rate=1e-9, random_state=0).fit(X, y)
    context = X, np.arange(len(y)), y, {0: 1.0}
    assert plotting.what_was_learned(cnn, *context).kind == "filters"
    assert plotting.what_was_learned(mlp, *context) is None


def test_a_frozen_network_has_no_picture_of_what_it_learned(striped, short_resnet):
    X, y = striped
    features = make_union(sv.RawPixels(2), sv.PretrainedFeatures("resnet18", size=32))
    model = make_pipeline(features, sv.LinearClassifier(alpha=1)).fit(X, y)
    assert plotting.what_was_learned(model, X, np.arange(len(y)), y, {"flat": 1.0}) is None


def test_scores_are_coloured_by_kind_beside_the_chance_line():
    right = {"a": hits(0.9, 0), "b": hits(0.8, 1), "c": hits(0.7, 2), "d": hits(0.6, 3)}
    layout, folds = fold_results(right)
    result = ranked(layout, folds | {"d": folds["d"][:2]})
    for name, kind in zip(right, ["pretrained", "hand-made", "pretrained", "other"], strict=True):
        result[name].kind = kind
    own = Figure().subplots()
    assert plotting.plot_scores(result, ax=own) is own
    *points, chance = own.lines
    assert [it.get_xdata()[0] for it in points] == [it.balanced_accuracy for it in result.values()]
    assert points[0].get_color() == points[2].get_color() != points[1].get_color()
    assert tuple(own.collections[1].get_segments()[0][:, 0]) == result["b"].score_interval
    assert (chance.get_xdata()[0], own.get_yticklabels()[3].get_text()) == (0.5, "d (stopped)")

    shares = plotting.plot_confusions(result, "b", ax=Figure().subplots()).images[0].get_array()
    expected = confusion_matrix(result.y_true, result["b"].predictions, normalize="true")
    np.testing.assert_allclose(shares, expected)
    with pytest.raises(ValueError, match="model"):
        plotting.plot_confusions(result, "d")
