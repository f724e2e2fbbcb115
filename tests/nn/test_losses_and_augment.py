import numpy as np
import pytest
from scipy.optimize import approx_fprime

from skvision import nn
from skvision.nn._losses import LOSSES, make_loss


def test_worked_values():
    def probabilities(scores):
        return nn.log_loss([scores], [0])[1][0] + [1, 0, 0]

    np.testing.assert_allclose(probabilities([1, -2, 0]), [0.705, 0.035, 0.259], atol=1e-3)
    np.testing.assert_allclose(probabilities([0.5, -1, 0]), [0.547, 0.122, 0.331], atol=1e-3)
    assert nn.log_loss([[123, 456, 789]], [0])[0] == pytest.approx(666)
    assert nn.hinge_loss([[13, -7, 11]], [0], 10)[0] == 8
    assert nn.hinge_loss([[10, 9, 9]], [0])[0] == 0
    assert nn.squared_hinge_loss([[13, -7, 11]], [0], 10)[0] == 64
    assert nn.rmse_loss([[1, -2, 0]], [0])[0] == 2
    assert not nn.rmse_loss([[1, 0, 0]], [0])[1].any()


@pytest.mark.parametrize("name", LOSSES)
def test_gradients_match_finite_differences(name):
    loss, y = make_loss(name, 1.5, 0.1), np.array([0, 3, 1])
    scores = np.random.default_rng(0).normal(size=(3, 4))
    numeric = approx_fprime(scores.ravel(), lambda s: loss(s.reshape(3, 4), y)[0].sum())
    np.testing.assert_allclose(loss(scores, y)[1].ravel(), numeric, atol=1e-5)


def test_shifts_are_windows_of_the_reflected_image():
    image = np.random.default_rng(0).random((6, 7, 2))
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], "reflect")
    expected = {padded[i : i + 6, j : j + 7].tobytes() for i, j in np.ndindex(3, 3)}
    found = nn.Augment(shift=1)(np.stack([image] * 200), np.random.default_rng(0))
    assert {sample.tobytes() for sample in found} == expected


def test_flips_mirror_columns_and_cutout_covers_a_box():
    rng = np.random.default_rng(0)
    x = rng.random((40, 6, 7, 2))
    flipped = nn.Augment(flip=True)(x, rng)
    mirrored = (flipped == x[:, :, ::-1]).all(axis=(1, 2, 3))
    assert 10 < mirrored.sum() < 30
    np.testing.assert_array_equal(flipped[~mirrored], x[~mirrored])
    cut = nn.Augment(cutout=3)(x, rng)
    assert ((cut != x).sum(axis=(1, 2)) == 9).all()
    np.testing.assert_allclose(
        cut[0][(cut != x)[0, ..., 0]], np.tile(x[0].mean(axis=(0, 1)), (9, 1))
    )
    np.testing.assert_array_equal(nn.Augment()(x, rng), x)
