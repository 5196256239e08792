"""Tones may have names."""

import json

import pytest
from numpy.testing import assert_array_equal

from streamreg import SinusoidTracker


def test_names_label_columns_and_change_no_value(rng):
    y = rng.normal(size=80)
    named = SinusoidTracker({"pump": 0.2, "mains": 0.11}, 50, harmonics=2).update(y)
    assert_array_equal(
        named.amplitudes, SinusoidTracker([0.2, 0.11], 50, harmonics=2).update(y).amplitudes
    )
    assert named.layout.tones == ["pump", "pump_x2", "mains", "mains_x2"]
    assert_array_equal(named.to_frame()["magnitude_mains"], abs(named.amplitudes[:, 2]))


def test_a_store_that_sorts_keys_keeps_the_order_of_tones():
    state = json.dumps(SinusoidTracker({"z": 0.2, "base64": 0.1}).get_state(), sort_keys=True)
    restored = SinusoidTracker.from_state(json.loads(state))
    assert (restored.names, restored.tones.tolist()) == (["z", "base64"], [0.2, 0.1])


@pytest.mark.parametrize(
    ("frequencies", "names"),
    [
        ([0.1, 0.2], ["a"]),
        ([0.1, 0.2], ["a", "a"]),
        ([0.1, 0.2], "ab"),
        ({1: 0.1}, None),
        ({" ": 0.1}, None),
        ({"a": 0.1}, ["b"]),
        ("auto", list("abcdefgh")),
    ],
)
def test_names_that_do_not_fit_are_refused(frequencies, names):
    with pytest.raises(ValueError, match="names"):
        SinusoidTracker(frequencies, names=names)
