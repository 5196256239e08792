"""Lines with a separator between their cells."""

import re
from contextlib import suppress
from itertools import pairwise

import polars as pl

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import cells
from streamreg.io.tables.dialect import SPACES, sniff
from streamreg.io.tables.rows import RowReader

_COMMENTS = re.compile(rf"\n{cells.COMMENT}.*")


class Delimited:
    def __init__(self, lines: list[str], options: ReadOptions, report: Report, live: bool) -> None:
        dialect = sniff(lines, options)
        self.rows = RowReader(dialect.columns, dialect.decimal, options, report, live)
        self.headings = dialect.headings
        self.sample_rate = dialect.sample_rate
        self._separator = dialect.separator
        self._live = live
        self._mark = pl.escape_regex(self._separator)
        # One column more than there should be catches rows that are too long.
        self._names = [str(k) for k in range(len(dialect.columns) + 1)]
        above = lines[self.headings - 1].strip() if self.headings and not options.header else ""
        if len(dialect.columns) == 1 and above and not re.match(cells.COMMENT, above):
            report.note(f"line {self.headings}, {above[:40]!r}, is taken as a heading")
        # A spreadsheet saves a lone column's empty cell as an empty line. Skipping it would shift
        # all later samples in time, but so would counting a line that is only spacing.
        filled = [bool(line.strip()) for line in lines[self.headings :]]
        double_spaced = sum(filled) > 3 and not any(map(all, pairwise(filled)))
        self._empty_lines = options.empty_lines or ("skip" if live or double_spaced else None)
        if len(dialect.columns) > 1:
            self._empty_lines = "skip"

    def frame(self, text: str, report: Report) -> pl.DataFrame:
        text = self._tidy(f"{self._separator.join(self._names)}\n{text}", report)
        frame = self._parse(text, report)
        if (spare := frame[self._names[-1]]).null_count() < len(frame):
            spare = spare.str.strip_chars().fill_null("")
            long = (spare != "") & ~spare.str.starts_with("#")
            frame = _without(frame, long, "too many cells", report)
        if _empty(frame["0"]).any():
            empty = pl.select(pl.all_horizontal(map(_empty, frame))).to_series()
            frame = _without(frame, self._spacing(empty), "empty", report)
        return frame

    def _spacing(self, empty: pl.Series) -> pl.Series:
        """Which of the `empty` rows hold no sample."""
        last = (empty.cast(pl.UInt8).cum_min(reverse=True) > 0) & (not self._live)
        if self._empty_lines is None and (empty & ~last).any():
            raise ValueError(
                "an empty line between readings may be a missing sample or only spacing: "
                "pass --empty-lines missing, or --empty-lines skip"
            )
        return last if self._empty_lines == "missing" else empty

    def _tidy(self, text: str, report: Report) -> str:
        """Without the comments and padding that a CSV parser would take for cells."""
        if "#" in text or "%" in text or "/" in text:
            text, comments = _COMMENTS.subn("", text)
            report.skip("comment", comments)
        if self._separator == SPACES:
            return _replace(_replace(text, r"[ \t]{2,}|\t", " "), r" \n ?|\n ", "\n")
        if '"' in text and len(self._names) == 2:
            text = _replace(text, f"(?m)^{cells.EMPTY_CELL}$", "nan")
        return _replace(text, f'{self._mark} +"', f'{self._separator}"') if '"' in text else text

    def _parse(self, text: str, report: Report) -> pl.DataFrame:
        """Numbers are parsed here if they are all plain, and otherwise left as text."""
        # Beside decimal commas, polars would take a point between thousands for a decimal too.
        plain = not (self.rows.decimal == "," and "." in text)
        for numeric in [self.rows.numeric] * plain + [[]]:
            with suppress(pl.exceptions.PolarsError):
                return self._read(text, numeric)
        # A stray quote must cost no more than its own line.
        lines = pl.DataFrame({"line": text.removesuffix("\n").split("\n")})
        cell = f'("([^"]|"")*"|[^"{self._mark}]*)({self._mark}|$)'
        lines = _without(lines, ~lines["line"].str.contains(f"^({cell})*$"), "stray quote", report)
        try:
            return self._read("\n".join([*lines["line"], ""]), [])
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"not a table: {str(error).splitlines()[0]}") from None

    def _read(self, text: str, numeric: list[int]) -> pl.DataFrame:
        return pl.read_csv(
            text.encode(),
            separator=self._separator,
            schema=dict.fromkeys(self._names, pl.String) | {str(k): pl.Float64 for k in numeric},
            decimal_comma=self.rows.decimal == ",",
            truncate_ragged_lines=True,
        )


def _replace(text: str, pattern: str, new: str) -> str:
    """As `re.sub`, which takes several times as long."""
    return pl.Series([text]).str.replace_all(pattern, new).item()


def _empty(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column.str.strip_chars_start(" \t").fill_null("") == ""
    return column.is_null()


def _without(frame: pl.DataFrame, rows: pl.Series, reason: str, report: Report) -> pl.DataFrame:
    report.skip(reason, int(rows.sum()))
    return frame.filter(~rows)
