"""WAV, FLAC and their kin."""

from collections.abc import Iterator
from pathlib import Path

import soundfile

from streamreg.io.options import ReadOptions
from streamreg.io.recording import Recording
from streamreg.io.samples import Description, Piece, numbered


def open_audio(path: Path, options: ReadOptions) -> Recording:
    try:
        info = soundfile.info(path)
    except soundfile.SoundFileError as error:
        raise ValueError(f"{path} is not readable as audio: {error}") from None

    def pieces(size: int, start: int) -> Iterator[Piece]:
        try:
            for samples in soundfile.blocks(path, size, start=start):
                yield Piece(start, samples)
                start += len(samples)
        except soundfile.SoundFileError as error:
            raise ValueError(f"{path} is damaged after sample {start}: {error}") from None

    channels = numbered(info.channels) if info.channels > 1 else []
    description = Description(True, channels, float(info.samplerate))
    return Recording(description, info.frames, pieces).choose(options)
