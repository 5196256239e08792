"""What a stream's earlier jumps say of the next: whether it is a fault, or part of the signal.

A jump is the start of a run of outliers. Waiting to see whether it lasts costs a forecast dearly,
so it passes at once if like ones have come at regular intervals, or if jumps have lately been
steps. Without such a record, the run's shape decides: it passes once it has ramped up, or has
settled at a new level.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Ints

_STEP_PATIENCE = 12  # outliers in a row that make a step, if they are all off by about as much
_BURST_PATIENCE = 32
_SHORTEST_BURST = 4
_OFF_SCALE = 100.0  # times the readings' mean square: a value that repeats out there is a fill
_SHORTEST_TREAD = 6  # samples for each further step within a run
_GENTLE = 25.0  # times the outliers' bound: the square of an error that may start a ramp
_RAMP = 1.4  # the least growth from one error of a ramp to the next
_STEEPEST = 256.0  # the most growth in a ramp, from one squared error to the next
_LEVEL_IN_HINDSIGHT = 2  # outliers level with the one before, in a run that has ended
_LEVEL_SO_FAR = 5  # and in one that may yet turn
_FAR = 50.0  # times the outliers' bound: so far out, a ragged burst is seldom level by chance
_LOUDER = 2.0  # times that bound: a squared change within a step, whose noise may be louder
_SMOOTH = 0.01  # or times the squared error, for a step that goes on moving
_GLIDE = 0.004  # or this, of which a ragged burst on one side passes one in six
_SLOWING = 0.3  # the least share of one move that the next repeats, in a smooth rise
_QUICKENING = 16.0  # and the most that its square grows by
_FEWEST_SMOOTH = 4  # moves of either kind, which a ragged burst makes a few times in a thousand
_SPIKE_LIKE = 10.0  # times the largest recent spike's square
_MOST_TRUST = 3
_FAMILIAR = 100.0  # times the largest recent step's square
_FADING = 0.9  # of the largest step or spike, at each later one
_FEWEST_EVENTS = 3  # jumps among zeros, from which they are the signal
_EVENT_LIKE = 25.0  # times the square of the largest event so far
_REMEMBERED = 64  # jumps
_FAULT_RATE = 0.02  # the most that is presumed, until there have been irregular ones
_COINCIDENCE = 1e-3  # the chance that jumps at random look regular

(
    RUN,  # outliers since a sample was kept
    _PASSING,  # whether they are let through, for what earlier jumps were
    _ERRATIC,  # how many of them differed from the one before
    _TURNED,  # whether any lay on the other side from the first
    _GENTLE_START,  # whether the first was gentle, and the second unlike recent spikes
    _FAR_START,  # whether the first was far out
    _CLIMBS,  # how many in a row, from the second on, grew from the one before
    _LEVELLED,  # how many were level with the one before
    _GLIDES,  # how many in a row moved by little beside their height
    _ONWARD,  # how many kept up the move before them
    SEEN,  # jumps so far
    _LONGEST_FAULT,  # of the runs that were no step
    _TRUST,  # rises with each jump that was a step, and falls with each that was not
) = range(13)
_FIRST_ERROR, _LAST_ERROR, _LAST_MOVE, _LAST_SAMPLE = range(4)
_LEAST_SPIKE, _LARGEST_EVENT, _LARGEST_SPIKE, _LARGEST_STEP = range(4, 8)


class RunEntry(NamedTuple):
    """One outlier of a run."""

    position: int
    sample: complex
    error: complex
    bound: float
    """The squared error that makes an outlier, with nothing left out before it."""
    rough: bool
    """Whether the stream is a noisy reading of some level, and no waveform."""
    power: float
    """The mean square of recent readings."""


class Jumps(NamedTuple):
    """Of one channel. That of a stream has an axis of channels first."""

    counts: Ints
    """Indexed by `RUN` and the names after it."""
    errors: Array
    """Indexed by `_FIRST_ERROR` and the names after it. The least and largest are squares."""
    indices: Ints
    """A ring, of the latest jumps."""
    sizes: Array
    """Beside `indices`."""


def new_jumps(channels: int) -> Jumps:
    return Jumps(
        np.zeros((channels, _TRUST + 1), np.int64),
        np.zeros((channels, _LARGEST_STEP + 1), complex),
        np.zeros((channels, _REMEMBERED), np.int64),
        np.zeros((channels, _REMEMBERED), complex),
    )


@bare
def forget(jumps: Jumps) -> None:
    for k in range(len(jumps.counts)):
        jumps.counts[k] = 0
    for k in range(len(jumps.errors)):
        jumps.errors[k] = 0


@bare
def patience(jumps: Jumps, entry: RunEntry, likely_step: float) -> int:
    """How long the run must be, with this entry next, to count as a change in the signal.

    A step with a square under `likely_step`, or like the stream's earlier ones, needs two samples.
    One that is so many times larger needs so many more.
    """
    counts = jumps.counts
    error = entry.error
    # The rule adds up runs that come close together, but two bursts make no onset.
    ragged = _BURST_PATIENCE * (2 if _SHORTEST_BURST <= counts[RUN] < _BURST_PATIENCE else 1)
    if counts[_ONWARD] >= max(_FEWEST_SMOOTH, counts[RUN] - 1):
        return 0
    if not (counts[RUN] and _is_steady(jumps)) or _is_stuck(jumps, entry):
        return ragged
    expected = abs2(error) < counts[RUN] * likely_step or _is_familiar(jumps, error)
    is_step = counts[RUN] >= _STEP_PATIENCE or (expected and _carries_on(jumps, entry))
    return 0 if is_step else ragged


@bare
def extend_run(jumps: Jumps, outlier: RunEntry) -> None:
    counts = jumps.counts
    error = outlier.error
    gentle = abs2(error) < _GENTLE * outlier.bound
    if counts[RUN] and gentle and _STEEPEST * abs2(error) < abs2(jumps.errors[_LAST_ERROR]):
        # A spike has passed, and hid the start of something else.
        end_run(jumps, error, False)
    if counts[RUN] == 0:
        jumps.errors[_FIRST_ERROR] = error
        counts[_PASSING] = _is_regular(jumps, error, outlier.position) or _is_familiar(jumps, error)
        counts[_FAR_START] = abs2(error) > _FAR * outlier.bound
        counts[_GENTLE_START] = gentle
    else:
        _note_shape(jumps, outlier)
        _note_smoothness(jumps, outlier)
    jumps.errors[_LAST_MOVE] = error - jumps.errors[_LAST_ERROR] if counts[RUN] else error
    jumps.errors[_LAST_ERROR] = error
    jumps.errors[_LAST_SAMPLE] = outlier.sample
    counts[RUN] += 1


@bare
def admit_event(jumps: Jumps, largest_kept: float) -> None:
    """Among zeros, let a new run pass if it is on the scale of the stream's other events.

    `largest_kept` is the largest square among recent samples that were no outliers.
    """
    size = abs2(jumps.errors[_FIRST_ERROR])
    largest = max(jumps.errors[_LARGEST_EVENT].real, largest_kept)
    count = min(jumps.counts[SEEN], _REMEMBERED)
    as_large = -1  # this jump is among them
    for k in range(count):
        as_large += size < _EVENT_LIKE * abs2(jumps.sizes[k])
    usual = size < _EVENT_LIKE * largest if largest else 2 * as_large >= count
    if count >= _FEWEST_EVENTS and usual:
        jumps.counts[_PASSING] = True
        jumps.errors[_LARGEST_EVENT] = max(size, largest)


@bare
def _note_shape(jumps: Jumps, outlier: RunEntry) -> None:
    counts = jumps.counts
    error = outlier.error
    last = jumps.errors[_LAST_ERROR]
    counts[_ERRATIC] += not _carries_on(jumps, outlier)
    counts[_TURNED] |= (error * jumps.errors[_FIRST_ERROR].conjugate()).real < 0
    if counts[_CLIMBS] == counts[RUN] - 1:
        counts[_CLIMBS] += (error * last.conjugate()).real > _RAMP * abs2(last)
    if counts[RUN] == 1:
        counts[_GENTLE_START] &= _is_unlike_spikes(jumps, abs2(error))
    # What starts abruptly is a ramp only on the scale of the reading itself, as a shutdown is.
    wild = not counts[_GENTLE_START] and abs2(error) > 2 * abs2(outlier.sample - error)
    if wild or abs2(error) > _STEEPEST * abs2(last):
        counts[_CLIMBS] = 0
    # A fill value repeats exactly, but so do a coarse reading and the zero of what is switched off.
    change = abs2(outlier.sample - jumps.errors[_LAST_SAMPLE])
    reading = change > 0 or outlier.sample == 0 or abs2(error) < _GENTLE * outlier.bound
    if outlier.rough and change < outlier.bound and reading:
        counts[_LEVELLED] += 1


@bare
def _note_smoothness(jumps: Jumps, outlier: RunEntry) -> None:
    """Let a run pass, however large, once it has been too smooth for a burst."""
    counts = jumps.counts
    error = outlier.error
    change = abs2(outlier.sample - jumps.errors[_LAST_SAMPLE])
    # A sensor that was moved may be far livelier in its new place. Its first sample may lie midway.
    glides = outlier.rough and 0 < change < _GLIDE * abs2(error)
    counts[_GLIDES] = counts[_GLIDES] + 1 if glides else 0
    # What responds through a lag moves on at much the pace that it had.
    move = error - jumps.errors[_LAST_ERROR]
    before = jumps.errors[_LAST_MOVE]
    onward = (move * before.conjugate()).real > _SLOWING * abs2(before)
    counts[_ONWARD] += change > 0 and onward and abs2(move) < _QUICKENING * abs2(before)
    glided = counts[_GLIDES] >= max(_FEWEST_SMOOTH, counts[RUN] - 1) and not counts[_TURNED]
    if glided or counts[_ONWARD] >= max(_FEWEST_SMOOTH, counts[RUN]):
        counts[_PASSING] = True
        jumps.errors[_FIRST_ERROR] = error


@bare
def passes(jumps: Jumps) -> bool:
    """Whether the run's latest outlier is let through."""
    error = jumps.errors[_LAST_ERROR]
    in_keeping = abs2(error) <= 25 * abs2(jumps.errors[_FIRST_ERROR])
    if jumps.counts[_PASSING] and (in_keeping or _is_familiar(jumps, error)):
        return True
    unbroken = jumps.counts[_FAR_START] and may_be_step(jumps)
    levelled = _LEVEL_IN_HINDSIGHT if unbroken else _LEVEL_SO_FAR
    return _is_excursion(jumps, levelled) and (in_keeping or _is_ramp(jumps))


@bare
def may_be_step(jumps: Jumps) -> bool:
    """Whether a short run has stayed where it began, and is unlike the stream's faults."""
    counts = jumps.counts
    stayed = counts[_LEVELLED] == counts[RUN] - 1
    unlike_faults = counts[_TRUST] >= 0 or counts[RUN] > counts[_LONGEST_FAULT]
    return bool(stayed and counts[RUN] <= _LEVEL_SO_FAR and unlike_faults)


@bare
def end_run(jumps: Jumps, error: complex, changed: bool) -> None:
    """Learn from the sample that was kept after a run, which may have `changed` the signal."""
    counts = jumps.counts
    last = jumps.errors[_LAST_ERROR]
    stayed = abs2(error - last) < abs2(error)
    size = max(abs2(error), abs2(last))
    excursion = _is_excursion(jumps, _LEVEL_IN_HINDSIGHT)
    if excursion or (_is_steady(jumps) and (changed or stayed)):
        # Spikes of quite another size say nothing against a shutdown.
        novel = excursion and _is_unlike_spikes(jumps, size)
        counts[_TRUST] = min(max(counts[_TRUST] + 1, int(novel)), _MOST_TRUST)
        jumps.errors[_LARGEST_STEP] = max(size, _FADING * jumps.errors[_LARGEST_STEP].real)
    else:
        # What is too large to pass for one of the stream's steps casts no doubt on them.
        if counts[_TRUST] <= 0 or _is_familiar(jumps, jumps.errors[_FIRST_ERROR]):
            counts[_TRUST] = max(counts[_TRUST] - 1, -1)
        counts[_LONGEST_FAULT] = max(counts[_LONGEST_FAULT], counts[RUN])
        jumps.errors[_LARGEST_SPIKE] = max(size, _FADING * jumps.errors[_LARGEST_SPIKE].real)
        least = jumps.errors[_LEAST_SPIKE].real
        jumps.errors[_LEAST_SPIKE] = min(size, least / _FADING) if least else size
    drop_run(jumps)


@bare
def drop_run(jumps: Jumps) -> None:
    for k in range(SEEN):
        jumps.counts[k] = 0


@bare
def _is_excursion(jumps: Jumps, levelled: int) -> bool:
    """Whether the run is shaped like a shutdown or a surge. A fault is abrupt and ragged."""
    counts = jumps.counts
    settled = counts[_LEVELLED] >= max(levelled, (counts[RUN] + 1) // 2)
    return bool(not counts[_TURNED] and (_is_ramp(jumps) or settled))


@bare
def _is_stuck(jumps: Jumps, entry: RunEntry) -> bool:
    """Whether it repeats a value far off the stream's scale, and unlike its earlier steps."""
    off_scale = 0 < _OFF_SCALE * entry.power < abs2(entry.sample)
    repeats = entry.sample == jumps.errors[_LAST_SAMPLE]
    return bool(off_scale and repeats and not _is_familiar(jumps, entry.error))


@bare
def _is_unlike_spikes(jumps: Jumps, square: float) -> bool:
    larger = square > _SPIKE_LIKE * jumps.errors[_LARGEST_SPIKE].real
    return bool(larger or _FAMILIAR * square < jumps.errors[_LEAST_SPIKE].real)


@bare
def _is_ramp(jumps: Jumps) -> bool:
    return bool(jumps.counts[_CLIMBS] >= (1 if jumps.counts[_GENTLE_START] else 2))


@bare
def _is_steady(jumps: Jumps) -> bool:
    """Whether the run is one step, or a few."""
    return bool(jumps.counts[_ERRATIC] * _SHORTEST_TREAD <= jumps.counts[RUN])


@bare
def _carries_on(jumps: Jumps, entry: RunEntry) -> bool:
    """Whether it is near the last outlier. A burst is ragged on the scale of its own height."""
    square = abs2(entry.error)
    leeway = min(square / 2, max(_LOUDER * entry.bound, _SMOOTH * square))
    return bool(abs2(entry.error - jumps.errors[_LAST_ERROR]) < leeway)


@bare
def _is_familiar(jumps: Jumps, error: complex) -> bool:
    largest = jumps.errors[_LARGEST_STEP].real
    return bool(jumps.counts[_TRUST] > 0 and abs2(error) < _FAMILIAR * largest)


@bare
def _is_regular(jumps: Jumps, error: complex, index: int) -> bool:
    """Note a jump, and say if like ones came at equal intervals more often than chance allows."""
    count = min(jumps.counts[SEEN], _REMEMBERED)
    alike = 0
    earliest = index
    most = 0
    for k in range(count):
        earliest = min(earliest, jumps.indices[k])
        if not _is_like(jumps.sizes[k], error):
            continue
        alike += 1
        interval = index - jumps.indices[k]
        repeats = 1
        while interval > 1 and _jumped(jumps, count, index - (repeats + 1) * interval, error):
            repeats += 1
        most = max(most, repeats)
    place = jumps.counts[SEEN] % _REMEMBERED
    jumps.indices[place] = index
    jumps.sizes[place] = error
    jumps.counts[SEEN] += 1
    rate = alike / max(index - earliest, 1)
    if alike == most:
        # A fast train would otherwise explain itself, as faults that are common enough to line up.
        rate = min(rate, _FAULT_RATE)
    # Each like jump has had its own chance, with each earlier one.
    return most > 1 and (alike / most) ** 2 * math.pow(rate, most - 1) < _COINCIDENCE


@bare
def _is_like(one: complex, other: complex) -> bool:
    return bool(abs2(one - other) < abs2(other) / 4)


@bare
def _jumped(jumps: Jumps, count: int, index: int, error: complex) -> bool:
    for k in range(count):
        if jumps.indices[k] == index:
            return _is_like(jumps.sizes[k], error)
    return False
