"""Tables in text files."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO, TypeVar

import chardet
import polars as pl

from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.recording import READ_BYTES
from streamreg.io.samples import Report
from streamreg.io.tables.lines import HEAD_LINES, find_layout
from streamreg.io.tables.schema import Table

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]
_HEAD_BYTES = 2**16
_HEAD_CHARACTERS = 2**22
_NUMBER = re.compile(r"(\d+)((?:\.\d*)?(?:[eE][-+]?\d*)?)$")
_LONGEST_NUMBER = 40
_BETWEEN_CELLS = re.compile(r"\s*[,;|]\s*|\s+")
_COMPARED_LINES = 50

_Item = TypeVar("_Item")


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES)
    name = chardet.detect(head, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
    if name is None:
        raise ValueError(
            "it is neither text nor in a format that streamreg knows: export it as CSV from the "
            "program that wrote it, or see the formats in docs/files.md"
        )
    return "utf-8" if name == "ascii" else name


def _line(file: TextIO) -> str:
    if len(line := file.readline(limits.LINE_BYTES + 1)) > limits.LINE_BYTES:
        raise ValueError(f"a line is longer than the limit of {limits.LINE_BYTES:,} characters")
    return line


def _ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """The items, each made on another thread while the one before is used."""
    source = iter(items)
    yield from islice(source, 1)  # often the only one that is wanted
    # It ends once it is let go of. Joining it could deadlock the garbage collector, which closes an
    # abandoned generator on any thread.
    thread = ThreadPoolExecutor(1)
    coming = thread.submit(next, source, None)
    while (item := coming.result()) is not None:
        coming = thread.submit(next, source, None)
        yield item


def _ended(text: str, earlier: str, report: Report) -> str:
    """With the newline that its last line lacks, and without a number that was cut short there.

    Such a number has fewer decimals than all those above it, or no decimals and fewer digits.
    """
    lines = (earlier + text).rsplit("\n", _COMPARED_LINES)[-_COMPARED_LINES:]
    *above, last = (_BETWEEN_CELLS.split(line.lstrip()) for line in lines)
    cut = _NUMBER.search(last[-1][-_LONGEST_NUMBER:])
    cells = (row[len(last) - 1] for row in above if len(row) >= len(last))
    peers = list(filter(None, (_NUMBER.search(cell[-_LONGEST_NUMBER:]) for cell in cells)))
    if not cut or len(peers) < 3:
        return f"{text}\n"
    decimals = {len(number[2]) for number in peers}
    fewer_decimals = len(decimals) == 1 and len(cut[2]) < min(decimals)
    fewer_digits = not cut[2] and all(len(cut[1]) < len(number[1]) for number in peers)
    if not (fewer_decimals or fewer_digits):
        return f"{text}\n"
    report.note(f"the last line ends in {cut[0]!r}, which seems cut short and is taken as missing")
    whole = text.removesuffix(cut[0])
    # After a decimal comma, the digits before it are part of the same number.
    whole = re.sub(r"(?<=[;\t])-?\d+,$", "", whole) if re.search("[;\t]", lines[-1]) else whole
    return f"{whole.rstrip('-+')}nan\n"


def text_table(path: Path, options: ReadOptions, report: Report) -> Table:
    opened = partial(path.open, encoding=_encoding(path), errors="replace")
    with opened() as file:
        lines = []
        size = 0
        for line in islice(iter(partial(_line, file), ""), HEAD_LINES + (options.header or 0)):
            lines.append(line.removesuffix("\n"))
            if (size := size + len(line)) > _HEAD_CHARACTERS:
                break
    layout = find_layout(lines, options, report, live=False)

    def chunks(report: Report) -> Iterator[str]:
        with opened() as file:
            for _ in range(layout.headings):
                _line(file)
            earlier = ""
            # They start small, since the first rows are read more than once.
            size = min(_HEAD_BYTES, READ_BYTES)
            while chunk := file.read(size) + _line(file):
                size = min(4 * size, READ_BYTES)
                # Only at the file's end may a chunk end in an empty line.
                while not chunk[chunk.rfind("\n", 0, -1) + 1 :].strip() and (more := _line(file)):
                    chunk += more
                yield chunk if chunk.endswith("\n") else _ended(chunk, earlier, report)
                earlier = chunk

    def frames(report: Report) -> Iterator[pl.DataFrame]:
        parser = copy(layout)  # it follows later headings
        return _ahead(parser.frame(chunk, report) for chunk in _ahead(chunks(report)))

    return Table(layout.schema, frames)
