"""One command's pipeline: a source, an estimator and an output, in one process."""

import csv
import logging
import math
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer

from streamreg.core import checks
from streamreg.core.columns import forecast_curve
from streamreg.core.types import Array
from streamreg.io import limits, piped, units
from streamreg.io.options import ReadOptions
from streamreg.io.replica import Replica
from streamreg.io.samples import Piece, bridged
from streamreg.io.schedule import WeeklySchedule
from streamreg.io.scratch import Scratch
from streamreg.io.writers.text import CsvWriter
from streamreg.views.report import check_path
from streamreg_nodes.cli.options import Common
from streamreg_nodes.cli.progress import progress
from streamreg_nodes.cli.summary import Summary
from streamreg_nodes.errors import INTERRUPTED, ConfigError, PipelineError
from streamreg_nodes.feeds.connections import COPIERS, UNREAD
from streamreg_nodes.feeds.urls import is_live
from streamreg_nodes.graph.node import BaseSource
from streamreg_nodes.graph.provenance import seasons_of
from streamreg_nodes.kinds.file import File
from streamreg_nodes.kinds.live import Live
from streamreg_nodes.kinds.replay import Replay
from streamreg_nodes.runtime import logs
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.wire.messages import Block, Stream

_BLOCK_VALUES = 2**15
_LEAST_BLOCK = 32  # rows; more would fill memory with the results of many channels
_PACED_SECONDS = 0.05
_LIVE_OPTIONS = ("duration", "timeout", "latency", "sensors")
_BRIDGED_KINDS = ("sinusoids", "forecast", "ridge")
_SHORT_GAP = 64  # samples: less than any window that an estimator picks for itself
_log = logging.getLogger("streamreg")


def _items(text: str | None) -> list[str]:
    """A list with commas between its items, which may be quoted."""
    return [item.strip() for item in next(csv.reader([text or ""]), []) if item.strip()]


def _columns(text: str | None) -> list[str | int]:
    columns: list[str | int] = []
    for item in _items(text):
        if span := re.fullmatch(r"(\d+)-(\d+)", item):
            limits.check_channels(int(span[2]))
        columns += range(int(span[1]), int(span[2]) + 1) if span else [item]
    return columns


def _check_curve(path: Path, common: Common) -> None:
    if path.suffix.lower() != ".csv":
        raise ConfigError(f"--curve writes a .csv file, not {path}")
    if not path.parent.is_dir():
        raise ConfigError(f"there is no folder {path.parent}")
    others = [common.source, *(common.later_files or ()), common.output or "-"]
    if any(path.resolve() == Path(other).resolve() for other in others):
        raise ConfigError(f"--curve needs a file of its own, not {path}")
    if path.exists() and not common.overwrite:
        raise ConfigError(f"{path} exists; pass --overwrite to replace it")


def _live_options(common: Common) -> dict[str, Any]:
    """Those that were given."""
    options = {name: getattr(common, name) for name in _LIVE_OPTIONS}
    return {name: value for name, value in options.items() if value is not None}


class Job(Inline):
    stream: Stream
    """The samples that the estimator gets, to which all spans and frequencies refer."""
    _replica: Replica | None = None
    """Where standard input is only guessed to be a feed."""
    _schedule: WeeklySchedule | None = None

    def __init__(self, common: Common, curve: Path | None = None) -> None:
        """`curve` is a file for the last forecast."""
        super().__init__(common.overwrite)
        self._common = common
        self._curve = curve
        self._summary = Summary()
        logs.configure()
        output = common.output or "-"
        # A live source may be slow to start, and a table to read: find this out first.
        if not (is_live(output) or common.overwrite) and Path(output).exists():
            raise ConfigError(f"{output} exists; pass --overwrite to replace it")
        if common.plot:
            check_path(common.plot, common.overwrite)
        if curve:
            _check_curve(curve, common)
        served = common.dashboard or common.dashboard_port is not None
        if common.later_files and any(map(is_live, [common.source, *common.later_files])):
            raise ConfigError("several inputs must all be files")
        live = common.dtype or _live_options(common)
        if common.source == "-" and not (live or served or sys.stdin.isatty()):
            self._gather_input()
        # An address may hold a password.
        self._title = "Live feed" if is_live(common.source) else Path(common.source).name
        self._page = None
        if served:
            from streamreg_nodes.dashboard.watching import inline_page

            self._page = self.enter_context(inline_page(self, self._title, common.dashboard_port))

    def _gather_input(self) -> None:
        """A file that is piped in is read as it would be from disk."""
        self._scratch = Scratch()
        with progress("Reading standard input", None, self._common.quiet):
            gathered = piped.gather(sys.stdin.fileno(), self._scratch.folder)
        if isinstance(gathered, Path):
            self._common = replace(self._common, source=str(gathered))
        else:
            UNREAD.extend(gathered)
            self._replica = Replica(gathered)
            COPIERS[:] = [self._replica.write]

    @contextmanager
    def _guessing(self) -> Iterator[None]:
        """A feed may fail where the same text would be read as a file."""
        try:
            yield
        except PipelineError as error:
            if not self._replica or isinstance(error, ConfigError):
                raise
            raise PipelineError(f"{piped.ADVICE}. As a feed: {error}") from None

    def add(self, kind: str, name: str | None = None, **settings: Any) -> str:
        self.add_node(name or kind, kind=kind, **settings)
        return name or kind

    def _read(self, name: str, common: Common, **changes: Any) -> str:
        settings = {key: getattr(common, key, None) for key in ReadOptions.model_fields}
        settings |= {"columns": _columns(common.columns) or None, **changes}
        with suppress(ValueError):
            settings["pace"] = common.pace
            settings["pace"] = float(common.pace or "")
        if is_live(common.source):
            with self._guessing():
                self.add("live", name, url=common.source, **settings, **_live_options(common))
            return name
        if given := _live_options(common):
            raise ConfigError(f"--{next(iter(given))} is for live inputs")
        with progress(f"Reading {common.source}", None, common.quiet):
            self.add("replay", name, path=[common.source, *(common.later_files or ())], **settings)
        replay = self.node(name)
        stream = self.output(name)
        assert isinstance(replay, Replay)
        channels = len(stream.channels) or 1
        values = _BLOCK_VALUES * (4 if common.decimate else 1)
        rows = limits.block_rows(max(values // channels, _LEAST_BLOCK), channels)
        paced = math.ceil(_PACED_SECONDS * stream.sample_rate)
        replay.block = min(rows, paced) if common.pace else rows
        return name

    def samples(self, axes: str | None = None, **changes: Any) -> str:
        """Add the source, and return the name of the node that gives the samples to work on."""
        common = self._common
        if axes and common.later_files:
            raise ConfigError("a cube is one file")
        if axes:
            self.add("cube", "input", path=common.source, axes=axes, sample_rate=common.sample_rate)
        else:
            self._read("input", common, **changes)
        name = self._resampled("input")
        self.stream = self.output(name)
        return name

    def _resampled(self, name: str) -> str:
        common = self._common
        stream = self.output(name)
        if not common.shift and common.decimate is None:
            return name
        shift = units.frequency(common.shift or "0/sample", _rate(stream), stream.dated)
        return self.add(
            "resample", f"resampled {name}", input=name, shift=shift, decimate=common.decimate
        )

    def rows(self, target: str) -> tuple[str, list[int]]:
        """Add the source of a regression, and say which of its channels are the targets."""
        targets = _columns(target)
        others = _columns(self._common.columns)
        if not targets:
            raise ConfigError("--target must name a column")
        changes: dict[str, Any] = {"columns": [*targets, *(others or ["*"])]}
        name = self.samples(**changes, in_order=True)
        self._summary.targets = list(range(len(targets)))
        return name, [k + 1 for k in self._summary.targets]

    def training(self, path: str) -> tuple[str, int]:
        """Add a file of training snapshots, read as the input is, and count them."""
        if is_live(path):
            raise ConfigError("--train takes a file; a config can train on a second live feed")
        common = replace(self._common, source=path, later_files=None, pace=None)
        not_live: dict[str, Any] = dict.fromkeys(_LIVE_OPTIONS)
        self._read("training", replace(common, **not_live))
        name = self._resampled("training")
        source = self.node("training")
        assert isinstance(source, BaseSource)
        stop = max((piece.stop for piece in source.pieces(0)), default=0)
        if (factor := common.decimate or 1) > 1:
            from streamreg.io.resample import SPAN

            stop = stop // factor - SPAN
        return name, max(stop, 1)

    def span(self, name: str, text: str | None) -> int | None:
        if isinstance(spans := self.spans(name, text), list):
            raise ConfigError(f"--{name} takes one value")
        return spans

    def spans(self, name: str, text: str | None) -> Any:
        """In samples: a number, a list of several, "auto", or None if not given."""
        if text is None or text == "auto":
            return text
        rate = _rate(self.stream)
        counts: list[int] = []
        for item in _items(text) or [text]:
            try:
                counts += units.sample_range(item, rate) or [units.whole_samples(item, rate)]
            except ValueError as error:
                raise ConfigError(f"--{name}: {error}") from None
        self._summary.spans[name] = counts
        return counts if len(counts) > 1 else counts[0]

    def frequencies(self, frequencies: str | None, periods: str | None) -> Any:
        """By name, which is the text of one that was given none. Bare numbers stay a list."""
        rate = _rate(self.stream)
        of_frequency = partial(units.frequency, rate=rate, dated=self.stream.dated)
        of_period = partial(units.frequency_of_period, rate=rate)
        tones: dict[str, float] = {}
        named = False
        for items, read in ((frequencies, of_frequency), (periods, of_period)):
            for item in _items(items):
                name, _, value = (part.strip() for part in item.rpartition("="))
                named |= bool(name or units.split(value)[1])
                if tones.setdefault(name or value, read(value)) != read(value):
                    raise ConfigError(f"two tones are named {name}")
        self._summary.tones = tones
        return tones if named else list(tones.values())

    def finish(self, kind: str, **settings: Any) -> None:
        """Add the estimator, and run it."""
        name = self.add(kind, **settings)
        if self._curve and (settings.get("phasor") or settings.get("remove")):
            raise ConfigError("--curve needs forecasts, which --phasor and --remove do not give")
        logs.CompileNotice([kind]).install()
        self._summary.follow(self.stream, self.output(name))
        self._summary.node = partial(self.node, name)
        self.watch(settings["input"], self._summary.see_samples)
        self.watch(name, self._summary.see_estimates)
        # A tracker's tones hold at any time, but a forecaster knows only those that it has seen.
        if self._curve and kind == "forecast" and not self.stream.uneven:
            self._schedule = WeeklySchedule.of(self.stream.layout(), len(self.stream.channels) or 1)
            self.watch(settings["input"], self._see_schedule)
        self.write(name)

    def write(self, name: str) -> None:
        """Run, sending a node's stream to the output."""
        common = self._common
        source = self.node("input")
        assert isinstance(source, BaseSource)
        self._add_output(name)
        if isinstance(source, Replay):
            source.regroup = partial(self._regroup, source)
        else:
            self.watch("input", self._see_input)
        self.catch_signals()
        with ExitStack() as watchers:
            if self._page:
                self._page.follow(self)
            if common.plot:
                from streamreg_nodes.dashboard.watching import plotted

                watchers.enter_context(plotted(self, name, common.plot, self._title))
            self._work(source)
        self._note_seasons(name)
        if self._curve:
            self._write_curve(self._curve, self.output(name))
        if self.winding_down():
            raise typer.Exit(INTERRUPTED)

    def _note_seasons(self, name: str) -> None:
        """For `streamreg report`. They were not known when the results were described."""
        output = self.node("output")
        if isinstance(output, File) and (seasons := seasons_of(self.node(name))) is not None:
            output.note_seasons(seasons)

    def _write_curve(self, path: Path, results: Stream) -> None:
        if not self._summary.last:
            raise PipelineError(f"there is no forecast to write to {path}")
        layout = results.layout()
        curve = self._scheduled(forecast_curve(self._summary.last, layout), path)
        with path.open("wb") as file:
            writer = CsvWriter(file, replace(layout, horizons=()), source=results.description())
            writer.write(curve)
            writer.close()

    def _see_schedule(self, block: Block) -> None:
        if self._schedule and block.arrays:
            present = checks.present(checks.numbers("input", block.arrays["samples"]))
            self._schedule.see(block.start + np.arange(len(present)), present)

    def _scheduled(self, curve: dict[str, Array], path: Path) -> dict[str, Array]:
        """Without the forecasts for times of the week that never have a sample."""
        if not self._schedule or not (closed := self._schedule.closed(curve["index"])).any():
            return curve
        _log.warning(
            "%s leaves out %d of %d forecasts, which are for times of the week that never have a "
            "sample. Horizons count those times too; to count only rows, pass --time none",
            path,
            closed.sum(),
            closed.size,
        )
        kept = ~closed.all(axis=1)
        return {
            name: (np.where(closed, np.nan, values) if values.ndim > 1 else values)[kept]
            for name, values in curve.items()
        }

    def _see_input(self, block: Block) -> None:
        if block.arrays:
            piece = Piece(block.start, block.arrays["samples"], None, block.restart)
            self._summary.see_input(piece)
            if self._replica:
                timed = piece._replace(times=block.arrays.get("times"))
                self._replica.see(timed, self.output("input").description())

    def _regroup(self, replay: Replay, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """To an estimator a short gap is a run of NaN, which spares it a call for every gap."""
        pieces = self._summary.counted(pieces)
        reader = self.graph.nodes[self.graph.readers("input")[0]]
        # A recording's own blocks give the live run's rounding.
        recorded = replay.settings.paths[0].suffix.lower() == ".srec"
        if recorded or reader.get("remove") or reader["kind"] not in _BRIDGED_KINDS:
            return pieces
        window = reader.get("window")
        return bridged(pieces, replay.block, window - 1 if isinstance(window, int) else _SHORT_GAP)

    def _work(self, source: BaseSource[Any]) -> None:
        common = self._common
        # Rows on the terminal are their own sign of progress.
        hidden = common.quiet or (common.output in (None, "-") and sys.stdout.isatty())
        with progress("Working", source.rows, hidden) as show:
            self.watch("input", lambda _: show(self._summary.rows))
            self.run("output")
        if self._replica and not self.winding_down():
            self._replica.check(source.settings)
        if not common.quiet:
            print(self._summary.text(source.output, self.stream, source.report), file=sys.stderr)
        if isinstance(source, Live):
            source.warn_of_loss()

    def _add_output(self, name: str) -> None:
        output = self._common.output or "-"
        scheme = output.partition("://")[0].lower() if is_live(output) else None
        if output == "-":
            self.add("stdout", "output", input=name, format=str(self._common.format))
        elif scheme is None:
            file = self.node(self.add("file", "output", input=name, path=output))
            assert isinstance(file, File)
            file.durable = False
        elif scheme.startswith("mqtt"):
            self.add("mqtt", "output", input=name, url=output)
        elif scheme.startswith(("zmq+", "gnuradio+")):
            # A file would be over before a reader had connected.
            readers = int(not is_live(self._common.source))
            if scheme.startswith("zmq+"):
                self.add("publish", "output", input=name, address=output[4:], wait_for=readers)
            else:
                self.add("gnuradio", "output", input=name, url=output, wait_for=readers)
        else:
            raise ConfigError("an output address starts with mqtt, gnuradio+tcp or zmq+tcp")


def _rate(stream: Stream) -> float | None:
    return stream.sample_rate if stream.rated else None
