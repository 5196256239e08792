"""Format 1 has no checksum, so a forecaster must refuse a damaged one or run on safely."""

import json
from contextlib import suppress

import numpy as np
import pytest

from contract import edits
from format_1.test_stored import STORED, arrays
from streamreg import Forecaster


@pytest.mark.parametrize("case", ["Forecaster-one", "Forecaster-channels"])
def test_an_edited_state_is_refused_or_runs_on(case):
    state = json.loads(STORED.read(f"{case}/state.json"))
    y = arrays(f"{case}/arguments.npz")["y"][:20]
    assert Forecaster.from_state(state).missing == state["stream"]["missing"]
    # Only the first array, of samples, is read.
    state["stream"]["arrays"] = state["stream"]["arrays"][:1]
    refused = 0
    for _, edited in edits(state):
        refused += 1
        with suppress(ValueError):
            estimates = Forecaster.from_state(edited).update(y)
            refused -= 1
            assert not np.isinf(estimates.prediction).any()
    assert refused > 20
