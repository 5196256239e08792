"""Lines with a separator between their cells."""

import re
from itertools import pairwise

import polars as pl

from streamreg.io.options import ReadOptions
from streamreg.io.samples import Report
from streamreg.io.tables import cells, dates
from streamreg.io.tables.cells import VALUES
from streamreg.io.tables.dialect import SPACES, sniff, split
from streamreg.io.tables.headings import refuse_numeric_heading
from streamreg.io.tables.schema import matched, warn_of_change

_COMPARED_LINES = 100
_COMMENTS = re.compile(rf"\n{cells.COMMENT}(.*)")


class Delimited:
    def __init__(self, lines: list[str], options: ReadOptions, report: Report, live: bool) -> None:
        dialect = sniff(lines, options)
        self.schema = dialect.schema
        self.headings = dialect.headings
        self._separator = dialect.separator
        self._live = live
        self._mark = pl.escape_regex(self._separator)
        columns = self.schema.columns
        self._first_names = [column.name for column in columns]
        self._names = self._first_names
        """Under the latest heading."""
        self._known_names = {name.casefold() for name in self._names if name}
        self._heading_lines = {line.strip() for line in lines[: self.headings]} - {""}
        self._probe = next((k for k, column in enumerate(columns) if column.kind in VALUES), 0)
        # A feed may be joined in the middle of a line.
        if not (live or self.headings) and options.header is None:
            rows = [split(line, self._separator) for line in lines[:_COMPARED_LINES]]
            refuse_numeric_heading(rows, self.schema.decimal or ".")
        above = lines[self.headings - 1].strip() if self.headings and not options.header else ""
        if len(columns) == 1 and above and not re.match(cells.COMMENT, above):
            report.note(f"line {self.headings}, {above[:40]!r}, is taken as a heading")
        # A spreadsheet saves a lone column's empty cell as an empty line. Skipping it would shift
        # all later samples in time, but so would counting a line that is only spacing.
        filled = [bool(line.strip()) for line in lines[self.headings :]]
        double_spaced = sum(filled) > 3 and not any(map(all, pairwise(filled)))
        self._empty_lines = options.empty_lines or ("skip" if live or double_spaced else None)
        if len(columns) > 1:
            self._empty_lines = "skip"

    def frame(self, text: str, report: Report) -> pl.DataFrame:
        text = self._tidy(f"\n{text}", report)
        frame = self._cells(text)
        # A heading would put a word among the numbers.
        suspect = self._names is not self._first_names or _has_word(frame.to_series(self._probe))
        if not (suspect and (found := self._later_headings(text))):
            return self._rows(frame, report)
        parts = re.split(f"\n({'|'.join(map(re.escape, found))})(?=\n)", text)
        frames = [self._rows(self._cells(f"{parts[0]}\n"), report)] if parts[0] else []
        for heading, part in zip(parts[1::2], parts[2::2], strict=True):
            report.skip("heading")
            self._follow(heading, report)
            frames.append(self._rows(self._cells(part.removesuffix("\n") + "\n"), report))
        return pl.concat(frames)

    def _tidy(self, text: str, report: Report) -> str:
        """Without the comments, padding and stray quotes that would mislead a CSV parser."""
        if "#" in text or "%" in text or ("/" in text and "//" in text):
            text = _COMMENTS.sub(lambda comment: self._uncommented(comment[1], report), text)
        if self._separator == SPACES:
            if ":" in text:
                text = _replace(text, dates.WORDY, '${1}"${2}${3}"${4}')
            text = _replace(_replace(text, r"[ \t]{2,}|\t", " "), r" \n ?|\n ", "\n")
        if '"' not in text:
            return text
        if len(self._names) == 1:
            text = _replace(text, f"(?m)^{cells.EMPTY_CELL}$", "nan")
        text = _replace(text, f'{self._mark} +"', f'{self._separator}"')
        cell = f'("([^"]|"")*"|[^"{self._mark}\n]*)'
        whole_rows = f"^{cell}([{self._mark}\n]{cell})*$"
        if pl.Series([text]).str.contains(whole_rows).item():
            return text
        # A stray quote must cost no more than its own line.
        lines = pl.Series(text.split("\n"))
        unquoted = lines.str.replace_all('"', "″", literal=True)
        return "\n".join(lines.zip_with(lines.str.contains(whole_rows), unquoted))

    def _uncommented(self, comment: str, report: Report) -> str:
        names = {name.casefold() for name in split(comment, self._separator)}
        if len(names) > 1 and names == self._known_names:
            return f"\n{comment.strip()}"
        report.skip("comment")
        return ""

    def _cells(self, text: str) -> pl.DataFrame:
        """From lines that follow an empty one. A spare column catches rows that are too long."""
        names = [str(place) for place in range(len(self._names) + 1)]
        try:
            return pl.read_csv(
                f"{self._separator.join(names)}{text}".encode(),
                separator=self._separator,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"not a table: {str(error).splitlines()[0]}") from None

    def _later_headings(self, text: str) -> list[str]:
        """The lines that repeat the first heading, or name some of its columns anew."""
        word = rf' *"?([^-+.\d\s"{self._mark}][^{self._mark}\n]*)?"?'
        lines = pl.Series([text]).str.extract_all(f"(?m)^{word}({self._mark}{word})*$").item()
        return [
            line
            for line in lines.unique()
            if line.strip() in self._heading_lines or self._names_in(line)
        ]

    def _names_in(self, line: str) -> list[str]:
        names = split(line, self._separator)
        shared = self._known_names & {name.casefold() for name in names}
        return names if shared and len(self._first_names) > 1 else []

    def _follow(self, heading: str, report: Report) -> None:
        if heading.strip() in self._heading_lines:
            self._names = self._first_names
        elif names := self._names_in(heading):
            warn_of_change(names, self._first_names, "a later heading", report)
            self._names = names

    def _rows(self, frame: pl.DataFrame, report: Report) -> pl.DataFrame:
        """The rows that hold a sample, laid out as under the first heading."""
        first = frame.to_series(0)
        if (first.null_count() or _is_padded(first)) and _empty(first).any():
            empty = pl.select(pl.all_horizontal(map(_empty, frame))).to_series()
            spacing = self._spacing(empty)
            report.skip("empty", int(spacing.sum()))
            frame = frame.filter(~spacing)
        spare = frame.drop_in_place(frame.columns[-1])
        if spare.null_count() < len(spare):
            # Nothing shows which cell is the extra one, but the row keeps its place.
            long = ~_empty(spare) & ~spare.str.contains(r"^\s*#").fill_null(False)
            frame = frame.select(
                pl.when(long).then(pl.lit("too many cells")).otherwise(column).alias(column.name)
                for column in frame
            )
        if self._names is self._first_names:
            return frame
        return matched(frame, self._names, self._first_names)

    def _spacing(self, empty: pl.Series) -> pl.Series:
        """Which of the `empty` rows hold no sample."""
        last = (empty.cast(pl.UInt8).cum_min(reverse=True) > 0) & (not self._live)
        if self._empty_lines is None and (empty & ~last).any():
            raise ValueError(
                "an empty line between readings may be a missing sample or only spacing: "
                "pass --empty-lines missing, or --empty-lines skip"
            )
        return last if self._empty_lines == "missing" else empty


def _replace(text: str, pattern: str, new: str) -> str:
    """As `re.sub`, which takes several times as long."""
    return pl.Series([text]).str.replace_all(pattern, new).item()


def _is_padded(column: pl.Series) -> bool:
    """Whether a cell starts with a space or is empty. Comparing is quicker than stripping."""
    return str(column.min() or "") < "!"


def _has_word(column: pl.Series) -> bool:
    plain = column.str.strip_chars_start() if _is_padded(column) else column
    return str(plain.max() or "") > ":"


def _empty(column: pl.Series) -> pl.Series:
    return column.str.strip_chars_start(" \t").fill_null("") == ""
