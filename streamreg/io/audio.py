"""WAV, FLAC and their kin."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import soundfile

from streamreg.core.columns import numbered
from streamreg.io.options import ReadOptions
from streamreg.io.recording import Recording
from streamreg.io.samples import Description, Piece, Report

_SAMPLE_BYTES = {"PCM_S8": 1, "PCM_U8": 1, "ULAW": 1, "ALAW": 1, "PCM_16": 2, "PCM_24": 3}
_SAMPLE_BYTES |= {"PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_BYTE_ORDERS = {
    "WAV": "LITTLE",
    "WAVEX": "LITTLE",
    "RF64": "LITTLE",
    "W64": "LITTLE",
    "AIFF": "BIG",
}
_UNKNOWN_LENGTH = 2**62  # libsndfile counts more frames in a FLAC that was written to a pipe


class _Unseekable(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read, which fails at the end of a file of unknown length."""

    def seekable(self) -> bool:
        return False


class _Tail(io.FileIO):
    """A file from an offset on."""

    def __init__(self, path: Path, offset: int) -> None:
        super().__init__(path)
        self._offset = offset
        self.seek(0)

    def seek(self, position: int, whence: int = io.SEEK_SET, /) -> int:
        position += self._offset if whence == io.SEEK_SET else 0
        return super().seek(position, whence) - self._offset

    def tell(self) -> int:
        return super().tell() - self._offset


def open_audio(path: Path, options: ReadOptions) -> Recording:
    report = Report()
    try:
        with path.open("rb", buffering=0) as file, soundfile.SoundFile(file) as stated:
            offset = file.tell()  # libsndfile stops at the first sample
            log = stated.extra_info
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} is not readable as audio: {error.error_string}") from None
    frames: int | None = stated.frames if stated.frames < _UNKNOWN_LENGTH else None
    if whole := _frames_past_header(path, stated, offset):
        report.note(f"the header counts {frames:,} samples, but all {whole:,} in the file are read")
        frames = whole
    elif re.search(r"(?i)(data|ssnd|riff).*should be", log):
        report.note(f"the header gives a wrong length; the {frames:,} samples in the file are read")
    if frames == 0:
        raise ValueError(f"{path} holds no samples")

    @contextmanager
    def opened() -> Iterator[Any]:
        if not whole:
            with (soundfile.SoundFile if frames else _Unseekable)(path) as sound:
                yield sound
            return
        order = _BYTE_ORDERS[stated.format] if stated.endian == "FILE" else stated.endian
        layout = (stated.samplerate, stated.channels, stated.subtype, order, "RAW")
        with _Tail(path, offset) as tail, soundfile.SoundFile(tail, "r", *layout) as sound:
            yield sound

    def pieces(size: int, start: int) -> Iterator[Piece]:
        index = min(start, frames or 0)
        try:
            with opened() as sound:
                if index:
                    sound.seek(index)
                while len(samples := sound.read(size)):
                    yield from Piece(index, samples).cut(size, start)
                    index += len(samples)
        except soundfile.SoundFileError as error:
            raise ValueError(f"{path} is damaged after sample {index}: {error}") from None

    channels = numbered(stated.channels) if stated.channels > 1 else []
    description = Description(True, channels, float(stated.samplerate))
    return Recording(description, frames, pieces, report).choose(options)


def _frames_past_header(path: Path, stated: Any, offset: int) -> int | None:
    """How many the file holds, if samples go on where its header says that they end."""
    if stated.format not in _BYTE_ORDERS or stated.subtype not in _SAMPLE_BYTES:
        return None
    frame_bytes = _SAMPLE_BYTES[stated.subtype] * stated.channels
    end = offset + stated.frames * frame_bytes
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(end + end % 2)
        following = file.read(8)
    order: Any = _BYTE_ORDERS[stated.format].lower()
    fits = int.from_bytes(following[4:], order) <= size - end or stated.format == "W64"
    chunk = fits and re.match(rb"[\w ]{4}", following)
    if len(following) < 8 or chunk or following.startswith((b"ID3", b"TAG")):
        return None
    return (size - offset) // frame_bytes
