"""How much of "never 5% worse than the best naive forecast" is luck, which no forecaster controls.

The series are Gaussian first-order autoregressions: white noise, red noise and random walks. For
them the forecasts of least expected squared error are known, both for one who is told the process
and for one who is told all but its pole and its mean. Neither owes anything to streamreg.
"""

from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter
from scipy.special import softmax

from battery.series import over_naive
from streamreg.core.types import Floats

HORIZON = 10
# A third each of white noise, of the battery's red noise, and of walks.
POLES = np.array([0, *(1 - np.geomspace(0.005, 0.7, 16)), 1 - 1e-9])
_CHANCES = np.array([16, *[1] * 16, 16]) / 48


def draws(seed: int, independent: int, count: int) -> Iterator[tuple[Floats, float]]:
    """Series whose scored stretch is so many horizons long, each with its pole."""
    rng = np.random.default_rng([seed, independent])
    for _ in range(count):
        pole = rng.choice(POLES, p=_CHANCES)
        noise = rng.standard_normal((independent + 1) * HORIZON * 4 // 3)
        noise[0] /= np.sqrt(1 - pole**2)  # stationary from the start
        yield lfilter([1], [1, -pole], noise), pole


def told(y: Floats, pole: float) -> Floats:
    return pole**HORIZON * y


def learning(y: Floats) -> Floats:
    """The posterior mean, with the true chances of the poles and a flat prior on the mean."""
    poles = POLES[:, None]
    values = y - y[0]
    # Whitened, each sample is `gains * mean` plus noise of unit variance.
    whitened = values - poles * np.append(0, values[:-1])
    gains = np.where(np.arange(len(y)), 1 - poles, np.sqrt(1 - poles**2))
    precisions = np.cumsum(gains**2, axis=1)
    means = np.cumsum(gains * whitened, axis=1) / precisions
    residuals = np.cumsum(whitened**2, axis=1) - precisions * means**2
    evidence = np.log(_CHANCES[:, None] * gains[:, :1] / np.sqrt(precisions)) - residuals / 2
    forecasts = means + poles**HORIZON * (values - means)
    return np.asarray(y[0] + np.sum(softmax(evidence, axis=0) * forecasts, axis=0))


def ratios(seed: int, independent: int, count: int) -> Floats:
    """(count, 2): the errors of `told` and of `learning`, over that of the best naive forecast."""
    return np.array(
        [
            [over_naive(y, made, HORIZON) for made in (told(y, pole), learning(y))]
            for y, pole in draws(seed, independent, count)
        ]
    )
