"""Scenes drawn at random, on which the defaults are scored against the naive method.

Each subject's module has `FAMILIES`, `draw` and `score`. A family is one way in which a user's
signal differs from the textbook's, and half of its scenes have a second family mixed in.
"""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamreg.core.types import Array

DOMINANT = 10
"""A disturbance dominates where it makes the error of least squares this many times larger."""


class Score(NamedTuple):
    """Of one scene."""

    scene: str
    ratio: float
    """The default's RMS error over that of least squares."""
    cover: float
    """The share of errors within their 95% intervals."""
    dominated: bool = False
    """Drift, an offset or unlisted tones make nearly all the error of least squares."""
    over_clean: float | None = None
    """Where there are outliers: the default's RMS error over its own without them."""


class Summary(NamedTuple):
    """Of one family. Ratios are root mean squares over scenes, which one bad scene spoils."""

    ratio: float
    worst_ratio: float
    cover: float
    worst_cover: float
    dominated_ratio: float | None
    over_clean: float | None

    @classmethod
    def of(cls, scores: Sequence[Score]) -> "Summary":
        ratios = [score.ratio for score in scores]
        covers = [score.cover for score in scores]
        dominated = [score.ratio for score in scores if score.dominated]
        spoilt = [score.over_clean for score in scores if score.over_clean is not None]
        return cls(
            rms(ratios),
            np.max(ratios),
            np.mean(covers),
            np.min(covers),
            rms(dominated) if dominated else None,
            rms(spoilt) if spoilt else None,
        )

    @property
    def met(self) -> bool:
        return bool(
            self.ratio <= 1.12
            and self.cover >= 0.9
            and (self.dominated_ratio or 0) <= 0.25
            and (self.over_clean or 0) <= 1.25
        )


def rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.abs(values) ** 2)))


def within_interval(errors: Array, std: Array) -> Array:
    """Which errors lie within their 95% intervals, which for complex data are discs."""
    return np.abs(errors) < (1.731 if np.iscomplexobj(errors) else 1.96) * std


def covered(errors: Array, std: Array) -> float:
    """The share of errors within their 95% intervals."""
    return float(np.mean(within_interval(errors, std)))


def log_uniform(rng: np.random.Generator, low: float, high: float, size: Any = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def scenes(subject: Any, family: str, count: int, seed: int, longest: int) -> Iterator[Any]:
    """A subject's scenes of one family, with windows of at most `longest`."""
    for number in range(count):
        rng = np.random.default_rng([seed, number, zlib.crc32(family.encode())])
        families = {family, str(rng.choice(list(subject.FAMILIES)))} if number % 2 else {family}
        yield subject.draw(rng, families, longest)


Family = Callable[[np.random.Generator, Any], None]
"""Changes a scene in place."""


def apply(
    rng: np.random.Generator, scene: Any, known: Mapping[str, Family], names: Collection[str]
) -> None:
    """Those of the known families that are named, in their own order."""
    for name, change in known.items():
        if name in names:
            change(rng, scene)
