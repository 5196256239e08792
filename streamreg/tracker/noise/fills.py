"""Knowing a logger's fill value by its value, for when it comes too often to be a surprise.

A fill value repeats exactly, far from all readings. So does the top of a pulse that saturates its
converter. But that keeps time, and is no *marker*: a number that only a logger would write.
"""

import math
from typing import Any

from streamreg._simd.jit import bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats

FEWEST_READINGS = 6
_FEWEST_INTERVALS = 6  # that were compared, to show that runs keep no time
_REGULAR = 0.7  # the share of a waveform's intervals that keep time
_FAR = 5.0  # times the readings' range
_FAR_FOR_MARKER = 0.5
_HUGE = 9.9e19  # climate files mark gaps with 1e20, netCDF with 9.97e36, and SCPI with 9.9e37


@stage
def is_fill(value: Any, samples: Array, kept: Array, tones: Floats) -> bool:
    """Judge a value by a span of samples as they came, and as they were kept.

    `tones` are in cycles per sample.
    """
    low = math.inf
    high = -math.inf
    readings = 0
    repeats = 0
    for t in range(len(samples)):
        if samples[t] == value:
            repeats += 1
        elif kept[t] == kept[t]:
            low = min(low, kept[t].real)
            high = max(high, kept[t].real)
            readings += 1
    distance = max(low - value.real, value.real - high)
    size = abs(value.real)
    # A sensor may well sit at 99.9, but not at −999.
    fewest = 1 if is_marker(-value.real) else FEWEST_READINGS
    if repeats < 2 or readings < fewest or distance < size / 4:
        return False
    if is_marker(size):
        return bool(distance > _FAR_FOR_MARKER * (high - low))
    # A level near zero is a signal that is switched off.
    far = distance > _FAR * (high - low) > 0 and size > distance / 4
    if not far or _keeps_time(value, samples, math.nan):
        return False
    timed = False
    for cycles in tones:
        timed = timed or _keeps_time(value, samples, abs(cycles))
    return not timed


@stage
def kept_fill(samples: Array, kept: Array, tones: Floats) -> Any:
    """A fill value among the samples that were kept, or 0 if there is none."""
    lowest = highest = kept[0]
    for sample in kept:
        if sample.real < lowest.real or lowest != lowest:
            lowest = sample
        if sample.real > highest.real or highest != highest:
            highest = sample
    for value in (lowest, highest):
        if is_fill(value, samples, kept, tones):
            return value
    return 0.0


@bare
def is_never_read(value: Any) -> bool:
    """Whether it is like −999, which needs no readings beside it to be known for a fill value."""
    return bool(-_HUGE < value.real <= -999 and is_marker(-value.real))


@stage
def is_marker(size: float) -> bool:
    """Whether it is huge, or like 99, 999 or 9999.9 in single precision at least."""
    if not 99 <= size < _HUGE:
        return size >= _HUGE
    shortfall = 10.0 ** math.ceil(math.log10(size)) - size
    if not 0 < shortfall < size / 50:
        return False
    return abs(shortfall - 10.0 ** math.floor(math.log10(shortfall) + 0.5)) < 2e-7 * size


@stage
def _keeps_time(value: Any, samples: Array, cycles: float) -> bool:
    """Whether the value's runs may begin whole cycles of a tone apart.

    If `cycles` is NaN, whether they may be one or two pulses in each period of their own.
    """
    runs = 0
    alike = 0
    began = last = earlier = 0
    for t in range(1, len(samples)):
        if samples[t] == value and samples[t - 1] != value:
            interval = t - began
            runs += 1
            turns = interval * cycles
            if turns == turns:
                off = abs(turns - max(math.floor(turns + 0.5), 1))
                alike += runs > 3 and off < min(cycles, 0.15) + 0.02
            else:
                alike += runs > 3 and abs(interval - earlier) <= 1 + interval // 8
            earlier = last
            last = interval
            began = t
    return runs - 3 < _FEWEST_INTERVALS or alike >= _REGULAR * (runs - 3)
