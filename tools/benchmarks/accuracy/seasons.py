"""The forecaster on a seasonal series, beside river's Holt-Winters and statsforecast.

statsforecast needs an older pandas, so it runs in an environment of its own. Install it there, and
set STATSFORECAST_PYTHON to that environment's Python.
"""

import json
import os
import subprocess
from collections.abc import Iterator

import numpy as np

from benchmarks import Cases, Row
from benchmarks.accuracy import DATA, finding, unmeasured
from streamreg import Forecaster
from streamreg.core.types import Array, Ints

WEEK = 336
HORIZONS = {"6 hours": (12, 0.9), "a day": (48, 0.9), "a week": (WEEK, 1.0)}
_FIRST = 4000
_PEER_STEP = 149  # the peers are dear, so they forecast from only some samples
# Refitted at each origin, to the last eight weeks. MSTL's default trend is the first of the three.
_STATSFORECAST = """
import json, sys
import numpy as np
from statsforecast.models import MSTL, AutoETS, WindowAverage
y, origins = json.load(sys.stdin)
trends = [AutoETS(model="ZZN"), AutoETS(model="ANN"), WindowAverage(336)]
models = [MSTL(season_length=[48, 336], trend_forecaster=trend) for trend in trends]
pasts = [np.array(y[max(at + 1 - 8 * 336, 0) : at + 1]) for at in origins]
made = [[model.forecast(past, 336)["mean"].tolist() for past in pasts] for model in models]
json.dump(made, sys.stdout)
"""


def taxi() -> Array:
    """Passengers of New York's taxis, by the half hour."""
    return np.loadtxt(DATA / "series" / "nyc_taxi.csv", delimiter=",", skiprows=1, usecols=1)


def over_last_week(y: Array, made: Array, targets: Ints) -> float:
    """The mean absolute error, over that of repeating last week."""
    return float(np.abs(made - y[targets]).mean() / np.abs(y[targets - WEEK] - y[targets]).mean())


def _holt_winters(y: Array, origins: Ints) -> Array:
    """At each of a few settings: (settings, origins, steps ahead)."""
    from river.time_series import HoltWinters

    made = []
    for alpha, gamma in ((0.01, 0.2), (0.01, 0.5), (0.1, 0.3), (0.5, 0.3)):
        model = HoltWinters(alpha, beta=1e-6, gamma=gamma, seasonality=WEEK, multiplicative=False)
        for index, value in enumerate(y[: origins[-1] + 1].tolist()):
            model.learn_one(value)
            if index in origins:
                made.append(model.forecast(WEEK))
    return np.reshape(made, (-1, len(origins), WEEK))


def _mstl(y: Array, origins: Ints) -> Array | None:
    """As `_holt_winters`, or None without statsforecast."""
    if not (python := os.environ.get("STATSFORECAST_PYTHON")):
        return None
    given = json.dumps([y.tolist(), origins.tolist()])
    command = [python, "-I", "-c", _STATSFORECAST]
    return np.array(json.loads(subprocess.check_output(command, input=given, text=True)))


def seasons(seed: int) -> Iterator[Row]:
    if not DATA.is_dir():
        yield unmeasured("`Forecaster`: New York's taxi passengers")
        return
    y = taxi()
    ours = Forecaster([horizon for horizon, _ in HORIZONS.values()]).update(y).prediction
    origins = np.arange(_FIRST, len(y) - WEEK, _PEER_STEP)
    smoothed = _holt_winters(y, origins)
    decomposed = _mstl(y, origins)
    for slot, (name, (horizon, target)) in enumerate(HORIZONS.items()):
        every = np.arange(_FIRST, len(y))
        ratio = over_last_week(y, ours[every - horizon, slot], every)
        some = origins + horizon
        river = min(over_last_week(y, each[:, horizon - 1], some) for each in smoothed)
        mstl = "not measured"
        if decomposed is not None:
            best = min(over_last_week(y, each[:, horizon - 1], some) for each in decomposed)
            mstl = f"{best:.2f}"
        yield finding(
            f"`Forecaster`: New York's taxi passengers {name} ahead, over repeating last week",
            f"{ratio:.2f}. From every {_PEER_STEP}th sample: "
            f"{over_last_week(y, ours[origins, slot], some):.2f}; "
            f"river's best Holt-Winters {river:.2f}; statsforecast's best MSTL {mstl}",
            str(target),
            ratio <= target,
        )


CASES: Cases = {"forecast-seasons": seasons}
