"""Telling a waveform's own pulses and edges from faults, by when they come.

A rectifier's current, a chopper, a sawtooth and a tachometer surprise a predictor as spikes do. But
faults know nothing of a tone's phase. So each *surprise* is compared with earlier ones like it, and
the evidence that they keep to one phase is summed for each tone (CUSUM; Page, 1954). Surprises need
not come every cycle: the predictor learns a short waveform, and fails only when an edge slips from
one sample to the next.

Once the evidence is enough, and the latest cycles do have an edge at that phase, errors of that
size are *tolerated* at any phase, since an edge upsets the predictions that follow it too. The
same goes for a signal that is clipped or coarsely rounded, and for random `counts` whose rate
carries a tone. Such a sample must still lie about where others have.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.noise.counts import Counts, Pulse, carries_tone

_REMEMBERED = 32  # surprises
_COMPARED = 4  # of those that are alike
_LIKENESS = 9.0  # the greatest ratio of their squared errors
_STRAYS = 0.25  # the share of a waveform's surprises that may come at a new phase
_JITTER = 0.02  # cycles by which the phases of slips differ
_WIDEST_JITTER = 0.1  # cycles; those of pulses differ by up to a sample
_ODDS = 12.0  # against chance, times the tones and the square of the surprises that were tried
_SUBHARMONIC = 4  # cycles of a tone from one of its pulses to the next, at most
_DETUNING = 0.1  # cycles by which they may miss that
_DENSE = 20  # samples: what comes so often is a waveform, whatever its period
_REPEATS = 3  # cycles that must have the edge
_FULLEST = 0.6  # of their samples may have been left out
_LEAST_JUMP = 0.04  # of the squared error: the tones explain much of a short waveform's edge
_TOLERANCE = 6.0  # times an edge's squared error
_OVERSHOOT = 0.25  # of its error, by which a tolerated sample may pass all that were kept
_FADING = 0.93  # of the tolerance, at each surprise that it lets through
_RECENT = 256  # samples in which a coarse converter's readings recur
_ONE_STEP = 2.5  # times the square of its step: rounding may miss in both of a complex one's parts
_CONVINCING = 4.0  # the odds that a surprise needs to raise a tolerance beyond its own kind
_LIFE = 4  # spans for which it lasts without a new edge


class Rhythms(NamedTuple):
    """The first axis runs over channels. Surprises are listed from the latest back."""

    cycles: Floats
    """Each tone's frequency in cycles per nominal sample, or NaN if it may be any."""
    evidence: Floats
    """For each tone, and last for the surprises' own period."""
    instants: Floats
    """When each run of surprises began, in nominal samples."""
    errors: Array
    began_at: Array
    """The first sample of the latest run."""
    latest: Ints
    """The index of the latest surprise."""
    tolerance: Floats
    """The squared error up to which a surprise is the waveform's."""
    expiry: Ints
    """The index up to which that holds."""

    @classmethod
    def unheard(cls, channels: int, cycles: Floats, dtype: np.dtype) -> "Rhythms":
        return cls(
            cycles=np.tile(cycles, (channels, 1)),
            evidence=np.zeros((channels, len(cycles) + 1)),
            instants=np.zeros((channels, _REMEMBERED)),
            errors=np.zeros((channels, _REMEMBERED), dtype),
            began_at=np.zeros(channels, dtype),
            latest=np.zeros(channels, np.int64),
            tolerance=np.zeros(channels),
            expiry=np.zeros(channels, np.int64),
        )


class Surprise(NamedTuple):
    """A sample that is too far from its prediction."""

    channel: int
    now: int
    instant: float
    pace: float
    """The mean time from one sample to the next, in nominal samples."""
    error: Any
    samples: Array
    """A span of them as they came, which ends with this one."""
    kept: Array
    """The earlier ones, with NaN for those that were left out."""
    rows: Array
    """As (width, time). The first sample's is at `start`."""
    start: int
    coefficients: Array


@stage
def is_waveform(rhythms: Rhythms, counts: Counts, surprise: Surprise, span: int) -> bool:
    """Take note of a surprise, and say whether it is tolerated."""
    channel = surprise.channel
    square = abs2(surprise.error)
    if surprise.now > rhythms.expiry[channel]:
        rhythms.tolerance[channel] = 0
    tolerated = square <= rhythms.tolerance[channel] and not _overshoots(surprise)
    # An edge may also come amid a run of smaller surprises that were let through.
    stands_out = not tolerated and surprise.kept[-1] == surprise.kept[-1]
    begins = surprise.now > rhythms.latest[channel] + (0 if stands_out else 1)
    rhythms.latest[channel] = max(rhythms.latest[channel], surprise.now)
    counted = begins and _is_count(rhythms, counts, surprise, span)
    timed = begins and _keeps_time(rhythms, surprise)
    if tolerated and begins:
        rhythms.tolerance[channel] *= _FADING
    if timed or counted or _is_clipped(surprise) or _is_rounded(surprise):
        rhythms.tolerance[channel] = max(rhythms.tolerance[channel], _TOLERANCE * square)
        rhythms.expiry[channel] = surprise.now + _LIFE * span
        tolerated = True
    if begins:
        _remember(rhythms, surprise)
    return bool(tolerated)


@bare
def _is_count(rhythms: Rhythms, counts: Counts, surprise: Surprise, span: int) -> bool:
    channel = surprise.channel
    interval = max(surprise.instant - rhythms.instants[channel, 0], 0.0)
    pulse = Pulse(channel, surprise.error, interval, surprise.pace, surprise.kept)
    return carries_tone(counts, pulse, rhythms.cycles[channel], span)


@bare
def _overshoots(surprise: Surprise) -> bool:
    """Whether the sample is well beyond all that were kept, in the direction of its error."""
    error = surprise.error
    margin = _OVERSHOOT * abs2(error)
    for t in range(len(surprise.kept) - 1, -1, -1):
        if ((surprise.samples[-1] - surprise.kept[t]) * error.conjugate()).real <= margin:
            return False
    return True


@bare
def _is_clipped(surprise: Surprise) -> bool:
    """Whether the sample stops short of its prediction, at a limit that was met before."""
    sample = surprise.samples[-1]
    error = surprise.error
    axis = 1 + 0j if abs(error.real) >= abs(error.imag) else 1j
    outward = -axis if (error * axis.conjugate()).real > 0 else axis
    met = False
    for t in range(len(surprise.kept)):
        if ((surprise.kept[t] - sample) * outward.conjugate()).real > 0:
            return False
        met = met or ((surprise.samples[t] - sample) * outward.conjugate()).real == 0
    return met


@bare
def _is_rounded(surprise: Surprise) -> bool:
    """Whether the sample is a familiar reading, and the error just one step of its converter."""
    sample = surprise.samples[-1]
    square = abs2(surprise.error)
    met = False
    for t in range(max(len(surprise.kept) - _RECENT, 0), len(surprise.kept)):
        distance = abs2(surprise.kept[t] - sample)
        if 0 < _ONE_STEP * distance < square:
            return False
        met = met or distance == 0
    return met


@bare
def _remember(rhythms: Rhythms, surprise: Surprise) -> None:
    channel = surprise.channel
    for age in range(_REMEMBERED - 1, 0, -1):
        rhythms.instants[channel, age] = rhythms.instants[channel, age - 1]
        rhythms.errors[channel, age] = rhythms.errors[channel, age - 1]
    rhythms.instants[channel, 0] = surprise.instant
    rhythms.errors[channel, 0] = surprise.error
    rhythms.began_at[channel] = surprise.samples[-1]


@stage
def _next_alike(errors: Array, error: Any, after: int) -> int:
    """The age of the next older surprise of the same sign and about the same size, if any."""
    square = abs2(error)
    for age in range(after + 1, _REMEMBERED):
        other = abs2(errors[age])
        same_sign = (error * errors[age].conjugate()).real > 0
        if same_sign and 1 / _LIKENESS < other / square < _LIKENESS:
            return age
    return _REMEMBERED


@bare
def _keeps_time(rhythms: Rhythms, surprise: Surprise) -> bool:
    """Add a surprise to the evidence, and say whether it is shown to be an edge."""
    channel = surprise.channel
    tones = rhythms.cycles[channel]
    evidence = rhythms.evidence[channel]
    last = _next_alike(rhythms.errors[channel], surprise.error, -1)
    if last == _REMEMBERED:
        return False
    earlier = _next_alike(rhythms.errors[channel], surprise.error, last)
    own = 0.0
    if earlier < _REMEMBERED:
        interval = rhythms.instants[channel, last] - rhythms.instants[channel, earlier]
        # Slips come a varying number of cycles apart, and the tone may be a little off.
        own = max(_cycles_in(tones, interval), 1) / interval
    tried = 1
    for error in rhythms.errors[channel]:
        tried += error != 0
    enough = math.log(_ODDS * len(tones) * tried * tried)
    # The evidence may have come from other surprises, and a fault meets their phase by chance.
    settled = tried > _REMEMBERED // 2 and abs2(surprise.error) > rhythms.tolerance[channel]
    needed = (_CONVINCING if earlier < _REMEMBERED else math.inf) if settled else 1.0
    found = False
    for tone in range(len(evidence)):
        cycles = abs(tones[tone]) if tone < len(tones) else own
        if not 0 < cycles < math.inf:
            continue
        odds, lag = _compare_phases(rhythms, surprise, cycles)
        evidence[tone] = min(max(evidence[tone] + math.log(odds), 0.0), 1.5 * enough)
        if found or odds < needed or evidence[tone] < enough:
            continue
        turns = math.floor(lag * cycles + 0.5)
        recurs = turns <= _SUBHARMONIC or lag <= _DENSE
        period = lag if recurs and tone < len(tones) else lag / turns
        if tone < len(tones) or period <= _DENSE or _cycles_in(tones, period):
            found = _has_edges(surprise, period / surprise.pace)
        else:
            # Another source's pulses may go, but to reject only some of them does harm.
            start = max(len(surprise.kept) - period / surprise.pace, 0.0)
            found = _jumps(surprise, surprise.kept, int(start), len(surprise.kept))
    return found


@bare
def _off_phase(turns: float) -> float:
    return abs(turns - np.rint(turns))


@bare
def _compare_phases(rhythms: Rhythms, surprise: Surprise, cycles: float) -> tuple[float, float]:
    """The likelihood ratio of keeping a phase, and the lag of the surprise nearest in it."""
    jitter = min(cycles, _JITTER)
    sample = min(cycles, _WIDEST_JITTER)
    count = 0
    density = 0.0
    nearest = 1.0
    best = 0.0
    age = -1
    while count < _COMPARED:
        age = _next_alike(rhythms.errors[surprise.channel], surprise.error, age)
        if age == _REMEMBERED:
            break
        lag = surprise.instant - rhythms.instants[surprise.channel, age]
        if lag * cycles > 0.5:
            distance = _off_phase(lag * cycles)
            density += jitter / (2 * (distance + jitter) ** 2) / 2
            density += max(1 - distance / sample, 0.0) / sample / 2
            count += 1
            if distance < nearest - jitter:
                nearest = distance
                best = lag
    density /= max(count, 1)
    # Where a few samples make whole cycles, there are only so many phases to choose from.
    for phases in range(int(min(0.5 / cycles, density)) + 1, int(density) + 1):
        if _off_phase(phases * cycles) < jitter:
            density = phases
            break
    return _STRAYS + (1 - _STRAYS) * density, best


@stage
def _cycles_in(tones: Floats, period: float) -> int:
    """How many whole cycles of a tone a period is, or 0 if it suits none."""
    for cycles in tones:
        turns = abs(cycles) * period
        if turns != turns:
            return 1
        if 0.5 < turns < _SUBHARMONIC + 0.5 and _off_phase(turns) < _DETUNING:
            return int(turns + 0.5)
    return 0


@bare
def _has_edges(surprise: Surprise, period: float) -> bool:
    """Whether the signal had a jump like the error at each of the last few periods."""
    now = len(surprise.kept)
    start = int(max(now - _REPEATS * period, 1.0))
    left_out = 0
    for t in range(start, now):
        # A level that repeats exactly is left out for as long as it lasts.
        moves = surprise.samples[t] != surprise.samples[t - 1]
        left_out += moves and surprise.kept[t] != surprise.kept[t]
    # The errors after a step in a tone keep to its phase too, but they fill its cycles.
    if left_out > _FULLEST * (now - start):
        return False
    for repeat in range(1, _REPEATS + 1):
        slack = 1.5 + 0.002 * repeat * period
        centre = now - repeat * period
        if centre - slack < 1:
            break
        stop = min(int(centre + slack) + 1, now)
        if not _jumps(surprise, surprise.samples, int(centre - slack), stop):
            return False
    return True


@stage
def _jumps(surprise: Surprise, samples: Array, start: int, stop: int) -> bool:
    """Whether what the tones leave of those samples jumps like the error, or may in a long gap."""
    least = _LEAST_JUMP * abs2(surprise.error)
    count = 0
    before = 0.0
    for t in range(start, stop):
        value = samples[t]
        for k in range(len(surprise.rows)):
            value -= surprise.coefficients[k] * surprise.rows[k, surprise.start + t]
        if value == value:
            if count and abs2(value - before) >= least:
                return True
            before = value
            count += 1
    return 2 * count <= stop - start
