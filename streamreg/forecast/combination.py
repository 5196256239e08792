"""Forecasts weighed by their own past errors (Bates and Granger, 1969).

Without a long run, nothing here rests on the errors of the result, which would prolong each
sample's influence by one more record. With one, the models' vote must also beat the `baseline`.
"""

import math
from typing import NamedTuple

import numpy as np

from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array, Floats, Ints
from streamreg.forecast import baseline
from streamreg.forecast.baseline import (
    BASELINE,
    HOLD,
    LEVEL,
    MEAN,
    MIX,
    SEASON,
    SHIFT,
    SWING,
    VOTE,
    Trial,
)
from streamreg.forecast.seasonal import MODELS as SEASON_MODELS

BLOCK = 4
"""Samples between two weighings."""
_SHARPNESS = 4  # a weight is the mean squared error to minus this power
_EVIDENCE = 6.0  # the log likelihood ratio by which a model must beat the mean
_CLEARLY = 2.0  # or the ratio of their errors, where the record is too short to give that
_DECISIVE = 8.0  # the ratio by which a season must beat holding and the mean, to spare the trial
_RECENT_BLOCKS = 8  # their errors make half of an interval's variance
_FADED_BLOCKS = 128  # by this age, unless the record is longer, an error counts for nothing
_BOLDEST = 3.0  # how far from the mean a forecast goes unchecked, in the mean's RMS errors
_WILD = 4.0  # times the square of that distance: a model so far out has no vote
_LASTING = 0.95  # the share of a swing beyond that, once borne out, that lasts one more sample
_HALF_SURE = 0.125  # horizons for which a first shift has lasted when it is followed halfway
_WANDERING = 0.5  # holding errs less than this beside the mean, in a stream whose swings last
_BEARING = 0.01  # of a swing's square, which earlier samples must reach to bear it out
_ONWARD = 4.0  # times the square of a swing, which models that are sure of it may forecast
_AMPLE = 30.0  # independent errors, with which the record needs no help from the long run
_SWAY = 1.5  # the most that the long run changes the log of a score by
_OUTDATED = 0.1  # what an error counts for, once new models have joined
_FAR = 16  # the least horizon at which the standing counts
_HUGE = 1e300

_STD, _MEAN_ERROR, _GAP, LEADER, RESULT_ERROR, LAST_SAMPLE_ERROR, _WEIGHINGS = range(7)
_VOTE_SHARE = 7  # of the forecast
_HOLD_WEIGHT = 8  # in the baseline
_PROVEN = 9  # by a season, whose fit is evidence from long before the trial
_SHIFT_AGE = 10  # samples at a shifted level, less those that were not
NO_RECORD = -1
"""In place of the leading model: no error is known yet."""
NO_LEADER = -2
"""In place of the leading model: none beats the mean."""


class ErrorRecord(NamedTuple):
    """The past errors of one channel at one horizon. Rings go by the sample's index.

    The record of a whole stream has two more axes first: channels and horizons.
    """

    pending: Array
    """(ring, models + 1): forecasts that await their sample, each model's and then the result.
    Once scored, they give way to their errors."""
    squares: Floats
    """(ring, 2 models + 2): for each block, the sums of those errors' squares, their count, and
    the sums of each model's error times its last."""
    weights: Floats
    """(models,)"""
    standing: Floats
    """(models,): the long-run mean of the log of each model's score over the best."""
    figures: Floats
    """Indexed by the names above."""


class Contest(NamedTuple):
    """One channel's forecasts at one horizon. Model 0 holds the last sample."""

    values: Array
    """(models,)"""
    leverage: Floats
    """(models,)"""
    mean: int
    """The model to fall back on. It is scored in place of any that has no forecast."""
    seasonal: int
    """The first of the seasonal models, which come last."""
    horizon: int
    long_run: int
    """How many weighings the standing remembers, or 0 to do without it and the trial."""
    trial: Trial
    real: bool


def new_record(channels: int, horizons: Ints, models: int, blocks: int) -> ErrorRecord:
    lanes = (channels, len(horizons))
    return ErrorRecord(
        np.full((*lanes, max(horizons.max(), 0) + 2, models + 1), np.nan, complex),
        np.zeros((*lanes, blocks, 2 * models + 2)),
        np.zeros((*lanes, models)),
        np.zeros((*lanes, models)),
        np.tile([np.inf, np.inf, 0, NO_RECORD, np.nan, np.nan, 0, 1, 1, 0, 0], (*lanes, 1)),
    )


def level_with_best(record: ErrorRecord, channel: int, newcomers: slice) -> None:
    """Give models that have just joined the best one's record, and let new errors outweigh it."""
    models = record.weights.shape[-1]
    for slot, squares in enumerate(record.squares[channel]):
        pending = record.pending[channel, slot]
        standing = record.standing[channel, slot]
        standing[newcomers] = standing.min()
        best = squares[:, :models].sum(axis=0).argmin()
        for each in (squares[:, :models], squares[:, models + 2 :], pending[:, :models]):
            each[:, newcomers] = each[:, [best]]
        squares *= _OUTDATED


def least_errors(record: ErrorRecord, channel: int, among: slice) -> Floats:
    """At each horizon, the least mean squared error among some models, or infinity."""
    sums = record.squares[channel].sum(axis=1)
    models = record.weights.shape[-1]
    counts = sums[:, models + 1]
    least = sums[:, :models][:, among].min(axis=1)
    return np.asarray(np.divide(least, counts, out=np.full(len(sums), np.inf), where=counts > 0))


def presume_forecasts(pending: Array, first: int, made: Array, stop: int) -> None:
    """As if the models from `first` on had made these forecasts from the samples before `stop`."""
    known = ~np.isnan(made)
    places = np.arange(stop - len(made), stop)[known] % len(pending)
    pending[places, first:-1] = made[known, None]


def presume_errors(record: ErrorRecord, channel: int, first: int, errors: Floats) -> None:
    """Give the models from `first` on a record of these mean squared errors (horizons, models)."""
    models = record.weights.shape[-1]
    for slot, squares in enumerate(record.squares[channel]):
        counts = squares[:, models + 1]
        others = squares[:, :first].sum(axis=0)
        if not (np.isfinite(errors[slot]).all() and others.all()):
            continue
        squares[:, first:models] = np.outer(counts, errors[slot])
        squares[:, models + 2 + first :] = 0
        ratios = errors[slot] * counts.sum() / others.min()
        standing = record.standing[channel, slot]
        standing[first:] = standing[:first].min() + np.log(np.clip(ratios, 0.01, 100))


@bare
def combine(
    record: ErrorRecord, contest: Contest, history: Array, index: int
) -> tuple[complex, float]:
    """The forecast and its std, as sample `index` has joined the ring `history`."""
    figures = record.figures
    horizon = contest.horizon
    made = record.pending[index % len(record.pending)]
    fallback = contest.values[contest.mean]
    place = index % len(history)
    _note(contest, made)
    tried_range = _tried_range(record, contest, made)
    borne_out = _borne_out(history, place, fallback)
    limit = max(tried_range, borne_out)
    excursion = abs2(made[0] - fallback)
    lone = history[place] == history[place] and borne_out <= _BEARING * excursion
    tracked = _knows_pulses(figures) and not lone
    if tracked:
        limit = max(limit, _ONWARD * excursion)
    forecast = fallback + _within(_vote(record, contest, made, limit), limit)
    if _on_trial(contest):
        baseline.score(contest.trial, history[place], index, horizon)
        figures[_HOLD_WEIGHT] = baseline.hold_weight(contest.trial, horizon, contest.real)
        share = baseline.vote_share(contest.trial, horizon, contest.real)
        figures[_VOTE_SHARE] = max(share, figures[_PROVEN])
        held = _within(made[0] - fallback, limit)
        tried = contest.trial.made[index % len(contest.trial.made)]
        tried[HOLD] = fallback + held
        tried[MEAN] = fallback
        tried[LEVEL] = fallback + figures[_HOLD_WEIGHT] * held
        tried[SEASON] = contest.values[contest.seasonal]
        tried[BASELINE] = baseline.naive(contest.trial, tried, horizon)
        if figures[LEADER] < contest.seasonal:
            leeway = baseline.leeway(contest.trial)
            forecast = tried[BASELINE] + _within(forecast - tried[BASELINE], leeway)
        tried[VOTE] = forecast
        forecast += (1 - figures[_VOTE_SHARE]) * (tried[BASELINE] - forecast)
        tried[MIX] = forecast
        tried[SWING] = np.nan
        tried[SHIFT] = np.nan
        level = _shifted_level(figures, contest, made)
        shift = level - forecast
        if (shift * (level - fallback).conjugate()).real > 0 and not (tracked or figures[_PROVEN]):
            tried[SHIFT] = shift
            # What has lasted long is likely to last on.
            age = figures[_SHIFT_AGE] if contest.real else 0.0
            presumed = age / (age + _HALF_SURE * horizon)
            forecast += baseline.shift_share(contest.trial, shift, presumed) * shift
        if abs2(history[place] - fallback) > tried_range and not (tracked or figures[_PROVEN]):
            swing = history[place] - forecast
            tried[SWING] = swing
            # A level may stay where it went, but a radio signal's phase turns.
            lasting = contest.real and borne_out > max(tried_range, _BEARING * abs2(swing))
            presumed = _LASTING**horizon if lasting else 0.0
            wanders = 0 < figures[LAST_SAMPLE_ERROR] < _WANDERING * figures[_MEAN_ERROR]
            if wanders and _BEARING * abs2(swing) < figures[_MEAN_ERROR] ** 2:
                presumed = max(presumed, figures[_HOLD_WEIGHT])
            forecast += baseline.swing_share(contest.trial, swing, presumed) * swing
    made[-1] = forecast
    _score(record, contest, history[place + min(horizon, 0)], index)

    # Missing samples lengthen the horizon, until the mean would do as well.
    figures[_GAP] = 0 if history[place] == history[place] else figures[_GAP] + 1
    stretched = figures[_STD] * (1 + figures[_GAP] / max(horizon, 1))
    return forecast, max(figures[_STD], min(stretched, figures[_MEAN_ERROR]))


@bare
def leader(figures: Floats) -> int:
    """The model that leads the forecast, or `NO_RECORD` or `NO_LEADER`."""
    held = (1 - figures[_VOTE_SHARE]) * figures[_HOLD_WEIGHT]
    holds = held > (0.0 if figures[LEADER] == NO_LEADER else 0.5)
    return 0 if holds else int(figures[LEADER])


@bare
def _on_trial(contest: Contest) -> bool:
    return contest.long_run > 0 and contest.horizon > 0


@bare
def _shifted_level(figures: Floats, contest: Contest, made: Array) -> complex:
    """The stream's present level if it has shifted, or else the mean. Also ages the shift."""
    mean = complex(made[contest.mean])
    # Model k is the mean of 4**k samples. The longest within a horizon tells of a shift.
    model = 0
    while 4 ** (model + 1) <= contest.horizon and model + 1 < contest.mean:
        model += 1
    departure = made[model] - mean
    if not (model and baseline.note_level(contest.trial, departure, contest.horizon)):
        figures[_SHIFT_AGE] = 0
        return mean
    lasts = 1 if _is_nearer(made[0] - mean, departure) else -1
    figures[_SHIFT_AGE] = max(figures[_SHIFT_AGE] + lasts, 0)
    # The next shorter mean lags less, but one sample may be a spike.
    level = complex(made[max(model - 1, 1)])
    return level if _is_nearer(made[model - 1] - mean, departure) else mean


@bare
def _is_nearer(value: complex, departure: complex) -> bool:
    """Whether it is nearer to the departure than to 0."""
    return bool(abs2(value - departure) < abs2(value))


@bare
def _knows_pulses(figures: Floats) -> bool:
    """Whether the models so far outdo holding that it would only blunt their forecasts."""
    decisive = _DECISIVE * figures[_STD] ** 2 < figures[LAST_SAMPLE_ERROR] ** 2
    return bool(decisive and figures[_VOTE_SHARE] == 1)


@bare
def _tried_range(record: ErrorRecord, contest: Contest, made: Array) -> float:
    """The squared distance from the mean within which the record, or the last season, speaks."""
    figures = record.figures
    distance = _BOLDEST * figures[_MEAN_ERROR]
    if figures[LEADER] >= contest.seasonal:
        season = (int(figures[LEADER]) - contest.seasonal) // SEASON_MODELS
        repeated = made[contest.seasonal + SEASON_MODELS * season]
        distance += abs(repeated - contest.values[contest.mean])
    return float(distance**2)


@bare
def _borne_out(history: Array, place: int, mean: complex) -> float:
    """The squared distance from the mean that the last two samples reach. One may be a spike."""
    last = abs2(history[place] - mean)
    before = abs2(history[place - 1] - mean)
    if last != last:
        return 0.0
    # The screen leaves out a step's first sample, and believes the second because of it.
    return float(min(last, before) if before == before else last)


@bare
def _within(departure: complex, limit: float) -> complex:
    return departure * math.sqrt(limit / abs2(departure)) if abs2(departure) > limit else departure


@bare
def _note(contest: Contest, made: Array) -> None:
    """Put each model's forecast in `made`. One that has none is scored as the mean, and is NaN."""
    for k in range(len(contest.values)):
        if abs2(contest.values[k]) < _HUGE and contest.leverage[k] < 0.99:
            made[k] = contest.values[k]
        else:
            made[k] = contest.values[contest.mean]
            contest.leverage[k] = contest.leverage[contest.mean]
            contest.values[k] = contest.values[k] if k == contest.mean else np.nan


@bare
def _vote(record: ErrorRecord, contest: Contest, made: Array, limit: float) -> complex:
    """How far the weighted forecast is from the mean.

    An unstable fit's errors are known only a horizon later. Until then even a small weight would
    let it swamp the rest, so a model far beyond the `limit` and the leader has no vote.
    """
    if record.figures[LEADER] < 0:
        return 0j
    fallback = contest.values[contest.mean]
    wild = _WILD * max(limit, abs2(made[int(record.figures[LEADER])] - fallback))
    total = 0j
    voting = 0.0
    for k, weight in enumerate(record.weights):
        if abs2(contest.values[k] - fallback) <= wild:
            total = total + weight * made[k]
            voting = voting + weight
    return complex(total * (1 / voting) - fallback) if voting > 1e-200 else 0j


@bare
def _score(record: ErrorRecord, contest: Contest, target: complex, index: int) -> None:
    models = len(record.weights)
    slot = (index - max(contest.horizon, 0)) % len(record.pending)
    due = record.pending[slot]
    last = record.pending[slot - 1]
    sums = record.squares[index // BLOCK % len(record.squares)]
    scored = abs2(target - due[-1]) >= 0
    for k in range(models + 1):
        due[k] = target - due[k] if scored else np.nan
    if not scored:
        return
    for k in range(models):
        square = abs2(due[k])
        if contest.horizon <= 0:
            # A smoother has seen its target: score it as if that sample were left out.
            square /= max(1 - contest.leverage[k], 0.01) ** 2
        sums[k] += min(square, _HUGE)
        product = due[k].real * last[k].real + due[k].imag * last[k].imag
        sums[models + 2 + k] += product if abs(product) < _HUGE else 0.0
    sums[models] += min(abs2(due[models]), _HUGE)
    sums[models + 1] += 1


@bare
def begin_block(record: ErrorRecord, index: int) -> None:
    """Drop the oldest errors, to make room."""
    sums = record.squares[index // BLOCK % len(record.squares)]
    for k in range(len(sums)):
        sums[k] = 0.0


@bare
def weigh(record: ErrorRecord, contest: Contest, index: int, spare: Floats) -> None:
    """Set the weights and figures from the errors. `spare` has room for two rows of `squares`."""
    figures = record.figures
    models = len(record.weights)
    mean = contest.mean
    scores = spare[0]
    recent = spare[1]
    concentration = _total(record.squares, index, scores, recent)
    count = scores[models + 1]
    lately = recent[models + 1]
    figures[RESULT_ERROR] = math.sqrt(scores[models] / count)
    figures[LAST_SAMPLE_ERROR] = math.sqrt(scores[0] / count)
    figures[_MEAN_ERROR] = math.sqrt(max(scores[mean] / count, recent[mean] / max(lately, 1)))
    if _on_trial(contest):
        baseline.forget_loud_past(contest.trial, (scores[0] + scores[mean]) / count)
    if count == 0:
        figures[_STD] = np.inf
        figures[LEADER] = NO_RECORD
        figures[_WEIGHINGS] = 0
        return
    effective = count * count / concentration * (0.5 if contest.real else 1.0)
    margin = min(math.exp(_EVIDENCE / effective), _CLEARLY)
    merits = record.weights
    for k in range(models):
        merits[k] = scores[k] + 1e-300
    figures[_PROVEN] = 0.0
    for k in range(contest.seasonal, models):
        if _DECISIVE * merits[k] < min(merits[0], merits[mean]):
            figures[_PROVEN] = 1.0
    best = _least(merits, mean)
    # Errors within a horizon of each other are alike, so far as they are not white noise.
    ahead = best if merits[mean] > merits[best] * margin else mean
    alike = min((scores[models + 2 + ahead] / merits[ahead]) ** 2, 1.0)
    independent = effective / (1 + alike * 2 / 3 * max(contest.horizon - 1, 0))
    if contest.long_run and contest.horizon >= _FAR:
        figures[_WEIGHINGS] = min(figures[_WEIGHINGS] + 1, contest.long_run)
        _temper(record, merits[best], max(1 - independent / _AMPLE, 0.0))
        best = _least(merits, mean)
    least = merits[best]
    predictable = merits[mean] > least * margin
    variance = 0.0
    voting = 0.0
    for k in range(models):
        record.weights[k] = (least / merits[k]) ** _SHARPNESS
        vote = record.weights[k] if predictable else 1.0 * (k == mean)
        variance += vote * _expected_square(scores, recent, k)
        voting += vote
    naive = figures[_HOLD_WEIGHT] * _expected_square(scores, recent, 0)
    naive += (1 - figures[_HOLD_WEIGHT]) * _expected_square(scores, recent, mean)
    variance = figures[_VOTE_SHARE] * variance / voting + (1 - figures[_VOTE_SHARE]) * naive
    figures[_STD] = math.sqrt(variance * (1 + 2 / independent))
    figures[LEADER] = best if predictable else NO_LEADER


@bare
def _expected_square(scores: Floats, recent: Floats, model: int) -> float:
    """Of a model's next error: half from the whole record, and half from its recent part."""
    counts = len(scores) // 2
    whole = scores[model] / scores[counts]
    return float((whole + recent[model] / recent[counts]) / 2 if recent[counts] else whole)


@bare
def _least(scores: Floats, preferred: int) -> int:
    best = preferred
    for k in range(len(scores)):
        best = k if scores[k] < scores[best] else best
    return best


@bare
def _temper(record: ErrorRecord, best: float, share: float) -> None:
    """Draw the scores, which are in `weights`, that share of the way to the long run's.

    At a far horizon the record holds so few independent errors that any model may lead by luck.
    """
    rate = 1 / record.figures[_WEIGHINGS]
    for k, score in enumerate(record.weights):
        now = min(math.log(score / best), 3 * _SWAY)
        record.standing[k] += (now - record.standing[k]) * rate
        sway = min(max(record.standing[k] - now, -_SWAY), _SWAY)
        record.weights[k] = score * math.exp(share * sway)


@bare
def _total(squares: Floats, index: int, scores: Floats, recent: Floats) -> float:
    """Sum the blocks, the newer counting for more, and the recent ones alone. Gives Σ weight²."""
    blocks = len(squares)
    oldest = index // BLOCK % blocks
    for k in range(len(scores)):
        scores[k] = 0.0
        recent[k] = 0.0
    concentration = 0.0
    fading = 1 / max(blocks, _FADED_BLOCKS)
    for age in range(blocks):
        row = squares[oldest - 1 - age]
        taper = (1 - age * fading) / (1 + age * (1 / _RECENT_BLOCKS))
        for k in range(len(row)):
            scores[k] += taper * row[k]
        for k in range(len(row) if age < _RECENT_BLOCKS else 0):
            recent[k] += row[k]
        concentration += taper * taper * row[len(row) // 2]
    return concentration
