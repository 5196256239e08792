"""Every way of handing a named tuple to a kernel gives the kernel the same fields."""

import copy
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamreg._simd.jit import bare, bind, kernel, plain
from streamreg._simd.pinned import pin
from streamreg._simd.stages import stage


class Line(NamedTuple):
    slope: float
    offset: complex


class Work(NamedTuple):
    enabled: bool
    nothing: None
    line: Line
    values: np.ndarray
    row: int
    out: np.ndarray


def new_work():
    return Work(True, None, Line(0.5, 1j), np.arange(6.0).reshape(2, 3), 1, np.zeros(3, complex))


@stage
def evaluate(line: Line, values, out):
    for k in range(len(out)):
        out[k] = line.slope * values[k] + line.offset
    return len(out)


@kernel
def fill(work: Work):
    return evaluate(work.line, work.values[work.row], work.out) if work.enabled else 0


@pytest.mark.parametrize(
    "call",
    [
        fill,
        lambda work: fill(plain(work)),
        lambda work: fill((*work[:2], tuple(work.line), *work[3:])),
        lambda work: fill(pin(work)),
        lambda work: bind(fill, work)(),
    ],
    ids=["named", "plain", "nested plain", "pinned", "bound"],
)
def test_the_kernel_sees_the_fields(call):
    work = new_work()
    assert call(work._replace(enabled=False)) == 0
    assert call(work) == 3
    assert_array_equal(work.out, 0.5 * work.values[1] + 1j)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda work: pickle.loads(pickle.dumps(work))])
def test_a_copy_of_a_pinned_tuple_has_its_own_arrays(clone):
    work = pin(new_work())
    twin = clone(work)
    fill(twin)
    assert twin.out.all()
    assert not work.out.any()


def test_misuse_is_refused():
    work = new_work()
    with pytest.raises(TypeError, match="Work has 6 fields"):
        fill(work[:5])
    with pytest.raises(ValueError, match="contiguous"):
        pin(work._replace(values=work.values.T))
    with pytest.raises(TypeError, match="str cannot be pinned"):
        pin(work._replace(row="first"))
    with pytest.raises(AttributeError, match="pin a new tuple"):
        pin(work).row = 0


class Pair(NamedTuple):
    first: Work
    second: Work


@bare
def announced(work: Work):
    print(work.row)
    return evaluate(work.line, work.values[work.row], work.out)


@kernel
def fill_second(pair: Pair):
    return announced(pair.second)


def test_a_helper_reads_a_long_tuple_inside_a_pinned_one_and_can_print(capfd):
    pair = Pair(new_work(), new_work()._replace(row=0))
    assert fill_second(pin(pair)) == 3
    assert_array_equal(pair.second.out, 0.5 * pair.second.values[0] + 1j)
    assert not pair.first.out.any()
    assert capfd.readouterr().out == "0\n"
