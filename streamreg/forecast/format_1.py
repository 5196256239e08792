"""The forecaster's state as release 0.1.0 saved it.

Its first array is each channel's latest window, in a ring by index. Every model follows from that
window, so a new forecaster is given it again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamreg.core import checks
from streamreg.core.state import unpack
from streamreg.core.types import State
from streamreg.forecast.screen import MISSING


def migrated(state: State, make: Callable[..., Any]) -> State:
    """As it is saved now. `make` is the forecaster's class."""
    stream = state["stream"]
    if not stream:
        return {"settings": state["settings"], "form": None}
    forecaster = make(**state["settings"])
    window = forecaster.longest_window
    began = checks.whole("began", stream["began"], least=0)
    stop = checks.whole("stop", stream["stop"], least=began + 1)
    shape = [checks.whole("shape", size) for size in stream["shape"]]
    ring = checks.numbers("history", stream["arrays"][0])
    if ring.shape != (int(np.prod(shape)), window):
        raise ValueError("its samples do not fit the settings")

    index = np.arange(max(began, stop - window), stop)
    samples = ring[:, index % window].T.reshape(len(index), *shape)
    times = None
    if stream["latest_time"] is not None:
        times = stream["latest_time"] - (stop - 1 - index) / forecaster.sample_rate
    forecaster.update(samples.real if stream["real"] else samples, int(index[0]), times)
    now = unpack("Forecaster", forecaster.get_state())
    now["engine"]["screen"]["tally"][MISSING] = checks.whole("missing", stream["missing"], least=0)
    return now
