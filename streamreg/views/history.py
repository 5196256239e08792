"""Gathering one channel's results and samples into a `Track`, in bounded memory.

A run, a file of results and the live page all come through here, in pieces of any size.
"""

from collections import Counter

import numpy as np

from streamreg.core import checks
from streamreg.core.columns import BY_HORIZON, STEP, Layout
from streamreg.core.status import Status
from streamreg.core.types import Array
from streamreg.io.about import Timing
from streamreg.views.envelope import Rows, Thinned, joined, part, row_bytes
from streamreg.views.track import TimedRows, Track, furthest, furthest_horizon

_SAMPLES = 2**15  # that are kept in full
_LATEST_ROWS = 2**13
_LATEST_BYTES = 2**21
_BATCH_BYTES = 2**20
_PIECE_BYTES = 2**11  # that a piece costs, however small
_COINCIDENT = 0.1  # of a step: how near an uneven sample must be to judge a forecast by it
_NEIGHBOURS = 8
_CLUELESS = Status.AT_UPPER | Status.NO_SOLUTION
_SAMPLE_FIELDS = ("index", "time", "value", "rejected")
_FITTED = ("amplitudes", "amplitude_std", "frequencies", "penalty", "intercept", "noise_variance")


def unit_of(layout: Layout, channel: int) -> str:
    """Results that mix the channels have a unit only if those share one."""
    if len(layout.units) == max(len(layout.channels), 1):
        return layout.units[channel]
    return layout.units[0] if len(set(layout.units)) == 1 else ""


class ChannelHistory:
    def __init__(self, layout: Layout, channel: int, timing: Timing, with_signal: bool) -> None:
        self._layout = layout
        self._unit = unit_of(layout, channel)
        self._uneven = timing == "uneven"
        self._phases_by_count = timing == "arrivals"
        self._with_signal = with_signal
        self._step = 1 / layout.sample_rate
        self._horizon = furthest_horizon(layout)
        self._new_rows: list[Rows] = []
        self._new_samples: list[Rows] = []
        self._new_bytes = 0
        self._waiting: Rows = {}
        """Rows whose forecasts are for samples that have yet to come."""
        self._samples: Rows = {}
        """The latest that are present: `index`, `time`, `value`, and whether it was `rejected`."""
        self._samples_reach = (-1, -np.inf)
        self._samples_shown = -1
        self._latest: Rows = {}
        self._whole = Thinned(self._step)
        self._signal = Thinned(self._step)
        self._count = 0
        self._flagged: Counter[Status] = Counter()

    def add_samples(self, index: Array, time: Array, values: Array) -> None:
        if not len(index):
            return
        values = checks.numbers("samples", values)
        samples = {"index": index, "time": time, "value": values}
        samples["rejected"] = np.zeros(len(index), bool)
        self._new_samples.append(part(samples, checks.present(values)))
        self._samples_reach = (index[-1], time[-1])
        self._note(samples)

    def add_rows(self, rows: Rows) -> None:
        if len(rows["index"]):
            status = rows.get("status", np.zeros(len(rows["index"]))).astype(np.int64)
            # Copies, since one channel's view would keep all the others in memory.
            copies = {name: values.copy() for name, values in rows.items()}
            step = copies.pop(STEP, np.full(len(status), self._step))
            self._new_rows.append(copies | {"status": status, "prediction_step": step})
            self._note(rows)

    def track(self) -> Track:
        """Of all that was added, after which no more may be."""
        self._settle(final=True)
        index = self._latest.get("index", np.empty(0))
        hop = max(int(np.diff(index).min()), 1) if len(index) > 1 else 1
        return Track(
            self._layout,
            self._unit,
            self._uneven,
            whole=TimedRows(self._whole.rows, self._step, hop, self._whole.grain),
            latest=TimedRows(self._latest, self._step, hop),
            signal=TimedRows(self._signal.rows, self._step, 1, self._signal.grain),
            latest_signal=TimedRows(
                _shown(part(self._samples, slice(-_SAMPLES, None))), self._step
            ),
            count=self._count,
            flagged=+self._flagged,
        )

    def _note(self, piece: Rows) -> None:
        self._new_bytes += row_bytes(piece) * len(piece["index"]) + _PIECE_BYTES
        if self._new_bytes > _BATCH_BYTES:
            self._settle(final=False)

    def _settle(self, final: bool) -> None:
        """Take in the rows that can now be judged."""
        self._samples = joined([self._samples_still_needed(), *self._new_samples])
        rows = joined([self._waiting, *self._new_rows])
        self._new_samples = []
        self._new_rows = []
        self._new_bytes = 0
        if not rows:
            if self._samples and final:
                self._show_samples(np.inf)
            return
        count = len(rows["index"]) if final else self._ready(rows)
        self._waiting = part(rows, slice(count, None))
        if self._samples:
            self._mark_rejected(rows)
            self._show_samples(np.inf if final else rows["index"][count] - 1)
        if count:
            # Values near the ends of the floating-point range become gaps.
            with np.errstate(all="ignore"):
                self._keep(self._judged(part(rows, slice(count))))

    def _mark_rejected(self, rows: Rows) -> None:
        """A row's flag is for a sample since the row before. Of several, the wildest is taken."""
        samples = self._samples
        earlier = self._latest["index"][-1] if self._latest else -1
        edges = np.searchsorted(samples["index"], np.append(earlier, rows["index"]), "right")
        flagged = (rows["status"] & Status.OUTLIER > 0) & (rows["index"] <= self._samples_reach[0])
        for row in np.flatnonzero(flagged & (np.diff(edges) > 0)):
            start, stop = edges[row : row + 2]
            usual = np.median(samples["value"][max(start - _NEIGHBOURS, 0) : stop])
            wildest = np.abs(samples["value"][start:stop] - usual).argmax()
            samples["rejected"][start + wildest] = True

    def _samples_still_needed(self) -> Rows:
        if not self._samples:
            return {}
        index = self._samples["index"]
        first = len(index) - _SAMPLES
        if self._layout.horizons:
            # Samples may come before their rows, also before the very first.
            oldest = self._waiting["index"][0] + min(self._horizon, 0) - 1 if self._waiting else 0
            # A hop may be longer than is worth holding.
            first = min(first, max(int(np.searchsorted(index, oldest)), first - 4 * _SAMPLES))
        if first > 0:
            self._show_samples(index[first - 1])
        return part(self._samples, slice(max(first, 0), None))

    def _ready(self, rows: Rows) -> int:
        """How many rows have their sample ahead at hand, with the row that may reject it."""
        if not self._with_signal:
            return len(rows["index"]) - 1
        ahead = max(self._horizon, 0) + 1
        if self._uneven:
            reach = min(self._samples_reach[1], rows["time"][-1]) - ahead * self._step
            return int(np.searchsorted(rows["time"], reach))
        reach = min(self._samples_reach[0], rows["index"][-1]) - ahead
        return int(np.searchsorted(rows["index"], reach, "right"))

    def _show_samples(self, last: float) -> None:
        """Add those up to an index to the whole signal. No later row can reject them."""
        index = self._samples["index"]
        new = part(self._samples, (index > self._samples_shown) & (index <= last))
        if len(new["index"]):
            self._samples_shown = new["index"][-1]
            self._signal.add(_shown(new | {"value": new["value"].real}))

    def _keep(self, rows: Rows) -> None:
        self._count += len(rows["index"])
        # A filling window is short of data, and its other flags say no more than that.
        filling = rows["status"] & Status.FILLING
        status = np.where(
            filling, rows["status"] & (Status.FILLING | Status.OUTLIER), rows["status"]
        )
        for flag in Status(int(np.bitwise_or.reduce(status))):
            self._flagged[flag] += int(np.count_nonzero(status & flag.value))
        kept = min(max(_LATEST_BYTES // row_bytes(rows), 64), _LATEST_ROWS)
        latest = joined([self._latest, part(rows, slice(-kept, None))])
        self._latest = part(latest, slice(-kept, None))
        # Forecasts are drawn only close up.
        self._whole.add({name: a for name, a in rows.items() if not name.startswith("prediction")})

    def _judged(self, rows: Rows) -> Rows:
        """With gaps where there is nothing to show, and with each forecast's error."""
        status = rows["status"]
        # As an outage drains a window, its amplitudes shrink to a zero that nobody measured.
        clueless = status & _CLUELESS > 0
        if np.ndim(rows.get("amplitudes", 0)) == 2:
            clueless |= ~rows["amplitudes"].any(axis=1)
        starved = (status & Status.EMPTY > 0) | (clueless & (status & Status.MISSING > 0))
        absent = starved
        if self._samples:
            unknown = _places(self._samples["index"], rows["index"]) < 0
            absent = absent | (unknown & self._is_at_hand(rows["index"]))
        elif "residual" in rows:
            absent = absent | (np.isnan(rows["residual"]) & (status & Status.MISSING > 0))
        if np.ndim(rows.get("amplitudes", 0)) == 2:
            rows = rows | {name: _blanked(rows[name], absent) for name in _FITTED if name in rows}
            rows |= {name: _blanked(rows[name], starved) for name in BY_HORIZON if name in rows}
        if "frequencies" in rows and "amplitudes" in rows:
            # At time 0, phase would leap with every small change of frequency.
            turns = np.exp(2j * np.pi * rows["frequencies"] * rows["time"][:, None])
            rows = rows | {"amplitudes": rows["amplitudes"] * turns}
        if self._with_signal and "residual" not in rows:
            rows = rows | self._residual(rows)
        if "residual" in rows:
            rejected = status & Status.OUTLIER > 0
            residual = rows["residual"]
            rows = rows | {"residual": _blanked(residual, rejected)}
            rows["rejected"] = _blanked(np.nan_to_num(residual.real), ~rejected)
        if self._with_signal and "prediction" in rows:
            rows = rows | self._errors(rows)
        return rows

    def _is_at_hand(self, index: Array) -> Array:
        """Whether a sample would be known if it were present: a live page has only the latest."""
        first = self._samples["index"][:1].min(initial=self._samples_reach[0])
        return (index >= first) & (index <= self._samples_reach[0])

    def _residual(self, rows: Rows) -> Rows:
        """Each row's sample less its tones, if the rows have any."""
        if self._layout.greenwich or "centre_time" in rows:
            return {}  # the amplitudes are not those of the row's own time
        if "frequencies" in rows:
            tones = rows["amplitudes"]
        elif len(self._layout.frequencies) and "amplitudes" in rows:
            time = rows["index"] * self._step if self._phases_by_count else rows["time"]
            cycles = np.outer(time, self._layout.frequencies)
            tones = rows["amplitudes"] * np.exp(2j * np.pi * cycles)
        else:
            return {}
        samples = self._samples_or_none()
        own = np.append(samples["value"], np.nan)[_places(samples["index"], rows["index"])]
        fitted = np.where(np.isnan(tones).all(axis=1), np.nan, np.nansum(tones, axis=1))
        return {"residual": own - (fitted if own.dtype.kind == "c" else fitted.real)}

    def _samples_or_none(self) -> Rows:
        return self._samples or {name: np.empty(0, bool) for name in _SAMPLE_FIELDS}

    def _errors(self, rows: Rows) -> Rows:
        """Of the forecast, and of holding the last sample that was known when it was made."""
        samples = self._samples_or_none()
        horizon = self._horizon
        if self._uneven and horizon > 0:
            due = rows["time"] + horizon * self._step
            target = _places(samples["time"], due, _COINCIDENT * self._step)
        else:
            target = _places(samples["index"], rows["index"] + horizon)
        held = _places(samples["index"], rows["index"] + min(horizon - 1, 0))
        values = np.append(_blanked(samples["value"], samples["rejected"]), np.nan)
        error = np.abs(furthest(rows["prediction"], self._layout) - values[target]) ** 2
        hold = np.abs(values[held] - values[target]) ** 2
        scored = np.isfinite(error) & np.isfinite(hold)
        return {
            "error_power": np.where(scored, error, 0),
            "hold_power": np.where(scored, hold, 0),
            "scored": scored * 1.0,
        }


def _places(known: Array, wanted: Array, tolerance: float = 0) -> Array:
    """Where each wanted value is among the sorted known ones, or -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    places = np.searchsorted(known, wanted - tolerance).clip(max=len(known) - 1)
    return np.where(np.abs(known[places] - wanted) <= tolerance, places, -1)


def _blanked(values: Array, rows: Array) -> Array:
    return np.where(rows.reshape(-1, *[1] * (values.ndim - 1)), np.nan, values)


def _shown(samples: Rows) -> Rows:
    """With each sample's value either under `value` or under `rejected`."""
    if not samples:
        return {}
    values = samples["value"]
    rejected = samples["rejected"]
    apart = {"value": _blanked(values, rejected), "rejected": _blanked(values.real, ~rejected)}
    return samples | apart
