"""The settings of streaming regression."""

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING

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

DEFAULT_WINDOW = 512
MOST_COLUMNS = 4096


class RidgeSettings(Settings):
    window: int | str | list[int] | None = setting(
        SampleCount(several=True, words=["auto"]),
        "The number of rows in a fit, by default 512. With auto, or a list of lengths, the one "
        "with the least recent prediction error is used.",
        default=None,
    )
    penalty: float | str = setting(
        NumberOrRule(least=0, words=common.PENALTY_RULES),
        "λ, or the rule that picks it. 0 is least squares.",
        default="auto",
    )
    hop: int = setting(common.SPAN, common.HOP_HELP, default=1)
    reselect_every: int | None = setting(
        common.SPAN,
        "Rows from one choice of λ to the next; by default, an eighth of the window. It is also "
        "chosen anew while the window fills, and when a dominating row comes or goes.",
        default=None,
    )
    intercept: bool = setting(Flag(), "Also fit a constant, which is not penalised.", default=False)
    error_bars: bool = setting(
        Flag(),
        "Also give the noise variance and standard deviations.",
        default=True,
    )
    _: KW_ONLY
    noise: str | None = setting(common.NOISE, common.NOISE_HELP, default=None)
    outliers: str | None = setting(common.OUTLIERS, common.OUTLIERS_HELP, default=None)
    forgetting: float | None = setting(
        Number(above=0, below=1),
        "In place of a window, multiply the weight of all earlier rows by this at every row.",
        default=None,
    )
    taps: int | None = setting(
        Whole(most=MOST_COLUMNS),
        "Regress on this many delays of each column, newest first: an adaptive FIR filter.",
        default=None,
    )
    standardize: bool = setting(
        Flag(),
        "Penalise each column as if it had unit variance. Results keep the columns' own units.",
        default=False,
    )
    noise_variance: float | None = setting(
        common.POSITIVE, common.NOISE_VARIANCE_HELP, default=None
    )
    prior_mean: "ArrayLike | None" = setting(
        Numbers(axes=(0, 1)), "What the amplitudes are shrunk towards, if not 0.", default=None
    )
    prior_cov: "ArrayLike | str | None" = setting(
        Numbers(axes=(1, 2), words=["flattest", "smoothest"]),
        "The amplitudes' prior covariance, as a matrix or its diagonal. flattest and smoothest "
        "penalise their first and second differences.",
        default=None,
    )
    folds: int = setting(common.FOLDS, common.FOLDS_HELP, default=common.DEFAULT_FOLDS)
    sample_rate: float = setting(common.POSITIVE, common.SAMPLE_RATE_HELP, default=1.0)
