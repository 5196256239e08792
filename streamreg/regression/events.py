"""Telling sparse events from faults. To a model of the rows between them, each is an outlier.

A target that is often exactly 0, and otherwise of one sign, holds counts or amounts like rainfall.
Its values are judged beside its earlier ones. And a column that is mostly 0 marks events, whose
response may vary from one to the next by far more than the noise between them.
"""

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array
from streamreg.regression.memory import AMOUNTS, Memory

_SPAN = 64  # rows, over which zeros are counted
_OFTEN = 0.1
_LARGEST = 50.0  # times the median amount
_VARIATION = 4.0  # the factor by which a response may differ from the usual one


@bare
def note_kept(memory: Memory, t: int, value: complex) -> None:
    """Zeros that are rejected are a fill value, and do not count."""
    target = memory.targets[t]
    target.zeros += ((value == 0) - target.zeros) * (1 / _SPAN)


@bare
def note_amount(memory: Memory, t: int, value: complex) -> None:
    """Only distinct amounts are remembered, so that a fill value has one vote."""
    if memory.targets[t].zeros < _OFTEN or value == 0:
        return
    amounts = memory.amounts[t]
    for k in range(AMOUNTS):
        if amounts[k] == value:
            return
    for k in range(AMOUNTS - 1, 0, -1):
        amounts[k] = amounts[k - 1]
    amounts[0] = value


@stage
def is_amount(memory: Memory, t: int, value: complex) -> bool:
    """Whether a target's value is one more of its events. Noise about 0 would have either sign."""
    if memory.targets[t].zeros < _OFTEN or value == 0:
        return False
    others = 0
    opposite = 0
    dwarfed = 0
    for other in memory.amounts[t]:
        if other != 0 and other != value:
            others += 1
            opposite += (other * value.conjugate()).real < 0
            dwarfed += _LARGEST * abs(other) < abs(value)
    if not others:
        return value == 1  # a count
    return 4 * opposite <= others and 2 * dwarfed <= others


@bare
def _is_mostly_zero(memory: Memory, k: int) -> bool:
    excess = 0
    for age in range(1, min(_SPAN, memory.windows[0].reach)):
        place = (memory.progress[0].index - age) & (len(memory.rows) - 1)
        if memory.weights[place] > 0:
            excess += 1 if memory.rows[place, k] == 0 else -1
    return excess > 0


@stage
def is_response(memory: Memory, t: int, row: Array, error: complex) -> bool:
    """Whether an error is only a larger or smaller response to the events in a row."""
    usual = 0j
    for k in range(memory.plan[0].lead, len(memory.table)):
        if row[k] != 0 and _is_mostly_zero(memory, k):
            usual += memory.references[t, k] * row[k]
    response = usual + error
    along = (response * usual.conjugate()).real
    return bool(abs2(usual) < _VARIATION * along and abs(response) < _VARIATION * abs(usual))
