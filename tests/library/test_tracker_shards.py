"""Many channels, which threads share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from format_1.test_stored import arrays, assert_continues, restored
from format_1.write import results_of
from reference import gaussian
from streamreg import SinusoidTracker
from streamreg.tracker import estimator, shards

TONES = [0.11, 0.23]


@pytest.fixture
def y(rng):
    tones = np.exp(2j * np.pi * np.outer(np.arange(700), TONES))
    y = (tones @ gaussian(rng, 2, 67) + 0.1 * gaussian(rng, 700, 67)).real
    y[:, 40] += 0.1 * rng.normal(size=700).cumsum()
    y[300, 3] = np.nan
    y[400, 66] = 1e3
    return y


@pytest.mark.parametrize("options", [{}, {"penalty": "gcv", "hop": 7, "horizon": [1, 3]}], ids=str)
def test_threads_change_no_bit(monkeypatch, y, options):
    found = []
    for threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(SinusoidTracker(TONES, 64, **options).update(y).arrays())
    for name, array in found[0].items():
        assert_array_equal(found[1][name], array, err_msg=name)


def test_shards_give_what_one_engine_would(monkeypatch, y):
    def run():
        tracker = SinusoidTracker(TONES, 64)
        tracker.update(y[:350])
        tracker = SinusoidTracker.from_state(tracker.get_state())
        return tracker, tracker.update(y[350:], index=355)

    tracker, found = run()
    monkeypatch.setattr(estimator, "shards_for", lambda channels: 1)
    whole, expected = run()
    for name, array in expected.arrays().items():
        assert_allclose(getattr(found, name), array, 1e-5, err_msg=name)
    assert (tracker.missing, tracker.rejected) == (whole.missing, whole.rejected)
    assert_array_equal(tracker.noise_model(40).whitening, whole.noise_model(40).whitening)
    assert_allclose(tracker.predict([710.0]), whole.predict([710.0]), 1e-6)


def test_a_state_of_format_1_is_divided_among_shards(monkeypatch):
    monkeypatch.setattr(shards, "_SMALLEST", 1)
    case = "SinusoidTracker-ml"
    tracker = restored(case, "state")
    assert len(tracker.get_state()["engine"]["shards"]) > 1
    found = results_of(tracker, arrays(f"{case}/arguments.npz"))
    assert_continues(found, arrays(f"{case}/results.npz"), case)
