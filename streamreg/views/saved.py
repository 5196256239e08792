"""A file of results, read back into what the views need."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib.format import open_memmap

from streamreg.core.columns import BY_HORIZON
from streamreg.core.estimates import Estimates
from streamreg.core.spelling import suggest
from streamreg.core.types import Array
from streamreg.views.track import Clock, Track, track_of

_READERS: dict[str, Callable[[Path], pl.DataFrame]] = {
    ".csv": lambda path: pl.read_csv(
        path, infer_schema_length=10_000, schema_overrides={"channel": pl.String}
    ),
    ".jsonl": lambda path: pl.read_ndjson(path, infer_schema_length=None),
    ".parquet": pl.read_parquet,
}
_REQUIRED = {"index", "time", "status"}


def read_results(path: Path) -> dict[str, Track]:
    """By channel; a single series has the name ""."""
    suffix = path.suffix.lower()
    if suffix != ".npy" and suffix not in _READERS:
        raise ValueError(f"{path} is of no known format; {suggest(suffix, ['.npy', *_READERS])}")
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    stored: pl.DataFrame | Array
    try:
        stored = open_memmap(path, "r") if suffix == ".npy" else _READERS[suffix](path)
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise ValueError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
    names = stored.columns if isinstance(stored, pl.DataFrame) else stored.dtype.names or ()
    if not len(stored) or _REQUIRED - set(names):
        raise ValueError(f"{path} holds no results: they have rows with index, time and status")
    if isinstance(stored, pl.DataFrame):
        if "channel" not in names:
            return {"": _from_columns(stored)}
        parts = stored.partition_by("channel", maintain_order=True)
        return {str(part["channel"][0]): _from_columns(part) for part in parts}
    arrays = {name: stored[name] for name in names}
    unit = None if np.array_equal(arrays["time"], arrays["index"]) else "s"
    if arrays["status"].ndim == 1:
        return {"": track_of(arrays, time_unit=unit)}
    channels = range(arrays["status"].shape[1])
    return {str(k + 1): track_of(arrays, channel=k, time_unit=unit) for k in channels}


class _Columns:
    """Undoes `flatten` for one channel."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame
        self.names = frame.columns

    def get(self, name: str) -> Array:
        if name not in self.names:
            return self.get(f"{name}_re") + 1j * self.get(f"{name}_im")
        return self._frame[name].cast(pl.Float64, strict=False).to_numpy()

    def has(self, name: str) -> bool:
        return name in self.names or {f"{name}_re", f"{name}_im"} <= set(self.names)

    def labels(self, stem: str) -> list[str]:
        """What follows the stem in each column's name."""
        found = (name for name in self.names if name.startswith(stem))
        return [name.removeprefix(stem) for name in found]

    def stack(self, stem: str, labels: list[str]) -> Array:
        columns = [self.get(stem + label) for label in labels]
        return columns[0] if labels == [""] else np.stack(columns, axis=1)


def _from_columns(frame: pl.DataFrame) -> Track:
    columns = _Columns(frame)
    plain = (name for name in Estimates.__dataclass_fields__ if name in columns.names)
    rows = {name: columns.get(name) for name in plain}
    rows |= {name: rows[name].astype(np.int64) for name in ("index", "status")}
    track = Track(rows, Clock("samples" if np.array_equal(rows["time"], rows["index"]) else "s"))
    ahead = columns.labels("prediction_time")
    horizons = [
        round((columns.get(f"prediction_time{label}")[0] - rows["time"][0]) / track.step)
        for label in ahead
    ]
    for stem in BY_HORIZON:
        if all(columns.has(stem + label) for label in ahead or [""]):
            rows[stem] = columns.stack(stem, ahead or [""])
    if "date" in columns.names:
        rows["time"] = rows["time"] - rows["time"][0]
        track = replace(track, clock=Clock("s", str(frame["date"][0])))
    return _with_amplitudes(replace(track, horizons=horizons or [0]), columns)


def _with_amplitudes(track: Track, columns: _Columns) -> Track:
    rows = track.rows
    if labels := columns.labels("magnitude"):
        moving = columns.has(f"frequency{labels[0]}")
        phases = np.radians(columns.stack("phase_now_deg" if moving else "phase_deg", labels))
        if moving:
            rows["frequencies"] = columns.stack("frequency", labels)
            phases -= 2 * np.pi * np.nan_to_num(rows["frequencies"]) * rows["time"][:, None]
        elif labels != [""]:
            track = replace(track, frequencies=[float(label.strip("_'")) for label in labels])
        rows["amplitudes"] = columns.stack("magnitude", labels) * np.exp(1j * phases)
    elif labels := [k for k in columns.labels("amplitude") if not k.startswith("_std_")]:
        if "prediction_re" in columns.names:
            labels = [label.removesuffix("_re") for label in labels[::2]]
        rows["amplitudes"] = columns.stack("amplitude", labels)
        track = replace(track, regressors=[label[1:] for label in labels])
    if labels and columns.has(f"amplitude_std{labels[0]}"):
        rows["amplitude_std"] = columns.stack("amplitude_std", labels)
    return track
