"""The naive forecast, which the models' vote displaces only as far as the evidence goes.

Errors within a horizon of each other are alike, so on a wandering stream some model always leads by
luck. The vote is therefore itself tried against a baseline, on forecasts that it has really made.

The baseline is the last sample, drawn towards the mean as far as the stream has been seen to return
there. That is measured over a fraction of the horizon, which holds more independent errors, and
carried on as a first-order autoregression would. A smooth stream returns sooner than that, so what
it has done over whole horizons sets a limit. A periodic one may come back instead. The last season
is the baseline once it has clearly beaten that.

A sample far beyond the recent range is a *swing*, of which those errors say little. The forecast
follows it as far as earlier swings have lasted. The same goes for a *shift*: a short mean far
beyond its own usual range, which the trial would take a few horizons to believe.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Floats, Ints

_PROOF = 3.0  # the evidence with which the vote has the whole share
_DISPROOF = -1.0  # and that with which it has none
_LAGS_A_HORIZON = 8
# A random walk seems to return by a few over the number of lags seen (Dickey and Fuller, 1979).
_CHANCE_RETURN = 4.5
_RARE_RETURN = 7.0  # and by this many, one time in twenty
_OVERSHOOT = 3.0  # departures past the mean: the farthest that a return counts for
_LEAST_HOLD = 0.2  # a smaller weight gains too little over the mean
_BROUGHT_BACK = 0.5  # holding's squared error over the mean's, at most; two like events give more
_SEASON_PROOF = 16.0  # the share of the squared error that it saves, times the horizons seen
_HARDLY = 0.7  # a vote has hardly won if it leaves this share of the baseline's squared error
_LEEWAY = 9.0  # times that error
_RARE_LEVEL = 25.0  # times the usual square of the level's departure from the mean
_FEWEST_LEVELS = 3  # horizons from which to tell what is usual
_LOUD = 100.0  # times the squared errors in the record: tallies this large are out of date
_HUGE = 1e300

HOLD, MEAN, LEVEL, SEASON, MIX, SWING, SHIFT, BASELINE, VOTE = range(9)
_SWINGS, _SHIFTS, _LEVELS, _RETURN, _FULL_RETURN, _SEASON, _SLOW, _FAST = range(8)
# For each of those: the samples over which it fades, and how many more for each step ahead.
_MEMORIES = (
    (32.0, 1.0),
    (32.0, 4.0),
    (256.0, 64.0),
    (256.0, 64.0),
    (256.0, 64.0),
    (2048.0, 64.0),
    (64.0, 16.0),
    (8.0, 0.5),
)
_SQUARES, _VOTE_SQUARES, _PRODUCTS, _SIZES, _COUNT = range(5)


class Trial(NamedTuple):
    """Of one channel at one horizon. That of a stream has those two axes first."""

    made: Array
    """(ring, 9), by index: the forecasts `HOLD` and `MEAN`, the `LEVEL` between them, the last
    `SEASON`, the `BASELINE` and the `VOTE`, the `MIX` of those two, and the `SWING` and the
    `SHIFT` from that, or NaN. Once scored, a vote gives way to its error."""
    tallies: Floats
    """(8, 5): fading sums. `_SWINGS`, `_SHIFTS` and the two returns have the squares of those moves
    and of departures from the mean, and their products with what followed. The returns have
    holding's squared errors too. `_LEVELS` has the squares of a short mean's departures. `_SLOW`
    and `_FAST` have the squared errors of the baseline and of the vote, the products of the vote's
    successive errors, and the size of both errors. `_SEASON` has the squared errors of `LEVEL` and
    `SEASON`."""


def new_trials(channels: int, horizons: Ints) -> Trial:
    lanes = channels, len(horizons)
    return Trial(
        np.full((*lanes, max(horizons.max(), 0) + 2, VOTE + 1), np.nan, complex),
        np.zeros((*lanes, _FAST + 1, _COUNT + 1)),
    )


@bare
def score(trial: Trial, sample: complex, index: int, horizon: int) -> None:
    (made, tallies) = trial
    for which, lag in ((_RETURN, _lag(horizon)), (_FULL_RETURN, horizon)):
        then = made[(index - lag) % len(made)]
        departure = then[HOLD] - then[MEAN]
        product = ((sample - then[MEAN]) * departure.conjugate()).real
        # A jump far beyond any departure is no return, even if it happens to go that way.
        usual = tallies[which, _SQUARES] / max(tallies[which, _COUNT], 1.0)
        least = -_OVERSHOOT * math.sqrt(max(usual, abs2(departure))) * math.sqrt(abs2(departure))
        product = least if product < least else product
        held = abs2(sample - then[HOLD])
        _add(tallies, which, horizon, (abs2(departure), held, product, 0.0, 1.0))

    due = (index - horizon) % len(made)
    for which, move in ((_SWINGS, made[due, SWING]), (_SHIFTS, made[due, SHIFT])):
        product = ((sample - made[due, MIX]) * move.conjugate()).real
        _add(tallies, which, horizon, (abs2(move), 0.0, product, 0.0, 1.0))

    level = abs2(sample - made[due, LEVEL])
    _add(tallies, _SEASON, horizon, (level, abs2(sample - made[due, SEASON]), 0.0, 0.0, 1.0))

    error = sample - made[due, VOTE]
    made[due, VOTE] = error
    product = (error * made[due - 1, VOTE].conjugate()).real
    product = product if product == product else 0.0
    square = abs2(sample - made[due, BASELINE])
    size = math.sqrt(square + abs2(error))
    for which in range(_SLOW, _FAST + 1):
        _add(tallies, which, horizon, (square, abs2(error), product, size, 1.0))


@bare
def _add(tallies: Floats, which: int, horizon: int, terms: tuple[float, ...]) -> None:
    if terms[_SQUARES] + terms[_VOTE_SQUARES] + abs(terms[_PRODUCTS]) < _HUGE:
        fading = 1 - 1 / (_MEMORIES[which][0] + _MEMORIES[which][1] * horizon)
        for k in range(len(terms)):
            tallies[which, k] = fading * tallies[which, k] + terms[k]


@bare
def forget_loud_past(trial: Trial, usual: float) -> None:
    """Drop tallies far above the `usual` squared error, which would take very long to fade."""
    for tally in trial.tallies[_LEVELS:]:
        size = tally[_SQUARES] + tally[_VOTE_SQUARES] + abs(tally[_PRODUCTS])
        if size > _LOUD * usual * tally[_COUNT]:
            for k in range(len(tally)):
                tally[k] = 0.0


@bare
def hold_weight(trial: Trial, horizon: int, real: bool) -> float:
    """The last sample's weight in the baseline. The mean has the rest."""
    tally = trial.tallies[_RETURN]
    if not tally[_SQUARES] > 0:
        return 0.0 if tally[_COUNT] else 1.0
    lag = _lag(horizon)
    after_lag = _kept(tally, lag, _CHANCE_RETURN, real)
    weight = after_lag ** (horizon / lag)
    full = trial.tallies[_FULL_RETURN]
    if full[_SQUARES] > 0:
        weight = min(weight, _kept(full, horizon, _RARE_RETURN, real))
        # A horizon of whole cycles brings back more than the lag has left.
        seen = _kept(full, horizon, 0.0, real)
        if seen > after_lag and full[_VOTE_SQUARES] < _BROUGHT_BACK * full[_SQUARES]:
            weight = seen
    return float(weight) if weight >= _LEAST_HOLD else 0.0


@bare
def _kept(tally: Floats, lag: int, chance: float, real: bool) -> float:
    """The share of a departure that is left after the lag, allowing for a return by chance."""
    lags = tally[_COUNT] / lag * (0.5 if real else 1.0)
    return float(min(max(tally[_PRODUCTS] / tally[_SQUARES] + chance / lags, 0.0), 1.0))


@bare
def naive(trial: Trial, made: Array, horizon: int) -> complex:
    """The baseline, from a row of `made`."""
    tally = trial.tallies[_SEASON]
    gain = tally[_SQUARES] - tally[_VOTE_SQUARES]
    proven = gain * tally[_COUNT] > _SEASON_PROOF * horizon * tally[_SQUARES]
    return complex(made[SEASON] if proven and made[SEASON] == made[SEASON] else made[LEVEL])


@bare
def leeway(trial: Trial) -> float:
    """The squared distance from the baseline that is left to a vote which has hardly beaten it.

    Models that have only echoed the last sample may go wild when it jumps.
    """
    slow = trial.tallies[_SLOW]
    fast = trial.tallies[_FAST]
    if not slow[_VOTE_SQUARES] > _HARDLY * slow[_SQUARES]:
        return np.inf
    return float(_LEEWAY * max(slow[_SQUARES] / slow[_COUNT], fast[_SQUARES] / fast[_COUNT]))


@bare
def swing_share(trial: Trial, swing: complex, presumed: float) -> float:
    """How far a forecast follows a swing."""
    return _lasting(trial.tallies[_SWINGS], swing, presumed)


@bare
def shift_share(trial: Trial, shift: complex, presumed: float) -> float:
    """How far a forecast follows a shift."""
    return _lasting(trial.tallies[_SHIFTS], shift, presumed)


@bare
def note_level(trial: Trial, departure: complex, horizon: int) -> bool:
    """Take the level's departure from the mean, and say whether it is rare."""
    tally = trial.tallies[_LEVELS]
    square = abs2(departure)
    bound = _RARE_LEVEL * tally[_SQUARES] / max(tally[_COUNT], 1.0)
    rare = tally[_COUNT] > _FEWEST_LEVELS * horizon and square > bound
    # Taken in full, a shift would be usual before its first forecast was scored.
    _add(trial.tallies, _LEVELS, horizon, (bound if rare and bound else square, 0.0, 0.0, 0.0, 1.0))
    return bool(rare)


@bare
def _lasting(tally: Floats, move: complex, presumed: float) -> float:
    """The share of such moves that has lasted. What is `presumed` counts as one more like this."""
    size = abs2(move) + 1e-300
    kept = (tally[_PRODUCTS] + presumed * size) / (tally[_SQUARES] + size)
    return float(min(max(kept, 0.0), 1.0))


@bare
def vote_share(trial: Trial, horizon: int, real: bool) -> float:
    """The vote's weight in the forecast. The baseline has the rest."""
    evidence = _DISPROOF
    for tally in trial.tallies[_SLOW:]:
        errors = tally[_VOTE_SQUARES] + 1e-300
        alike = min((tally[_PRODUCTS] / errors) ** 2, 1.0)
        # Where a few errors make most of the sums, only those are evidence. Gaussian ones all are.
        telling = math.pi / 2 * tally[_SIZES] ** 2 / (tally[_SQUARES] + errors)
        count = min(tally[_COUNT], telling)
        independent = count * (0.5 if real else 1.0) / (1 + alike * 2 / 3 * (horizon - 1))
        evidence = max(evidence, independent * (tally[_SQUARES] / errors - 1))
    return min((evidence - _DISPROOF) / (_PROOF - _DISPROOF), 1.0)


@bare
def _lag(horizon: int) -> int:
    return -(-horizon // _LAGS_A_HORIZON)
