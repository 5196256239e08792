"""Lines of text, delimited or JSON, as frames of cells."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import cells
from streamreg.io.tables.dialect import SPACES, WORD, NoData, describe_columns, sniff
from streamreg.io.tables.rows import RowReader

HEAD_LINES = 400
_HEAD_CELLS = 40_000


class TextTable:
    """Takes UTF-8 text in whole lines, laid out as its first lines showed."""

    rows: RowReader
    headings = 0
    sample_rate: float | None = None

    def frame(self, text: bytes, report: Report) -> pl.DataFrame:
        raise NotImplementedError


def text_table(head: bytes, options: ReadOptions, report: Report, live: bool = False) -> TextTable:
    lines = head.decode(errors="replace").split("\n", HEAD_LINES)[:HEAD_LINES]
    lines = lines[: max(_HEAD_CELLS * 10 // max(map(len, lines), default=1) if head else 0, 20)]
    objects = sum(bool(re.match(r'\s*(\{\s*"|\[\s*[-\d"n].*\]\s*$)', line)) for line in lines)
    is_json = 2 * objects > sum(bool(line.strip()) for line in lines)
    if not live and re.match(rb"\s*(\[\s*\{|\{\s*\n)", head):
        raise ValueError("it is one JSON document; JSON Lines has a whole record on each line")
    return (_JsonLines if is_json else _Delimited)(lines, options, report, live)


class _Delimited(TextTable):
    def __init__(self, lines: list[str], options: ReadOptions, report: Report, live: bool) -> None:
        dialect = sniff(lines, options)
        self.rows = RowReader(dialect.columns, dialect.decimal, options, report, live)
        self.headings, self.sample_rate = dialect.headings, dialect.sample_rate
        self._separator = dialect.separator
        # One column more than there should be catches rows that are too long.
        self._names = [str(k) for k in range(len(dialect.columns) + 1)]
        self._header = (self._separator.join(self._names) + "\n").encode()

    def _parse(self, text: bytes, numeric: list[int]) -> pl.DataFrame:
        return pl.read_csv(
            self._header + text,
            separator=self._separator,
            schema={
                name: pl.Float64 if int(name) in numeric else pl.String for name in self._names
            },
            decimal_comma=self.rows.decimal == ",",
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
        )

    def frame(self, text: bytes, report: Report) -> pl.DataFrame:
        frame = None
        risky = self._separator == SPACES or b"#" in text or b"%" in text
        if not (risky or (self.rows.decimal == "," and b"." in text)):
            with suppress(pl.exceptions.PolarsError):
                frame = self._parse(text, self.rows.numeric)
        if frame is None:
            frame = self._cells(text, report)
        if frame[self._names[-1]].null_count() < len(frame):
            spare = frame[self._names[-1]].str.strip_chars().fill_null("")
            frame = _without(
                frame, (spare != "") & ~spare.str.starts_with("#"), "too many cells", report
            )
        if frame["0"].null_count():
            empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
            frame = _without(frame, empty, "empty", report)
        return frame

    def _cells(self, text: bytes, report: Report) -> pl.DataFrame:
        """Every cell as text, for lines that are more than plain numbers."""
        lines = pl.DataFrame({"line": text.decode(errors="replace").removesuffix("\n").split("\n")})
        line = lines["line"]
        comment = line.str.contains(cells.COMMENT) & ~line.str.contains(cells.ERROR_VALUE)
        lines = _without(lines, comment, "comment", report)
        blank = lines["line"].str.strip_chars(f' \t"{self._separator}') == ""
        lines = _without(lines, blank, "empty", report)
        if self._separator == SPACES:
            words = lines.select(pl.col("line").str.extract_all(WORD))
            return words.select(
                pl.col("line").list.get(k, null_on_oob=True).str.strip_chars('"').alias(name)
                for k, name in enumerate(self._names)
            )
        mark = re.escape(self._separator) if self._separator in "|.*+?^$" else self._separator
        tidy = lines["line"].str.replace_all(f'{mark} +"', f'{self._separator}"')
        text = "\n".join([*tidy, ""]).encode()
        try:
            return self._parse(text, [])
        except pl.exceptions.PolarsError:
            # A stray quote must cost no more than its own line.
            quoted = tidy.str.contains(f'^(("([^"]|"")*"|[^"{self._separator}]*)({mark}|$))*$')
            kept = _without(tidy.to_frame(), ~quoted, "stray quote", report)["line"]
            try:
                return self._parse("\n".join([*kept, ""]).encode(), [])
            except pl.exceptions.PolarsError as error:
                raise ValueError(f"not a table: {str(error).splitlines()[0]}") from None


def _without(frame: pl.DataFrame, rows: pl.Series, reason: str, report: Report) -> pl.DataFrame:
    report.skip(reason, int(rows.sum()))
    return frame.filter(~rows)


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Nested objects and arrays become columns like `imu.x` and `values.1`."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _leaves(item, f"{name}.{key}" if name else str(key))
    else:
        text = "nan" if value is None else str(int(value) if isinstance(value, bool) else value)
        yield name.encode(errors="replace").decode(), text.encode(errors="replace").decode()


def _records(lines: list[str], report: Report) -> Iterator[dict[str, str]]:
    for line in filter(str.strip, lines):
        try:
            record = json.loads(line.rstrip().removesuffix(","), parse_float=str, parse_int=str)
            yield dict(_leaves(record if isinstance(record, dict | list) else [record]))
        except (ValueError, RecursionError):
            report.skip("not JSON")


class _JsonLines(TextTable):
    def __init__(self, lines: list[str], options: ReadOptions, report: Report, live: bool) -> None:
        records = list(_records(lines, Report()))
        spellings = {name.casefold(): name for record in records[::-1] for name in record}
        keys = dict.fromkeys(name.casefold() for record in records for name in record)
        self._keys, names = list(keys), [spellings[key] for key in keys]
        if not names:
            raise NoData("there is no line of JSON")
        data = [self._row(record) for record in records]
        columns = describe_columns(names, [], data, len(names), ".")
        self.rows = RowReader(columns, options.decimal, options, report, live)

    def _row(self, record: dict[str, str]) -> list[str]:
        folded = {name.casefold(): value for name, value in record.items()}
        return [folded.get(key, "") for key in self._keys]

    def frame(self, text: bytes, report: Report) -> pl.DataFrame:
        rows = [self._row(r) for r in _records(text.decode(errors="replace").split("\n"), report)]
        report.skip("none of the known keys", sum(not any(row) for row in rows))
        schema = dict.fromkeys(map(str, range(len(self._keys))), pl.String)
        return pl.DataFrame([row for row in rows if any(row)], schema, orient="row")
