"""Lines that each hold a JSON record. Nested values become columns like `imu.x` and `values.1`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables.cells import describe_columns
from streamreg.io.tables.dialect import NoData
from streamreg.io.tables.rows import RowReader

_Path = tuple[str | int, ...]
_WORDS = {None: "nan", True: "1", False: "0"}


class _Record(NamedTuple):
    value: Any
    cells: dict[str, str]
    """By name, in lower case."""


def _record(line: str) -> _Record | None:
    try:
        value = json.loads(line.rstrip().removesuffix(","), parse_float=str, parse_int=str)
        value = value if isinstance(value, dict | list) else [value]
        cells = {_name(path).casefold(): _WORDS.get(cell, cell) for path, cell in _leaves(value)}
    except (ValueError, RecursionError):
        return None
    return _Record(value, {name: _encodable(str(cell)) for name, cell in cells.items()})


def _leaves(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _leaves(item, (*path, key))
    else:
        yield path, value


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _name(path: _Path) -> str:
    return _encodable(".".join(map(str, path)))


def _as_text(value: Any) -> pl.DataType:
    """The type under which polars gives each leaf of such a value as text."""
    if isinstance(value, dict) and value:
        return pl.Struct({key: _as_text(item) for key, item in value.items()})
    return pl.List(_as_text(value[0])) if isinstance(value, list) and value else pl.String()


def _leaf(path: _Path, example: Any) -> pl.Expr:
    value = pl.col("record")
    for key in path:
        if isinstance(key, str):
            value = value.struct.field(key)
        else:
            value = value.list.get(key - 1, null_on_oob=True)
    return value.replace({"true": "1", "false": "0"}) if isinstance(example, bool) else value


class JsonLines:
    headings = 0
    sample_rate: float | None = None

    def __init__(self, lines: list[str], options: ReadOptions, report: Report, live: bool) -> None:
        records = list(filter(None, map(_record, lines)))
        names = [_name(path) for record in records for path, _ in _leaves(record.value)]
        spellings = {name.casefold(): name for name in names[::-1]}
        keys = list(dict.fromkeys(map(str.casefold, names)))
        if not keys:
            raise NoData("there is no line of JSON")
        data = [[record.cells.get(key, "") for key in keys] for record in records]
        names = [spellings[key] for key in keys]
        columns = describe_columns(names, [], data, len(names), ".")
        self.rows = RowReader(columns, options.decimal, options, report, live)
        self._model = max(records, key=lambda record: len(record.cells)).value
        self._used = {keys[place]: str(place) for place in self.rows.used}

    def frame(self, text: str, report: Report) -> pl.DataFrame:
        """polars reads the lines that are shaped like the first ones, and Python the rest."""
        lines = list(filter(str.strip, text.split("\n")))
        frame = self._like_the_model(lines)
        odd = frame.select(pl.any_horizontal(pl.all().is_null())).to_series().arg_true()
        if not len(odd):
            return frame
        records = [_record(lines[row]) for row in odd]
        found = [record.cells if record else {} for record in records]
        report.skip("not JSON", broken := records.count(None))
        frame = pl.DataFrame(
            frame[place].scatter(
                odd, pl.Series([cells.get(key) for cells in found], dtype=pl.String)
            )
            for key, place in self._used.items()
        ).filter(pl.any_horizontal(pl.all().is_not_null()))
        report.skip("none of the known keys", len(lines) - len(frame) - broken)
        return frame

    def _like_the_model(self, lines: list[str]) -> pl.DataFrame:
        """Null where a line lacks a value, and all through if any line is not strict JSON."""
        blank = pl.DataFrame(schema=dict.fromkeys(self._used.values(), pl.String)).clear(len(lines))
        # polars takes only objects, and not the NaN that Python writes.
        text = '{"record":' + '}\n{"record":'.join(lines).replace("NaN", "null") + "}"
        with suppress(pl.exceptions.PolarsError, UnicodeError, RecursionError):
            leaves = {
                self._used[key]: _leaf(path, example)
                for path, example in _leaves(self._model)
                if (key := _name(path).casefold()) in self._used
            }
            records = pl.read_ndjson(text.encode(), schema={"record": _as_text(self._model)})
            return blank.with_columns(records.select(**leaves))
        return blank
