"""A forecast from a rejected sample that may yet prove to be a step.

Until the next sample comes, a step and a spike look alike. Ignoring a step doubles the squared
error that it causes, and following a spike makes one as large. So in a stream with no spikes on
record, the forecast goes most of the way, as far as the stream could afford to be wrong. No model
sees the sample.
"""

import numpy as np

from streamreg.core.types import Array, Ints
from streamreg.forecast.plan import HOLD_ERROR, RUNNING_ERROR, STD, ForecastRows
from streamreg.forecast.screen import MAY_BE_STEP, STAYED

_MOST = 0.75  # of the jump: what is left then adds 3% to the RMS error of a step
_LEAST = 0.25  # a smaller share gains too little
_STAKE = 0.4  # of the squared error of all forecasts so far: 18% of their RMS error
_OLDEST = 4096  # forecasts that count towards that
# The most that holding may lose to the forecast. It loses √2 in white noise, where a first outlier
# is far more often a spike.
_HOLDING = {MAY_BE_STEP: 1.15, STAYED: 1.5}


def hedge(made: ForecastRows, samples: Array, verdicts: Ints, age: int, horizons: Ints) -> None:
    """Move the rows of doubtful samples (time, channels). `age` samples came before the first."""
    for row, channel in np.argwhere(verdicts >= MAY_BE_STEP).tolist():
        stake = (_STAKE * min(age + row, _OLDEST)) ** 0.5
        holding = _HOLDING[verdicts.item(row, channel)]
        for slot in np.flatnonzero(horizons > 0).tolist():
            errors = made.errors[row, channel, slot]
            jump = complex(samples[row, channel] - made.prediction[row, channel, slot])
            move = min(_MOST * abs(jump), stake * errors[RUNNING_ERROR])
            if move > _LEAST * abs(jump) and errors[HOLD_ERROR] <= holding * errors[RUNNING_ERROR]:
                made.prediction[row, channel, slot] += jump * (move / abs(jump))
                # The interval covers both outcomes.
                errors[STD] = np.hypot(errors[STD], max(move, abs(jump) - move) / 1.731)
