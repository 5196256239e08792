"""Sums over a sliding window at O(tones) a sample: `A^H y`, `‖y‖²` and the lag-1 product.

Sliding subtracts, so the sums are taken afresh from the window every lap, and as soon as much of
their energy has left. `peak` reports the most energy they have held since, which bounds their error.
"""

import numpy as np

from streamreg._jit import abs2, helper, kernel, summing_kernel
from streamreg._lanes import STRIP, empty_lanes
from streamreg._types import Array, Floats, Ints, State
from streamreg.tracker.history import History

FIRST, LAST, LAG, ENERGY, PEAK, EXTRAS = -8, -6, -4, -2, -1, 8
"""Rows after the sums' planes: the window's end samples and lag-1 product, as Re and Im; two more."""

_NEVER = -(2**62)


def lap(window: int) -> int:
    return max(window, STRIP)


class SlidingSums:
    def __init__(self, phasors: Array, window: int, channels: int) -> None:
        """`phasors` has shape (window + lap, tones) and starts at index 0."""
        self._window = window
        self._cos, self._sin = phasors.real.T.copy(), phasors.imag.T.copy()
        # For each channel: the end of the window that the sums hold, and its age in this lap.
        self._place = np.full((channels, 2), _NEVER)
        self._sums = np.zeros((channels, 2 * phasors.shape[1] + EXTRAS))

    def over(self, history: History, channels: Ints, first: int, last: int) -> Floats:
        """The sums for every window that ends from `first` to `last`, as (rows, channels, ends).

        Phases refer to each window's own start.
        """
        out = empty_lanes(self._sums.shape[1], len(channels) * (last - first + 1))
        out = out.reshape(len(out), len(channels), -1)
        _slide(
            *(history.samples, history.offset, channels, first, self._window),
            *(self._cos, self._sin, self._place, self._sums, out),
        )
        return out

    def get_state(self) -> State:
        return {"place": self._place, "sums": self._sums}

    def set_state(self, state: State) -> None:
        self._place[:], self._sums[:] = state["place"], state["sums"]


@summing_kernel
def _afresh(window: Array, cos: Floats, sin: Floats, sums: Floats) -> None:
    tones = len(cos)
    for k in range(tones):
        re = im = 0.0
        for t in range(len(window)):
            re += window[t].real * cos[k, t] + window[t].imag * sin[k, t]
            im += window[t].imag * cos[k, t] - window[t].real * sin[k, t]
        sums[k], sums[tones + k] = re, im
    energy, lagged = abs2(window[0]), 0j
    for t in range(len(window) - 1):
        energy += abs2(window[t + 1])
        lagged += window[t + 1] * window[t].conjugate()
    sums[LAG], sums[LAG + 1], sums[ENERGY], sums[PEAK] = lagged.real, lagged.imag, energy, energy


@helper
def _accumulate(re: Floats, im: Floats, sums: Floats, at_re: int, at_im: int) -> None:
    total_re, total_im = sums[at_re], sums[at_im]
    for t in range(len(re)):
        total_re += re[t]
        total_im += im[t]
        re[t], im[t] = total_re, total_im
    sums[at_re], sums[at_im] = total_re, total_im


@helper
def _advance(
    leaving: Array, entering: Array, window: int, age: int, cos: Floats, sin: Floats,
    sums: Floats, out: Floats, at: int,
) -> None:  # fmt: skip
    """Slide once for each sample. `leaving` has one more at its end, `entering` at its start."""
    tones, steps = len(cos), len(entering) - 1
    strip = slice(at, at + steps)
    lag_re, lag_im, energy, peak = (
        out[LAG, strip],
        out[LAG + 1, strip],
        out[ENERGY, strip],
        out[PEAK, strip],
    )
    for t in range(steps):
        change = entering[t + 1] * entering[t].conjugate() - leaving[t + 1] * leaving[t].conjugate()
        lag_re[t], lag_im[t] = change.real, change.imag
        energy[t] = abs2(entering[t + 1]) - abs2(leaving[t])
    _accumulate(lag_re, lag_im, sums, LAG, LAG + 1)
    total, most = sums[ENERGY], sums[PEAK]
    for t in range(steps):
        total += energy[t]
        most = total if total > most else most
        energy[t], peak[t] = total, most
    sums[ENERGY], sums[PEAK] = total, most

    # The rows for the end samples serve first as planes of the samples that come and go.
    old_re, old_im, new_re, new_im = (
        out[FIRST, strip],
        out[FIRST + 1, strip],
        out[LAST, strip],
        out[LAST + 1, strip],
    )
    for t in range(steps):
        old_re[t], old_im[t] = leaving[t].real, leaving[t].imag
        new_re[t], new_im[t] = entering[t + 1].real, entering[t + 1].imag
    for k in range(tones):
        re, im = out[k, strip], out[tones + k, strip]
        c0, s0, c1, s1 = cos[k, age:], sin[k, age:], cos[k, age + window :], sin[k, age + window :]
        for t in range(steps):
            re[t] = new_re[t] * c1[t] + new_im[t] * s1[t] - old_re[t] * c0[t] - old_im[t] * s0[t]
            im[t] = new_im[t] * c1[t] - new_re[t] * s1[t] - old_im[t] * c0[t] + old_re[t] * s0[t]
        _accumulate(re, im, sums, k, tones + k)
        for t in range(steps):
            re[t], im[t] = (
                re[t] * c0[t + 1] - im[t] * s0[t + 1],
                re[t] * s0[t + 1] + im[t] * c0[t + 1],
            )
    for t in range(steps):
        old_re[t], old_im[t] = leaving[t + 1].real, leaving[t + 1].imag


@kernel
def _slide(
    samples: Array, offset: int, channels: Ints, first: int, window: int,
    cos: Floats, sin: Floats, place: Ints, all_sums: Floats, out: Floats,
) -> None:  # fmt: skip
    rows, _, count = out.shape
    flat, laps = out.reshape(rows, len(channels) * count), cos.shape[1] - window
    for slot in range(len(channels)):
        channel = channels[slot]
        signal, sums = samples[channel], all_sums[channel]
        age = place[channel, 1] if place[channel, 0] == first - 1 else laps
        done = 0
        while done < count:
            stop, at = first + done + 1 - offset, slot * count + done
            if age == laps or not sums[ENERGY] >= 1e-2 * sums[PEAK]:
                _afresh(signal[stop - window : stop], cos, sin, sums)
                sums[FIRST], sums[FIRST + 1] = (
                    signal[stop - window].real,
                    signal[stop - window].imag,
                )
                sums[LAST], sums[LAST + 1] = signal[stop - 1].real, signal[stop - 1].imag
                for row in range(rows):
                    flat[row, at] = sums[row]
                age, done = 0, done + 1
            else:
                steps = min(count - done, laps - age, STRIP)
                leaving = signal[stop - 1 - window : stop + steps - window]
                entering = signal[stop - 2 : stop - 1 + steps]
                _advance(leaving, entering, window, age, cos, sin, sums, flat, at)
                age, done = age + steps, done + steps
        place[channel, 0], place[channel, 1] = first + count - 1, age
