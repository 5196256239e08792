"""What the tones leave unexplained: over time, and as a spectrum."""

from collections.abc import Iterator

import numpy as np

from streamreg.core.types import Array
from streamreg.views.amplitudes import latest_amplitudes
from streamreg.views.forecasts import rejected_marks, value_axis
from streamreg.views.track import Track
from streamreg.views.view import COLOURS, GREY, Axis, Series, View, labelled

_SHORTEST = 32  # samples in a segment
_LONGEST = 2048
_SEGMENTS = 4  # end to end; they overlap by half
_LEAST_LEFT = 0.1  # of a bin's noise, for its level to be told
_HANN_BINS = 1.5  # the taper's noise bandwidth
_MOST_NAMED = 5
_CROWDED = 0.03  # of the band: with a tone below this, frequency is drawn on a log scale


def residual_view(track: Track) -> Iterator[View]:
    if "residual" not in track.whole:
        return
    rows = track.whole.settled()
    line = rows.broken(Series("", rows["time"], rows["residual"].real))
    y = value_axis(rows["residual"], track.unit)
    title = "Residual: the signal less its tones"
    if track.layout.greenwich:
        title = "Residual: the mean level and the surge"
    yield View("residual", title, track.time_axis, y, [line, *rejected_marks(rows)])


def _latest_samples(track: Track) -> Array:
    """Consecutive, with NaN in the gaps: of the signal or, failing that, of the residual."""
    if len(track.latest_signal):
        table = track.latest_signal
        name = "value"
    elif "residual" in track.latest and track.latest.hop == 1:
        table = track.latest
        name = "residual"
    else:
        return np.empty(0)
    table = table.only(table["index"] > table["index"][-1] - _SEGMENTS * _LONGEST)
    places = table["index"] - table["index"][0]
    samples = np.full(places[-1] + 1, np.nan, np.result_type(table[name], float))
    samples[places] = table[name]
    return samples


def noise_spectrum(samples: Array, tones: Array, length: int) -> Array:
    """The amplitude that noise alone gives a tone at each frequency of a DFT of that length.

    Welch's method with a Hann taper, after each segment's mean, slope and tones are fitted out.
    `tones` are in cycles a sample. It is NaN where they lie too close for the noise to show.
    """
    real = samples.dtype.kind != "c"
    time = np.arange(length)
    waves = np.exp(2j * np.pi * np.outer(time, tones))
    parts = [waves.real, waves.imag] if real else [waves]
    columns = np.column_stack([np.ones(length), time / length, *parts])
    taper = np.hanning(length + 1)[:-1]
    powers = []
    for stop in range(len(samples), length - 1, -length // 2):
        segment = samples[stop - length : stop]
        if (present := np.isfinite(segment)).sum() <= max(length // 2, columns.shape[1]):
            continue
        basis, sizes, _ = np.linalg.svd(columns * present[:, None], full_matrices=False)
        basis = basis[:, sizes > 1e-6 * sizes[0]]
        segment = np.where(present, segment, 0)
        spectrum = np.fft.fft((segment - basis @ (basis.conj().T @ segment)) * taper)
        # The fit also takes some of the noise near each tone.
        taken = np.abs(np.fft.fft(basis.T * taper)) ** 2
        left = 1 - taken.sum(axis=0) / np.sum(taper[present] ** 2)
        power = np.abs(spectrum / taper[present].sum()) ** 2
        powers.append(power / np.where(left > _LEAST_LEFT, left, np.nan))
    if not powers:
        return np.full(length, np.nan)
    return np.sqrt(np.mean(powers, axis=0)) * (2 if real else 1)


def spectrum_view(track: Track, window: int | None) -> Iterator[View]:
    """The noise is drawn as strong as it is in the tracker's window, if that is known."""
    latest = latest_amplitudes(track)
    if track.uneven or not (latest and len(latest.frequencies)):
        return
    if len(samples := _latest_samples(track)) < _SEGMENTS * _SHORTEST:
        return
    rate = track.layout.sample_rate
    found = np.flatnonzero(np.isfinite(latest.frequencies) & np.isfinite(latest.values))
    tones = latest.frequencies[found]
    # The tones are steady only within a window.
    length = min(len(samples) // _SEGMENTS, max(window or _LONGEST, _SHORTEST))
    length = 2 ** int(np.log2(length))
    samples = samples[-_SEGMENTS * length :]
    level = noise_spectrum(samples, tones / rate, length)
    if np.isnan(level).all():
        return
    frequencies = np.fft.fftfreq(length, 1 / rate)
    real = samples.dtype.kind != "c"
    shown = np.arange(1, length // 2) if real else np.argsort(frequencies)
    unit, per = track.clock.frequency_unit(tones)
    window = window or length
    level = level * np.sqrt(length / _HANN_BINS / window)
    name = f"noise, in a window of {window:,}"
    series = [Series(name, frequencies[shown] / per, level[shown], GREY)]
    sizes = np.abs(latest.values[found])
    if len(found) > _MOST_NAMED:
        series.append(Series("tones", tones / per, sizes, style="points"))
    else:
        for k, place in enumerate(found):
            point = Series(latest.names[place], tones / per, sizes, COLOURS[k], "points")
            series.append(point[k : k + 1])
    label = f"Frequency ({unit})"
    x = Axis(label, log=bool(real and 0 < tones.min() < _CROWDED * rate / 2))
    y = Axis(labelled("Amplitude", track.unit), log=True)
    title = f"Tones, and noise in the last {len(samples):,} samples"
    yield View("spectrum", title, x, y, series)
