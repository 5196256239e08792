"""The forecaster's settings."""

from collections.abc import Sequence
from typing import Literal

from streamreg.core import common_settings as common
from streamreg.core.settings import Settings, Span, setting

AUTO_WINDOW = 1024
_LONGEST = 2**16


class ForecasterSettings(Settings):
    horizon: int | Sequence[int] = setting(
        Span(least=-_LONGEST, most=_LONGEST, several=True), common.HORIZON_HELP
    )
    window: int | Literal["auto"] = setting(
        Span(least=16, most=_LONGEST, words=["auto"]),
        "The most samples that any model is fitted to. auto allows 1,024.",
        default="auto",
    )
    sample_rate: float = setting(common.POSITIVE, common.SAMPLE_RATE_HELP, default=1.0)
    hop: int = setting(common.SPAN, common.HOP_HELP, default=1)
