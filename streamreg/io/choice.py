"""Choosing columns by name or number, and pairing I with Q."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from streamreg.core.spelling import suggest
from streamreg.core.types import Array
from streamreg.io import fill
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description

_REAL_PART = re.compile(r"(?<![a-z])(i|re|real)(?![a-z])")
_PARTNERS = {"i": ["q"], "re": ["im", "imag"], "real": ["imag", "im", "imaginary"]}


def find_column(wanted: str | int, names: Sequence[str]) -> int:
    """By name in any letter case, with or without its unit; else by number from 1."""
    word = str(wanted).strip()
    bare = [re.split(r"\s*[(\[]", name)[0].casefold() for name in names]
    tries = (word, names), (word.casefold(), [n.casefold() for n in names]), (word.casefold(), bare)
    for key, known in tries if isinstance(wanted, str) else ():
        if len(found := [k for k, name in enumerate(known) if name == key]) == 1:
            return found[0]
        if found:
            places = " and ".join(str(k + 1) for k in found)
            raise ValueError(f"{word!r} names columns {places}; choose by number")
    if word.isdecimal() and 1 <= int(word) <= len(names):
        return int(word) - 1
    raise ValueError(f"there is no column {word!r} among {len(names)}; {suggest(word, names[:60])}")


def find_listed(wanted: str | int, names: Sequence[str]) -> list[int]:
    """One column, or several with commas between them."""
    listed = isinstance(wanted, str) and wanted not in names
    items: Sequence[str | int] = str(wanted).split(",") if listed else [wanted]
    return [find_column(item, names) for item in items]


def find_name(wanted: str, names: Sequence[str], what: str) -> int:
    """As `find_column`, for a sheet or a variable. In a path like `run/x`, the end will do."""
    for known in (names, [name.rpartition("/")[2] for name in names]):
        with suppress(ValueError):
            return find_column(wanted.lstrip("/"), known)
    raise ValueError(f"there is no one {what} {wanted!r}; {suggest(wanted, names[:60])}")


def find_columns(
    wanted: Sequence[str | int] | None, names: Sequence[str], usual: Sequence[int]
) -> list[int]:
    """The `usual` columns are the default, and "*" stands for those not named otherwise."""
    named = {item: find_column(item, names) for item in wanted or () if item != "*"}
    if len(set(named.values())) < sum(item != "*" for item in wanted or ()):
        raise ValueError(f"a column is chosen twice among {', '.join(map(str, wanted or ()))}")
    rest = [k for k in usual if k not in named.values()]
    return [k for item in wanted or ["*"] for k in (rest if item == "*" else [named[item]])]


def _is_pair(first: str, second: str) -> bool:
    first = first.lower()
    second = second.lower()
    return any(
        first[: part.start()] + partner + first[part.end() :] == second
        for part in _REAL_PART.finditer(first)
        for partner in _PARTNERS[part[0]]
    )


@dataclass(frozen=True)
class Channels:
    """How chosen columns become channels."""

    names: list[str]
    parts: list[tuple[int, ...]]
    """For each channel, its column, or its I and Q columns."""

    @classmethod
    def of(cls, names: list[str], iq: bool | None) -> "Channels":
        if iq and len(names) % 2:
            raise ValueError(f"--iq takes columns in pairs, but there are {len(names)}")
        parts: list[tuple[int, ...]] = []
        k = 0
        while k < len(names):
            two = names[k : k + 2] if iq is None else []
            if len(two) == 2 and _is_pair(two[1], two[0]):
                parts.append((k + 1, k))
            else:
                parts.append((k, k + 1) if iq or (len(two) == 2 and _is_pair(*two)) else (k,))
            k += len(parts[-1])
        labels = [names[part[0]] for part in parts]
        labels = [
            re.sub(r"(?i)[_ .](i|re|real)$", "", label) if len(part) == 2 else label
            for label, part in zip(labels, parts, strict=True)
        ]
        return cls(labels, parts)

    @property
    def paired(self) -> bool:
        return any(len(part) == 2 for part in self.parts)

    @property
    def axis(self) -> list[str]:
        """The names along the channel axis, which a single series lacks."""
        return self.names if len(self.names) > 1 else []

    def join(self, values: Array) -> Array:
        if self.paired:
            joined = values[:, [part[0] for part in self.parts]].astype(
                np.result_type(values, np.complex64)
            )
            for k, part in enumerate(self.parts):
                if len(part) == 2:
                    joined[:, k].imag = values[:, part[1]].real
            values = joined
        return values if self.axis else values[:, 0]


class ChannelChoice:
    """Applies `columns`, `iq` and `missing` to samples that are arrays already."""

    def __init__(self, given: Description, options: ReadOptions) -> None:
        self.description = given
        self._channels = None
        self._missing = fill.declared(options.missing)[0]
        if options.columns or options.iq:
            names = given.channels or ["1"]
            self._chosen = find_columns(options.columns, names, range(len(names)))
            if options.iq and not given.real:
                raise ValueError("--iq pairs real columns, but these are complex already")
            self._channels = Channels.of([names[k] for k in self._chosen], bool(options.iq))
            real = given.real and not options.iq
            firsts = [self._chosen[part[0]] for part in self._channels.parts]
            units = [given.units[place] for place in firsts if given.units]
            self.description = replace(given, real=real, channels=self._channels.axis, units=units)

    def __call__(self, samples: Array) -> Array:
        samples = fill.without(samples, self._missing)
        if self._channels is None:
            return samples
        return self._channels.join(
            (samples if samples.ndim > 1 else samples[:, None])[:, self._chosen]
        )
