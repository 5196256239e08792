"""The forecaster beside the best naive forecast, on random series of every family."""

from collections.abc import Iterator

import numpy as np

from battery import ideal, rms, scenes, series
from battery.disturbances import with_outliers
from benchmarks import Cases, Row, verdict
from benchmarks.accuracy import finding
from streamreg import Forecaster
from streamreg.core.types import Array, Floats

_SCENES = 40  # in a family
_LONGEST = 8000  # samples
_UNSEEN = 21_000  # added to the seed: the forecaster was developed on smaller ones
_SPOILT_LENGTH = 1500
_NEAR = [1, 5]  # horizons, at which outliers cost most
_LENGTHS = (14, 25, 50, series.LONG)  # in independent forecasts
_DRAWS = 4000  # of each length, for the ideal forecasters
_OUR_DRAWS = 300  # the first of those


def families(seed: int) -> Iterator[Row]:
    for family in series.FAMILIES:
        drawn = scenes(series, family, _SCENES, _UNSEEN + seed, _LONGEST)
        summary = series.Summary.of([series.score(scene) for scene in drawn])
        yield {
            "`Forecaster`": family,
            "Error": f"{summary.ratio:.3f}×",
            "Within 5%": f"{summary.within:.0%}",
            "Long: worst": f"{summary.worst_long:.2f}×",
            "Short: mean loss": f"{summary.mean_short:.3f}×",
            "Short: worst": f"{summary.worst_short:.2f}×",
            "Cover": f"{summary.cover:.1%}",
            "Met": verdict(summary.met),
        }


def _misses(ratios: Floats) -> str:
    return f"{np.mean(ratios > series.MARGIN):.2%} miss; worst {ratios.max():.2f}×"


def lengths(seed: int) -> Iterator[Row]:
    """On Gaussian autoregressions, beside the forecasters that are ideal for them."""
    for independent in _LENGTHS:
        (told, learning) = ideal.ratios(_UNSEEN + seed, independent, _DRAWS).T
        ours = np.array(
            [
                series.over_naive(y, Forecaster(ideal.HORIZON).update(y).prediction, ideal.HORIZON)
                for y, _ in ideal.draws(_UNSEEN + seed, independent, _OUR_DRAWS)
            ]
        )
        judged = ours.max() if independent >= series.LONG else series.mean_loss(ours)
        yield {
            "Independent forecasts": str(independent),
            "Ideal, told the process": _misses(told),
            "Ideal, learning it": _misses(learning),
            "`Forecaster`": _misses(ours),
            "Its mean loss": f"{series.mean_loss(ours):.3f}×",
            "Met": verdict(judged <= series.MARGIN),
        }


def over_clean(rng: np.random.Generator, clean: Array) -> Floats:
    """The error with outliers, over that without them and over that with gaps in their place.

    Each is at the worse of two horizons.
    """
    y = clean[:_SPOILT_LENGTH]
    y = y[~np.isnan(y)]
    spoilt = with_outliers(rng, y, rms(np.diff(y)), window=1024)
    origins = np.arange(len(y) // 4, len(y) - max(_NEAR))
    truth = y[origins[:, None] + _NEAR]
    (worse, *references) = (
        np.linalg.norm(Forecaster(_NEAR).update(each).prediction[origins] - truth, axis=0)
        for each in (spoilt, y, np.where(spoilt == y, y, np.nan))
    )
    return np.asarray(np.max(worse / np.array(references), axis=1))


def _drawn(rng: np.random.Generator, family: str) -> Array:
    scene = series.Scene(np.zeros(_SPOILT_LENGTH), _NEAR)
    series.FAMILIES[family](rng, scene)
    return scene.y


def outliers(seed: int) -> Iterator[Row]:
    rng = np.random.default_rng(_UNSEEN + seed)
    for family in ("white noise", "red noise", "walks", "a season"):
        ratios = np.array([over_clean(rng, _drawn(rng, family))[0] for _ in range(_SCENES)])
        yield finding(
            f"`Forecaster`: {family} with spikes, bursts or fill values, over clean",
            f"RMS {rms(ratios):.2f}×; worst of {_SCENES} {ratios.max():.2f}×",
            "RMS 1.25×",
            rms(ratios) <= 1.25,
        )


CASES: Cases = {
    "forecast-outliers": outliers,
    "forecast-series": families,
    "forecast-luck": lengths,
}
