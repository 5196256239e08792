"""SigMF recordings: a JSON description beside a file of raw samples."""

import re
import tarfile
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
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
from streamreg.io.joining import lost_samples
from streamreg.io.options import ReadOptions
from streamreg.io.raw import RawFormat
from streamreg.io.recording import Recording, from_segments
from streamreg.io.samples import Report
from streamreg.io.segment import Segment

_DATATYPE = re.compile(r"[rc]([iu]8(_[lb]e)?|(f32|f64|[iu]16|[iu]32)_[lb]e)")
_CLOCK_ERROR = 0.01  # seconds by which a capture's date may be early without being wrong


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
    frequency: float | None = None
    implied: bool = Field(False, alias="implied")
    """It stands for the samples before the first capture, of which nothing is known."""
    stamp: str | None = Field(None, alias="core:datetime")

    @property
    def date(self) -> datetime | None:
        if not self.stamp:
            return None
        date = datetime.fromisoformat(self.stamp.upper())
        return date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)

    @property
    def resolution(self) -> float:
        """Of its date as written, in seconds. Python keeps microseconds."""
        fraction = re.search(r"\.(\d{1,6})", self.stamp or "")
        return 10.0 ** -len(fraction[1]) if fraction else 1.0


class _Meta(BaseModel):
    header: _Global = Field(alias="global")
    captures: list[_Capture] = []


class _Dataset(NamedTuple):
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
    captures, segments = _segments(meta, stored, form)
    report = Report()
    try:
        segments = _placed(captures, segments, header.sample_rate, report)
        start = _start_time(captures, segments, header.sample_rate)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    description = replace(form.describe(header.sample_rate, start), timezone=start and "UTC")
    recording = from_segments(description, segments, form.decode)
    return replace(recording, report=report).choose(options)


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


def pair_of(path: Path) -> tuple[Path, Path]:
    """The metadata and the dataset of the recording that this file belongs to."""
    upper = path.suffix.isupper()
    meta_path, data_path = (
        path.with_suffix(end.upper() if upper else end) for end in (".sigmf-meta", ".sigmf-data")
    )
    with suppress(OSError, ValueError), meta_path.open("rb") as file:
        if dataset := _metadata(file, meta_path).header.dataset:
            data_path = meta_path.with_name(Path(dataset).name)
    return meta_path, data_path


def _pair(path: Path) -> tuple[_Meta, _Dataset]:
    meta_path, data_path = pair_of(path)
    for part in (meta_path, data_path):
        if not part.is_file():
            raise ValueError(f"{part} does not exist")
    with meta_path.open("rb") as file:
        return _metadata(file, meta_path), _Dataset(data_path, 0, data_path.stat().st_size)


def _archive(path: Path) -> tuple[_Meta, _Dataset]:
    """An archive is a plain tar file, so its samples are read where they lie."""
    try:
        with tarfile.open(path, "r:") as archive:
            # macOS adds a hidden twin of each file.
            files = {m.name: m for m in archive if m.isreg() and "/._" not in f"/{m.name}"}
            names = [name[:-4] for name in files if name.endswith(".sigmf-meta")]
            if len(names) != 1:
                raise ValueError(
                    f"{path} holds {len(names)} SigMF recordings; unpack it, and name one"
                )
            dataset = files.get(f"{names[0]}data")
            file = archive.extractfile(f"{names[0]}meta")
            if not (dataset and file) or dataset.issparse():
                raise ValueError(f"{path} holds no plain {names[0]}data")
            return _metadata(file, path), _Dataset(path, dataset.offset_data, dataset.size)
    except tarfile.TarError as error:
        raise ValueError(f"{path} is not a whole SigMF archive: {error}") from None


def _segments(
    meta: _Meta, stored: _Dataset, form: RawFormat
) -> tuple[list[_Capture], list[Segment]]:
    """The captures that hold samples, and where each lies. Gaps are still to be added."""
    captures = meta.captures or [_Capture.model_validate({})]
    base = meta.header.offset if captures[0].sample_start >= meta.header.offset else 0
    if captures[0].sample_start > base:
        captures = [
            _Capture.model_validate({"core:sample_start": base, "implied": True}),
            *captures,
        ]
    starts = [capture.sample_start - base for capture in captures]
    if starts != sorted(starts):
        raise ValueError(f"{stored.path}: its captures must be in the order of their sample_start")
    end = stored.offset + stored.size - meta.header.trailing_bytes
    offset = stored.offset
    kept = []
    segments: list[Segment] = []
    for capture, start, stop in zip(captures, starts, [*starts[1:], None], strict=True):
        offset += capture.header_bytes
        room, rest = divmod(max(end - offset, 0), form.size)
        count = room if stop is None else min(stop - start, room)
        if (count == room and rest) or not (room or segments):
            raise ValueError(
                f"{stored.path} ends with {max(end - offset, 0)} bytes of samples, but a sample "
                f"takes {form.size}: it is cut short, or its datatype or channel count is wrong"
            )
        # The specification has a reader ignore a capture that lies past the end.
        if count:
            kept.append(capture)
            segments.append(Segment(stored.path, start, (count, *form.shape), form.number, offset))
        offset += count * form.size
    return kept, segments


def _placed(
    captures: list[_Capture], segments: list[Segment], rate: float | None, report: Report
) -> list[Segment]:
    """Moved on by the samples that went unrecorded, as counts or else dates show them."""
    placed: list[Segment] = []
    counted: tuple[int, int] | None = None  # the latest global index, and its index here
    dated: tuple[_Capture, int] | None = None
    tuned = None
    # A writer may leave out the zeros at the end of a date.
    resolution = min(capture.resolution for capture in captures)
    fractions = any(capture.date and capture.date.microsecond for capture in captures)
    early = (_CLOCK_ERROR if fractions else 1.0) * (rate or 0)
    for capture, segment in zip(captures, segments, strict=True):
        index = placed[-1].stop if placed else 0
        lost = 0
        if counted and capture.global_index is not None:
            lost = capture.global_index - counted[0] - (index - counted[1])
        elif rate and capture.date and dated and dated[0].date:
            lost = lost_samples(dated[0].date, capture.date, index - dated[1], rate, resolution)
        if lost < 0 and (capture.global_index is not None or -lost >= early):
            raise ValueError(
                f"the capture at sample {capture.sample_start} starts before the last one ends"
            )
        index += max(lost, 0)
        retuned = None not in (tuned, capture.frequency) and capture.frequency != tuned
        if retuned:
            report.note("the centre frequency changes between captures, and no window spans that")
        placed.append(replace(segment, index=index, restart=retuned))
        if capture.global_index is not None:
            counted = (capture.global_index, index)
        elif not counted and not capture.implied:
            counted = (capture.sample_start, index)
        dated = (capture, index) if capture.date else dated
        tuned = tuned if capture.frequency is None else capture.frequency
    return placed


def _start_time(
    captures: list[_Capture], segments: list[Segment], rate: float | None
) -> str | None:
    """Of sample 0. A capture's date is that of its own first sample."""
    for capture, segment in zip(captures, segments, strict=True):
        if capture.date and (rate or not segment.index):
            return (capture.date - timedelta(seconds=segment.index / (rate or 1))).isoformat()
    return None
