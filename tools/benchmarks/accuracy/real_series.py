"""The forecaster beside the best naive forecast, on every column of the real recordings."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from scipy.io import wavfile

from battery import series
from battery.series import Scene
from benchmarks import Cases, Row, verdict
from benchmarks.accuracy import DATA, seasons, unmeasured
from benchmarks.accuracy.series import over_clean
from streamreg.core.types import Array

_LONGEST = 12_000  # samples scored of a recording
_FILL = -999.0  # is no reading, so it is no truth to score against
_FEWEST_VALUES = 3  # a column with fewer is a flag

Columns = dict[str, Array]


def _table(path: str, headings: int = 0, units: int = 0, separator: str = ",") -> Columns:
    """The numeric columns after the first, which is the time."""
    table = pl.read_csv(
        DATA / path,
        separator=separator,
        skip_rows=headings,
        skip_rows_after_header=units,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    numbers = table[:, 1:].cast(pl.Float64, strict=False)
    return {column.name: column.replace(_FILL, None).to_numpy() for column in numbers}


def _array(path: str, step: int = 1) -> Columns:
    values = np.load(DATA / path)
    wide = values.astype(np.result_type(values, float))
    return {f"{path} {k}": wide[:, k] for k in range(0, wide.shape[1], step)}


def _tides() -> Columns:
    return {
        "Honolulu": np.loadtxt(DATA / "tides" / "HNL2010.asc", usecols=1),
        "Tuktoyaktuk": np.genfromtxt(DATA / "tides" / "tuk_time_elev.dat", usecols=2),
        "Halifax": _table("tides/490-01-JAN-2003_slev.csv", headings=7)["SLEV(metres)"],
    }


def _oscilloscopes() -> Columns:
    return {
        f"{model} {name}": values
        for model in ("DS2072A-1", "DS1102E-D")
        for name, values in _table(f"loggers/{model}.csv", units=1).items()
    }


def _wifi() -> Columns:
    names = ("walk_1597159688", "walk_1590161182", "sample_0x5_64_3000")
    files = (_array(f"wifi_csi/{name}_ratio.npy", step=10) for name in names)
    return {name: values for file in files for name, values in file.items()}


RECORDINGS: dict[str, tuple[Callable[[], Columns], list[int]]] = {
    "taxi passengers": (lambda: {"passengers": seasons.taxi()}, [48, seasons.WEEK]),
    "a weather station": (lambda: _table("loggers/toa5_SlimTableMem1.txt", 1, 2), [24]),
    "air temperature and humidity": (lambda: _table("loggers/hobo_20024338.txt", 0, 0, ";"), [96]),
    "tides": (_tides, [25]),
    "electrocardiograms": (lambda: _table("ecg/ecg_hum_60hz.csv"), []),
    "three-phase power": (lambda: _table("power/2020224_181521_PowRaw.csv"), [833]),
    "mains hum": (lambda: {"hum": 1.0 * wavfile.read(DATA / "power" / "enf_001_ref.wav")[1]}, [8]),
    "oscilloscopes": (_oscilloscopes, []),
    "infrasound": (lambda: _array("infrasound/brp_2012-04-09.npy"), []),
    "geophones": (lambda: _array("geophone_array/wghs_shot11.npy", step=3), []),
    "shortwave carriers": (lambda: _array("hf_channel/w2naf_2024-04-08T14_3ch.npy"), []),
    "Wi-Fi": (_wifi, []),
}
"""How to read each, and the periods of its seasons."""


def scenes_of(recording: str) -> Iterator[Scene]:
    (read, periods) = RECORDINGS[recording]
    for name, values in read().items():
        present = np.flatnonzero(~np.isnan(values))
        if len(np.unique(values[present])) >= _FEWEST_VALUES:
            y = values[present[0] :][:_LONGEST]
            yield Scene(y, series.horizons_for(len(y)), periods, [name])


def recordings(seed: int) -> Iterator[Row]:
    if not DATA.is_dir():
        yield unmeasured("`Forecaster`: real series, over the best naive forecast")
        return
    rng = np.random.default_rng(seed)
    for recording in RECORDINGS:
        scenes = list(scenes_of(recording))
        scores = [series.score(scene) for scene in scenes]
        (spoilt, over_gaps) = np.array([over_clean(rng, scene.y) for scene in scenes]).T
        ratios = np.concatenate([score.ratios for score in scores])
        kept = max(max(series.score(scene, outliers="keep").ratios) for scene in scenes)
        yield {
            "`Forecaster` on recordings": recording,
            "Columns": str(len(scores)),
            "Error": f"{np.exp(np.log(ratios).mean()):.3f}×",
            "Within 5%": f"{np.sum(ratios <= series.MARGIN)} of {len(ratios)}",
            "Worst": f"{ratios.max():.2f}×",
            'Worst, with `outliers="keep"`': f"{kept:.2f}×",
            "With outliers: within 1.25×": f"{np.sum(spoilt <= 1.25)} of {len(spoilt)}",
            "Worst, over gaps in their place": f"{over_gaps.max():.2f}×",
            "Met": verdict(ratios.max() <= series.MARGIN and spoilt.max() <= 1.25),
        }


CASES: Cases = {"forecast-recordings": recordings}
