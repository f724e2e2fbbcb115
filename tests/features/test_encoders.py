import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

import skvision as sv
from skvision._runtime.cache import fingerprint
from skvision._runtime.parallel.threads import Team
from skvision.datasets import load_image_folder
from skvision.features._mixture import fit_mixture
from skvision.features._vectors import Codebook, k_means
from tests import vlfeat

ENCODERS = [sv.BagOfVisualWords, sv.VLAD, sv.FisherVector]


class Rows:
    """A user's descriptor: each row's mean colour. It logs its calls to a file."""

    def __init__(self, log=None):
        self.log = log

    def fit(self, images):
        # No `assert`: pytest rewrites it here and not in a worker, which would be other code.
        np.testing.assert_equal(images[0].dtype, np.float32)

    def describe(self, image):
        if self.log:
            with self.log.open("a") as file:
                file.write(".")
        rows = np.arange(len(image)) / len(image)
        return image.mean(axis=1), np.column_stack([rows, rows * 0])


@pytest.fixture
def sets():
    rng = np.random.default_rng(0)
    return [
        (rng.normal(size=(n, 5)).astype(np.float32), rng.random((n, 2))) for n in (200, 7, 3, 90)
    ]


@pytest.mark.parametrize("pooling", ["sum", "max"])
@pytest.mark.parametrize("assignment", ["hard", "soft", "triangle"])
def test_the_pyramid_of_votes_matches_its_formula(sets, assignment, pooling):
    model = sv.BagOfVisualWords(
        "precomputed", 6, 2, assignment=assignment, pooling=pooling, norm=None
    ).fit(sets)
    descriptors, positions = sets[3]
    distances = cdist(descriptors, model.codebook_)
    soft = np.exp(-(distances**2) / model.bandwidth_)
    votes = {
        "hard": np.eye(6)[distances.argmin(axis=1)],
        "soft": soft / soft.sum(axis=1, keepdims=True),
        "triangle": np.maximum(0, distances.mean(axis=1, keepdims=True) - distances),
    }[assignment]
    expected = [
        weight
        * getattr(np, pooling)(
            votes[(positions * side // 1 == cell).all(axis=1)], axis=0, initial=0
        )
        for side, weight in ((1, 0.25), (2, 0.25), (4, 0.5))
        for cell in np.ndindex(side, side)
    ]
    np.testing.assert_allclose(model.transform(sets)[3], np.ravel(expected), atol=1e-4)


def test_norms_and_tfidf_match_scikit_learn(sets):
    def encode(**settings):
        return sv.BagOfVisualWords("precomputed", 8, random_state=0, **settings).fit_transform(
            [d for d, _ in sets]
        )

    counts = encode(norm=None)
    assert counts.sum(axis=1).tolist() == [200, 7, 3, 90]
    for norm in ("l1", "l2"):
        np.testing.assert_allclose(
            encode(norm=norm, tfidf=True),
            TfidfTransformer(norm=norm).fit_transform(counts).toarray(),
            atol=1e-6,
        )
    np.testing.assert_allclose(encode() ** 2, encode(norm="l1"), atol=1e-6)


def test_fisher_and_vlad_match_their_formulas(sets):
    x = np.column_stack([sets[3][0], sets[3][1] - 0.5])
    fisher = sv.FisherVector("precomputed", 3, 1, norm=None).fit(sets)
    z = (x[:, None] - fisher.codebook_) / np.sqrt(fisher.variances_)
    joint = fisher.weights_ * (stats.norm.pdf(z) / np.sqrt(fisher.variances_)).prod(axis=2)
    gamma = (joint / joint.sum(axis=1, keepdims=True) / np.sqrt(fisher.weights_))[..., None]
    terms = np.stack([gamma * z, gamma * (z**2 - 1) / np.sqrt(2)], axis=1).reshape(90, -1) / 90
    vlad = sv.VLAD("precomputed", 3, 1, norm=None).fit(sets)
    members = np.eye(3)[cdist(x, vlad.codebook_).argmin(axis=1)][..., None]
    residuals = (members * (x[:, None] - vlad.codebook_)).reshape(90, -1)
    top_right = (x[:, -2] < 0) & (x[:, -1] >= 0)
    for model, each in (fisher, terms), (vlad, residuals):
        cells = model.transform(sets)[3].reshape(5, -1)
        np.testing.assert_allclose(
            cells[[0, 2]], [each.sum(axis=0), each[top_right].sum(axis=0)], atol=1e-4
        )


@pytest.mark.parametrize("dims", [3, None])
def test_whitening_matches_its_formula(sets, dims):
    X = [descriptors * np.float32([9, 4, 2, 1, 0.1]) + 3 for descriptors, _ in sets]
    model = sv.VLAD("precomputed", 1, pca_dims=dims, pca_whiten=True, norm=None).fit(X)
    everything = np.concatenate(X)
    variances, axes = np.linalg.eigh(np.cov(everything.T))
    white = (everything - everything.mean(axis=0)) @ axes / np.sqrt(variances + variances[-1] / 100)
    white = normalize(white[:, ::-1][:, :dims])
    residual = (white - white.mean(axis=0))[:200].sum(axis=0)  # one word is the mean
    np.testing.assert_allclose(abs(model.transform(X)[0]), abs(residual), atol=2e-3)


@pytest.mark.parametrize("distinct", [1, 2, 3])
def test_whitening_fewer_descriptors_than_dimensions(distinct):
    X = [np.eye(5)[:distinct]] * 2
    model = sv.BagOfVisualWords("precomputed", pca_whiten=True, norm=None, random_state=0)
    assert model.fit_transform(X).tolist() == [[1] * distinct] * 2


@pytest.mark.skipif(not vlfeat.PATH, reason="needs VLFeat")
def test_fisher_and_vlad_match_vlfeat(sets):
    X = [descriptors for descriptors, _ in sets]
    fisher = sv.FisherVector("precomputed", 4, random_state=0).fit(X)
    expected = vlfeat.fisher(X[0], fisher.codebook_, fisher.variances_, fisher.weights_)
    np.testing.assert_allclose(fisher.transform(X)[0], expected, atol=1e-3)
    for norm, flags in ("intra", vlfeat.VLAD_ROOT_AND_INTRA), ("power", 2), ("l2", 0):
        vlad = sv.VLAD("precomputed", 4, norm=norm).fit(X)
        np.testing.assert_allclose(
            vlad.transform(X)[0], vlfeat.vlad(X[0], vlad.codebook_, flags), atol=1e-4
        )


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize(
    "descriptor",
    [None, sv.KeypointSIFT(), sv.ColorStatistics(), sv.Patches(), Rows()],
    ids=lambda d: type(d).__name__,
)
def test_any_descriptor_works_with_any_encoder_on_any_number_of_workers(encoder, descriptor, photo):
    X = [photo[200 + 9 * i :, 100:][: 40 + i // 4, :50] for i in range(10)]
    first, second = (
        encoder(descriptor, 3, 1, pca_dims=8, random_state=0, n_jobs=n).fit(X) for n in (1, 2)
    )
    rows = first.transform(X)
    np.testing.assert_array_equal(rows, second.transform(X))
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(first.transform(X[5:6]), rows[5:6], atol=1e-3)
    frame = first.set_output(transform="pandas").transform(X)
    assert (frame.shape, frame.columns.is_unique) == (rows.shape, True)


def test_fisher_adds_colour_only_where_there_is_some(striped):
    X, model = striped[0], sv.FisherVector(n_words=2, pca_dims=4, add_color=True, random_state=0)
    assert model.fit_transform(X[..., 0]).shape == (36, 24)
    rows = model.fit_transform(X)
    assert model.get_feature_names_out()[24].startswith("color_")
    np.testing.assert_array_equal(rows[:, :24], model.set_params(add_color=False).fit_transform(X))
    assert rows[:, 24:].std(axis=0).min() > 0


@pytest.mark.parametrize("size", [(8, 8), (28, 28), (150, 2000), (1500, 2000)])
def test_defaults_suit_any_size(size, photo):
    X = [Image.fromarray(picture).resize(size[::-1]) for picture in (photo, photo[::-1])]
    model = sv.BagOfVisualWords(max_descriptors=2000).fit(X)
    assert model.image_area_ <= 90_000
    assert 0 < np.linalg.norm(np.subtract(*model.transform(X))) < 2


@pytest.mark.parametrize("encoder", ENCODERS)
def test_degenerate_images(encoder, striped, notes):
    model = encoder(n_words=2).fit(striped[0])
    with pytest.warns(UserWarning, match="2 of 3 images have no descriptors") as caught:
        rows = model.transform([np.full((24, 24), 0.3), striped[0][0], np.ones((1, 1))])
    assert (len(caught), rows.any(axis=1).tolist()) == (1, [False, True, False])
    with pytest.raises(ValueError, match="blank or too small"):
        model.fit(np.zeros((3, 20, 20)))
    assert np.isfinite(encoder(n_words=500).fit_transform(striped[0][:1, :8, :8])).all()
    assert "n_words=500 exceeds" in notes()


def test_descriptor_parameters_take_effect_even_on_the_default(striped):
    model = clone(sv.BagOfVisualWords(n_words=2, pyramid_levels=0, norm=None))
    assert model.get_params()["descriptor__step"] == "auto"
    model.set_params(descriptor__step=6, descriptor__bin_sizes=4)
    assert model.fit_transform(striped[0])[0].sum() == 4
    assert not hasattr(model.descriptor, "step_")


def test_wrong_descriptors_are_named(sets, striped):
    class Bare(Rows):
        def describe(self, image):
            return image[0]

    plain = [descriptors for descriptors, _ in sets]
    for message, descriptor, X, settings in [
        ("pyramid_levels=0", "precomputed", plain, {"pyramid_levels": 1}),
        ("same number of dimensions", "precomputed", [plain[0], plain[1][:, :2]], {}),
        ("positions of image 0", "precomputed", [(plain[0], sets[0][1] * 9)], {}),
        ("descriptors of image 0", "precomputed", ["a.png"], {}),
        ("no images", "precomputed", [], {}),
        ("must return", Bare(), striped[0], {}),
        ("such as DenseSIFT", sv.DenseSIFT, striped[0], {}),
        ("'auto' or 'wide'", sv.DenseSIFT(bin_sizes="large"), striped[0], {}),
        ("bin_sizes", sv.DenseSIFT(bin_sizes=0), striped[0], {}),
    ]:
        with pytest.raises(ValueError, match=message):
            sv.VLAD(descriptor, 2, **settings).fit(X)
    with pytest.raises(ValueError, match="5 in fit"):
        sv.VLAD("precomputed", 2).fit([*plain, None]).transform([np.ones((2, 4))])


@pytest.fixture
def described(monkeypatch):
    """How many images `Patches` has described in this process, stack by stack."""
    counts, describe = [], sv.Patches._describe

    def counted(self, stack):
        counts.append(len(stack))
        return describe(self, stack)

    monkeypatch.setattr(sv.Patches, "_describe", counted)
    return counts


@pytest.mark.slow
def test_a_search_reuses_features_across_candidates_and_processes(folder, tmp_path, described):
    X, y = load_image_folder(folder, return_X_y=True)
    counts = []
    # The third search fills its cache in workers, and the fourth reads it in this process.
    searches = ([1], 1, "a"), ([1, 2, 3], 1, "b"), ([4, 5], 2, "c"), ([6], 1, "c")
    for alphas, n_jobs, cache in searches:
        described.clear()
        model = make_pipeline(
            sv.BagOfVisualWords(sv.Patches(4, 4), 3, memory=tmp_path / cache), sv.LinearClassifier()
        )
        GridSearchCV(
            model, {"linearclassifier__alpha": alphas}, cv=2, n_jobs=n_jobs, refit=False
        ).fit(X, y)
        counts.append(sum(described))
    assert counts == [108, 108, 0, 0]


def test_a_users_descriptor_is_never_read_from_the_cache(striped, tmp_path):
    log, counts = tmp_path / "log", []
    model = sv.BagOfVisualWords(Rows(log), 3, memory=tmp_path / "cache", random_state=0)
    for _ in range(2):
        log.write_text("")
        model.fit_transform(striped[0])
        counts.append(len(log.read_text()))
    assert counts[0] == counts[1] > 0


def test_the_cache_is_never_stale(folder, tmp_path, monkeypatch, described):
    X = load_image_folder(shutil.copytree(folder, tmp_path / "data")).data
    model = sv.BagOfVisualWords(sv.Patches(4, 4), 3, memory=tmp_path / "cache", random_state=0)

    def recomputes():
        expected = clone(model).set_params(memory=None).fit_transform(X)
        described.clear()
        np.testing.assert_array_equal(model.fit_transform(X), expected)
        return bool(described)

    assert [recomputes(), recomputes()] == [True, False]
    shutil.copy2(X[-1], X[0])
    assert recomputes()
    model.set_params(norm="l1")
    assert recomputes()
    monkeypatch.setattr(fingerprint, "VERSION", "99")
    assert recomputes()


@pytest.mark.parametrize(("words", "count"), [(1, 3), (64, 192), (130, 401)])
def test_the_nearest_word_is_the_nearest(words, count):
    rng = np.random.default_rng(0)
    codebook, x = rng.normal(3, 1, (words, 5)), rng.normal(0, 3, (2, count, 5))
    expected = np.linalg.norm(x[:, :, None] - codebook, axis=3).argmin(axis=2)
    found = Codebook(codebook.astype(np.float32)).nearest(x.astype(np.float32))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("offset", [0, 100])
def test_the_words_are_those_that_scikit_learn_finds(offset):
    sample = (np.random.default_rng(0).normal(size=(500, 4)) + offset).astype(np.float32)
    peer = KMeans(9, init="random", n_init=1, max_iter=8, tol=0, random_state=3).fit(sample)
    with Team(2) as team:
        np.testing.assert_allclose(k_means(sample, 9, 3, team), peer.cluster_centers_, atol=1e-4)


def test_flat_regions_get_one_word():
    sample = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
    sample[:200] = 9 + sample[:200] * 1e-6
    with Team(1) as team:
        assert pdist(k_means(sample, 20, 0, team)).min() > 0.1


@pytest.mark.parametrize("offset", [0, 1000])
def test_the_mixture_is_the_one_that_scikit_learn_finds(offset):
    rng = np.random.default_rng(0)
    sample = (rng.normal(size=(7000, 4)) ** 3 + offset).astype(np.float32)
    peer = GaussianMixture(6, covariance_type="diag", reg_covar=0.1, max_iter=15, tol=0.05)
    peer.set_params(means_init=sample[:6].astype(float), init_params="random_from_data")
    peer.fit(sample.astype(float))
    with Team(2) as team:
        ours = fit_mixture(sample, sample[:6], 0.1, team)
    np.testing.assert_allclose(ours.weights, peer.weights_, rtol=1e-3)
    np.testing.assert_allclose(ours.means, peer.means_, atol=1e-3)
    np.testing.assert_allclose(ours.variances, peer.covariances_, rtol=1e-3)
