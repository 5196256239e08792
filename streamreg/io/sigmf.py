"""SigMF recordings: a JSON description beside a file of raw samples."""

import re
import tarfile
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, NamedTuple

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.raw import RawFormat
from streamreg.io.recording import Recording, from_segments
from streamreg.io.segment import Segment

_DATATYPE = re.compile(r"[rc]([iu]8(_[lb]e)?|(f32|f64|[iu]16|[iu]32)_[lb]e)")
_CLOCK_JITTER = 0.01  # seconds by which a capture's timestamp may be off without meaning a gap


class _Core(BaseModel):
    model_config = ConfigDict(alias_generator="core:{}".format, allow_inf_nan=False)


class _Global(_Core):
    datatype: str
    sample_rate: PositiveFloat | None = None
    num_channels: PositiveInt = 1
    offset: NonNegativeInt = 0
    trailing_bytes: NonNegativeInt = 0
    dataset: str | None = None


class _Capture(_Core):
    sample_start: NonNegativeInt = 0
    header_bytes: NonNegativeInt = 0
    global_index: NonNegativeInt | None = None
    time: datetime | None = Field(None, alias="core:datetime")

    def utc(self) -> datetime | None:
        return self.time and self.time.replace(tzinfo=self.time.tzinfo or UTC).astimezone(UTC)


class _Meta(BaseModel):
    header: _Global = Field(alias="global")
    captures: list[_Capture] = []


class _Samples(NamedTuple):
    """Where the dataset is: a file of its own, or a stretch of an archive."""

    path: Path
    offset: int
    size: int


def open_sigmf(path: Path, options: ReadOptions) -> Recording:
    meta, stored = _archive(path) if path.suffix.lower() == ".sigmf" else _pair(path)
    header = meta.header
    if not _DATATYPE.fullmatch(header.datatype):
        raise ValueError(f"{path}: {header.datatype!r} is not a SigMF datatype, like cf32_le")
    form = RawFormat.named(header.datatype, header.num_channels)
    start = meta.captures[0].utc() if meta.captures else None
    description = form.describe(header.sample_rate, start.isoformat() if start else None)
    return from_segments(description, _segments(meta, stored, form), form.decode).choose(options)


def _metadata(file: IO[bytes], path: Path) -> _Meta:
    text = file.read(limits.MESSAGE_BYTES + 1)
    limits.check(f"{path}: the metadata's size in bytes", len(text), limits.MESSAGE_BYTES)
    try:
        return _Meta.model_validate_json(text.decode("utf-8-sig"))
    except UnicodeError as error:
        raise ValueError(f"{path} cannot be read as UTF-8 text: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise ValueError(f"{path} is not SigMF metadata: {where} {problem['msg']}") from None


def _pair(path: Path) -> tuple[_Meta, _Samples]:
    upper = path.suffix.isupper()
    meta_path, data_path = (
        path.with_suffix(end.upper() if upper else end) for end in (".sigmf-meta", ".sigmf-data")
    )
    if not meta_path.is_file():
        raise ValueError(f"{meta_path} does not exist")
    with meta_path.open("rb") as file:
        meta = _metadata(file, meta_path)
    if meta.header.dataset:
        data_path = meta_path.with_name(Path(meta.header.dataset).name)
    if not data_path.is_file():
        raise ValueError(f"{data_path} does not exist")
    return meta, _Samples(data_path, 0, data_path.stat().st_size)


def _archive(path: Path) -> tuple[_Meta, _Samples]:
    """An archive is a plain tar file, so its samples are read where they lie."""
    try:
        with tarfile.open(path, "r:") as archive:
            # macOS adds a hidden twin of each file.
            files = {m.name: m for m in archive if m.isreg() and "/._" not in f"/{m.name}"}
            names = [name[:-4] for name in files if name.endswith(".sigmf-meta")]
            if len(names) != 1:
                raise ValueError(f"{path} holds {len(names)} recordings; unpack it, and name one")
            dataset = files.get(f"{names[0]}data")
            file = archive.extractfile(f"{names[0]}meta")
            if not (dataset and file) or dataset.issparse():
                raise ValueError(f"{path} holds no plain {names[0]}data")
            return _metadata(file, path), _Samples(path, dataset.offset_data, dataset.size)
    except tarfile.TarError as error:
        raise ValueError(f"{path} is not a whole, uncompressed SigMF archive: {error}") from None


def _segments(meta: _Meta, stored: _Samples, form: RawFormat) -> list[Segment]:
    path = stored.path
    row_bytes = form.size
    captures = meta.captures or [_Capture.model_validate({})]
    size = stored.size - meta.header.trailing_bytes - sum(c.header_bytes for c in captures)
    if size <= 0 or size % row_bytes:
        raise ValueError(
            f"{path} holds {size} bytes of samples, but a sample takes {row_bytes}"
            ": it is cut short, or its datatype or channel count is wrong"
        )
    base = meta.header.offset if captures[0].sample_start >= meta.header.offset else 0
    edges = [0, *(capture.sample_start - base for capture in captures[1:]), size // row_bytes]
    if edges != sorted(edges):
        raise ValueError(f"{path}: captures must be in order and within its {edges[-1]} samples")
    segments: list[Segment] = []
    offset = stored.offset
    index = 0
    for number, capture in enumerate(captures):
        if number and (lost := _lost(captures[number - 1], capture, meta.header.sample_rate)):
            if lost < 0:
                raise ValueError(f"{path}: capture {number + 1} starts before the last one ends")
            index += lost
        count = edges[number + 1] - edges[number]
        offset = offset + capture.header_bytes
        segments.append(Segment(path, index, (count, *form.shape), form.number, offset))
        index = index + count
        offset = offset + count * row_bytes
    return segments


def _lost(before: _Capture, after: _Capture, rate: float | None) -> int:
    """How many samples went unrecorded between two captures."""
    recorded = after.sample_start - before.sample_start
    if after.global_index is not None:
        earlier = before.sample_start if before.global_index is None else before.global_index
        return after.global_index - earlier - recorded
    began = before.utc()
    resumed = after.utc()
    if not (rate and began and resumed):
        return 0
    late = (resumed - began).total_seconds() - recorded / rate
    return round(late * rate) if abs(late) > _CLOCK_JITTER else 0
