"""Tables that hold several series, one reading to a row, and the column that names them."""

import re

import numpy as np
import polars as pl

from streamreg.core.types import Array, Floats
from streamreg.io.tables.cells import Kind
from streamreg.io.tables.schema import Schema
from streamreg.io.tables.steps import EVEN, Steps

_SERIES_WORDS = re.compile(
    r"(sensor|entity|device|station|site|node|mote|probe|channel|series|tag|meter|location)(id)?"
    r"|id|name|topic|mac|variable|parameter|metric|field|measurement"
)
_LONGEST_CYCLE = 6  # rows: seven would be the days of the week
_REPEATED = 0.2  # of the stamps, in a table whose series take turns
_LEAST_ROWS = 2  # of a series, on average


def series_names(frame: pl.DataFrame, places: list[int]) -> Array:
    names = [frame.to_series(k).cast(pl.String).str.strip_chars().fill_null("") for k in places]
    return pl.select(pl.concat_str(names, separator=".")).to_series().to_numpy()


def find_series(
    schema: Schema, sample: pl.DataFrame, free: list[int], stamps: Floats | None
) -> list[int]:
    """Those of the `free` columns that plainly name series. If one only may, that is an error."""
    timed = np.full(len(sample), True) if stamps is None else np.isfinite(stamps)
    sample = sample.filter(timed)
    stamps = None if stamps is None else stamps[timed]
    most = len(sample) / _LEAST_ROWS
    filled = [k for k in free if sample.to_series(k).null_count() < 0.1 * len(sample)]
    varied = [k for k in filled if 1 < sample.to_series(k).n_unique() <= most]
    texts = [k for k in varied if schema.columns[k].kind is Kind.TEXT]
    named = [k for k in varied if any(map(_SERIES_WORDS.fullmatch, schema.columns[k].words[-1:]))]

    def parts_the_times(places: list[int], evenness: float = 0.0) -> bool:
        if stamps is None:
            return False
        whole = Steps.of(stamps)
        # A flag that happens to differ on a repeated row names no series.
        if not (whole.backward or whole.repeated >= _REPEATED * len(stamps)):
            return False
        names = series_names(sample, places)
        apart = Steps.within(stamps, names)
        few = len(set(names)) <= most
        return few and apart.faults <= 0.05 * whole.faults and apart.evenness >= evenness

    def takes_turns(place: int) -> bool:
        names = series_names(sample, [place])
        return bool(np.mean(names[1:] != names[:-1]) > 0.25) and len(sample) >= 3 * len(set(names))

    def cycles(place: int) -> bool:
        names = series_names(sample, [place])
        period = len(set(names))
        repeats = np.mean(names[period:] == names[:-period]) > 0.9
        return period <= _LONGEST_CYCLE and bool(repeats) and takes_turns(place)

    plain = list(dict.fromkeys([*named, *texts]))
    for places in [*([place] for place in plain), named, plain]:
        if places and parts_the_times(places):
            return places
    for place in named:
        if takes_turns(place) and (place in texts or cycles(place)):
            return [place]
    several = sum(column.numeric for column in schema.columns) > 1
    for place in varied if several else texts:
        # Readings differ from row to row too, but each value does not recur evenly.
        if (parts_the_times([place], EVEN)) or (place in texts and cycles(place)):
            name = schema.names[place]
            raise ValueError(
                f"column {name!r} seems to name several series: pass --by {name!r} for a channel "
                "each, or --by none if the rows are one series. If it is the hour, name the date "
                "and then it in --time"
            )
    return []


def are_kinds_of_message(sample: pl.DataFrame, places: list[int]) -> bool:
    """Whether some of these columns never share a row, and none is in every row."""
    present = np.column_stack([sample.to_series(k).is_not_null().to_numpy() for k in places])
    present = present[present.any(axis=1)].astype(np.float32)
    return bool((present.T @ present == 0).any() and present.mean(axis=0).max() < 0.9)
