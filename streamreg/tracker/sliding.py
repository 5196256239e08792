"""Sums over a sliding window at O(tones) a sample: `A^H y`, `‖y‖²` and the lag-1 product.

Sliding subtracts, so the sums are taken afresh from the window every lap, and as soon as most of
their energy has left. The peak energy that they have held since then bounds their error.
"""

import numpy as np

from streamreg._jit import abs2, helper, kernel, summing_kernel
from streamreg._lanes import STRIP, empty_lanes
from streamreg._types import Array, Floats, Ints, State
from streamreg.factor.spectrum import planes
from streamreg.tracker.history import History

# The rows after the planes of A^H y. The first three are complex, and take two rows each.
FIRST, LAST, LAG, ENERGY, PEAK = -8, -6, -4, -2, -1

_NEVER = -(2**62)


def lap(window: int) -> int:
    return max(window, 4 * STRIP)


class SlidingSums:
    def __init__(self, phasors: Array, phases: Array, window: int, channels: int) -> None:
        """A window's A is `phasors[:window] * phases`. `phasors` goes on for one more lap."""
        self._window = window
        self._waves, self._turns = (
            planes(phasors.T),
            planes((phasors[: lap(window) + 1] * phases.conj()).T),
        )
        # For each channel: the end of the window that the sums hold, and its age in this lap.
        self._place = np.full((channels, 2), _NEVER)
        self._sums = np.zeros((channels, 2 * len(phases) - FIRST))

    def over(self, history: History, channels: Ints, first: int, last: int) -> Floats:
        """The sums for every window that ends from `first` to `last`, as (rows, channels, ends)."""
        out = empty_lanes(self._sums.shape[1], len(channels) * (last - first + 1))
        signal = history.samples, first + 1 - history.offset, channels
        _slide(*signal, first, self._window, self._waves, self._turns, self._place, self._sums, out)
        return out.reshape(len(out), len(channels), -1)

    def get_state(self) -> State:
        return {"place": self._place, "sums": self._sums}

    def set_state(self, state: State) -> None:
        self._place[:], self._sums[:] = state["place"], state["sums"]


@summing_kernel
def _afresh(window: Array, waves: Floats, sums: Floats) -> None:
    tones = waves.shape[1]
    for k in range(tones):
        cos, sin, re, im = waves[0, k], waves[1, k], 0.0, 0.0
        for t in range(len(window)):
            re += window[t].real * cos[t] + window[t].imag * sin[t]
            im += window[t].imag * cos[t] - window[t].real * sin[t]
        sums[k], sums[tones + k] = re, im
    energy, lagged = abs2(window[0]), 0j
    for t in range(len(window) - 1):
        energy += abs2(window[t + 1])
        lagged += window[t + 1] * window[t].conjugate()
    sums[LAG], sums[LAG + 1], sums[ENERGY], sums[PEAK] = lagged.real, lagged.imag, energy, energy


@helper
def _changes(
    leaving: Array,
    entering: Array,
    window: int,
    age: int,
    waves: Floats,
    edges: Floats,
    out: Floats,
) -> None:
    """What each step adds to the sums. `leaving` has one more sample after, `entering` before."""
    tones, steps = waves.shape[1], len(entering) - 1
    lag_re, lag_im, energy = out[LAG], out[LAG + 1], out[ENERGY]
    old_re, old_im, new_re, new_im = edges[0], edges[1], edges[2], edges[3]
    for t in range(steps + 1):
        old_re[t], old_im[t] = leaving[t].real, leaving[t].imag
    for t in range(steps + 1):
        new_re[t], new_im[t] = entering[t].real, entering[t].imag
    for t in range(steps):
        old, new = complex(old_re[t], old_im[t]), complex(new_re[t + 1], new_im[t + 1])
        gained = new * complex(new_re[t], -new_im[t])
        change = gained - complex(old_re[t + 1], old_im[t + 1]) * old.conjugate()
        lag_re[t], lag_im[t], energy[t] = change.real, change.imag, abs2(new) - abs2(old)
    for k in range(tones):
        re, im, cos, sin = out[k], out[tones + k], waves[0, k, age:], waves[1, k, age:]
        across = complex(waves[0, k, window], -waves[1, k, window])
        for t in range(steps):
            change = complex(new_re[t + 1], new_im[t + 1]) * across - complex(old_re[t], old_im[t])
            change *= complex(cos[t], -sin[t])
            re[t], im[t] = change.real, change.imag


@helper
def _accumulate(work: Floats, steps: int, sums: Floats) -> None:
    """Running totals of the changes, in place: the only part that cannot be vectorised."""
    tones = (len(sums) + FIRST) // 2
    for k in range(tones + 1):
        upper, lower = (k, tones + k) if k < tones else (len(sums) + LAG, len(sums) + LAG + 1)
        re, im, total_re, total_im = work[upper], work[lower], sums[upper], sums[lower]
        for t in range(steps):
            total_re, total_im = total_re + re[t], total_im + im[t]
            re[t], im[t] = total_re, total_im
        sums[upper], sums[lower] = total_re, total_im
    energy, peak, total, most = work[ENERGY], work[PEAK], sums[ENERGY], sums[PEAK]
    for t in range(steps):
        total += energy[t]
        most = total if total > most else most
        energy[t], peak[t] = total, most
    sums[ENERGY], sums[PEAK] = total, most


@helper
def _emit(
    work: Floats, firsts: Array, lasts: Array, turns: Floats, age: int, out: Floats, at: int
) -> None:
    """Turn the totals from the lap's phase to each window's own, and add the other rows."""
    tones, steps = turns.shape[1], len(firsts)
    for k in range(tones):
        cos, sin, re, im = turns[0, k, age:], turns[1, k, age:], work[k], work[tones + k]
        out_re, out_im = out[k, at:], out[tones + k, at:]
        for t in range(steps):
            out_re[t], out_im[t] = re[t] * cos[t] - im[t] * sin[t], re[t] * sin[t] + im[t] * cos[t]
    for row, samples in ((FIRST, firsts), (LAST, lasts)):
        out_re, out_im = out[row, at:], out[row + 1, at:]
        for t in range(steps):
            out_re[t], out_im[t] = samples[t].real, samples[t].imag
    for row in range(LAG, 0):
        source, target = work[row], out[row, at:]
        for t in range(steps):
            target[t] = source[t]


@kernel
def _slide(
    samples: Array, first_stop: int, channels: Ints, first: int, window: int,
    waves: Floats, turns: Floats, place: Ints, all_sums: Floats, out: Floats,
) -> None:  # fmt: skip
    count, laps = out.shape[1] // len(channels), waves.shape[2] - window
    width = min(count, STRIP // 2)
    work, edges = np.empty((len(out), width)), np.empty((4, width + 8))
    for slot, channel in enumerate(channels):
        signal, sums, done = samples[channel], all_sums[channel], 0
        age = place[channel, 1] if place[channel, 0] == first - 1 else laps
        while done < count:
            stop = first_stop + done
            if age == laps or not sums[ENERGY] >= 1e-2 * sums[PEAK]:
                _afresh(signal[stop - window : stop], waves, sums)
                for row in range(len(sums)):
                    work[row, 0] = sums[row]
                age, steps = -1, 1
            else:
                steps = min(count - done, laps - age, width)
                leaving = signal[stop - 1 - window : stop + steps - window]
                _changes(
                    leaving, signal[stop - 2 : stop - 1 + steps], window, age, waves, edges, work
                )
                _accumulate(work, steps, sums)
            firsts = signal[stop - window : stop - window + steps]
            _emit(
                work,
                firsts,
                signal[stop - 1 : stop - 1 + steps],
                turns,
                age + 1,
                out,
                slot * count + done,
            )
            age, done = age + steps, done + steps
        place[channel, 0], place[channel, 1] = first + count - 1, age
