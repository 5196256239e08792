"""A copied or pickled estimator continues as the original does, and apart from it."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reference import gaussian
from streamreg import Beamformer, Forecaster, SinusoidTracker, WindowRidge

ESTIMATORS = {
    "tracker": (lambda: SinusoidTracker([0.1, 0.2], 50), lambda rows: [rows[:, 0]]),
    "forecaster": (lambda: Forecaster(3, 64), lambda rows: [rows[:, 0]]),
    "ridge": (lambda: WindowRidge(50), lambda rows: [rows[:, 1:].real, rows[:, 0].real]),
    "beamformer": (lambda: Beamformer(np.ones(4), 50, hop=10), lambda rows: [rows]),
}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_copy_continues_identically(rng, name, duplicate):
    make, arguments = ESTIMATORS[name]
    past, future, other = gaussian(rng, 3, 200, 4)
    past[190, 0] = np.nan
    original = make()
    original.update(*arguments(past))
    twin, stray = duplicate(original), duplicate(original)
    stray.update(*arguments(other))
    found = twin.update(*arguments(future)).arrays()
    for field, array in original.update(*arguments(future)).arrays().items():
        assert_array_equal(found[field], array, err_msg=field)
