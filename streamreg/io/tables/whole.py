"""A whole table as a recording. It is parsed once and spooled, since its rate rests on all rows."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from streamreg.io import fill
from streamreg.io.options import ReadOptions
from streamreg.io.recording import Recording
from streamreg.io.samples import Description, Piece, Report
from streamreg.io.series import channel_names, widen
from streamreg.io.tables.clock import TableClock
from streamreg.io.tables.order import Disorder, put_in_order
from streamreg.io.tables.readings import TableReader
from streamreg.io.tables.schema import SAMPLE_ROWS, Table, matched, warn_of_change
from streamreg.io.tables.spool import ArrayStore, SpooledSeries
from streamreg.io.timeline.record import Placed, place_record
from streamreg.io.timeline.stamps import Dial

_NO_LOSS = ("comment", "empty", "heading", "no readable time", "text")


def joined_tables(tables: dict[str, Table], report: Report) -> Table:
    """The tables of these files one after another, with their columns matched by name."""
    schema = next(iter(tables.values())).schema
    layouts = {}
    for name, table in tables.items():
        names = table.schema.names
        unnamed = names == [str(place + 1) for place in range(len(schema.names))]
        if names != schema.names and not unnamed:
            warn_of_change(names, schema.names, name, report)
            layouts[name] = names
        if table.schema.sample_rate not in (None, schema.sample_rate):
            raise ValueError(f"{name} states another rate than the first file")
    decimal = next(filter(None, (table.schema.decimal for table in tables.values())), None)

    def frames(report: Report) -> Iterator[pl.DataFrame]:
        for name, table in tables.items():
            for frame in table.frames(report):
                yield matched(frame, layouts[name], schema.names) if name in layouts else frame

    return Table(replace(schema, decimal=decimal), frames)


def read_table(table: Table, options: ReadOptions, report: Report) -> Recording:
    try:
        return _read(table, _sample(table), options, report, follow=False)
    except Disorder as disorder:
        # The first rows of a long table may all be of its first series.
        sample = _sample(table, disorder.row)
    # With a rate to go by, the timeline can follow a clock that was set back.
    follow = bool(options.sample_rate or table.schema.sample_rate) and not options.in_order
    return _read(table, sample, options, report, follow)


def _sample(table: Table, around: int | None = None) -> pl.DataFrame:
    """The first rows, and those around another."""
    later = range(0) if around is None else range(around - SAMPLE_ROWS, around + SAMPLE_ROWS)
    parts = []
    row = 0
    for frame in table.frames(Report()):
        numbers = np.arange(row, row + len(frame))
        near = (later.start <= numbers) & (numbers < later.stop)
        parts.append(frame.filter((numbers < SAMPLE_ROWS) | near))
        row += len(frame)
        if row >= max(SAMPLE_ROWS, later.stop):
            break
    if not row:
        raise ValueError("it has no rows")
    return pl.concat(parts, how="vertical_relaxed")


def _read(
    table: Table, sample: pl.DataFrame, options: ReadOptions, opening: Report, follow: bool
) -> Recording:
    report = Report(notes=list(opening.notes), warnings=list(opening.warnings))
    reader = TableReader(table, sample, options, report)
    series = _spooled(table, reader, report)
    rate = options.sample_rate or table.schema.sample_rate
    if table.schema.sample_rate not in (None, rate):
        report.note(f"the headings state {table.schema.sample_rate:.7g} Hz, which is overruled")
    clock = reader.clock
    try:
        if clock:
            ordered = partial(put_in_order, sort=not options.in_order, follow=follow)
            series = {name: ordered(one, clock, report) for name, one in series.items()}
    except Disorder:
        if not options.in_order:
            raise
        clock = None
        report.note("the times are not in order, so the rows are taken as they come")
    rows, description = _side_by_side(series, reader, options.uneven, report)
    description = replace(description, sample_rate=rate)
    placed = _placed(rows, clock, rate, options, report) if clock else None
    count = rows.count
    if clock and placed:
        description = replace(
            description,
            sample_rate=placed.rate,
            start_time=clock.start_time(placed.origin),
            origin=clock.origin(placed.origin),
            dated=clock.dated,
            uneven=placed.uneven,
            timezone=clock.timezone,
            follows=placed.follows,
        )
        # A pass along the timeline also gives its warnings before any result.
        if rows.blank or placed.follows:
            count = sum(len(piece.samples) for piece in placed.pieces())
            report.skip("no readings", rows.count - count)

    def pieces(size: int, start: int) -> Iterator[Piece]:
        for piece in placed.pieces() if placed else _in_turn(rows):
            samples = piece.samples if description.channels else piece.samples[:, 0]
            yield from piece._replace(samples=samples).cut(size, start)

    return Recording(description, count, pieces, report)


def _side_by_side(
    series: dict[str, SpooledSeries], reader: TableReader, uneven: bool, report: Report
) -> tuple[SpooledSeries, Description]:
    """The rows of all the series as one, with their channels described."""
    names = reader.names
    units = reader.units
    if list(series) == [""]:
        rows = series[""]
    else:
        names = channel_names(list(series), [""] if reader.series_units else names)
        own_units = [reader.series_units[name] for name in series if reader.series_units]
        units = own_units or units * len(series)
        rows = SpooledSeries(ArrayStore())
        sources = {name: one.chunks for name, one in series.items()}
        for stamps, values in widen(sources, uneven, report):
            rows.append(stamps, values)
    channels = names if len(names) > 1 else []
    return rows, Description(reader.real, channels, units=units if any(units) else [])


def _placed(
    rows: SpooledSeries, clock: TableClock, rate: float | None, options: ReadOptions, report: Report
) -> Placed | None:
    placed = place_record(
        rows.chunks,
        report=report,
        unit=clock.unit,
        rate=rate,
        uneven=options.uneven,
        in_order=options.in_order,
        stamps=rows.reading_stamps,
        dial=Dial(math.inf if clock.start_time(0) else clock.origin(0), clock.local),
    )
    if not placed:
        report.note("the times are not even, so the rows are taken in order")
    elif rate and not placed.uneven and not math.isclose(placed.rate, rate, rel_tol=1e-9):
        # Stamps that are even show their rate beyond doubt.
        if options.sample_rate:
            raise ValueError(
                f"the sample rate is given as {rate:.10g} Hz, but the time column states "
                f"{placed.rate:.10g}: leave out --sample-rate, or add --time none if that column "
                "is wrong"
            )
        report.note(f"the headings state {rate:.7g} Hz, but the times show {placed.rate:.7g}")
    return placed


def _spooled(table: Table, reader: TableReader, report: Report) -> dict[str, SpooledSeries]:
    series: dict[str, SpooledSeries] = defaultdict(partial(SpooledSeries, ArrayStore()))
    for frame in table.frames(report):
        readings = reader.read(frame)
        for name, rows in readings.by_series():
            stamps = None if readings.stamps is None else readings.stamps[rows]
            series[name].append(stamps, readings.values[rows])
    for name, one in series.items():
        one.mend = partial(fill.emptied, found=reader.fill_values(name))
    reader.warn_of_loss(sum(n for reason, n in report.skipped.items() if reason not in _NO_LOSS))
    if empty := [name for name, one in series.items() if name and one.blank == one.count]:
        report.note(f"series left out, as they hold no numbers: {', '.join(empty)}")
    found = {name: one for name, one in series.items() if one.has_readings()}
    if not found:
        raise ValueError("; ".join(["the chosen columns hold no readings", *report.lines()]))
    return found


def _in_turn(rows: SpooledSeries) -> Iterator[Piece]:
    stop = 0
    for _, values in rows.chunks():
        yield Piece(stop, values)
        stop += len(values)
