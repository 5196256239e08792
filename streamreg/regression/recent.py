"""The size of a fit's latest errors, which a prediction's error bar follows when they have grown.

A window takes its whole length to learn that the noise is louder, or the amplitudes have moved.
"""

from typing import Any

from streamreg._simd.jit import bare

_MEMORY = 24  # rows
_SHORT_MEMORY = 4
_CLEARLY = 1.6  # steady Gaussian errors pass this multiple of their variance one time in a hundred


@bare
def note_error(fit: Any, square: float) -> None:
    """Take in a kept row's squared error, for a weight of 1."""
    fit.latest_error += (square - fit.latest_error) * (1 / _SHORT_MEMORY)
    fit.recent_error += (square - fit.recent_error) * (1 / _MEMORY)
    # Large errors that have stopped would take long to fade.
    fit.recent_error = min(fit.recent_error, 6 * fit.latest_error)


@bare
def note_change(fit: Any, square: float) -> None:
    fit.latest_error = square
    fit.recent_error = square


@bare
def at_least_recent(fit: Any, variance: float, weight: float, unevenness: float) -> float:
    """A prediction's variance by the window, or that of the recent errors if it is clearly more.

    Unequal noise, with an `unevenness` above 1, makes the recent errors stray further by chance.
    """
    recent = fit.recent_error / weight
    return float(recent) if recent > _CLEARLY * unevenness * variance else variance
