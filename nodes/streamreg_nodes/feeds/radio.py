"""From GNU Radio's messages to samples, with what a radio's tags say of them.

A USRP source puts `rx_time`, `rx_rate` and `rx_freq` on its first item, after each overflow and
after each retuning. Its items are numbered without a break, so only `rx_time` shows an overflow.
"""

import math
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from operator import attrgetter

import numpy as np

from streamreg.core import checks
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Piece, Report
from streamreg_nodes.feeds.connections import Frames
from streamreg_nodes.feeds.decoders import Decoded, Raw
from streamreg_nodes.wire import gnuradio

_DATES = (1e9, 4e9)  # Unix seconds; any other rx_time counts from when the radio was switched on
_LONGEST_OVERFLOW_SECONDS = 86400.0  # a longer jump is a clock that was set


class RadioDecoder(Raw):
    def __init__(self, options: ReadOptions, report: Report) -> None:
        super().__init__(options, report)
        self._tagged = False
        self._next_item: int | None = None
        self._lost = 0
        self._restart = False
        self._broken = False
        self._stated: dict[str, float] = {}
        """The latest `rx_rate` and `rx_freq`."""
        self._rate: float | None = None
        """Of the items as they come now."""
        self._timed: tuple[int, gnuradio.Time] | None = None
        """The item that had the latest `rx_time`, and that time."""
        self._knot = (0, 0.0)
        """The index at which the rate last changed, and its time."""

    def decode(self, frames: Frames) -> None:
        if len(frames) > 2:
            raise ValueError("more frames than a key and samples")
        if not (gnuradio.has_tags(frames[-1]) or self._tagged):
            super().decode(frames)
            return
        self._convert()
        first, tags, payload = gnuradio.decode_tagged(frames[-1])
        samples = self._format.from_bytes(payload)
        checks.whole("the index", first, least=0)
        if not self.description:
            self._describe_by(tags)
        self._tagged = True
        if self._next_item is not None and first < self._next_item:
            self._timed = None
            self._broken = True
        samples = self._choice(samples)
        at = first
        for item, together in groupby(sorted(tags, key=attrgetter("item")), attrgetter("item")):
            item = min(max(item, first), first + len(samples))
            self._pass_on(at, samples[at - first : item - first])
            self._heed(item, {tag.key: tag.value for tag in together})
            at = item
        self._pass_on(at, samples[at - first :])
        self._next_item = first + len(samples)

    def _describe_by(self, tags: list[gnuradio.Tag]) -> None:
        # The tag keeps the radio's own rate through any decimation, so an option overrules it.
        rates = (_number(tag.value) for tag in tags if tag.key == "rx_rate")
        tagged = next((rate for rate in rates if rate and rate > 0), None)
        self._rate = self._options.sample_rate or tagged
        if tagged and self._rate != tagged:
            self._report.note(f"rx_rate is {tagged:.10g}, which the given rate overrules")
        stated = self._format.describe(self._rate)
        for tag in tags if self._rate else ():
            time = gnuradio.time_of(tag.value) if tag.key == "rx_time" else None
            if time and not stated.follows:
                zero = time.seconds + time.fraction - tag.item / (self._rate or 1)
                dated = _DATES[0] < zero < _DATES[1]
                start = datetime.fromtimestamp(zero, UTC).isoformat() if dated else None
                stated = replace(stated, start_time=start, follows="stamps")
        self._describe(stated)

    def _heed(self, item: int, tags: dict[str, object]) -> None:
        if time := gnuradio.time_of(tags.get("rx_time")):
            if self._timed and self._rate:
                self._compare(item, time, *self._timed)
            elif self._next_item is not None and not self._broken:
                self._broken = True
                self._report.warn("rx_time shows an overflow of unknown length: windows restart")
            self._timed = (item, time)
        for key in ("rx_rate", "rx_freq"):
            before = self._stated.get(key)
            if (value := _number(tags.get(key))) is None:
                continue
            self._stated[key] = value
            if before is not None and not math.isclose(value, before, rel_tol=1e-12):
                self._restart = True
                self._report.warn(
                    f"{key} changed from {before:.10g} to {value:.10g}: windows restart"
                )
                if key == "rx_rate" and self._rate and min(before, value) > 0:
                    self._change_rate(item + self._lost, self._rate * value / before)

    def _compare(self, item: int, time: gnuradio.Time, earlier: int, then: gnuradio.Time) -> None:
        assert self._rate
        seconds = (time.seconds - then.seconds) + (time.fraction - then.fraction)
        lost = round(seconds * self._rate) - (item - earlier)
        if 0 <= lost < _LONGEST_OVERFLOW_SECONDS * self._rate:
            self._lost += lost
        elif lost != -1:  # which a decimator's rounding of offsets can give
            self._restart = True
            self._report.warn("rx_time shows that the radio's clock was set: windows restart")

    def _change_rate(self, index: int, rate: float) -> None:
        assert self._rate
        knot, time = self._knot
        self._knot = (index, time + (index - knot) / self._rate)
        self._rate = rate

    def _pass_on(self, item: int, samples: np.ndarray) -> None:
        if not len(samples):
            return
        piece = Piece(item + self._lost, samples, restart=self._restart)
        knot, time = self._knot
        if knot and self._rate:
            since = np.arange(piece.start, piece.stop) - knot
            piece = piece._replace(times=time + since / self._rate)
        self._ready.append(Decoded(piece, numbered=True, afresh=self._broken))
        self._restart = False
        self._broken = False

    def interrupt(self) -> None:
        super().interrupt()
        self._tagged = False


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None
