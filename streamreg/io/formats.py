"""Telling a file's format, by its first bytes where they show it and otherwise by its suffix."""

import re
from pathlib import Path
from typing import NamedTuple

from streamreg.io.raw import RAW_SUFFIXES

HEAD_BYTES = 4096


class FileFormat(NamedTuple):
    reader: str
    """A function under `streamreg.io`, imported on demand since each brings a library."""
    suffixes: str = ""
    signature: bytes | None = None
    """A pattern that the file starts with."""
    contained: bool = False
    """It is a kind of zip or HDF5 file, whose first bytes may show no more than that."""

    @property
    def tabular(self) -> bool:
        return self.reader.startswith("tables.")


TEXT = FileFormat("tables.text_file.text_table")
RAW = FileFormat("recording.open_raw", " ".join([*RAW_SUFFIXES, ".raw", ".pcm", ".iq"]))
SIGMF = FileFormat("sigmf.open_sigmf", ".sigmf-meta .sigmf-data .sigmf", rb".{257}ustar")
PACKED = FileFormat(
    "packed.unpack",
    ".gz .bz2 .xz .zst .zip",
    rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04",
)
_FORMATS = (
    FileFormat("recording.open_numpy", ".npy", rb"\x93NUMPY"),
    FileFormat("journal.open_journal", ".srec", rb"..streamreg recording"),
    FileFormat(
        "audio.open_audio",
        ".wav .flac .w64 .rf64 .aiff .aif .aifc .caf .ogg",
        rb"(RIF[FX]|RF64)....WAVE|riff\x2e\x91|fLaC|FORM....AIF|caff\0|OggS\0|\.snd\0",
    ),
    FileFormat("tables.parquet.parquet_table", ".parquet", rb"PAR1\x15"),
    FileFormat(
        "tables.workbook.workbook_table",
        ".xlsx .xlsm .xlsb .ods",
        rb"\xd0\xcf\x11\xe0|PK\x03\x04.{26}(\[Content_Types|_rels/|xl/|docProps/|mimetype)",
        contained=True,
    ),
    FileFormat(
        "tables.variables.npz_table", ".npz", rb"PK\x03\x04.{26}[^\0]*?\.npy", contained=True
    ),
    FileFormat(
        "tables.variables.netcdf_table",
        ".nc .nc4",
        rb"CDF[\x01\x02]|\x89HDF.*_NCProperties",
        contained=True,
    ),
    FileFormat("tables.variables.hdf5_table", ".h5 .hdf5", rb"(MATLAB 7\.3.{502})?\x89HDF"),
    FileFormat("tables.variables.matlab_table", ".mat", rb"MATLAB 5\.0 MAT"),
    SIGMF,
    PACKED,
    RAW,
)


def signed_formats(head: bytes) -> list[FileFormat]:
    """Those that a file with these first bytes may be in."""
    return [form for form in _FORMATS if form.signature and re.match(form.signature, head, re.S)]


def format_of(path: Path, dtype: str | None) -> FileFormat:
    named = [form for form in _FORMATS if path.suffix.lower() in form.suffixes.split()]
    # Bare samples may start with any bytes.
    if named in ([RAW], [SIGMF]) and path.suffix.lower() != ".sigmf":
        return named[0]
    with path.open("rb") as file:
        signed = signed_formats(file.read(HEAD_BYTES))
    if dtype and not named and signed in ([], [SIGMF]):
        return RAW
    # A suffix tells one kind of zip or HDF5 file from another.
    agreeing = [form for form in named if form in signed or (signed and form.contained)]
    return [*agreeing, *signed, *named, TEXT][0]
