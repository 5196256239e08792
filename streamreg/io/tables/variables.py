"""Files of named arrays, as tables: NumPy's .npz, MATLAB, HDF5 and NetCDF."""

import re
import weakref
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streamreg.core.extras import require
from streamreg.core.types import Array
from streamreg.io import limits
from streamreg.io.choice import find_name
from streamreg.io.options import ReadOptions
from streamreg.io.recording import READ_BYTES
from streamreg.io.samples import Report
from streamreg.io.tables import headings
from streamreg.io.tables.cells import Kind
from streamreg.io.tables.schema import Table, TableColumn, frame_of
from streamreg.io.tables.time_search import named_like_time
from streamreg.io.tables.typed import schema_of


@dataclass(frozen=True)
class _Variable:
    name: str
    array: Any
    """Has a shape and a dtype, and is read as it is sliced."""
    unit: str = ""
    time_axis: int | None = None
    """Where the file tells it."""

    @property
    def group(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def axes(self) -> list[int]:
        """Those longer than one."""
        return [axis for axis, size in enumerate(self.array.shape) if size > 1]

    @property
    def is_time(self) -> bool:
        column = TableColumn(self.name.rpartition("/")[2], Kind.NUMBER)
        named = self.array.dtype.kind in "Mm" or named_like_time(column)
        return named and len(self.axes) == 1

    def axis(self, lengths: set[int]) -> int:
        """Of time: the one that is as long as a time variable, or else the longest."""
        if self.time_axis is not None:
            return self.time_axis
        return max(self.axes, key=lambda k: (self.array.shape[k] in lengths, self.array.shape[k]))

    def columns(self, axis: int, rows: slice) -> dict[str, Array]:
        part = np.asarray(self.array[(slice(None),) * axis + (rows,)])
        part = np.moveaxis(part, axis, 0).reshape(part.shape[axis], -1)
        if part.dtype.names == ("real", "imag"):  # as MATLAB stores them
            part = part["real"] + 1j * part["imag"]
        name = self.name.rpartition("/")[2]
        if part.dtype.names:
            found = {field: part[field][:, 0] for field in part.dtype.names}
        elif part.shape[1] == 1:
            found = {name: part[:, 0]}
        else:
            found = {f"{name}.{k + 1}": column for k, column in enumerate(part.T)}
        columns: dict[str, Array] = {}
        for label, column in found.items():
            parts = {"_re": column.real, "_im": column.imag} if column.dtype.kind == "c" else {}
            columns |= {label + ending: one for ending, one in (parts or {"": column}).items()}
        return columns


def npz_table(path: Path, options: ReadOptions, report: Report) -> Table:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            arrays = {name: archive[name] for name in archive if not _pickled(archive, name)}
    except (zipfile.BadZipFile, EOFError, ValueError) as error:
        raise ValueError(f"it is not a whole NumPy archive: {error}") from None
    return _table([_Variable(*item) for item in arrays.items()], {}, options, report)


def _pickled(archive: Any, name: str) -> bool:
    with archive.zip.open(f"{name}.npy") as member:
        return b"'|O'" in member.read(256)


def matlab_table(path: Path, options: ReadOptions, report: Report) -> Table:
    from scipy.io import matlab

    def leaves(values: Mapping[str, Any], prefix: str) -> Iterator[_Variable]:
        for name, value in values.items():
            if isinstance(value, dict):
                yield from leaves(value, f"{prefix}{name}/")
            elif isinstance(value, np.ndarray | int | float):
                yield _Variable(prefix + name, np.asarray(value))

    try:
        stored = matlab.loadmat(str(path), appendmat=False, simplify_cells=True)
    except (matlab.MatReadError, OSError, ValueError, TypeError, IndexError) as error:
        raise ValueError(f"it is not a whole MATLAB file: {error}") from None
    return _table(list(leaves(stored, "")), {}, options, report)


def hdf5_table(path: Path, options: ReadOptions, report: Report) -> Table:
    h5py = require("h5py", "hdf5")
    file = h5py.File(path)
    variables = []
    facts = dict(file.attrs)

    def visit(name: str, item: Any) -> None:
        if options.variable is None or name.endswith(options.variable.lstrip("/")):
            facts.update(item.attrs)
        hidden = name.startswith("#") or item.attrs.get("MATLAB_class") == b"char"
        if isinstance(item, h5py.Dataset) and item.shape is not None and not hidden:
            unit = item.attrs.get("units", item.attrs.get("unit", ""))
            variables.append(_Variable(name, item, _text(unit)))

    file.visititems(visit)
    return _table(variables, facts, options, report)


def netcdf_table(path: Path, options: ReadOptions, report: Report) -> Table:
    """xarray applies the CF conventions: fill values, scale factors and dates."""
    xarray = require("xarray", "netcdf")
    try:
        dataset = xarray.open_dataset(path, cache=False, decode_timedelta=False)
    except (OSError, ValueError, IndexError) as error:
        raise ValueError(f"it is not a whole NetCDF file by the CF conventions: {error}") from None
    dated = [v.dims[0] for v in dataset.variables.values() if v.dtype.kind == "M" and v.ndim == 1]
    variables = []
    for name, variable in dataset.variables.items():
        axis = next((variable.dims.index(dim) for dim in dated if dim in variable.dims), None)
        unit = "UTC" if variable.dtype.kind == "M" else _text(variable.attrs.get("units", ""))
        if variable.dtype.kind == "O" and "calendar" in variable.encoding:
            raise ValueError(f"{name!r} has dates of the calendar {variable.encoding['calendar']}")
        bounds = variable.dtype.kind == "M" and variable.ndim > 1
        if not bounds and (axis is not None or not dated):
            variables.append(_Variable(str(name), variable, unit, axis))
    try:
        table = _table(variables, dataset.attrs, options, report)
    except ValueError:
        dataset.close()
        raise
    weakref.finalize(table.frames, dataset.close)
    return table


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _chosen(variables: list[_Variable], wanted: str | None) -> list[tuple[_Variable, int]]:
    """The variables to read, each with its axis of time. The time itself comes first."""
    arrays = [v for v in variables if v.axes and (v.array.dtype.kind in "biufcMmV" or v.is_time)]
    times = [variable for variable in arrays if variable.is_time]
    lengths = {max(time.array.shape) for time in times}
    axes = {variable.name: variable.axis(lengths) for variable in arrays}
    length = {v.name: v.array.shape[axes[v.name]] for v in arrays}
    names = [variable.name for variable in arrays]
    if wanted:
        items = [wanted] if wanted in names else wanted.split(",")
        readings = [arrays[find_name(item, names, "array")] for item in items]
    else:
        readings = [variable for variable in arrays if not variable.is_time] or times
    if not readings:
        raise ValueError("it holds no array of numbers")
    group = readings[0].group
    scattered = not wanted and any(variable.group != group for variable in readings)
    if scattered or len({length[variable.name] for variable in readings}) > 1:
        listed = ", ".join(f"{v.name} {tuple(v.array.shape)}" for v in readings[:60])
        raise ValueError(f"its arrays are not one table: choose with --variable, from {listed}")
    count = length[readings[0].name]
    fitting = [time for time in times if length[time.name] == count and time.group in (group, "")]
    chosen = {variable.name: variable for variable in [*fitting, *readings]}
    return [(variable, axes[name]) for name, variable in chosen.items()]


def _table(
    variables: list[_Variable], facts: Mapping[Any, Any], options: ReadOptions, report: Report
) -> Table:
    chosen = _chosen(variables, options.variable)
    count = chosen[0][0].array.shape[chosen[0][1]]
    width = sum(np.prod(variable.array.shape) // count for variable, _ in chosen)
    limits.check("the number of channels", int(width), limits.CHANNELS)
    for variable, axis in chosen:
        if axis != variable.axes[0] and variable.time_axis is None:
            report.note(f"time is taken to run along the {count:,} columns of {variable.name!r}")
    size = max(READ_BYTES // (8 * int(width)), 1)

    def frames(_: Report) -> Iterator[pl.DataFrame]:
        for start in range(0, count, size):
            parts = [v.columns(axis, slice(start, start + size)) for v, axis in chosen]
            yield frame_of([_series(column) for part in parts for column in part.values()])

    labels = [(name, v.unit) for v, axis in chosen for name in v.columns(axis, slice(1))]
    names, units = map(list, zip(*labels, strict=True))
    schema = schema_of(names, units, next(frames(report)), options.decimal)
    scalars = {v.name: np.asarray(v.array[...]) for v in variables if np.prod(v.array.shape) == 1}
    lines = [
        f"{re.sub('.*/', '', str(name))}={_text(np.ravel(value)[0])}"
        for name, value in {**facts, **scalars}.items()
        if np.size(value) == 1
    ]
    return Table(replace(schema, sample_rate=headings.stated_rate(lines, "\t", ".")), frames)


def _series(column: Array) -> pl.Series:
    if column.dtype.kind in "SUO":
        return pl.Series([_text(cell) for cell in column.tolist()], dtype=pl.String)
    if column.dtype.kind in "Mm":
        fine = np.datetime_data(column.dtype)[0] == "ns"
        return pl.Series(column if fine else column.astype(f"{column.dtype.kind}8[us]"))
    return pl.Series(column.astype(float))
