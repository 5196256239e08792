"""Nodes that need even spacing give true times, phases and hertz when the clock strays."""

import json
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamreg.core.columns import STEP, Layout, flatten
from streamreg.io.samples import Description, Piece
from streamreg_nodes.feeds.dating import dated_table
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime.stage import Stage
from streamreg_nodes.wire.messages import Block, Stream

RATE = 100.0
TONE = 7.0
INDEX = np.r_[0:3000, 3305:6000]


def clock(error):
    """Right for 200 rows and then off, with a pause that is no whole number of steps."""
    return (INDEX + error * np.maximum(INDEX - 200, 0) + 0.4 * (INDEX > 3000)) / RATE


def results(times, size=500, follows="stamps", restore=False, uneven=False, **settings):
    stream = Stream.of_samples(Description(False, [], RATE, uneven=uneven, follows=follows))
    nodes = {"in": {"kind": "live", "url": "-"}, "it": {"input": "in", **settings}}
    graph = Graph(Path.cwd() / "command", nodes, written=False)
    samples = 2 * np.exp(1j * (2 * np.pi * TONE * times + 1))
    pieces = [
        part
        for a, b in pairwise([0, 200, 3000, len(INDEX)])
        for part in Piece(INDEX[a], samples[a:b], times[a:b] if a or uneven else None).cut(size)
    ]
    stage = Stage(graph, "it", {"input": stream}, None)
    tables = []
    for piece in pieces:
        if restore:
            state = json.loads(json.dumps(stage.get_state()))
            stage = Stage(graph, "it", {"input": stream}, None)
            stage.set_state(state)
        rate = RATE / settings.get("decimate", 1)
        waiting = [Block.of_samples(piece._replace(start=int(piece.start)))]
        with suppress(IndexError):  # when it asks for the next block
            for block in stage.blocks(lambda _, waiting=waiting: waiting.pop()):
                tables += [dated_table(block, rate)] if block.arrays else []
    return {
        name: np.concatenate([table[name] for table in tables if name in table])
        for name in tables[-1]
    }


def settled(table):
    """The rows whose windows are full, and some way from where the rate changed."""
    return (table["index"] > 2000) & (table["index"] < 3000) | (table["index"] > 4000)


@pytest.mark.parametrize("error", [50e-6, -0.01])
def test_a_fixed_tone_keeps_its_amplitude_and_phase(error):
    options = {"kind": "sinusoids", "frequencies": [TONE], "window": 400, "penalty": 0.0}
    table = results(times := clock(error), **options)
    assert (np.diff(table["index"]) == 1).all()
    assert_allclose(table["time"], np.interp(table["index"], INDEX, times), atol=1e-9)
    assert_allclose(table["amplitudes"][settled(table)], 2 * np.exp(1j), atol=2e-3)
    again = results(times, size=77, restore=True, **options)
    assert_array_equal(again["time"], table["time"])
    assert_allclose(again["amplitudes"], table["amplitudes"], atol=1e-8)


def test_predictions_are_dated_by_the_true_step():
    options = {"kind": "sinusoids", "frequencies": [TONE], "window": 400, "penalty": 0.0}
    table = results(clock(0.03), horizon=100, **options)
    last = {name: array[-1000:] for name, array in table.items()}
    ahead = flatten(last, Layout(RATE, frequencies=[TONE], horizons=[100]))["prediction_time"]
    assert_allclose(table[STEP][-1000:], 1.03 / RATE)
    expected = 2 * np.exp(1j * (2 * np.pi * TONE * ahead + 1))
    assert_allclose(table["prediction"][-1000:], expected, atol=0.01)


def test_a_followed_tone_has_its_true_frequency_and_phase():
    table = results(clock(0.002), kind="sinusoids", frequencies=[TONE], window=200, follow=True)
    rows = settled(table)
    frequencies = table["frequencies"][rows, 0]
    assert_allclose(frequencies, TONE, rtol=1e-5)
    turn = np.exp(2j * np.pi * (frequencies - TONE) * table["time"][rows])
    assert_allclose(table["amplitudes"][rows, 0] * turn, 2 * np.exp(1j), atol=2e-3)


def test_arrival_times_date_the_rows_and_leave_the_phase_alone():
    options = {"kind": "sinusoids", "frequencies": [TONE], "window": 400, "penalty": 0.0}
    table = results(times := clock(1e-5), follows="arrivals", **options)
    assert_allclose(table["time"], np.interp(table["index"], INDEX, times), atol=1e-9)
    lead = times[2800] - 28
    expected = 2 * np.exp(1j + 2j * np.pi * TONE * lead)
    assert_allclose(table["amplitudes"][table["index"] == 2999], expected, atol=1e-3)


def test_a_shifted_and_decimated_tone_is_true_at_its_times():
    table = results(times := clock(1e-3), size=33, kind="resample", shift=6.0, decimate=5)
    assert_allclose(table["time"], np.interp(5 * table["index"], INDEX, times), atol=1e-9)
    expected = 2 * np.exp(1j * (2 * np.pi * (TONE - 6) * table["time"] + 1))
    assert_allclose(table["samples"], expected, atol=5e-3)


@pytest.mark.parametrize("uneven", [False, True])
def test_forecasts_are_dated_by_stamps_that_drift_or_jitter(uneven, rng):
    times = clock(50e-6) + rng.uniform(-1e-4, 1e-4, len(INDEX)) * (INDEX >= 200)
    table = results(times, uneven=uneven, kind="forecast", horizon=1, window=200)
    present = np.isin(table["index"], INDEX)
    assert_allclose(table["time"][present], times, atol=1e-9)
    ahead = 2 * np.exp(1j * (2 * np.pi * TONE * (times[-100:] + 1 / RATE) + 1))
    assert_allclose(table["prediction"][-100:], ahead, atol=0.02)
