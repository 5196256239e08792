"""What many channels share: the principal components of their latest samples."""

from collections.abc import Iterator

import numpy as np

from streamreg.views.clock import TimeScale
from streamreg.views.track import TimedRows
from streamreg.views.view import COLOURS, RED, Axis, Series, View

FEWEST_CHANNELS = 3
SAMPLES = 256
_FEWEST_SAMPLES = 16
_MOST_COMPONENTS = 32
_MOST_LINES = 3
_ROUNDING = 1e-12


def component_views(samples: TimedRows, clock: TimeScale, rank: int = 0) -> Iterator[View]:
    """`samples` has a `value` for each channel. `rank` is how many components are forecast."""
    values = samples["value"]
    present = np.isfinite(values)
    if len(values) < _FEWEST_SAMPLES or not present.any():
        return
    # Each channel gets the same power, so that its unit makes no difference.
    counts = present.sum(axis=0).clip(1)
    centred = np.where(present, values - np.where(present, values, 0).sum(axis=0) / counts, 0)
    norms = np.linalg.norm(centred, axis=0)
    if not (live := np.isfinite(norms) & (norms > 0)).any():
        return
    scaled = centred[:, live] / norms[live]
    powers, courses = np.linalg.eigh(scaled @ scaled.conj().T)
    shares = powers[::-1][:_MOST_COMPONENTS] / powers.sum()
    shares = shares[shares > _ROUNDING]
    numbers = np.arange(1, len(shares) + 1)
    series = [Series("", numbers, 100 * shares, style="points")]
    if rank:
        series.append(Series("forecast jointly", numbers, 100 * shares, RED, "points")[:rank])
    x = Axis("Component, strongest first")
    y = Axis("Share of the power (%)", log=True)
    yield View("shares", f"What the {values.shape[1]} channels share", x, y, series)
    lines = []
    for k, share in enumerate(shares[:_MOST_LINES]):
        course = courses[:, -1 - k] * np.sqrt(share * len(values))
        # A component has no sign or phase of its own: take that of the channel most like it.
        loadings = course.conj() @ scaled
        course = course * np.sign(loadings[np.abs(loadings).argmax()])
        course = np.where(present.any(axis=1), course.real, np.nan)
        line = Series(f"{k + 1}: {share:.0%} of the power", samples["time"], course, COLOURS[k])
        lines.append(samples.broken(line))
    y = Axis(f"{'Real part' if values.dtype.kind == 'c' else 'Value'} (a channel's RMS is 1)")
    yield View("components", "Strongest shared components", Axis(clock=clock), y, lines)
