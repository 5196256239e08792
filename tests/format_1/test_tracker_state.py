"""A tracker's state of format 1 has no checksum, so each of its fields is checked."""

import json

import pytest

from contract import edits
from format_1.test_stored import STORED, arrays
from streamreg import SinusoidTracker

_ASK_FOR_OTHER_INPUT = {"shape", "real", "latest_time"}


@pytest.mark.parametrize("case", ["auto", "ml", "forward", "timed", "followed"])
def test_an_edited_state_is_refused_or_runs_on(case):
    state = json.loads(STORED.read(f"SinusoidTracker-{case}/state.json"))
    arguments = arrays(f"SinusoidTracker-{case}/arguments.npz")
    arguments = {name: values[:6] for name, values in arguments.items()}
    refused = 0
    for path, edited in edits(state):
        try:
            tracker = SinusoidTracker.from_state(edited)
        except ValueError:
            refused += 1
            continue
        if not _ASK_FOR_OTHER_INPUT.intersection(path[:2]):
            start = tracker.index
            tracker.update(**arguments)
            assert tracker.index == start + 6, path
    assert refused > 50
