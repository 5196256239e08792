"""Making way for a new output without destroying the old one."""

import logging
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from streamreg.io.about import about_path

_log = logging.getLogger("streamreg")


def unused_name(path: Path, word: str) -> Path:
    """Like out.old-1.csv, with the first number that is free."""
    names = (path.with_name(f"{path.stem}.{word}-{number}{path.suffix}") for number in count(1))
    return next(name for name in names if not name.exists())


def _holds_data(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _move(path: Path, target: Path) -> Path:
    """A result's description goes wherever it does."""
    path.replace(target)
    about_path(target).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        about_path(path).replace(about_path(target))
    return target


def delete(old: Path) -> None:
    old.unlink(missing_ok=True)
    about_path(old).unlink(missing_ok=True)


def set_aside(path: Path) -> Path | None:
    """Rename a file that holds anything, and leave an empty one that is as private."""
    if not _holds_data(path := path.resolve()):
        return None
    old = _move(path, unused_name(path, "old"))
    path.touch(0o600)
    shutil.copymode(old, path)
    return old


def say_kept(path: Path, old: Path) -> None:
    _log.warning("what %s held before is kept in %s", path.name, old)


def abandon(path: Path, old: Path | None) -> None:
    """For a run that is ended by force. One that wrote nothing leaves things as they were."""
    if _holds_data(path) or not path.is_file():
        if old and old.exists():
            say_kept(path, old)
    elif old:
        put_back(path, old, keep_new=False)
    else:
        delete(path)


def put_back(path: Path, old: Path, keep_new: bool) -> None:
    """Undo `set_aside` after a failure."""
    if not old.exists():
        return
    if keep_new and _holds_data(path := path.resolve()):
        partial = _move(path, unused_name(path, "partial"))
        _log.warning("what this run wrote is kept in %s", partial)
    _move(old, path.resolve())
    _log.warning("%s is as it was before", path.name)
