"""The forecaster's settings."""

from collections.abc import Sequence
from typing import Any, Literal

from streamreg.core import common_settings as common
from streamreg.core.settings import Domain, Flag, SampleCount, Settings, Whole, setting

AUTO_WINDOW = 1024
SEASONS_HELP = "The period of a season, or a list of such. auto finds one, and none does without."
_LONGEST = 2**16


class _Choice(Flag):
    """A flag that may also be left to the estimator."""

    def describe(self) -> str:
        return "False"


class _Periods(SampleCount):
    """An empty list is none."""

    def _checked(self, name: str, value: Any) -> Any:
        if value is False or (isinstance(value, Sequence) and not value):
            return []
        return super()._checked(name, value)


class ForecasterSettings(Settings):
    horizon: int | Sequence[int] = setting(
        SampleCount(least=-_LONGEST, most=_LONGEST, several=True), common.HORIZON_HELP
    )
    window: int | Literal["auto"] = setting(
        SampleCount(least=16, most=_LONGEST, words=["auto"]),
        "The most samples that any model is fitted to, but for seasons. auto allows 1,024.",
        default="auto",
    )
    sample_rate: float = setting(common.POSITIVE, common.SAMPLE_RATE_HELP, default=1.0)
    hop: int = setting(common.SPAN, common.HOP_HELP, default=1)
    joint: bool | Literal["auto"] = setting(
        _Choice(words=["auto"]),
        "auto uses what the channels share wherever that forecasts better. false keeps them apart.",
        default="auto",
    )
    seasons: int | Sequence[int] | Literal["auto", "none"] = setting(
        _Periods(least=2, most=2**20, several=True, words=["auto", "none"]),
        SEASONS_HELP,
        default="auto",
    )
    outliers: Literal["reject", "keep"] = setting(
        common.OUTLIERS,
        "reject leaves out spikes, bursts and fill values, and keep takes every sample.",
        default="reject",
    )
    align: Literal["none", "phase", "slope"] = setting(
        Domain(words=["none", "phase", "slope"]),
        "phase removes the random phase that a receiver gives all channels of a packet. "
        "slope also removes a phase that grows along the subcarriers.",
        default="none",
    )
    subcarriers: int | None = setting(
        Whole(least=2),
        "For the slope: how many channels in a row belong to one antenna. "
        "By default, all along the last axis.",
        default=None,
    )

    @property
    def longest_window(self) -> int:
        return AUTO_WINDOW if self.window == "auto" else self.window

    @property
    def season_periods(self) -> tuple[int, ...]:
        """With 0 for one that is to be found."""
        if isinstance(self.seasons, str):
            return (0,) if self.seasons == "auto" else ()
        return (self.seasons,) if isinstance(self.seasons, int) else tuple(sorted({*self.seasons}))
