"""Telling random pulses whose rate carries a tone from faults, by Rayleigh's test.

A photon counter behind a chopper fires at no fixed phase, but more often in one half of a cycle.
Its pulses are then the whole signal. So the directions of the errors are summed against each tone's
phase, with a short memory for a tone that is a little off and a long one for pulses that are rare.
"""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats

_MEMORIES = (1.0, 16.0)  # spans
_SURPRISE = 12.0  # the log of the odds against faults passing the test at one tone
_LARGEST = 16.0  # times the typical squared error: a larger pulse is a fault among the counts
_LEAST_SHARE = 0.25  # of the tone that was kept: dropouts follow its phase too, but carry less
_IRREGULAR = 0.5  # of the mean interval, by which one differs from the last; at random it is 1
_STILL_PROVEN = 0.3

_TALLIES = 7
(
    _PULSES,
    _SQUARED_WEIGHTS,
    _LOG_SQUARES,
    _ELAPSED,
    _INTERVAL,  # the latest
    _CHANGES,  # from one interval to the next
    _PROOF,  # fades from 1, since the pulses last carried a tone
) = range(_TALLIES)


class Counts(NamedTuple):
    """Fading sums over surprises. The first axes run over channels and memories."""

    resultants: Array
    """For each tone, of the errors' directions, turned to the latest one's phase."""
    tallies: Floats

    @classmethod
    def none(cls, channels: int, tones: int) -> "Counts":
        return cls(
            resultants=np.zeros((channels, len(_MEMORIES), tones), complex),
            tallies=np.zeros((channels, len(_MEMORIES), _TALLIES)),
        )


class Pulse(NamedTuple):
    channel: int
    error: Any
    interval: float
    """Since the last one, in nominal samples."""
    pace: float
    """The mean time from one sample to the next, in nominal samples."""
    kept: Array
    """A span of the samples before it, with NaN for those that were left out."""


@stage
def carries_tone(counts: Counts, pulse: Pulse, tones: Floats, span: int) -> bool:
    """Add a pulse to the sums, and say whether it is one of those that carry a tone."""
    square = abs2(pulse.error)
    bar = _SURPRISE + math.log(len(tones))
    found = False
    for which, memory in enumerate(_MEMORIES):
        resultants = counts.resultants[pulse.channel, which]
        tallies = counts.tallies[pulse.channel, which]
        fading = math.exp(-pulse.interval / (memory * span * pulse.pace))
        _tally(tallies, pulse, fading)
        random = tallies[_CHANGES] > _IRREGULAR * tallies[_ELAPSED]
        typical = math.exp(tallies[_LOG_SQUARES] / tallies[_PULSES])
        for k, cycles in enumerate(tones):
            if cycles != cycles:
                continue
            turn = fading * cmath.exp(2j * math.pi * cycles * pulse.interval)
            resultants[k] = turn * resultants[k] + pulse.error / math.sqrt(square)
            if not random or abs2(resultants[k]) < bar * tallies[_SQUARED_WEIGHTS]:
                continue
            carried = abs(resultants[k]) * math.sqrt(typical) / max(tallies[_ELAPSED], 1.0)
            # Once the pulses are let through, the kept samples hold their tone.
            proven = tallies[_PROOF] > _STILL_PROVEN
            if proven or carried > _LEAST_SHARE * _tone_in(pulse.kept, cycles * pulse.pace):
                tallies[_PROOF] = 1
                found = found or square < _LARGEST * typical
            else:
                resultants[k] = 0
    return found


@bare
def _tally(tallies: Floats, pulse: Pulse, fading: float) -> None:
    interval = pulse.interval / pulse.pace
    tallies[_PULSES] = fading * tallies[_PULSES] + 1
    tallies[_SQUARED_WEIGHTS] = fading**2 * tallies[_SQUARED_WEIGHTS] + 1
    tallies[_LOG_SQUARES] = fading * tallies[_LOG_SQUARES] + math.log(abs2(pulse.error))
    tallies[_ELAPSED] = fading * (tallies[_ELAPSED] + interval)
    tallies[_CHANGES] = fading * (tallies[_CHANGES] + abs(interval - tallies[_INTERVAL]))
    tallies[_INTERVAL] = interval
    tallies[_PROOF] *= fading


@bare
def _tone_in(samples: Array, cycles: float) -> float:
    """The size of their Fourier coefficient at that frequency, with their mean taken out."""
    count = 0
    total = 0j
    phasors = 0j
    product = 0j
    for t, sample in enumerate(samples):
        if sample == sample:
            phasor = cmath.exp(-2j * math.pi * cycles * t)
            count += 1
            total += sample
            phasors += phasor
            product += sample * phasor
    return abs(product - total * phasors / count) / count if count else 0.0
