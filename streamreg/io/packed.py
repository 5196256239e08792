"""Compressed files, unpacked into a temporary folder."""

import shutil
import zipfile
from pathlib import Path, PurePosixPath

from xopen import xopen

from streamreg.io.choice import find_name


def unpack(path: Path, folder: Path, member: str | None) -> Path:
    """The file that it holds. Of several in a zip archive, `member` names one."""
    try:
        if zipfile.is_zipfile(path) and not path.name.lower().endswith((".gz", ".xz")):
            return _unzip(path, folder, member)
        with xopen(path, "rb", threads=0) as packed, (folder / path.stem).open("wb") as plain:
            shutil.copyfileobj(packed, plain)
    except Exception as error:
        # Each codec has an error class of its own, and xopen picks the codec.
        if isinstance(error, ValueError):
            raise
        raise ValueError(f"it cannot be unpacked, and may be cut short: {error}") from None
    return folder / path.stem


def _unzip(path: Path, folder: Path, member: str | None) -> Path:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a hidden twin of each file.
        names = [n for n in archive.namelist() if not n.endswith("/") and "/._" not in f"/{n}"]
        choices = [name for name in names if name.endswith(".sigmf-meta")] or names
        if len(choices) > 1 and member:
            choices = [choices[find_name(member, choices, "file")]]
        if len(choices) != 1:
            listed = ", ".join(map(repr, choices[:60])) or "it holds none"
            raise ValueError(f"choose one of its files with --variable: {listed}")
        chosen = choices[0]
        for name in names:
            if name in (chosen, chosen.replace(".sigmf-meta", ".sigmf-data")):
                target = folder / PurePosixPath(name).name
                with archive.open(name) as packed, target.open("wb") as plain:
                    shutil.copyfileobj(packed, plain)
    return folder / PurePosixPath(chosen).name
