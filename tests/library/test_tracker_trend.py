"""`trend=True` fits a line with the tones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from reference import gaussian, phasors
from streamreg import SinusoidTracker

TONES = [1.1, 1.25]


@pytest.mark.parametrize("real", [False, True], ids=["complex", "real"])
@pytest.mark.parametrize("start", [0, 2**40 - 150])
@pytest.mark.parametrize("timed", [False, True], ids=["even", "uneven"])
def test_a_trend_is_the_dense_solution(rng, real, start, timed):
    times = np.arange(303) / 10 + (rng.uniform(0, 0.05, 303) if timed else 0)
    rows = phasors(TONES, range(start, start + 303), 10)
    rows = np.exp(2j * np.pi * np.outer(times, TONES)) if timed else rows
    y = (rows @ [1, 0.5j] + 7 + 3 * times + 0.1 * gaussian(rng, 303))[:300]
    y = y.real if real else y
    y[200] = np.nan
    tracker = SinusoidTracker(TONES, 50, "ml", sample_rate=10, horizon=3, trend=True)
    found = tracker.update(y, start, times[:300] if timed else None)
    for end in range(20, 300, 9):
        kept = [t for t in range(max(end - 49, 0), end + 1) if t != 200]
        tones = np.vstack([rows[kept], rows[end] * np.exp(0.6j * np.pi * np.array(TONES))])
        tones = np.ascontiguousarray(tones.conj()).view(float) if real else tones
        A = np.hstack([np.vander(np.append(times[kept] - times[end], 0.3), 2), tones])
        prior = found.penalty[end] ** 0.5 * np.eye(A.shape[1])[2:]
        x = np.linalg.lstsq(np.vstack([A[:-1], prior]), np.append(y[kept], 0 * prior[:, 0]))[0]
        assert_allclose([found.slope[end], found.intercept[end]], x[:2], rtol=1e-8)
        assert_allclose(found.amplitudes[end], x[2:].view(complex), rtol=1e-8)
        assert_allclose(found.prediction[end], A[-1] @ x, rtol=1e-8)
