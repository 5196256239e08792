"""Training snapshots for the tests of arrays."""

import numpy as np
import pytest

from reference import gaussian

both_kinds = pytest.mark.parametrize("real", [True, False], ids=["real", "complex"])


def coloured(rng, count, sensors, real=False):
    mixing = gaussian(rng, sensors, sensors, real=real) * 0.6 ** np.arange(sensors)[:, None]
    noise = gaussian(rng, count, sensors, real=real)
    return 5 * gaussian(rng, count, sensors, real=real) @ mixing + 0.3 * noise
