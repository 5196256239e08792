"""The tracker's settings."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from streamreg.core import common_settings as common
from streamreg.core.settings import (
    Domain,
    Flag,
    Number,
    NumberOrRule,
    Numbers,
    SampleCount,
    Settings,
    Whole,
    setting,
)

if TYPE_CHECKING:
    from numpy import datetime64
    from numpy.typing import ArrayLike

LARGEST_DESIGN = 2**27
"""The most that window × tones may be: the factorisation then takes several gigabytes."""
MOST_TONES = 1024
_HIGHEST_ORDER = 15


class _Frequencies(Numbers):
    plain_type = list[float] | dict[str, float]


class _Names(Domain):
    metavar = "LIST"
    plain_type = list[str]

    def describe(self) -> str:
        return "a list of different words"

    def _checked(self, name: str, value: Any) -> list[str]:
        names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else []
        texts = names and all(isinstance(each, str) and each.strip() for each in names)
        if not texts or len(set(names)) < len(names):
            raise ValueError(self._refusal(name, value))
        return [str(each) for each in names]

    def _parsed(self, text: str) -> list[str]:
        return [each.strip() for each in text.split(",")]


class _Taper(Numbers):
    """In its standard form it is an array, or a list of a name and its parameters."""

    metavar = "NAME"
    plain_type = str | list[str | float]

    def _checked(self, name: str, value: Any) -> Any:
        value = self._parsed(value) if isinstance(value, str) else value
        if isinstance(value, Sequence) and value and isinstance(value[0], str):
            return [value[0].strip().lower(), *(Number().checked(name, each) for each in value[1:])]
        return super()._checked(name, value)

    def _parsed(self, text: str) -> Any:
        name, *parameters = text.split(",")
        try:
            return [name, *map(float, parameters)]
        except ValueError:
            return [name, *parameters]


class _Covariance(Numbers):
    """A config has no complex numbers, so it gives them as text, like "1+2j"."""

    plain_type = list[float] | list[list[float | str]]

    def _checked(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            try:
                value = [_with_complex(row) for row in value]
            except ValueError:
                raise ValueError(f'{name} must hold numbers, or text like "1+2j"') from None
        return super()._checked(name, value)


def _with_complex(row: Any) -> Any:
    if not isinstance(row, list):
        return row
    return [complex(each.replace(" ", "")) if isinstance(each, str) else each for each in row]


class _Date(Domain):
    """In its standard form it is text."""

    metavar = "DATE"

    def describe(self) -> str:
        return "a date in ISO 8601, like 2024-01-31T06:00"

    def _checked(self, name: str, value: Any) -> str:
        try:
            return datetime.fromisoformat(str(value)).isoformat()
        except ValueError:
            raise ValueError(self._refusal(name, value)) from None

    def _parsed(self, text: str) -> str:
        return text


class _PhasorClass(Domain):
    metavar = "CLASS"

    def _parsed(self, text: str) -> str:
        return text.upper()


class TrackerSettings(Settings):
    frequencies: "ArrayLike | Mapping[str, float] | Literal['auto']" = setting(
        _Frequencies(words=["auto"]),
        "The tones, in cycles per unit of time, as a list or by name; "
        "or auto, to find them in each channel.",
        default="auto",
    )
    window: int | None = setting(
        common.SPAN,
        "The number of samples in a fit. "
        "By default it is 256, or four cycles of the slowest tone of real input if that is more.",
        default=None,
    )
    penalty: float | str = setting(
        NumberOrRule(least=0, words=common.PENALTY_RULES),
        "λ, or the rule that re-selects it for every estimate. 0 is least squares.",
        default="auto",
    )
    sample_rate: float = setting(common.POSITIVE, common.SAMPLE_RATE_HELP, default=1.0)
    horizon: int | Sequence[int] = setting(
        SampleCount(least=-LARGEST_DESIGN, most=LARGEST_DESIGN, several=True),
        common.HORIZON_HELP,
        default=1,
    )
    hop: int | None = setting(
        common.SPAN, f"{common.HOP_HELP} By default 1, but for tides and phasors.", default=None
    )
    error_bars: bool = setting(
        Flag(), "Also give standard deviations, and flag a model that does not fit.", default=True
    )
    allow_aliasing: bool = setting(
        Flag(),
        "Accept frequencies beyond the sample rate, or beyond half of it for real input.",
        default=False,
    )
    follow: bool = setting(
        Flag(),
        "Take the frequencies as starting values, and follow each tone as it drifts.",
        default=False,
    )
    harmonics: int = setting(
        Whole(most=MOST_TONES),
        "Fit this many multiples of each frequency, the frequency itself first.",
        default=1,
    )
    max_tones: int = setting(
        Whole(most=MOST_TONES),
        "The most tones that may be found at a time. Each keeps its slot while it lasts.",
        default=8,
    )
    noise_variance: float | None = setting(
        common.POSITIVE, common.NOISE_VARIANCE_HELP, default=None
    )
    folds: int = setting(common.FOLDS, common.FOLDS_HELP, default=common.DEFAULT_FOLDS)
    noise: str | None = setting(common.NOISE, common.NOISE_HELP, default=None)
    outliers: str | None = setting(common.OUTLIERS, common.OUTLIERS_HELP, default=None)
    trend: bool = setting(
        Flag(), "Also fit a straight line to each window, and give its slope.", default=False
    )
    names: Sequence[str] | None = setting(
        _Names(), "A name for each frequency, which its columns of results get.", default=None
    )
    prior_cov: "ArrayLike | None" = setting(
        _Covariance(),
        "The variances of the tones' amplitudes, or their covariance, up to a factor.",
        default=None,
    )
    envelope: int = setting(
        Whole(least=0, most=_HIGHEST_ORDER),
        "Let each amplitude be a polynomial of this order. Results are then for the window's "
        "centre, with the frequency there and, from order 2, its rate of change.",
        default=0,
    )
    taper: "str | tuple[str, float] | ArrayLike | None" = setting(
        _Taper(),
        "Weigh samples by their place in the window: "
        "a SciPy window such as hann or kaiser,10, or a weight for each.",
        default=None,
    )
    residual: bool = setting(
        Flag(), "Also give a column for each sample less its tones.", default=False
    )
    tides: bool = setting(
        Flag(),
        "Fit the standard tidal constituents, and give their amplitudes and Greenwich lags. "
        "Time is then in seconds, and the window is 30 days by default.",
        default=False,
    )
    latitude: float | None = setting(
        Number(least=-90, most=90), "Of the tide gauge, in degrees north.", default=None
    )
    start_time: "str | datetime | datetime64 | None" = setting(
        _Date(),
        "The date of time 0, for samples that have no dates. "
        "With no zone, tides and phasors take it as UTC.",
        default=None,
    )
    phasor: str | None = setting(
        _PhasorClass(words=["P", "M"]),
        "Give a synchrophasor of class P or M for each cycle of the one, nominal frequency.",
        default=None,
    )
