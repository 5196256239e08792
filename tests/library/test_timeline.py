"""Simulated clocks: every row is kept, and its time is true to within a step."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamreg.io.samples import Report
from streamreg.io.series import widen
from streamreg.io.timeline.pace import Pace, early_pace
from streamreg.io.timeline.record import place_record
from streamreg.io.timeline.stamps import Dial, Timeline

DAY = 86400
UNIX = 1.7e9


def unrolled(pieces, rate):
    """The index, time and value of each row."""
    index = np.concatenate([np.arange(p.start, p.stop) for p in pieces])
    times = [np.arange(p.start, p.stop) / rate if p.times is None else p.times for p in pieces]
    return index, np.concatenate(times), np.concatenate([p.samples for p in pieces])


def follow(stamps, cuts=(), head=4, rate=None, dial=None):
    """As a feed does. Each row's value is its number, and times are on the stamps' scale."""
    stamps = np.asarray(stamps, float)
    pace = early_pace(stamps[:head] - stamps[0], 1.0, rate, np.spacing(stamps[0]))
    timeline = Timeline(pace, report := Report(), dial)
    pieces = []
    for start, stop in pairwise([0, *cuts, len(stamps)]):
        pieces += timeline.place(stamps[start:stop] - stamps[0], np.arange(start, stop))
    pieces += timeline.release(final=True)
    index, times, values = unrolled(pieces, pace.rate)
    return pace, index, times + pace.origin + stamps[0], values, report, pieces


def sensor(rng, rows, step):
    """The step numbers and true times of a clock that is off, wanders daily, and has outages."""
    steps = np.ones(rows, int)
    steps[rng.integers(300, rows, 20)] += rng.choice([1, 2, 7, 300, 5000], 20)
    count = np.cumsum(steps) - 1
    nominal = count * step
    wander = 5e-6 * DAY / (2 * np.pi) * np.sin(2 * np.pi * nominal / DAY)
    return count, nominal * (1 + rng.choice([-50e-6, 50e-6, 2e-4])) + wander


@pytest.mark.parametrize("seed", range(6))
def test_months_of_drift_jitter_outages_and_wild_stamps(seed):
    rng = np.random.default_rng(seed)
    step = 5.0
    count, truth = sensor(rng, 90 * DAY // 5, step)
    stamps = truth + step * [0, 0.02, 0.2][seed % 3] * rng.uniform(-1, 1, len(truth))
    wild = rng.integers(300, len(truth) - 10, 20)
    stamps[wild] += rng.choice([1e8, -1e8, 1e300, -UNIX], 20)
    _, index, times, values, *_ = follow(UNIX + stamps, head=[4, 30][seed % 2])
    assert_array_equal(values, np.arange(len(truth)))
    assert np.abs(times - UNIX - truth).max() < step
    short = np.diff(count) < 100
    assert_array_equal(np.diff(index)[short], np.diff(count)[short])


@pytest.mark.parametrize("error", [0.0, 50e-6, -2e-4])
def test_months_of_a_100_hz_clock(error):
    """Only spells of it are simulated: the timeline is moved on over the days between them."""
    rows = np.arange(50_000)

    def stamp(index):
        return (UNIX + index * (1 + error) / 100) - UNIX

    pace = early_pace(stamp(rows[:4]), 1.0, None, np.spacing(UNIX))
    timeline = Timeline(pace, report := Report())
    for first in range(0, 200 * DAY * 100, 20 * DAY * 100):
        if first:
            timeline._move(stamp(first - 1) - timeline.mark.time, first - 1 - timeline.mark.index)
        kept = first + np.delete(rows, np.s_[20_000:20_307])
        index, times, _ = unrolled(timeline.place(stamp(kept), kept), pace.rate)
        assert_array_equal(index, kept)
        assert np.abs(times - stamp(kept)).max() < 2e-4
    assert not report.warnings


def rough_stamps(rng, kind, rows=6000):
    """At 100 Hz, and 50 ppm slow."""
    truth = np.arange(rows) * 0.0100005
    truth[rows // 2 :] += 3.055
    if kind == "late loop":
        truth += 0.001 * (np.arange(rows) // 10)
    if kind == "wandering loop":
        truth += np.cumsum(rng.exponential(5e-4, rows))
    stamps = truth.copy()
    if kind == "jitter":
        stamps += rng.uniform(-0.004, 0.004, rows)
    if kind == "bursts":
        size = rng.choice([4, 10, 50])
        arrivals = truth[size - 1 :: size] + rng.uniform(0, 0.004, rows // size)
        stamps = np.repeat(arrivals, size) + np.arange(rows) % size * 1e-5
    if kind == "stalls":
        for start in (500, 1700, 4000):
            stamps[start : start + 200] = truth[start + 199]
    if kind == "whole seconds":
        truth = np.arange(rows) * 0.01 + 3 * (np.arange(rows) >= rows // 2)
        stamps = np.floor(truth + 1e-9)
    return truth, stamps


KINDS = ["late loop", "wandering loop", "jitter", "bursts", "stalls", "whole seconds"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_rough_stamps_give_true_times_however_the_rows_are_cut(kind, seed):
    rng = np.random.default_rng(seed)
    truth, stamps = rough_stamps(rng, kind)
    pace, index, times, values, *_ = follow(stamps, head=450)
    assert pace.follows
    assert_array_equal(values, np.arange(len(truth)))
    assert np.abs(times - truth).max() < 0.01
    assert np.count_nonzero(np.diff(index) > 50) == 1
    assert np.count_nonzero(np.diff(index) != 1) <= (10 if kind == "wandering loop" else 1)
    for cuts in (np.unique(rng.integers(1, len(truth), 200)), range(2900, 3100)):
        again = follow(stamps, cuts, head=450)
        assert_array_equal(again[1], index)
        assert_array_equal(again[2], times)


@pytest.mark.parametrize(("size", "delay"), [(4, 1), (4, 3), (16, 2), (16, 5)])
@pytest.mark.parametrize("seed", range(100, 103))
def test_bursts_that_are_delayed_at_random_keep_true_times(size, delay, seed):
    rng = np.random.default_rng(seed)
    truth = np.arange(9600) * 0.0100005
    arrivals = truth[size - 1 :: size] + rng.exponential(delay / 100, len(truth) // size)
    stamps = np.maximum.accumulate(np.repeat(arrivals, size) + np.arange(9600) % size * 1e-5)
    pace, index, times, *_ = follow(stamps, head=500)
    assert pace.rate == pytest.approx(100, rel=0.05)
    assert (np.diff(index[3000:]) == 1).all()
    assert np.mean(np.abs(times - truth)[3000:] > 0.01) < 0.01
    assert_array_equal(follow(stamps, range(7, 9600, 7), head=500)[2], times)


def test_rows_that_come_twice_count_once_and_hide_no_loss():
    sent = np.r_[0:9, 8:20, 21, 20, 22:100, 101:200, 197, 200:300, 301:400]
    pace = early_pace(sent[:50] / 50, 1.0, None)
    for size in (1, 500):
        timeline = Timeline(pace, report := Report())
        parts = np.split(sent, range(size, len(sent), size))
        pieces = [piece for part in parts for piece in timeline.place(part / 50, part)]
        index, times, values = unrolled(pieces, pace.rate)
        assert_array_equal([index, values], [np.unique(sent)] * 2)
        assert_allclose(times, values / 50)
        assert report.skipped == {"repeated row": 2}


def test_a_constant_reading_is_no_repeat_when_stamps_stall_or_go_back():
    stamps = np.r_[0:50, [59] * 10, 60:100, 40:100].astype(float)
    timeline = Timeline(Pace(1.0, 0.0, follows="stamps"), Report())
    assert sum(len(piece.samples) for piece in timeline.place(stamps, np.ones(160))) == 160


@pytest.mark.parametrize("seed", range(20))
def test_any_stamps_at_all_keep_every_row_and_a_rising_index(seed):
    rng = np.random.default_rng(seed)
    steps = rng.choice([1, 0, 0.3, 2, -1, -9, 50, 1e9, -1e9], 400, p=rng.dirichlet([9] + [0.4] * 8))
    stamps = np.r_[0:4, 4 + np.cumsum(steps)]
    _, index, times, values, _, pieces = follow(stamps)
    assert_array_equal(np.sort(values), np.arange(404))
    assert (np.diff(index) > 0).all()
    assert set(index[1:][np.diff(times) < -0.02]) <= {p.start for p in pieces if p.restart}
    assert_array_equal(follow(stamps, range(1, 404))[2], times)


def test_a_perfect_clock_in_unix_seconds_stays_on_its_grid():
    kept = np.r_[0:400_000, 900_000:1_000_000]
    pace, index, *_, pieces = follow(UNIX + 0.37 + kept / 100)
    assert pace.rate == 100
    assert_array_equal(index, kept)
    assert all(piece.times is None for piece in pieces)


def test_a_clock_that_is_corrected_each_day_is_followed():
    truth = np.arange(30 * DAY, dtype=float)
    stamps = truth + 50e-6 * (truth % DAY)
    _, index, times, _, report, _ = follow(UNIX + stamps)
    assert_array_equal(index, truth)
    assert_allclose(times - UNIX, stamps, atol=0.011)
    assert "set back by 4.3" in report.warnings[0]


def test_summer_time_ends_and_begins_with_no_row_lost_or_moved():
    truth = np.arange(0, 200 * DAY, 60.0)
    winter = (truth > 10 * DAY) & (truth < 160 * DAY)
    _, index, times, _, report, pieces = follow(truth - 3600 * winter, dial=Dial(local=True))
    assert_array_equal(index, np.arange(len(truth)))
    assert_allclose(times, truth)
    assert not any(piece.restart for piece in pieces)
    assert "summer time" in report.warnings[0]


def test_a_counter_that_starts_again_goes_on_after_the_time_that_has_passed():
    timeline = Timeline(Pace(10.0, 0.0, follows="stamps"), Report(), Dial(zero=0.0))
    pieces = timeline.place(np.arange(50) / 10, np.arange(50))
    pieces += timeline.place(np.arange(20) / 10, np.arange(20), elapsed=42.0)
    assert [(p.start, p.stop, p.restart) for p in pieces] == [(0, 50, False), (450, 470, True)]


def test_rows_that_overtook_each_other_return_to_their_places():
    order = np.r_[0:10, 11, 10, 12:20]
    _, index, _, values, *_ = follow(order)
    assert_array_equal(index, np.arange(20))
    assert_array_equal(order[values], np.arange(20))


def test_without_witnesses_a_pause_is_believed_only_if_the_wall_clock_saw_it():
    for elapsed, starts in [(1.0, []), (5000.0, [5003])]:
        timeline = Timeline(Pace(1.0, 0.0, follows="stamps"), Report())
        timeline.place(np.arange(4.0), np.zeros(4))
        assert not timeline.place(np.array([5003.0]), np.zeros(1), elapsed)
        assert [piece.start for piece in timeline.release()] == starts


@pytest.mark.parametrize("factor", [0.1, 0.6, 3.3])
def test_a_change_of_rate_keeps_true_times(factor):
    stamps = np.r_[0:100, 100 + factor * np.arange(3000)]
    assert_allclose(follow(stamps)[2], stamps, atol=0.011)


def test_events_at_random_keep_their_own_times_through_a_wild_stamp(rng):
    truth = np.cumsum(rng.exponential(1, 3000))
    stamps = truth + 1e8 * (np.arange(3000) == 1000)
    pace, index, times, *_ = follow(stamps, head=100)
    assert (pace.uneven, pace.follows) == (True, None)
    assert_array_equal(index, np.arange(3000))
    assert_allclose(np.delete(times, 1000), np.delete(truth, 1000))


def record(stamps, **options):
    chunks = [(stamps[k : k + 999], np.ones(len(stamps[k : k + 999]))) for k in range(0, 6000, 999)]
    placed = place_record(lambda: chunks, report=Report(), **options)
    index, times, _ = unrolled(list(placed.pieces()), placed.rate)
    return placed, index, times + placed.origin


@pytest.mark.parametrize("kind", KINDS)
def test_a_record_is_placed_as_a_feed_is(kind, rng):
    truth, stamps = rough_stamps(rng, kind)
    placed, index, times = record(stamps, rate=100.0)
    assert (placed.rate, bool(placed.follows), len(index)) == (100, True, len(truth))
    assert np.abs(times - (stamps if placed.uneven else truth)).max() < 0.01


def chunks_of(stamps, size=7):
    return lambda: [(part, part) for part in np.array_split(stamps, len(stamps) // size)]


def side_by_side(*series, uneven=False, size=7):
    named = {str(k): chunks_of(stamps, size) for k, stamps in enumerate(series)}
    stamps, values = zip(*widen(named, uneven, Report()), strict=True)
    return np.concatenate(stamps), np.concatenate(values)


def test_series_with_the_same_stamps_share_their_rows():
    stamps, values = side_by_side(np.arange(40.0), np.r_[5.0:20, 25:50])
    assert_array_equal(stamps, np.arange(50))
    assert_array_equal(values[:, 0], np.where(stamps < 40, stamps, np.nan))
    assert_array_equal(np.flatnonzero(np.isnan(values[:, 1])), np.r_[0:5, 20:25])


@pytest.mark.parametrize("seed", range(8))
def test_series_that_drift_apart_lose_nothing_and_stay_within_a_step(seed):
    rng = np.random.default_rng(seed)
    clocks = [rng.uniform() + np.arange(3000) * rng.uniform(0.999, 1.001) for _ in range(3)]
    series = [clock[rng.uniform(size=3000) > 0.02] for clock in clocks]
    stamps, values = side_by_side(*series)
    for own, column in zip(series, values.T, strict=True):
        assert_array_equal(column[~np.isnan(column)], own)
    assert np.nanmax(np.abs(values.T - stamps)) < 1
    assert len(stamps) < 3300
    assert_array_equal(side_by_side(*series, size=500)[1], values)
    stamps, values = side_by_side(*series, uneven=True)
    assert_array_equal(np.nanmax(values, axis=1), stamps)


@pytest.mark.parametrize("row", [0, 20, 5000])
def test_a_record_with_one_wild_stamp_is_even(row):
    placed, index, times = record(np.arange(6000) / 10 + 1e8 * (np.arange(6000) == row))
    assert (placed.rate, placed.uneven) == (10, False)
    assert_array_equal(index, np.arange(6000))
    assert_allclose(times, index / 10, atol=1e-7)
