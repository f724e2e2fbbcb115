import pytest

from skvision._runtime.throttle import Throttle


def used(throttle, seconds, rounds):
    counts = []
    for _ in range(rounds):
        counts.append(throttle.threads)
        throttle.record(seconds(throttle.threads))
    return counts


@pytest.mark.parametrize("best", [2, 4, 8, 16])
def test_it_settles_on_the_fastest_number_of_threads(best):
    counts = used(Throttle(16), lambda n: 1 / n + n / best**2, 400)
    assert set(counts[10:]) == {best}


@pytest.mark.parametrize("most", [1, 2])
def test_one_or_two_threads_are_left_alone(most):
    assert set(used(Throttle(most), lambda n: n, 600)) == {most}


def test_a_choice_made_under_load_is_not_for_ever():
    throttle = Throttle(8)
    assert used(throttle, lambda n: n, 20)[-1] == 2
    assert used(throttle, lambda n: 1 / n, 600)[-1] == 8
