"""Lines that name their own cells: JSON, or labelled readings like `ax:1.9, ay:2.5`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import cells
from streamreg.io.tables.cells import VALUES, Kind
from streamreg.io.tables.dialect import decimal_mark
from streamreg.io.tables.schema import NoData, Schema, describe_columns, frame_of

_Path = tuple[str | int, ...]
_WORDS = {None: "nan", True: "1", False: "0"}
_LABEL = re.compile(
    r"(?:(?:^|(?<=[,;|\t>])|(?<=  ))\s*((?:[^\W\d][\w.]* )*?)|(?<=\s)|(?<=\d)(?=[^\W\d_Tt]))"
    r"([^\W\d][\w.]*(?: ?[(\[][^()\[\]]*[)\]])?)\s*[:=](?!//)"
)
_LAST_COMMA = re.compile(r",(\s*[]}\s]*)$")
_AFTER_STAMP = re.compile(r"[\s\],;|>:-]+([A-Z]{4,}[\s\]:-]*)?$")  # like " -> " or "] INFO "
_IN_LEAD = re.compile(r"[;|\t]|(?<!:\d\d),|,(?!\d{3}$)")  # but not within 12:00:00,123
_PADDING = " \t,;|\"'"


class Keyed:
    """Keys are matched in any letter case. Those of the first lines are the columns."""

    headings = 0
    _unreadable = "no labelled readings"

    def __init__(self, lines: list[str], options: ReadOptions, report: Report, live: bool) -> None:
        records = [record for record in map(self.record, lines) if record]
        spellings: dict[str, str] = {}
        for record in records:
            for name in record:
                spellings.setdefault(name.casefold(), name)
        if not spellings:
            raise NoData("there are no rows of numbers")
        self._keys = list(spellings)
        rows = [[cell or "" for cell in self._row(record)] for record in records]
        decimal = options.decimal or decimal_mark(rows, ";")
        columns = describe_columns(list(spellings.values()), [], rows, len(spellings), decimal)
        self.schema = Schema(columns, decimal, keyed=True)

    @staticmethod
    def record(line: str) -> dict[str, str] | None:
        """The line's cells by name. What precedes the first label is often a time."""
        labels = [] if re.match(cells.COMMENT, line) else list(_LABEL.finditer(line))
        if not labels:
            return None
        stops = [label.start() for label in labels[1:]]
        labelled = {
            (label[1] or "") + label[2]: line[label.end() : stop].strip(_PADDING)
            for label, stop in zip(labels, [*stops, len(line)], strict=True)
        }
        if not set(map(cells.kind, labelled.values())) & {*VALUES, Kind.MISSING}:
            return None
        lead = _IN_LEAD.split(_AFTER_STAMP.sub("", line[: labels[0].start()].lstrip("[>")))
        unlabelled = {str(k + 1): cell.strip(_PADDING) for k, cell in enumerate(lead) if cell}
        return unlabelled | labelled

    def _row(self, record: dict[str, str]) -> list[str | None]:
        folded = {name.casefold(): cell for name, cell in record.items()}
        return [folded.get(key) for key in self._keys]

    def frame(self, text: str, report: Report) -> pl.DataFrame:
        lines = list(filter(str.strip, text.split("\n")))
        frame, left = self._read_at_once(lines)
        records = [self.record(lines[row]) for row in left]
        rows = [self._row(record or {}) for record in records]
        if rows:
            found = (pl.Series(column, dtype=pl.String) for column in zip(*rows, strict=True))
            frame = frame_of([a.scatter(left, b) for a, b in zip(frame, found, strict=True)])
            frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        broken = records.count(None)
        report.skip(self._unreadable, broken)
        report.skip("none of the known keys", len(lines) - len(frame) - broken)
        last = self.record(lines[-1]) if lines else None
        for name, cell in (last or {}).items():
            if name.casefold() not in self._keys and cells.kind(cell) in VALUES:
                report.warn(f"later lines add {name[:40]!r}, which is left out")
        return frame

    def _read_at_once(self, lines: list[str]) -> tuple[pl.DataFrame, list[int]]:
        """What polars can read, and the rows that are left for Python."""
        blank = [pl.Series(dtype=pl.String).clear(len(lines)) for _ in self._keys]
        return frame_of(blank), list(range(len(lines)))


class JsonLines(Keyed):
    """Nested values become columns like `imu.x` and `values.1`."""

    _unreadable = "not JSON"

    def __init__(self, lines: list[str], options: ReadOptions, report: Report, live: bool) -> None:
        super().__init__(lines, options, report, live)
        fullest = max(lines, key=lambda line: len(self.record(line) or ()))
        self._model = _value(fullest)

    @staticmethod
    def record(line: str) -> dict[str, str] | None:
        try:
            leaves = _leaves(_value(line))
            return {_name(path): _encodable(_WORDS.get(cell, str(cell))) for path, cell in leaves}
        except (ValueError, RecursionError):
            return None

    def _read_at_once(self, lines: list[str]) -> tuple[pl.DataFrame, list[int]]:
        blank, every_row = super()._read_at_once(lines)
        # polars takes only objects, and not the NaN that Python writes.
        text = '{"record":' + '}\n{"record":'.join(lines).replace("NaN", "null") + "}"
        with suppress(pl.exceptions.PolarsError, UnicodeError, RecursionError):
            leaves = {
                str(self._keys.index(_name(path).casefold())): _leaf(path, example)
                for path, example in _leaves(self._model)
            }
            records = pl.read_ndjson(text.encode(), schema={"record": _as_text(self._model)})
            frame = blank.with_columns(records.select(**leaves))
            unlike = frame.select(pl.any_horizontal(pl.all().is_null())).to_series()
            return frame, unlike.arg_true().to_list()
        return blank, every_row


def _value(line: str) -> Any:
    """Commas that only JavaScript allows are passed over."""
    text = _LAST_COMMA.sub(r"\1", line)
    value = json.loads(text, parse_float=str, parse_int=str)
    return value if isinstance(value, dict | list) else [value]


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
