"""What a command says when it is done."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamreg import Status
from streamreg.core import checks
from streamreg.core.columns import greenwich_lag
from streamreg.core.text import flag_names
from streamreg.core.types import Array
from streamreg.io import units
from streamreg.io.samples import Piece, Report
from streamreg_nodes.cli.scoring import HorizonErrors
from streamreg_nodes.graph.provenance import seasons_of
from streamreg_nodes.wire.messages import Block, Stream

_LISTED = 6
_PHASOR = "{rms:.6g} rms at {angle_deg:.2f}°, {frequency:.4f} Hz, {rocof:+.3f} Hz/s"


def _listed(values: Array, names: Sequence[str] = (), stds: Array | None = None) -> str:
    words = [f"{value:.4g}" for value in np.ravel(values)[:_LISTED]]
    if stds is not None:
        words = [f"{word} ± {std:.2g}" for word, std in zip(words, np.ravel(stds), strict=False)]
    if len(names) == np.size(values):
        words = [f"{word} ({name})" for word, name in zip(words, names, strict=False)]
    return ", ".join(words) + (", ..." if np.size(values) > _LISTED else "")


def _both_forms(count: int, stream: Stream) -> str:
    time = f" = {units.samples_text(count, stream.sample_rate)}" if stream.rated else ""
    return f"{count:,} sample{'s' * (count != 1)}{time}"


def _ahead(horizon: int, stream: Stream) -> str:
    if not horizon:
        return ""
    return f", {_both_forms(abs(horizon), stream)} {'ahead' if horizon > 0 else 'back'}"


def _shown(horizons: Sequence[int]) -> list[int]:
    """The places of a few, from the first to the last."""
    places = np.linspace(0, len(horizons) - 1, min(len(horizons), _LISTED), dtype=int)
    return list(map(int, places))


class Summary:
    def __init__(self) -> None:
        self.spans: dict[str, list[int]] = {}
        self.tones: dict[str, float] = {}
        self.targets: list[int] | slice = slice(None)
        self.node: Callable[[], Any] = lambda: None
        """Gives the node whose estimates are summed up."""
        self.rows = 0
        self._stop = 0
        self._gaps = 0
        self._absent = 0
        self._missing = 0
        self._restarts = 0
        self._output: Stream | None = None
        self._errors: list[HorizonErrors] = []
        self._samples: tuple[int, Array, Array] | None = None
        """The latest block's start, its samples, and which of them were rejected."""
        self.last: dict[str, Array] = {}
        """The latest row that has values."""
        self._estimates = 0
        self._detections = 0

    def follow(self, samples: Stream, estimates: Stream) -> None:
        self._output = estimates
        # A forecast from uneven times is for a moment at which there is no sample.
        horizons = estimates.details.get("horizons", [])
        if samples.follows or not samples.uneven:
            self._errors = [HorizonErrors(horizons[place], place) for place in _shown(horizons)]

    def counted(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """Each is counted once it has been used."""
        for piece in pieces:
            yield piece
            self.see_input(piece)

    def see_input(self, piece: Piece) -> None:
        self.rows += len(piece.samples)
        self._gaps += piece.start > self._stop
        self._absent += piece.start - self._stop
        self._restarts += piece.restart
        self._stop = piece.stop
        if not checks.all_present(values := checks.numbers("input", piece.samples)):
            self._missing += int((~checks.present(values)).sum())

    def see_samples(self, block: Block) -> None:
        if block.arrays and self._errors:
            self._score()
            samples = block.arrays["samples"]
            samples = samples.reshape(len(samples), -1)[:, self.targets]
            self._samples = block.start, samples, np.zeros(samples.shape, bool)

    def _score(self) -> None:
        for errors in self._errors:
            if self._samples:
                errors.score(*self._samples)

    def _mark_rejected(self, index: Array, rejected: Array) -> None:
        if self._samples and rejected.any():
            start, samples, marks = self._samples
            inside = (start <= index) & (index < start + len(samples))
            marks[index[inside] - start] = rejected[inside]

    def see_estimates(self, block: Block) -> None:
        if not (rows := len((arrays := block.arrays).get("index", ()))):
            return
        self._estimates += rows
        self._detections += int(np.sum(arrays.get("detected", 0)))
        status = arrays["status"].reshape(rows, -1)
        if len(usable := np.flatnonzero((status & Status.EMPTY == 0).any(axis=1))):
            self.last = {name: array[usable[-1]] for name, array in arrays.items()}
        for errors in self._errors if self._samples and "prediction" in arrays else ():
            predictions = arrays["prediction"].reshape(*status.shape, -1)[:, :, errors.place]
            errors.expect(arrays["index"], predictions, status & Status.FILLING != 0)
        self._mark_rejected(arrays["index"], status & Status.OUTLIER != 0)
        self._score()

    def text(self, source: Stream, samples: Stream, report: Report | None) -> str:
        self._score()
        if cleaned := bool(self._output and self._output.type == "samples"):
            # The node has sent samples, and kept the estimates.
            self._output = self.node().results
            self.see_estimates(self.node().latest)
        lines = [*self._input_lines(source, report or Report()), *self._setting_lines(samples)]
        lines += self._result_lines(samples, self._output) if self._output else []
        if cleaned:
            # The last fit's window reaches past the end, so its status says nothing of the input.
            lines = [line for line in lines if line[0] not in ("estimates", "last status")]
        lines += [("note", note) for note in report.notes] if report else []
        return "\n".join(f"{label:<17}{text}" for label, text in lines)

    def _input_lines(self, source: Stream, report: Report) -> Iterator[tuple[str, str]]:
        rate = f"{source.sample_rate:.7g} Hz, one every {units.samples_text(1, source.sample_rate)}"
        rate = f"uneven, typically {rate}" if source.uneven else rate
        channels = len(source.channels) or 1
        yield "rows read", f"{self.rows:,}, of {channels} channel{'s' * (channels > 1)}"
        yield "rate", rate if source.rated else "not given, so time is counted in samples"
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in report.skipped.items())
        yield "rows skipped", f"{report.skipped.total():,}" + (f" ({reasons})" if reasons else "")
        gaps = f"{self._gaps:,}, of {self._absent:,} samples in all" if self._gaps else "0"
        yield "gaps", gaps + f"; {self._restarts:,} restarted the window" * bool(self._restarts)
        if self._missing:
            yield "missing values", f"{self._missing:,}"
        if rejected := getattr(self._estimator(), "rejected", 0):
            yield "outliers", f"{rejected:,} left out of the fit; --outliers keep would keep them"

    def _estimator(self) -> Any:
        return getattr(self.node(), "estimator", None)

    def _setting_lines(self, stream: Stream) -> Iterator[tuple[str, str]]:
        if "window" not in self.spans and self._output and "window" in self._output.details:
            yield "window", f"{_both_forms(self._output.details['window'], stream)}, by default"
        if "hop" not in self.spans and self._output and self._output.details.get("greenwich"):
            yield "hop", f"{_both_forms(self._estimator().hop, stream)}, by default"
        for name, counts in self.spans.items():
            forms = [_both_forms(count, stream) for count in counts]
            if len(counts) > _LISTED:
                forms = [f"{len(counts):,}, from {forms[0]} to {forms[-1]}"]
            yield name, ", ".join(forms)
        for given, frequency in self.tones.items():
            forms = [f"{frequency / stream.sample_rate:.7g} cycles a sample"]
            if stream.rated:
                forms.insert(0, f"{frequency:.7g} Hz")
                if frequency:
                    period = units.samples_text(stream.sample_rate / frequency, stream.sample_rate)
                    forms.append(f"period {period}")
            yield "frequency", f"{given}: {', '.join(forms)}"

    def _result_lines(self, samples: Stream, output: Stream) -> Iterator[tuple[str, str]]:
        last = self.last
        names = output.channels
        if not self._estimates and getattr(self._estimator(), "phasor", None):
            yield "estimates", "0: the input is shorter than the window"
            return
        yield "estimates", f"{self._estimates:,}" + ("" if last else ", and none has a value")
        if not last:
            return
        yield from self._season_lines(samples)
        notes: dict[str, list[str]] = {}
        for k, name in (
            enumerate(names[:_LISTED] or [""]) if {"amplitudes", "rms"} & set(last) else ()
        ):
            row = {
                field: values[k] if name and values.ndim else values
                for field, values in last.items()
            }
            label, values = self._amplitudes(row, output)
            yield "" if k else label, f"{name}: {values}" if name else values
            if unresolved := self._unresolved(row, output):
                notes.setdefault(unresolved, []).append(name)
        if "amplitudes" in last and "amplitude_std" in last:
            yield "", "± is one standard deviation"
        if output.details.get("greenwich") and "intercept" in last:
            yield "mean level", _listed(last["intercept"], names)
        for tones, channels in notes.items():
            where = f" in {', '.join(channels)}" if len(channels) < len(names[:_LISTED]) else ""
            yield "unresolved", f"{tones}{where}: the window is too short to tell them apart"
        for field in {"penalty", "loading"} & set(last):
            yield "last λ", _listed(last[field], names)
        if "noise_variance" in last:
            yield "noise level", f"{_listed(np.sqrt(last['noise_variance']), names)} rms"
        elif "prediction_std" in last:
            yield from self._spread_lines(samples, output)
        elif "amplitude_std" in last:
            yield "noise level", f"{_listed(last['amplitude_std'], names)} rms in the amplitude"
        for errors in self._errors:
            every, settled = errors.scores()
            if every.forecasts:
                ahead = _ahead(errors.horizon, samples)
                over = f"over {every.forecasts:,} forecast{'s' * (every.forecasts > 1)}"
                yield "prediction error", f"{_listed(every.rms, names)} rms {over}{ahead}"
            if 0 < settled.forecasts < every.forecasts:
                over = f"over the {settled.forecasts:,} from a full window"
                kept = ", outliers left out" * bool(getattr(self._estimator(), "rejected", 0))
                yield "", f"{_listed(settled.rms, names)} rms {over}{kept}"
        if "detected" in last:
            yield "detections", f"{self._detections:,}"
        if flags := flag_names(last["status"]):
            words = {"missing": self._left_out()}
            yield "last status", ", ".join(words.get(flag, flag) for flag in flags)

    def _left_out(self) -> str:
        """The flag `MISSING` stands for rejected samples too."""
        if not getattr(self._estimator(), "rejected", 0):
            return "missing"
        return "missing or rejected samples" if self._gaps or self._missing else "rejected samples"

    def _season_lines(self, samples: Stream) -> Iterator[tuple[str, str]]:
        """Seasons that were given are among the settings."""
        if "seasons" in self.spans or (periods := seasons_of(self.node())) is None:
            return
        forms = [_both_forms(period, samples) for period in periods[:_LISTED]]
        more = ", ..." * (len(periods) > _LISTED)
        yield (
            "seasons found" if len(periods) > 1 else "season found",
            (", ".join(forms) or "none") + more,
        )

    def _spread_lines(self, samples: Stream, output: Stream) -> Iterator[tuple[str, str]]:
        """A line for each horizon, with a number for each channel."""
        horizons = output.details.get("horizons") or [0]
        stds = np.reshape(self.last["prediction_std"], (-1, len(horizons)))
        for place in _shown(horizons):
            values = _listed(stds[:, place], output.channels)
            ahead = _ahead(horizons[place], samples)
            yield "" if place else "noise level", f"{values} rms about the forecast{ahead}"

    def _amplitudes(self, row: dict[str, Array], output: Stream) -> tuple[str, str]:
        if "rms" in row:
            return "last phasor", _PHASOR.format(**row)
        amplitudes = np.atleast_1d(row["amplitudes"])
        stds = np.atleast_1d(row["amplitude_std"]) if "amplitude_std" in row else None
        if regressors := output.details.get("regressors"):
            return "coefficients", _listed(amplitudes, regressors, stds)
        labels = self._tone_labels(row, output)
        if output.details.get("greenwich"):
            largest = np.argsort(-np.abs(amplitudes))
            lags = [f"{labels[k]} at {greenwich_lag(amplitudes[k]):.1f}°" for k in largest]
            stds = None if stds is None else stds[largest]
            return "last constants", _listed(np.abs(amplitudes[largest]), lags, stds)
        if "frequencies" in row:
            found = np.isfinite(row["frequencies"])
            amplitudes = amplitudes[found]
            stds = None if stds is None else stds[found]
            labels = [label for label, known in zip(labels, found, strict=True) if known]
        return "last magnitude", _listed(np.abs(amplitudes), labels, stds) or "no tone was found"

    def _tone_labels(self, row: dict[str, Array], output: Stream) -> list[str]:
        """By name or as they were typed, unless they have moved."""
        frequencies = row.get("frequencies", output.details.get("frequencies", []))
        names = output.details.get("tones", self.tones)
        if "frequencies" not in row and len(frequencies) == len(names):
            return list(names)
        unit = " Hz" if output.rated else ""
        return [f"{frequency:.6g}{unit}" for frequency in frequencies]

    def _unresolved(self, row: dict[str, Array], output: Stream) -> str:
        """The tones that a row's window cannot separate."""
        tracker = self._estimator()
        if not (hasattr(tracker, "unresolved") and np.any(row["status"] & Status.UNRESOLVED)):
            return ""
        labels = self._tone_labels(row, output)
        flags = tracker.unresolved(row.get("frequencies"))
        return ", ".join(label for label, flag in zip(labels, flags, strict=True) if flag)
