"""The defaults beside least squares, on random scenes of every family."""

from collections.abc import Iterator
from functools import partial
from types import ModuleType

from battery import Summary, mains, regression, scenes, tones
from benchmarks import Row, verdict

_SCENES = 40  # in a family
_LONGEST = 10_000  # window
_UNSEEN = 30_000  # added to the seed: the estimators were developed on smaller ones


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}×"


def families(title: str, subject: ModuleType, seed: int) -> Iterator[Row]:
    for family in subject.FAMILIES:
        drawn = scenes(subject, family, _SCENES, _UNSEEN + seed, _LONGEST)
        summary = Summary.of([subject.score(scene) for scene in drawn])
        yield {
            title: family,
            "Error": _ratio(summary.ratio),
            "Worst": _ratio(summary.worst_ratio),
            "Cover": f"{summary.cover:.1%}",
            "Least": f"{summary.worst_cover:.0%}",
            "Dominated": _ratio(summary.dominated_ratio),
            "Over clean": _ratio(summary.over_clean),
            "Met": verdict(summary.met),
        }


CASES = {
    "battery-tones": partial(families, "Tracker", tones),
    "battery-mains": partial(families, "Tracker on whole cycles", mains),
    "battery-regression": partial(families, "`WindowRidge`", regression),
}
