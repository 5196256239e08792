"""The settings of the array estimators."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any

from streamreg.core import common_settings as common
from streamreg.core.settings import (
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
    from numpy.typing import ArrayLike
else:
    ArrayLike = Any

RULES = ("auto", "loo", "kfold", "ml", "bayes", "ledoit_wolf", "oas")
DEFAULT_WINDOW = 128
HALF_POWER = 0.5
"""The mismatch at the edge of the main beam."""
NEAR = 0.1
"""A lone source within this mismatch is taken for the target, whatever the training."""

_LOADING = NumberOrRule(least=0, words=RULES)
_LOADING_HELP = f"The diagonal loading λ, or the rule that picks it: {', '.join(RULES)}."
_MISMATCH = Number(least=0, below=1, words=["auto"])
_MISMATCH_HELP = (
    "Under the loading auto, a source in the training with less than this share of its power off "
    "the steering vector is taken for the target, and is not cancelled. 0 spares nothing. "
    "auto spares the whole half-power beam in a stream's own past, "
    f"and otherwise a lone source within {NEAR}."
)
_OUTLIERS_HELP = (
    "reject leaves glitches, impulses and other targets out of the training, and keep does not. "
    "By default they are rejected under auto, and otherwise kept."
)
_POSITIONS = Numbers(axes=(1, 2))
_POSITIONS_HELP = "A row (east, north, up) for each sensor, or the first part of it."
_FRAME = Whole(least=4, most=2**24)
_FRAME_HELP = "Samples in a frame, which overlap by half. By default, enough for the array's size."
_BAND_HELP = "The lowest and highest frequency to use. By default, all."
_FRAMES_HELP = "How many frames each frequency bin's covariance spans."


class Probability(Number):
    metavar = "PROBABILITY"

    def describe(self) -> str:
        return "a probability above 0 and below 1"


FALSE_ALARM = Probability(above=0, below=1)


class CovarianceSettings(Settings):
    window: int | None = setting(
        common.SPAN,
        f"How many snapshots to keep: {DEFAULT_WINDOW}, unless forgetting is given.",
        default=None,
    )
    forgetting: float | None = setting(
        Number(above=0, most=1),
        "In place of a window, weigh a snapshot of age k by forgetting ** k.",
        default=None,
    )


class BeamformerSettings(Settings):
    steering: ArrayLike = setting(
        Numbers(axes=(1, 2)),
        "The target's response, with an entry for each sensor. "
        "An array of such rows gives every result its leading axes.",
    )
    window: int = setting(
        common.SPAN, "How many training snapshots are in use.", default=DEFAULT_WINDOW
    )
    loading: Any = setting(_LOADING, _LOADING_HELP, default="auto")
    hop: int = setting(
        common.SPAN,
        "Snapshots from one set of weights to the next: one is made where (index + 1) % hop == 0.",
        default=1,
    )
    _: KW_ONLY
    joint: bool = setting(
        Flag(), "Whether each target's weights also null the other targets.", default=False
    )
    mismatch: float | str = setting(_MISMATCH, _MISMATCH_HELP, default="auto")
    outliers: str | None = setting(common.OUTLIERS, _OUTLIERS_HELP, default=None)
    guard: int = setting(
        SampleCount(least=0),
        "On a stream's own past, weights trained through index i apply from i + 1 + guard.",
        default=0,
    )
    false_alarm: float | None = setting(
        FALSE_ALARM,
        "How often noise alone may set detected. Without it, there is no detection.",
        default=None,
    )
    sample_rate: float = setting(common.POSITIVE, common.SAMPLE_RATE_HELP, default=1.0)


class BearingSettings(Settings):
    positions: ArrayLike = setting(_POSITIONS, _POSITIONS_HELP)
    speed: ArrayLike = setting(
        Numbers(axes=(0, 1)), "The wave's speed across the array, or a list of speeds to try."
    )
    sample_rate: float = setting(common.POSITIVE, common.SAMPLE_RATE_HELP)
    band: Sequence[float] | None = setting(Numbers(), _BAND_HELP, default=None)
    bearings: ArrayLike | None = setting(
        Numbers(),
        "The bearings to try, in degrees clockwise from north. By default, every whole degree.",
        default=None,
    )
    frame: int | None = setting(_FRAME, _FRAME_HELP, default=None)
    window: int = setting(Whole(), _FRAMES_HELP, default=16)
    hop: int = setting(Whole(), "Frames from one estimate to the next.", default=4)
    loading: float | str = setting(_LOADING, _LOADING_HELP, default="auto")
    sources: int = setting(Whole(most=64), "The most sources to report at once.", default=1)


class WidebandSettings(Settings):
    positions: ArrayLike = setting(_POSITIONS, _POSITIONS_HELP)
    speed: float = setting(common.POSITIVE, "The wave's speed.")
    sample_rate: float = setting(common.POSITIVE, common.SAMPLE_RATE_HELP)
    bearing: float = setting(
        Number(), "Where the wave comes from, in degrees clockwise from north."
    )
    elevation: float = setting(Number(), "In degrees above the horizon.", default=0.0)
    band: Sequence[float] | None = setting(Numbers(), _BAND_HELP, default=None)
    frame: int | None = setting(_FRAME, _FRAME_HELP, default=None)
    window: int = setting(Whole(), _FRAMES_HELP, default=64)
    hop: int = setting(Whole(), "Frames from one set of weights to the next.", default=16)
    guard: int = setting(
        Whole(least=0), "Frames between the training and the frame under test.", default=1
    )
    loading: float | str = setting(_LOADING, _LOADING_HELP, default="auto")
    mismatch: float | str = setting(_MISMATCH, _MISMATCH_HELP, default="auto")
    outliers: str | None = setting(common.OUTLIERS, _OUTLIERS_HELP, default=None)
