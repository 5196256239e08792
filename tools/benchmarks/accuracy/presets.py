"""Tides beside UTide, phasors against the standard's limits, and hum beside a notch filter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import filtfilt, iirnotch, lfilter

import gauges
import synchrophasor
from benchmarks import Cases, Row
from benchmarks.accuracy import DATA, finding, unmeasured
from streamreg import remove_tones
from streamreg.core.types import Floats

_ECG_RATE = 500
_HUM = 60
_LINE = 0.25  # Hz on each side of the hum, which is the main lobe of eight seconds under Hann
_NOTCH_QUALITY = 30


def _short_records(title: str, gauge: gauges.Gauge, target: float) -> Iterator[Row]:
    scores = [gauges.short_records(gauge, days) for days in (15, 30)]
    ratios = [score.error / score.peer_error for score in scores]
    covers = " and ".join(f"{score.cover:.0%}" for score in scores)
    yield finding(
        f"Tidal constants from 15 and 30 days: {title}",
        f"{ratios[0]:.2f}× and {ratios[1]:.2f}× UTide's error; cover {covers}",
        f"≤ {target:g}×",
        max(ratios) <= target,
    )


def real_tides(seed: int) -> Iterator[Row]:
    if not DATA.is_dir():
        yield unmeasured("Tidal constants of real gauges")
        return
    yield from _short_records("Honolulu", gauges.honolulu(DATA), 0.5)
    yield from _short_records("Halifax", gauges.halifax(DATA), 1)
    inside = np.array([*gauges.published_within_intervals(DATA).values()])
    scene = "Honolulu's year: published constants inside the 95% intervals"
    yield finding(scene, f"{inside.sum()} of {len(inside)}", "95%", inside.mean() >= 0.95)


def simulated_tides(seed: int) -> Iterator[Row]:
    for kind in gauges.PORTS:
        yield from _short_records(f"simulated, {kind}", gauges.simulated(kind, seed), 1)


def phasors(seed: int) -> Iterator[Row]:
    for phasor in synchrophasor.BAND:
        findings = list(synchrophasor.worst_findings(phasor, [50, 60], synchrophasor.RATES))
        shares = {each.test: max(each.worst / each.limits) for each in findings}
        step = shares.pop("step")
        yield finding(
            f"Synchrophasor {phasor} class, at 50 and 60 Hz and 800 Hz to 48 kHz",
            f"errors at most {max(shares.values()):.0%} of their limits, step responses {step:.0%}",
            "100%",
            all(each.met for each in findings),
        )


class Cleaning(NamedTuple):
    """For each lead."""

    line_drop: Floats
    """In decibels."""
    change: Floats
    """The RMS of what was taken out, away from the line."""


def cleaning(leads: Floats, cleaned: Floats) -> Cleaning:
    taper = np.hanning(len(leads))[:, None]
    on_line = np.abs(np.fft.rfftfreq(len(leads), 1 / _ECG_RATE) - _HUM) <= _LINE

    def power(signal: Floats) -> Floats:
        return np.abs(np.fft.rfft(signal * taper, axis=0)) ** 2

    drop = power(leads)[on_line].sum(axis=0) / power(cleaned)[on_line].sum(axis=0)
    # With no taper, so that the first samples count in full.
    taken = np.fft.rfft(leads - cleaned, axis=0)
    rest = np.fft.irfft(np.where(on_line[:, None], 0, taken), len(leads), axis=0)
    return Cleaning(10 * np.log10(drop), np.sqrt(np.mean(rest**2, axis=0)))


def hum(seed: int) -> Iterator[Row]:
    if not DATA.is_dir():
        yield unmeasured("Hum in an ECG")
        return
    # The first lead has no clear line.
    leads = pl.read_csv(DATA / "ecg" / "ecg_hum_60hz.csv").to_numpy()[:, 2:]
    ours = cleaning(leads, remove_tones(leads, [_HUM], window=_ECG_RATE, sample_rate=_ECG_RATE))
    notch = iirnotch(_HUM, _NOTCH_QUALITY, _ECG_RATE)
    for title, apply in (("as a stream", lfilter), ("forwards and back", filtfilt)):
        peer = cleaning(leads, apply(*notch, leads, axis=0))
        drops = [", ".join(f"{drop:.1f}" for drop in each.line_drop) for each in (ours, peer)]
        ratio = (ours.change / peer.change).max()
        yield finding(
            f"Hum in three ECG leads, against `iirnotch` {title}",
            f"the line falls {drops[0]} dB, against {drops[1]}; the rest changes {ratio:.2f}×",
            "as far; under 1×",
            bool((ours.line_drop >= peer.line_drop).all() and ratio < 1),
        )


CASES: Cases = {
    "tides-real": real_tides,
    "tides-simulated": simulated_tides,
    "phasors": phasors,
    "hum": hum,
}
