"""What `Estimates.plot` draws."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.columns import Layout
from streamreg.core.estimates import Estimates
from streamreg.core.types import Array
from streamreg.views.results import RunHistory, section_of
from streamreg.views.view import View


def estimate_views(
    estimates: Estimates,
    y: ArrayLike | None = None,
    horizon: int | Sequence[int] | None = None,
    frequencies: ArrayLike = (),
    channel: int = 0,
    time_unit: str | None = None,
) -> list[View]:
    beside = estimates.status.shape[1:]
    channel = checks.whole("channel", channel, 0, math.prod(beside) - 1)
    layout = _layout(estimates, horizon, frequencies)
    layout = replace(layout, time_unit=time_unit or layout.time_unit)
    if not len(estimates):
        return []
    index = estimates.index
    steps = np.diff(estimates.time) / np.diff(index)
    even = np.allclose(steps, 1 / layout.sample_rate, rtol=1e-3, atol=0)
    run = RunHistory(layout, [channel], "even" if even else "uneven", with_signal=y is not None)
    run.add_rows(estimates.arrays())
    if y is not None:
        samples = checks.numbers("y", y)
        if samples.shape[1:] != beside or not samples.ndim:
            raise ValueError(f"y has shape {samples.shape}, which does not fit the estimates")
        numbers = np.arange(len(samples))
        run.add_samples(numbers, _times(numbers, estimates), samples.reshape(len(samples), -1))
    track = run.histories[channel].track()
    return section_of(track).views + run.shared_views(track)


def _layout(
    estimates: Estimates, horizon: int | Sequence[int] | None, frequencies: ArrayLike
) -> Layout:
    """The estimates' own, but for what the caller says."""
    layout = estimates.layout
    tones = np.ravel(checks.finite("frequencies", frequencies)).tolist()
    horizons = [] if horizon is None else np.ravel(horizon).tolist()
    given = {"amplitudes": ("frequencies", tones), "prediction": ("horizon", horizons)}
    for key, (name, labels) in given.items():
        values = estimates.arrays().get(key)
        count = 0 if values is None else math.prod(values.shape[estimates.status.ndim :])
        if labels and len(labels) != count:
            raise ValueError(f"{name} has {len(labels)} entries, but a row has {count} of {key}")
    if tones and tones != list(layout.frequencies):
        layout = replace(layout, frequencies=tones, tones=(), regressors=())
    return replace(layout, horizons=horizons or layout.horizons)


def _times(index: Array, estimates: Estimates) -> Array:
    """Samples between estimates are taken as even; beyond them, they go on at the usual rate."""
    inside = index.clip(estimates.index[0], estimates.index[-1])
    beyond = (index - inside) / estimates.layout.sample_rate
    return np.interp(inside, estimates.index, estimates.time) + beyond
