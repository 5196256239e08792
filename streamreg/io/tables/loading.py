"""A whole table as a recording. It is parsed once and spooled, since its rate rests on all rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from streamreg.core.types import Array, Floats
from streamreg.io.options import ReadOptions
from streamreg.io.recording import Recording
from streamreg.io.samples import Piece, Report
from streamreg.io.tables.clock import Clock
from streamreg.io.tables.grid import Grid, fit_grid, runs
from streamreg.io.tables.rows import RowReader
from streamreg.io.tables.spool import Spool


def _blank(samples: Array) -> Array:
    blank = np.isnan(samples if samples.ndim == 1 else samples[:, 0])
    if samples.ndim > 1 and blank.any():
        blank[blank] = np.isnan(samples[blank]).all(axis=1)
    return blank


def load(
    rows: RowReader,
    frames: Callable[[Report], Iterator[pl.DataFrame]],
    stated_rate: float | None,
    options: ReadOptions,
    report: Report,
) -> Recording:
    # Rows without readings, such as a logger's events, have no say in the rate.
    samples = Spool()
    times = Spool()
    reading_times = Spool()
    if clock := rows.clock:
        clock.settle(lambda: frames(Report()))
    found = 0
    for frame in frames(report):
        values, stamps = rows.read(frame)
        samples.append(values)
        blank = _blank(values)
        found += len(values) - int(np.count_nonzero(blank))
        if stamps is not None:
            times.append(stamps)
            reading_times.append(stamps[~blank] if blank.any() else stamps)
    if not found:
        raise ValueError("the chosen columns hold no numbers")
    grid = None
    if clock:
        try:
            if _falls(reading_times, clock):
                samples.direction = times.direction = reading_times.direction = -1
                report.note("the newest row comes first, so the rows are read backwards")
            grid = _grid(reading_times, float(next(iter(times))[0]), clock, options)
        except ValueError:
            if not options.in_order:
                raise
        if grid and grid.even and grid.slip:
            report.note(
                f"the clock slips by up to {grid.slip:.0%} of a step, which is ignored; "
                "--uneven keeps each row's own time"
            )
        if options.in_order and not (grid and grid.even):
            grid = None
            report.note("the times are not even, so the rows are taken in order")

    def numbered() -> Iterator[Piece]:
        stop = 0
        for values, stamps in zip(samples, times if grid else samples, strict=True):
            if not grid:
                pieces = [Piece(stop, values)]
            elif grid.even:
                pieces = list(_on_grid(grid, values, stamps, stop))
            else:
                kept = ~_blank(values)
                pieces = [Piece(stop, values[kept], stamps[kept] - grid.origin)]
            stop = pieces[-1].stop if pieces else stop
            yield from pieces

    def pieces(size: int, start: int) -> Iterator[Piece]:
        return (part for piece in numbered() for part in piece.cut(size, start))

    count = found if found == samples.rows else sum(len(piece.samples) for piece in numbered())
    report.skip("no readings", samples.rows - count)
    return Recording(rows.describe(stated_rate, grid), count, pieces, report)


def _falls(times: Spool, clock: Clock) -> bool:
    """Whether the times run from newest to oldest. They must keep to one direction."""
    before = None
    direction = 0.0
    row = 0
    for chunk in times:
        steps = np.diff(chunk, prepend=chunk[0] if before is None else before)
        direction = direction or float(np.sign(np.sign(steps[:1000]).sum()))
        if len(wrong := np.flatnonzero(steps * (direction or 1) < 0)):
            at = wrong[0]
            raise ValueError(
                f"time goes backwards at reading {row + at + 1}, between "
                f"{clock.text(chunk[at] - steps[at])} and {clock.text(chunk[at])}: sort the rows, "
                "or pass --time none and --sample-rate to take them in order"
            )
        before = chunk[-1]
        row = row + len(chunk)
    return direction < 0


def _grid(reading_times: Spool, first_row: float, clock: Clock, options: ReadOptions) -> Grid:
    grid = fit_grid(lambda: reading_times, clock.unit, options.sample_rate)
    if options.uneven or not grid.even:
        return replace(grid, even=False)
    blanks_before = max(int((grid.origin - first_row) * grid.rate + grid.tolerance), 0)
    return replace(grid, origin=grid.origin - blanks_before / grid.rate)


def _on_grid(grid: Grid, values: Array, stamps: Floats, stop: int) -> Iterator[Piece]:
    index, aligned = grid.places(stamps)
    if (blank := _blank(values)).any():
        # A row without readings keeps its place only if it has one of its own.
        following = np.minimum.accumulate(np.where(blank, 2**62, index)[::-1])[::-1]
        kept = ~blank | (aligned & (index < following))
        index = index[kept]
        values = values[kept]
        kept = index > np.maximum.accumulate(np.r_[stop - 1, index])[:-1]
        index = index[kept]
        values = values[kept]
    return runs(index, values)
