"""SigMF recordings: a JSON description beside a file of raw samples."""

import re
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from streamreg._types import Array
from streamreg.io.recording import Recording
from streamreg.io.segment import Segment

_DATATYPE = re.compile(r"([rc])(?:([iu]8)(?:_le|_be)?|(f32|f64|[iu]16|[iu]32)_([lb])e)")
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


def open_sigmf(path: Path) -> Recording:
    """Integers are scaled to ±1, so that a signal has one size whatever its datatype."""
    upper = path.suffix.isupper()
    meta_path, data_path = (
        path.with_suffix(end.upper() if upper else end) for end in (".sigmf-meta", ".sigmf-data")
    )
    try:
        meta = _Meta.model_validate_json(meta_path.read_text("utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise ValueError(f"{meta_path} cannot be read as UTF-8 text: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise ValueError(f"{meta_path} is not SigMF metadata: {where} {problem['msg']}") from None
    header = meta.header
    if not (match := _DATATYPE.fullmatch(header.datatype)):
        raise ValueError(f"{meta_path}: {header.datatype!r} is not a SigMF datatype, like cf32_le")
    number = match[2] or match[3]
    dtype = np.dtype(f"{'>' if match[4] == 'b' else '<'}{number[0]}{int(number[1:]) // 8}")
    if header.dataset:
        data_path = meta_path.with_name(Path(header.dataset).name)
    if not data_path.is_file():
        raise ValueError(f"{data_path} does not exist")
    segments = _segments(meta, data_path, dtype, (header.num_channels, 2 if match[1] == "c" else 1))
    start = meta.captures[0].utc() if meta.captures else None
    decode = partial(_decode, single_channel=header.num_channels == 1)
    return Recording(segments, decode, header.sample_rate, start.isoformat() if start else None)


def _segments(meta: _Meta, path: Path, dtype: np.dtype, row: tuple[int, int]) -> list[Segment]:
    captures, row_bytes = (
        meta.captures or [_Capture.model_validate({})],
        dtype.itemsize * row[0] * row[1],
    )
    size = path.stat().st_size - meta.header.trailing_bytes - sum(c.header_bytes for c in captures)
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
    offset = index = 0
    for number, capture in enumerate(captures):
        if number and (lost := _lost(captures[number - 1], capture, meta.header.sample_rate)):
            if lost < 0:
                raise ValueError(f"{path}: capture {number + 1} starts before the last one ends")
            index += lost
        count, offset = edges[number + 1] - edges[number], offset + capture.header_bytes
        segments.append(Segment(path, index, (count, *row), dtype, offset))
        index, offset = index + count, offset + count * row_bytes
    return segments


def _lost(before: _Capture, after: _Capture, rate: float | None) -> int:
    """How many samples went unrecorded between two captures."""
    recorded = after.sample_start - before.sample_start
    if after.global_index is not None:
        earlier = before.sample_start if before.global_index is None else before.global_index
        return after.global_index - earlier - recorded
    began, resumed = before.utc(), after.utc()
    if not (rate and began and resumed):
        return 0
    late = (resumed - began).total_seconds() - recorded / rate
    return round(late * rate) if abs(late) > _CLOCK_JITTER else 0


def _decode(rows: Array, single_channel: bool) -> Array:
    kind, width = rows.dtype.kind, rows.dtype.itemsize
    # Single precision holds 16-bit integers exactly.
    values = rows.astype(np.result_type(rows.dtype.newbyteorder("="), np.float32))
    if kind != "f":
        values *= 2.0 ** (1 - 8 * width)
        values -= kind == "u"
    if rows.shape[2] == 2:
        values = values.view(np.result_type(values, np.complex64))
    return values[:, 0, 0] if single_channel else values[:, :, 0]
