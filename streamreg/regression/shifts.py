"""Where the signal last shifted, so that competing windows can keep clear of it.

A short window explains a step by any slow column. It then predicts well, with wild amplitudes.
"""

from streamreg._simd.jit import bare
from streamreg.core.types import Array
from streamreg.linalg.padded import copy, dot
from streamreg.regression.memory import RECORD, Memory

_LARGE = 2.5  # mean absolute errors, or two standard deviations
_RUN = 4  # white Gaussian errors make such a run once in two million rows


@bare
def _age(memory: Memory, t: int) -> int:
    """How many rows have come after the first of the latest shift."""
    return int(memory.progress[0].index - memory.targets[t].shifted_at)


@bare
def _shortest(memory: Memory) -> int:
    return int(memory.windows[len(memory.windows) - 1].length)


@bare
def note_rejected(memory: Memory, t: int) -> None:
    """Remember where the present cluster of outliers began, in case it proves to be a shift."""
    progress = memory.progress[0]
    if progress.index - progress.last_rejected > _shortest(memory):
        memory.targets[t].unrest_at = progress.index


@bare
def note_shift(memory: Memory, t: int, start: int) -> None:
    """After a change of gain only some errors stand out, so it may have begun before `start`."""
    target = memory.targets[t]
    earlier = 0 < start - target.unrest_at < 2 * _shortest(memory)
    target.shifted_at = target.unrest_at if earlier else start


@bare
def _is_settled(memory: Memory, t: int) -> bool:
    """Whether the window in use has a full record, and is neither the shortest nor a stopgap."""
    if memory.progress[0].index - memory.plan[0].began < RECORD:
        return False
    clear = _age(memory, t) > 2 * _shortest(memory)
    return bool(clear and memory.targets[t].chosen < len(memory.windows) - 1)


@bare
def watch(memory: Memory, t: int, row: Array) -> None:
    """Look for a step too small for the screen: a run of large errors to one side."""
    target = memory.targets[t]
    size = len(memory.table)
    error = row[size + t] - dot(row, memory.unknowns[target.chosen, t], size)
    limit = _LARGE / RECORD * memory.fits[target.chosen, t].score
    if not (abs(error) > limit and _is_settled(memory, t)):
        target.leaning = 0
        return
    if not (error * target.lean.conjugate()).real > 0:
        target.leaning = 0
    target.lean = error
    target.leaning += 1
    if target.leaning == _RUN:
        note_shift(memory, t, memory.progress[0].index + 1 - _RUN)


@bare
def spans_shift(memory: Memory, w: int, t: int) -> bool:
    return bool(_age(memory, t) + 1 < memory.windows[w].length)


@bare
def forgive(memory: Memory, t: int) -> None:
    """A window that the shift has just left starts level with the shorter one in use."""
    chosen = memory.targets[t].chosen
    for w in range(chosen):
        if _age(memory, t) == memory.windows[w].length:
            copy(memory.errors[chosen, t], memory.errors[w, t], RECORD)
            memory.fits[w, t].score = memory.fits[chosen, t].score
