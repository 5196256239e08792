"""pandas and polars input, through narwhals: columns are matched by name, and rows by label."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from streamreg.core.types import Array


def as_frame(values: object) -> Any:
    """A narwhals frame or series, or None for anything else."""
    if not hasattr(values, "to_numpy"):  # spares arrays the import
        return None
    import narwhals as nw

    found = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    return found if isinstance(found, nw.DataFrame | nw.Series) else None


def column_names(values: object) -> list[str] | None:
    """Of a frame; None for anything else."""
    columns = getattr(as_frame(values), "columns", None)
    return None if columns is None else [str(column) for column in columns]


def labels(values: object) -> list[str] | None:
    """The names of a frame's columns, or of a series' entries. None if they are only numbered."""
    found = getattr(as_frame(values), "columns", None) or _row_labels(values)
    if found is None or not all(isinstance(label, str) for label in found):
        return None
    return list(found)


def reordered(
    name: str, values: Any, own: Sequence[str] | None, wanted: Sequence[str] | None
) -> Any:
    """A vector or a square matrix whose entries have their `own` names, in the `wanted` order."""
    if not (own and wanted):
        return values
    places = _places(name, own, wanted)
    array = np.asarray(values)
    return array[np.ix_(*[places] * array.ndim)] if set(array.shape) == {len(own)} else values


def check_even(name: str, values: object) -> None:
    """Refuse rows that are labelled by dates, if those show that some are absent."""
    dates = _period_starts(_row_labels(values))
    if dates is None or dates.dtype.kind != "M" or len(dates) < 3 or dates.freq:
        return
    steps = dates[1:] - dates[:-1]
    if (uneven := abs(steps - steps.median()) > steps.median() / 2).any():
        raise ValueError(
            f"the dates of {name} are uneven at {dates[uneven.argmax()]}: "
            f"pass times={name}.index, or {name}.to_numpy() to take the rows as even"
        )


def to_numbers(name: str, frame: Any, columns: Sequence[str] | None = None) -> Array:
    """A frame or series in double precision, with NaN for null. `columns` sets their order."""
    if hasattr(frame, "columns"):
        parts = [
            _series_numbers(f"column {series.name!r} of {name}", series)
            for series in frame.iter_columns()
        ]
        table = np.column_stack(parts) if parts else np.empty((len(frame), 0))
        return table[:, _places(name, frame.columns, columns)] if columns else table
    values = _series_numbers(name, frame)
    labels = _row_labels(frame)
    # One row of a pandas frame is a series, labelled by the frame's columns.
    if columns and len(columns) > 1 and labels is not None:
        return values[_places(name, labels, columns)]
    return values


def _places(name: str, labels: Iterable[object], columns: Sequence[str]) -> list[int]:
    places = {str(label): place for place, label in enumerate(labels)}
    absent = [column for column in columns if column not in places]
    extra = sorted(places.keys() - set(columns))
    if absent or extra:
        problem = f"lacks the column {absent[0]!r}" if absent else f"has a new column {extra[0]!r}"
        raise ValueError(f"{name} {problem}; expected {', '.join(columns)}")
    return [places[column] for column in columns]


def _series_numbers(name: str, series: Any) -> Array:
    import narwhals as nw

    if series.dtype.is_numeric() or series.dtype == nw.Boolean or series.is_null().all():
        return series.cast(nw.Float64).to_numpy()
    values = series.to_numpy()  # narwhals has no complex type
    if values.dtype.kind != "c":
        raise ValueError(
            f"{name} must hold real or complex numbers, not {series.dtype}; "
            "convert it to numbers, or leave it out"
        )
    return values.astype(complex)


def aligned(name: str, values: Any, to: object) -> Any:
    """The values in the row order of `to`, where both label their rows, as pandas does."""
    if values is None or (own := _row_labels(values)) is None:
        return values
    wanted = _row_labels(to)
    if wanted is None or own.equals(wanted) or len(own) != len(wanted):
        return values
    if not (own.is_unique and wanted.is_unique and own.isin(wanted).all()):
        raise ValueError(
            f"the rows of {name} have other labels than those it goes with; "
            f"to match them by position, pass {name}.to_numpy()"
        )
    return values.iloc[own.get_indexer(wanted)]


def _row_labels(values: object) -> Any:
    if (frame := as_frame(values)) is None:
        return None
    import narwhals as nw

    return nw.maybe_get_index(frame)


def _period_starts(times: Any) -> Any:
    """A pandas period is dated by its start, as an interval in a file is."""
    if not str(getattr(times, "dtype", "")).startswith("period["):
        return times
    return getattr(times, "dt", times).to_timestamp()


def to_dates(times: Any) -> tuple[Array, bool]:
    """Times as an array, with dates as `datetime64`; and whether those had a zone, now UTC."""
    times = [times] if isinstance(times, datetime) else _period_starts(times)
    if hasattr(times, "to_series"):  # a pandas index
        times = times.to_series()
    if (series := as_frame(times)) is not None:
        zoned = getattr(series.dtype, "time_zone", None) is not None
        if zoned:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        if (times := series.to_numpy()).dtype.kind not in "OSU":
            return times, zoned
    array = np.atleast_1d(times)
    if not array.size or array.dtype.kind not in "OSU":
        return array, False
    if not isinstance(first := array.flat[0], date):
        raise ValueError(
            f"times must be numbers or dates, not {type(first).__name__}; "
            "pass an array or a column of those, as pandas.to_datetime makes of text"
        )
    zoned = getattr(first, "tzinfo", None) is not None
    naive = [each.astimezone(UTC).replace(tzinfo=None) for each in array] if zoned else array
    return np.array(naive, "M8[us]"), zoned
