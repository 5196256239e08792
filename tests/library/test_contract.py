"""What every streaming estimator promises: chunking, restoring, refusing, gaps and causality."""

import copy
import json
import pickle
from itertools import pairwise

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import streamreg
from contract import LENGTH, all_cases, edits
from streamreg import Estimates, Status

CASES = all_cases()
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def assert_same(found, expected):
    assert found.arrays().keys() == expected.arrays().keys()
    for name, array in expected.arrays().items():
        assert_array_equal(getattr(found, name), array, err_msg=name)


def assert_close(found, expected):
    assert found.arrays().keys() == expected.arrays().keys()
    assert_array_equal(found.index, expected.index)
    # While a window holds fewer samples than unknowns, several λ may tie.
    settled = expected.status & (Status.FILLING | Status.RANK_DEFICIENT) == 0
    assert settled.any()
    for name, array in expected.arrays().items():
        rows = settled if array.ndim >= settled.ndim else slice(None)
        assert_allclose(getattr(found, name)[rows], array[rows], 1e-5, 1e-9, err_msg=name)


def test_every_estimator_has_a_case():
    public = (getattr(streamreg, name) for name in streamreg.__all__)
    estimators = {kind for kind in public if hasattr(kind, "_new_engine")}
    assert {type(case.make()) for case in CASES.values()} == estimators


@every_case
def test_results_do_not_depend_on_chunking(case):
    whole = case.feed(case.make(), case.rows())

    @given(st.lists(st.integers(0, LENGTH), max_size=5))
    def check(cuts):
        estimator = case.make()
        spans = pairwise([0, *sorted(cuts), LENGTH])
        parts = [case.feed(estimator, case.rows()[start:stop]) for start, stop in spans]
        assert_close(Estimates.concatenate(parts), whole)

    check()


@every_case
def test_no_sample_changes_an_earlier_row(case):
    changed = case.rows()
    changed[200:] *= -3
    found = case.feed(case.make(), changed)
    expected = case.feed(case.make(), case.rows())
    earlier = expected.index < 200 - case.delay
    assert_close(found[earlier], expected[earlier])


@every_case
def test_input_is_neither_changed_nor_kept(case):
    estimator = case.make()
    rows = case.rows()
    case.feed(estimator, rows)
    assert_array_equal(rows, case.rows())
    state = estimator.get_state()
    rows[:] = 7
    assert json.dumps(estimator.get_state()) == json.dumps(state)


def through_json(estimator):
    return type(estimator).from_state(json.loads(json.dumps(estimator.get_state(), sort_keys=True)))


def through_msgpack(estimator):
    return type(estimator).from_state(msgpack.unpackb(msgpack.packb(estimator.get_state())))


def through_pickle(estimator):
    return pickle.loads(pickle.dumps(estimator))


@every_case
@pytest.mark.parametrize(
    ("duplicate", "saved_at"),
    [
        (through_json, 0),
        (through_json, 7),
        (through_msgpack, 205),
        (through_pickle, 130),
        (copy.copy, 203),
    ],
)
def test_a_restored_estimator_continues_bit_for_bit(case, duplicate, saved_at):
    rows = case.rows()
    rows[190] = np.nan
    original = case.make()
    case.feed(original, rows[:saved_at])
    twin = duplicate(original)
    case.feed(duplicate(original), rows[:50])  # must not disturb the others
    assert_same(case.feed(twin, rows[saved_at:]), case.feed(original, rows[saved_at:]))
    assert (twin.index, twin.missing) == (original.index, original.missing)


@every_case
def test_a_state_with_any_field_edited_is_refused(case):
    estimator = case.make()
    case.feed(estimator, case.rows())
    damaged = list(edits(estimator.get_state()))
    assert len(damaged) > 20
    for _, state in damaged[:: max(len(damaged) // 100, 1)]:
        with pytest.raises(ValueError, match="state"):
            type(estimator).from_state(state)


@every_case
@pytest.mark.parametrize("fault", ["backwards", "shape", "text"])
def test_a_refused_call_changes_nothing(case, fault):
    estimator = case.make()
    rows = case.rows()
    case.feed(estimator, rows[:100])
    before = json.dumps(estimator.get_state())
    block, index = {
        "backwards": (rows, 99),
        "shape": (np.column_stack([rows, rows]), 150),
        "text": (rows.astype(str), 150),
    }[fault]
    with pytest.raises(ValueError, match=r"backwards|shape|sensors|column|numbers"):
        case.feed(estimator, block, index=index)
    assert json.dumps(estimator.get_state()) == before


@every_case
@pytest.mark.parametrize("gap", [3, 45, 5000])
def test_a_jump_is_a_run_of_missing_samples(case, gap):
    rows = case.rows()
    jumping = case.make()
    case.feed(jumping, rows[:150])
    found = case.feed(jumping, rows[150:], index=150 + gap)
    filled = case.make()
    case.feed(filled, rows[:150])
    case.feed(filled, np.full((gap, *rows.shape[1:]), np.nan))
    expected = case.feed(filled, rows[150:])
    after = 150 + gap + case.delay
    assert_close(found[found.index >= after], expected[expected.index >= after])
    assert (jumping.index, jumping.missing) == (filled.index, filled.missing)
    assert jumping.missing >= gap


@every_case
@pytest.mark.parametrize("mark", [np.inf, -1e200])
def test_every_kind_of_missing_sample_is_alike(case, mark):
    results = []
    for value in (np.nan, mark):
        rows = case.rows()
        rows[[120, 121, 180]] = value
        results.append(case.feed(case.make(), rows))
    assert_same(*results)
    assert (results[0].status & Status.MISSING).any()


@every_case
def test_no_samples_give_no_rows_of_every_field(case):
    estimator = case.make()
    nothing = case.feed(estimator, case.rows()[:0])
    something = case.feed(estimator, case.rows())
    assert len(nothing) == 0
    assert nothing.to_frame().columns == something.to_frame().columns


@every_case
def test_help_shows_every_setting(case):
    estimator = case.make()
    for setting in estimator.declared():
        assert f"\n{setting.name}\n    {setting.help[:20]}" in type(estimator).__doc__
