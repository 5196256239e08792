"""Packs compute what NumPy does."""

import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamreg._simd import (
    WIDTH,
    by_planes,
    get,
    greatest,
    least,
    load,
    load_zeroed,
    put,
    running_peak,
    running_total,
    some,
    store,
    total,
    where,
)


@numba.njit
def mixed(z, x, out, cell):
    a, b, r = load(z, 0, 0), load(z, 1, 0), load(x, 0)
    store(out, 0, 0, (a * b.conjugate() - 2j) * r + 1)
    store(out, 1, 0, where((r > 0) & (a.imag <= 0.5), -a, 3 - r / 4))
    store(out, 2, 0, complex(math.sqrt(abs(r)), max(0.1, min(r, b.real))))
    store(out, 3, 0, running_total(a) + running_peak(r))
    put(cell, 0, a)
    store(out, 4, 0, get(cell, 0))
    return total(a), least(r), greatest(r), a[5], some(r > 1), some(r > 100)


def test_arithmetic_matches_numpy(rng):
    z, x = rng.normal(size=(2, WIDTH, 2)) @ [1, 1j], rng.normal(size=WIDTH)
    (a, b), out, cell = z, np.empty((5, WIDTH), complex), np.empty((1, WIDTH), complex)
    across = mixed(z, x, out, cell)
    expected = [
        (a * b.conj() - 2j) * x + 1,
        np.where((x > 0) & (a.imag <= 0.5), -a, 3 - x / 4),
        np.sqrt(np.abs(x)) + 1j * np.maximum(0.1, np.minimum(x, b.real)),
        a.cumsum() + np.maximum.accumulate(np.maximum(x, 0)),
        a,
    ]
    assert_allclose(out, expected, atol=1e-14)
    assert_allclose(across, [a.sum(), x.min(), x.max(), a[5], x.max() > 1, False], atol=1e-14)
    assert_array_equal(by_planes(cell)[0], [a.real, a.imag])


@numba.njit
def copy_some(source, count, whole, part):
    store(whole, 0, load(source, (1, count)))
    store(part, (1, count), load(source, 1))


@pytest.mark.parametrize("dtype", [float, complex, np.int64])
def test_a_partial_pack_touches_only_its_lanes(dtype):
    source = (np.arange(1, WIDTH + 3) * (1 + 2j if dtype is complex else 1)).astype(dtype)
    for count in (1, 7, WIDTH, WIDTH + 5):
        whole, part, used = np.zeros(WIDTH, dtype), np.zeros_like(source), min(count, WIDTH)
        copy_some(source, count, whole, part)
        assert_array_equal(whole, [*source[1 : used + 1], *[source[1]] * (WIDTH - used)])
        assert_array_equal(part, [0, *source[1 : used + 1], *[0] * (WIDTH + 1 - used)])


@numba.njit
def copy_zeroed(source, count, out):
    store(out, 0, load_zeroed(source, (0, count)))


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_zeroed_load_reads_only_its_lanes(dtype):
    source = np.arange(1, WIDTH + 3) * (1 + 2j if dtype is complex else 1.0)
    for count in (-3, 0, 1, 7, WIDTH, WIDTH + 2):
        out = np.ones(WIDTH, dtype)
        copy_zeroed(source[: max(count, 0)], count, out)
        assert_array_equal(out, np.where(np.arange(WIDTH) < count, source[:WIDTH], 0))


@numba.njit
def exp_and_log(x, out):
    for first in range(0, len(x), WIDTH):
        store(out, 0, first, math.log(load(x, first)))
        store(out, 1, first, math.exp(load(out, 0, first)))


def test_exp_and_log_are_right_to_rounding(rng):
    x = np.exp(rng.uniform(-1, 1, (3, 100 * WIDTH)) * [[700], [2], [1e-9]]).ravel()
    exp_and_log(x, out := np.empty((2, len(x))))
    assert_allclose(out[0], np.log(x), rtol=1e-15)
    assert_allclose(out[1], np.exp(out[0]), rtol=1e-15)
