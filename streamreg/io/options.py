"""What a user can say about an input that does not say it itself."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeInt

from streamreg.io import limits, units


def _in_hertz(value: object) -> object:
    return units.hertz(value) if isinstance(value, str) else value


def _listed(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int | float) else value


Hertz = Annotated[float, BeforeValidator(_in_hertz), Field(allow_inf_nan=False)]
"""A number, or text with a unit."""


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    sample_rate: Annotated[Hertz, Field(gt=0)] | None = None
    """Where the input states none, or to overrule a heading. In hertz, or text like "1MHz"."""
    columns: list[str | int] | None = None
    """Names, or numbers from 1. "*" stands for all the other columns of readings."""
    by: str | int | None = None
    """In a long table, the column that names the series, or "none". Each series is a channel."""
    variable: str | None = None
    """Which array of a .npz, .mat, HDF5 or NetCDF file, sheet of a workbook, or file of a zip."""
    missing: Annotated[list[float | str] | None, BeforeValidator(_listed)] = None
    """Numbers or words that stand for no reading, like -999. "none" keeps every number."""
    iq: bool | None = None
    """Take the columns in pairs, as I and Q. By default their names decide."""
    dtype: str | None = None
    """Of raw samples, like cf32 or ri16_be."""
    channels: int = Field(1, ge=1, le=limits.CHANNELS)
    """How many are interleaved in raw samples."""
    time: str | int | None = None
    """The time column, a date's columns like "yr,mo,dy", or "none" to take the rows in order."""
    time_unit: str | None = None
    """Of times that are numbers: "s", "ms", "h", "d" and the like."""
    timezone: str | None = None
    """Of dates that state none: a name like "Europe/Berlin", or an offset like "+05:30"."""
    uneven: bool = False
    """Keep each row's own time, even if the times look even."""
    in_order: bool = False
    """Where the times are not even, take the rows in order and leave the times out."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """Of day, month and year, where the dates do not show it."""
    separator: str | None = None
    """Between cells: a character, "tab" or "space". By default it is worked out."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default it is worked out."""
    header: NonNegativeInt | None = None
    """The line that names the columns, or 0 if none does."""
    empty_lines: Literal["missing", "skip"] | None = None
    """What an empty line between the readings of a lone column is."""
