"""The description that travels with a file of results, and tells what it came from.

Parquet holds it as metadata. The other formats have no place for it that every reader would pass
over, so it goes in a file beside them.
"""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from streamreg.core.columns import STEP, Column, Layout
from streamreg.core.types import Array

PARQUET_KEY = "streamreg"
_STRETCHES = 64
_STRETCH_BYTES = 2**16


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Input(_FrozenModel):
    """The files that a run read, known by their contents, so that they may move."""

    name: str
    sizes: list[int]
    digest: str
    options: dict[str, Any]
    """The `ReadOptions` that were given."""

    @classmethod
    def of(cls, paths: Sequence[Path], options: dict[str, Any]) -> Self:
        sizes = [path.stat().st_size for path in paths]
        # A name need not be valid text, and a description must be.
        name = os.fsencode(paths[0].name).decode(errors="replace")
        return cls(name=name, sizes=sizes, digest=_digest(paths, sizes), options=options)

    def is_in(self, paths: Sequence[Path]) -> bool:
        """Also if they have grown since, as a logger's file does."""
        return len(paths) == len(self.sizes) and _digest(paths, self.sizes) == self.digest


def _digest(paths: Sequence[Path], sizes: Sequence[int]) -> str:
    """Of so many bytes of each file: all of up to 4 MiB, and of more, as many spread evenly."""
    digest = hashlib.sha256()
    for path, size in zip(paths, sizes, strict=True):
        if not size:
            continue  # a pipe, which cannot be read again
        length = min(size, _STRETCH_BYTES)
        count = min(size // _STRETCH_BYTES + 2, _STRETCHES + 1)
        with path.open("rb") as file:
            for k in range(count):
                file.seek((size - length) * k // (count - 1))
                digest.update(file.read(length))
    return digest.hexdigest()[:32]


class Provenance(_FrozenModel):
    """What a stream was made from."""

    input: Input | None = None
    """None for a live feed or a simulation."""
    changed_by: str | None = None
    """The kind of a node that changed the samples on their way."""
    estimator: dict[str, Any] | None = None
    """Its `kind` and settings."""
    seasons: list[int] | None = None
    """The periods, in samples, that a forecaster ended with in any channel."""


class Mark(_FrozenModel):
    """Sizes of values in one row, by which to tell that a description is that of its file."""

    index: int
    sizes: dict[str, float]

    @classmethod
    def of(cls, arrays: dict[str, Array], row: int) -> Self:
        """Of the first channel, tone and horizon."""
        sizes = {
            name: float(abs(array[row].flat[0]))
            for name, array in arrays.items()
            if array.dtype.kind in "fc" and name not in ("time", STEP) and array[row].size
        }
        finite = {name: size for name, size in sizes.items() if np.isfinite(size)}
        return cls(index=int(arrays["index"][row]), sizes=finite)


Timing = Literal["even", "uneven", "arrivals"]
"""Uneven samples each have a time of their own. Those of a live feed with no stamps are dated by
their arrivals, while its phases go by its own count."""


class About(_FrozenModel):
    format: Literal[1] = 1
    layout: Layout
    timing: Timing = "even"
    provenance: Provenance = Provenance()
    columns: dict[str, Column]
    """Of the flat formats, after `index`, `time` and `channel`."""
    mark: Mark | None = None

    def with_seasons(self, seasons: list[int]) -> Self:
        provenance = self.provenance.model_copy(update={"seasons": seasons})
        return self.model_copy(update={"provenance": provenance})

    @classmethod
    def parse(cls, text: str | bytes, where: object) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            detail = f"{place}: {problem['msg']}" if place else problem["msg"]
            raise ValueError(f"{where} is not a description of results ({detail})") from None


def channel_rows(rows: dict[str, Array], layout: Layout, channel: int) -> dict[str, Array]:
    """One channel of the fields of `Estimates`, whose channels may lie along several axes."""
    if not layout.channels:
        return rows
    shape = rows["status"].shape[1:] if "status" in rows else ()
    place = np.unravel_index(channel, shape) if len(shape) > 1 else (channel,)
    return {name: a[(slice(None), *place)] if a.ndim > 1 else a for name, a in rows.items()}


def about_path(results: Path) -> Path:
    return results.with_name(f"{results.name}.about.json")


def write_beside(results: Path, about: About) -> None:
    """At one stroke, and as private as the results are."""
    path = about_path(results)
    draft = path.with_suffix(".new")
    draft.touch(results.stat().st_mode & 0o666)
    draft.write_text(about.model_dump_json(indent=1, exclude_none=True), "utf-8")
    draft.replace(path)
