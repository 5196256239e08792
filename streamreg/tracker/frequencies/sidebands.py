"""Telling a faint tone beside a clear one from the clear one's wobble.

Far above the noise, no real tone is steady. A few faint tones close by describe its wobble well,
but so does a smooth envelope, which a true neighbour of theirs would defeat.
"""

import numpy as np

from streamreg.tracker.frequencies.refine import ToneFit, Window
from streamreg.tracker.frequencies.search import description, threshold

_REACH = 3.5  # resolution cells
_SLIGHT = 3e-3  # of a tone's energy: the most that is put down to a wobble


def without_sidebands(window: Window, fit: ToneFit) -> ToneFit:
    """The fit less the tones that only describe a slight wobble of another."""
    merged = fit
    for frequency in fit.frequencies[np.argsort(-fit.worth)]:
        cells = np.abs(merged.frequencies - frequency) * window.span
        head = int(cells.argmin())
        cluster = np.flatnonzero(cells < _REACH)
        # The farthest may be a tone in its own right.
        for count in range(len(cluster) - 1, 0, -1):
            sidebands = np.argsort(cells)[1 : count + 1]
            if trial := _merged(window, merged, head, sidebands.tolist()):
                merged = trial
                break
    return merged


def _merged(window: Window, fit: ToneFit, head: int, sidebands: list[int]) -> ToneFit | None:
    trial = window.refine(np.delete(fit.tones, sidebands, axis=0))
    head -= sum(each < head for each in sidebands)
    if trial.rss - fit.rss > _SLIGHT * trial.worth[head]:
        return None
    rss = window.rss_with_envelope(trial.tones, head, 2 * len(sidebands) + 1)
    loss = description(window, fit._replace(rss=rss)) - description(window, fit)
    return trial if loss < threshold(window) else None
