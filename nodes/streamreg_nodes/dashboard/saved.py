"""The sections of a report, from a file of results and perhaps the input that they came from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from streamreg.core.spelling import suggest
from streamreg.io import limits, open_recording
from streamreg.io.about import About, about_path
from streamreg.io.opening import files_read
from streamreg.io.recording import Recording
from streamreg.io.results import Results
from streamreg.views.report import MOST_CHANNELS, channel_notes
from streamreg.views.results import Section
from streamreg.views.track import Track, furthest
from streamreg_nodes.dashboard.gathering import Gathering
from streamreg_nodes.errors import ConfigError
from streamreg_nodes.wire.messages import Block, Stream

_BLOCK_VALUES = 2**16
_RATE_AGREEMENT = 0.02  # which a live sensor's clock, or the typical one of uneven times, keeps
_SURPRISE = 5  # standard deviations


class Saved:
    def __init__(self, path: Path, channels: Sequence[str], horizon: int | None) -> None:
        self._results = results = Results(path)
        self._about = _with_horizon(results, horizon)
        names = list(self._about.layout.channels)
        for name in channels:
            if name not in names:
                raise ConfigError(f"{path} has no channel {name!r}; {suggest(name, names)}")
        count = max(len(names), 1)
        first = range(min(count, MOST_CHANNELS))
        self._channels = [names.index(name) for name in dict.fromkeys(channels)] or list(first)
        known = self._about.provenance.input
        self.title = known.name if known else path.name
        self.notes = [] if channels else channel_notes(len(first), count)
        if not results.described:
            lacking = "metadata" if path.suffix.lower() == ".parquet" else about_path(path).name
            self.notes.append(f"No description was found ({lacking}), so units are unknown.")

    def sections(self, inputs: Sequence[Path], columns: Sequence[str]) -> list[Section]:
        if columns and not inputs:
            raise ConfigError("--column names a column of --input")
        if not inputs:
            return self._gathered(None, iter(())).sections()
        recognised = self._recognises(inputs)
        recording = self._opened(inputs, columns, recognised)
        stream = Stream.of_samples(recording.description)
        size = limits.block_rows(_BLOCK_VALUES // max(len(stream.channels), 1) + 1, 1)
        gathering = self._gathered(stream, map(Block.of_samples, recording.pieces(size, 0)))
        if not recognised:
            if any(map(_is_surprising, gathering.tracks.values())):
                raise self._mismatch(inputs, "the forecasts bear no likeness to its samples")
            self.notes.append(f"The results do not name {inputs[0].name}, but they fit it.")
        return gathering.sections()

    def _gathered(self, stream: Stream | None, samples: Iterator[Block]) -> Gathering:
        """Reads the two in step, so that neither has to be held."""
        gathering = Gathering(self._about, self._channels, stream)
        reached = 0
        last = -1
        for piece in self._results.pieces(self._channels):
            for channel, rows in piece.items():
                gathering.run.histories[channel].add_rows(rows)
                last = max(last, int(rows["index"][-1]))
            while reached <= last and (block := next(samples, None)):
                gathering.see_samples(block)
                reached = block.stop
        if stream and reached <= last:
            raise ConfigError(
                f"--input has {reached:,} samples, but the results reach {last + 1:,}"
            )
        # The last forecasts are for samples after the last row.
        for block in samples:
            if block.start > last + _BLOCK_VALUES + max(self._about.layout.horizons):
                break
            gathering.see_samples(block)
        return gathering

    def _mismatch(self, inputs: Sequence[Path], reason: str) -> ConfigError:
        return ConfigError(f"{inputs[0]} is not the input of {self._results.path}: {reason}")

    def _recognises(self, inputs: Sequence[Path]) -> bool:
        """True if they are the run's own files, False if that cannot be told; else it refuses."""
        provenance = self._about.provenance
        for path in inputs:
            if not path.is_file():
                raise ConfigError(f"there is no file {path}")
        if not self._about.layout.horizons:
            if self._results.path.suffix.lower() == ".npy" and not self._results.described:
                raise ConfigError("--input needs --horizon here, since the results do not state it")
            raise ConfigError(f"{self._results.path} has no predictions for --input to go beside")
        if not (known := provenance.input):
            return False
        same = known.is_in([part for path in inputs for part in files_read(path)])
        if same and provenance.changed_by:
            raise self._mismatch(
                inputs,
                f"its samples were changed by `{provenance.changed_by}` first. Leave --input out, "
                "or give the changed samples, as `streamreg record` saves them",
            )
        if not (same or provenance.changed_by):
            raise self._mismatch(inputs, f"the run read {known.name}, which held other bytes")
        return same

    def _opened(self, inputs: Sequence[Path], columns: Sequence[str], known: bool) -> Recording:
        layout = self._about.layout
        if known and self._about.provenance.input:
            return open_recording(inputs, **self._about.provenance.input.options)
        named = self._results.described or self._results.path.suffix.lower() != ".npy"
        options: dict[str, Any] = {
            "uneven": self._about.timing == "uneven",
            "in_order": bool(layout.regressors),
        }
        recording = open_recording(inputs, **options, columns=list(columns) or None)
        found = recording.description
        names = list(layout.targets or layout.channels)
        if not columns and named and names and found.channels not in ([], names):
            if unknown := [name for name in names if name not in found.channels]:
                raise self._mismatch(inputs, f"it has no column {unknown[0]!r}")
            recording = open_recording(inputs, **options, columns=names)
        count = max(len(layout.channels), 1)
        if (has := max(len(recording.description.channels), 1)) != count:
            raise ConfigError(
                f"{inputs[0]} gives {has} columns, and the results have {count}: "
                "name the one of each with --column"
            )
        self._check_times(inputs, recording)
        return recording

    def _check_times(self, inputs: Sequence[Path], recording: Recording) -> None:
        layout = self._about.layout
        rate = recording.sample_rate if layout.time_unit == "s" else None
        if rate and not math.isclose(rate, layout.sample_rate, rel_tol=_RATE_AGREEMENT):
            reason = f"its rate is {rate:.6g} Hz, and theirs {layout.sample_rate:.6g} Hz"
            raise self._mismatch(inputs, reason)
        if (start := recording.description.start_time) and layout.start_time:
            ours = datetime.fromisoformat(layout.start_time)
            theirs = datetime.fromisoformat(start)
            # Dates without a zone may have been given one for the run.
            comparable = (ours.tzinfo is None) == (theirs.tzinfo is None)
            if comparable and abs((ours - theirs).total_seconds()) * layout.sample_rate > 1:
                raise self._mismatch(inputs, f"it starts at {theirs}, and they at {ours}")


def _with_horizon(results: Results, horizon: int | None) -> About:
    """Only the last of several horizons is then drawn, so the others need no number."""
    about = results.about
    if horizon is None or about.layout.horizons:
        return about
    layout = replace(about.layout, horizons=[horizon])
    return about.model_copy(update={"layout": layout})


def _is_surprising(track: Track) -> bool:
    """Whether the usual error is far beyond the forecasts' own bars, and of the signal's size."""
    rows = track.latest.settled() if track.count else track.latest
    if "scored" not in rows or "prediction_std" not in rows:
        return False
    if not (rows := rows.only(rows["scored"] > 0)):
        return False
    error = np.sqrt(np.median(rows["error_power"]))
    bars = furthest(rows["prediction_std"], track.layout)
    values = track.latest_signal["value"]
    spread = np.nanmedian(np.abs(values - np.nanmean(values)))
    return bool((error > _SURPRISE * bars).mean() > 0.5 and error > spread / 2)
