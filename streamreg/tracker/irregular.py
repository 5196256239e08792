"""Windows with missing samples or uneven times: each has a basis, and an SVD, of its own."""

from collections.abc import Iterator

import numpy as np

from streamreg._types import Array, Floats, Ints
from streamreg.factor.projection import Rows
from streamreg.factor.spectrum import above_rounding, gather, squared
from streamreg.factor.triangular import window_factors
from streamreg.tracker import residuals
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.tones import columns
from streamreg.tracker.windows import Windows, readout


def _rows(
    model: Model, history: History, channels: Ints, first: int, stop: int
) -> tuple[Array, Array, Array]:
    """The phasors of a span of samples, its rows `[A Y]`, and which of them are missing."""
    span = slice(first - history.offset, stop - history.offset)
    samples = history.samples[channels, span].T
    if history.timed:
        phasors = model.tones.at_times(history.times[span])
    else:
        phasors = model.tones.at(np.arange(first, stop))
    # Real data's column of ones comes first: what the factor holds after it is centred.
    ones = np.ones((len(samples), int(model.real)))
    table = np.hstack([ones, columns(phasors, model.real), samples])
    missing = np.asarray(np.isnan(samples).any(axis=1))
    table[missing] = 0
    return phasors, table, missing


def window_rows(model: Model, history: History, channels: Ints, ends: Ints) -> Iterator[Rows]:
    """Each window in turn, for the rules that hold rows out."""
    for end in ends.tolist():
        _, table, missing = _rows(model, history, channels, end + 1 - model.window, end + 1)
        yield Rows(table[~missing], int(model.real), len(channels))


def factor_irregular(
    model: Model, history: History, channels: Ints, ends: Ints, scored_at: Ints | None = None
) -> Windows:
    """Factor the windows that end at `ends`, for channels that miss the same samples.

    With `scored_at`, the forecast is for the times of those samples instead of the horizons.
    """
    real, first = model.real, int(ends[0]) - model.window + 1
    phasors, table, missing = _rows(model, history, channels, first, int(ends[-1]) + 1)
    starts, stops = ends - ends[0], ends + 1 - first
    seen = np.concatenate([[0], np.cumsum(~missing)])
    counts = seen[stops] - seen[starts]

    lead, width = int(real), table.shape[1] - len(channels)
    factors, energy = window_factors(table, width, starts, stops)
    left, singular, right_h = np.linalg.svd(factors[:, lead:, lead:width])
    right = right_h.conj().swapaxes(1, 2)
    projection = left.conj().swapaxes(1, 2) @ factors[:, lead:, width:]
    effective = np.maximum(counts - lead, 0).astype(float)
    kept = above_rounding(singular, np.maximum(singular[:, :1], np.sqrt(counts)[:, None]))
    kept &= np.arange(width - lead) < effective[:, None]
    means, level = None, np.zeros(energy.shape)
    if real:
        averages = factors[:, 0, 1:] / np.sqrt(np.maximum(counts, 1))[:, None]
        means, level = averages[:, : width - 1], averages[:, width - 1 :]
        floor = residuals.ROUNDING * counts[:, None] * level**2
        varies = energy + squared(projection).sum(axis=1) > floor
        energy, projection = energy * varies, projection * varies[:, None]

    correlation = np.zeros((2, energy.size))
    if model.error_bars and scored_at is None:
        fit = _least_squares(right, singular * kept, projection, means, level)
        residuals.of_coefficients(np.ascontiguousarray(table.T), fit, starts, stops, correlation)
    if scored_at is None:
        ahead, scored = phasors[stops - 1, None] * model.ahead, model.scored
    else:
        ahead, scored = model.tones.at_times(history.times[scored_at - history.offset])[:, None], 0
    return Windows(
        gather(singular, kept, projection, energy, effective),
        readout(right, columns(ahead, real), means, scored),
        np.zeros(len(ends), np.int64),
        model.tones.clock.table,
        level.ravel(),
        correlation,
        counts,
    )


def _least_squares(
    right: Array, singular: Floats, projection: Array, means: Floats | None, level: Floats
) -> Array:
    # Fainter directions would need amplitudes so large that their fit is lost to rounding.
    clear = singular > 1e-6 * singular[:, :1]
    gains = np.divide(1, singular, out=np.zeros_like(singular), where=clear)
    fit: Array = right @ (projection * gains[..., None])
    if means is None:
        return fit
    return np.concatenate([level[:, None] - means[:, None] @ fit, fit], axis=1)
