"""Format 1 has no checksum, so an array estimator must vet what it is given."""

import json
from contextlib import suppress

import numpy as np
import pytest

import streamreg
from contract import edits
from format_1.test_stored import STORED, arrays
from format_1.write import cases, results_of


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "case", [name for name in cases() if name.startswith(("Bea", "Snap", "Wide"))]
)
def test_an_edited_state_is_refused_or_runs_on(case):
    kind = getattr(streamreg, case.partition("-")[0])
    state = json.loads(STORED.read(f"{case}/state.json"))
    arguments = {name: rows[:20] for name, rows in arrays(f"{case}/arguments.npz").items()}
    refused = 0
    for path, edited in edits(state):
        if path[0] == "bins" and path[1:2] not in [(), (0,)]:
            continue  # the other bins are alike
        try:
            restored = kind.from_state(edited)
        except ValueError:
            refused += 1
            continue
        with suppress(ValueError), np.errstate(all="ignore"):
            results_of(restored, arguments)
    assert refused > 20
