"""The forecaster beside the best naive forecast, on random series of every family."""

from collections.abc import Iterator

from battery import scenes, series
from benchmarks import Cases, Row, verdict

_SCENES = 40  # in a family
_LONGEST = 8000  # samples
_UNSEEN = 11_000  # added to the seed: the forecaster was developed on smaller ones


def families(seed: int) -> Iterator[Row]:
    for family in series.FAMILIES:
        drawn = scenes(series, family, _SCENES, _UNSEEN + seed, _LONGEST)
        summary = series.Summary.of([series.score(scene) for scene in drawn])
        yield {
            "`Forecaster`": family,
            "Error": f"{summary.ratio:.3f}×",
            "Within 5%": f"{summary.within:.0%}",
            "Worst": f"{summary.worst_ratio:.2f}×",
            "Cover": f"{summary.cover:.1%}",
            "Met": verdict(summary.met),
        }


CASES: Cases = {"forecast-series": families}
