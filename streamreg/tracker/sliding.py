"""Sums over a sliding window at O(tones) a sample: `A^H y`, `‖y‖²` and the lag-1 product.

This is the sliding DFT (Jacobsen and Lyons, 2003), and a mean is its tone at frequency 0. Sliding
subtracts, so the sums are taken afresh at intervals, and as soon as most of their energy has left.
The peak energy that they have held since then bounds their error.

The residual's energy is a difference of these sums, and would cancel where there is little noise or
a large offset. There, a *reference* is taken out of the samples: the fit of the last fresh window.
"""

from typing import NamedTuple

import numpy as np

from streamreg._simd import LANES, WIDTH, get, load, running_peak, running_total, store, where
from streamreg._simd.jit import abs2, bare, plain
from streamreg._simd.stages import stage
from streamreg.core.state import restore
from streamreg.core.types import Array, Floats, Ints, State
from streamreg.tracker.basis import Basis
from streamreg.tracker.history import History
from streamreg.tracker.model import Model
from streamreg.tracker.residuals import correlate, moments, project, subtract_fit

# The output's rows after the planes of each tone's sum. The first three are complex.
FIRST = 0
LAST = 2
LAG = 4
ENERGY = 6
PEAK = 7
EXTRA = 8

_NEVER = -(2**62)
_END, _AGE, _REFERRED = range(3)
_AT_START, _AT_END, _BEFORE_START = range(3)
_SHORTEST_INTERVAL = 1024
_QUIET = 1e-4  # a fit that leaves less of the energy than this becomes the reference
_DRAINED = 1e-2  # of their peak energy: sums that hold less are taken afresh


class Sums(NamedTuple):
    """The sums of each lane's window. Rows go on for a pack more than there are lanes."""

    planes: Floats
    """Two rows for each tone, and then the `EXTRA` ones."""
    references: Floats
    """Two rows for each tone: its amplitude in the reference."""


class _Work(NamedTuple):
    window: int
    turns: Array
    """Each tone's phasors, as (tones, interval + window + WIDTH)."""
    phases: Array
    """As (3, tones): what a sample is multiplied by at those places of a window."""
    left: Array
    to_tones: Array
    """From b to each tone's least-squares amplitude."""
    growth: Floats
    places: Ints
    """For each channel: where its sums end, how far they have slid, and whether it is referred."""
    totals: Array
    """For each channel: the tones' sums, the lag product, and the energy plus j times its peak."""
    references: Array
    """As (channels, tones)."""
    pack: Floats
    """Room for a pack of both parts of `Sums`."""
    edges: Array
    """Room for the samples that leave and that enter, less the reference."""
    room: Array
    """For b and a window."""


class Reach(NamedTuple):
    """Windows, in samples that are held from index `offset` and promised from `oldest`."""

    samples: Array
    offset: int
    oldest: int
    channels: Ints
    ends: Ints


class SlidingSums:
    """For a model whose only unpenalised column, if it has one, is the mean of real data."""

    def __init__(self, model: Model, basis: Basis, channels: int) -> None:
        window = model.window
        means = model.free
        self.tones = len(model.tones) + means
        turns = model.tones.at(np.arange(max(window, _SHORTEST_INTERVAL) + window + WIDTH))
        turns = np.vstack([turns, np.ones((means, turns.shape[1]))])
        start = np.append(basis.centre, np.ones(means)).conj()
        # Sums and amplitudes of real data are pairs of real numbers. The mean's sine is 0.
        order = np.roll(np.arange(model.width), -means)
        solver = np.pad(np.array(basis.solver.real[order], np.float64), [(0, means), (0, 0)])
        self.from_sums = solver.T.copy()
        """To b."""
        maker = np.array(basis.maker.real[:, order], np.float64)
        self.from_references = np.pad(maker, [(0, 0), (0, means)]).copy()
        """To b."""
        self._places = np.full((channels, 3), _NEVER)
        self._totals = np.zeros((channels, self.tones + 2), complex)
        self._references = np.zeros((channels, self.tones), complex)
        self.work = _Work(
            window=window,
            turns=turns,
            phases=start * np.array([turns[:, 0], turns[:, window - 1].conj(), turns[:, 1]]),
            left=basis.left,
            to_tones=solver[::2] + 1j * solver[1::2] if model.real else solver.astype(complex),
            growth=basis.growth,
            places=self._places,
            totals=self._totals,
            references=self._references,
            pack=np.empty((4 * self.tones + EXTRA, WIDTH)),
            edges=np.empty((2, 3 * WIDTH), model.dtype),
            room=np.empty(sum(basis.left.shape), model.dtype),
        )
        self._work = plain(self.work)

    def over(self, history: History, channels: Ints, ends: Ints, out: Sums) -> bool:
        """Fill in the lanes of the windows that end at `ends`. Returns whether any is referred."""
        windows = history.whitened, history.offset, history.oldest, channels, ends
        return bool(slide(self._work, windows, out))

    def restart(self, channels: Ints | int) -> None:
        self._places[channels, _END] = _NEVER

    def get_state(self) -> State:
        return {"places": self._places, "totals": self._totals, "references": self._references}

    def set_state(self, state: State) -> None:
        for name, array in self.get_state().items():
            restore(array, state[name], name)


@bare
def _afresh(work: _Work, channel: int, window: Array) -> bool:
    """Take a channel's sums from this window. Returns whether it has a reference."""
    tones = len(work.turns)
    real = window.itemsize == 8
    totals = work.totals[channel]
    reference = work.references[channel]
    b = work.room[: len(work.left)]
    spare = work.room[len(work.left) :]
    level = project(window, work.left, real, b, spare)
    rest = moments(spare, len(window))[0]
    whole = rest + len(window) * abs2(level)
    for value in b:
        whole += abs2(value)
    quiet = rest < _QUIET * whole
    for k in range(tones):
        reference[k] = level if real and k == tones - 1 else 0
        for j in range(len(b) if quiet else 0):
            # Amplitudes far larger than the samples would bring rounding errors to match.
            if abs2(b[j]) * work.growth[j] < 1e4 * whole:
                reference[k] += work.to_tones[k, j] * b[j] * work.phases[_AT_START, k].conjugate()
    subtract_fit(window, 0.0, reference[: tones if quiet else 0], work.turns, 0, spare)
    correlate(spare[: len(window)], work.turns, totals)
    for k in range(tones):
        totals[k] *= work.phases[_AT_START, k]
    energy, lagged = moments(spare, len(window))
    totals[tones] = lagged
    totals[tones + 1] = complex(energy, energy)
    return bool(quiet)


@bare
def _store_planes(out: Floats, row: int, column: int, value: Array) -> None:
    store(out, row, column, value.real)
    store(out, row + 1, column, value.imag)


@bare
def _advance(
    work: _Work, channel: int, edges: tuple[Array, Array], steps: int, out: Floats, column: int
) -> None:
    """Slide up to a pack of steps.

    Of the `edges`, the samples that leave end one late, and those that enter start one early.
    """
    # Lanes that do not move add nothing, so the last lane has the totals.
    tones = len(work.turns)
    totals = work.totals[channel]
    age = work.places[channel, _AGE]
    last = WIDTH - 1
    moves = (get(LANES) + age > 0) & (get(LANES) < steps)
    old = load(edges[0], 0)
    first = load(edges[0], 1)
    before = load(edges[1], 0)
    new = load(edges[1], 1)
    lagged = where(moves, new * before.conjugate() - first * old.conjugate(), 0.0)
    lagged = totals[tones] + running_total(lagged)
    _store_planes(out, 2 * tones + FIRST, column, first)
    _store_planes(out, 2 * tones + LAST, column, new)
    _store_planes(out, 2 * tones + LAG, column, lagged)
    old = where(moves, old, 0.0)
    new = where(moves, new, 0.0)
    energy = totals[tones + 1].real + running_total(abs2(new) - abs2(old))
    peak = max(running_peak(energy), totals[tones + 1].imag)
    store(out, 2 * tones + ENERGY, column, energy)
    store(out, 2 * tones + PEAK, column, peak)
    totals[tones] = lagged[last]
    totals[tones + 1] = complex(energy[last], peak[last])
    for k in range(tones):
        # The totals are kept in the phase of the fresh window, and turned to each one's own.
        turn = load(work.turns, k, age)
        change = new * work.phases[_AT_END, k] - old * work.phases[_BEFORE_START, k]
        running = totals[k] + running_total(change * turn.conjugate())
        totals[k] = running[last]
        _store_planes(out, 2 * k, column, running * turn)


@bare
def _edges(work: _Work, channel: int, samples: Array, steps: int) -> tuple[Array, Array]:
    """For `_advance`, from samples that start just before the next window."""
    leaving = samples
    entering = samples[work.window - 1 :]
    if not work.places[channel, _REFERRED]:
        return leaving, entering
    age = work.places[channel, _AGE]
    reference = work.references[channel]
    for side in range(2):
        start = age - 1 + side * (work.window - 1)
        # Before the fresh window there is no reference, and no sample is needed.
        skip = int(start < 0)
        edge = (entering if side else leaving)[skip : steps + 1]
        subtract_fit(edge, 0.0, reference, work.turns, start + skip, work.edges[side, skip:])
    for k in range(len(reference)):
        amplitude = reference[k] * work.phases[_AT_START, k] * load(work.turns, k, age)
        _store_planes(work.pack, 2 * (len(reference) + k) + EXTRA, 0, amplitude)
    return work.edges[0], work.edges[1]


@bare
def _worn(work: _Work, channel: int) -> bool:
    """Whether the sums must be taken afresh."""
    energies = work.totals[channel, len(work.turns) + 1]
    slid = work.places[channel, _AGE] >= work.turns.shape[1] - work.window - WIDTH
    return bool(slid or not energies.real >= _DRAINED * energies.imag)


@bare
def _run(work: _Work, windows: Reach, slot: int, row: int, out: Sums) -> int:
    """Slide a channel from `row` on, until it is done or worn. Returns the next row."""
    ends = windows.ends
    channel = windows.channels[slot]
    place = work.places[channel]
    interval = work.turns.shape[1] - work.window - WIDTH
    dense = ends[-1] - ends[0] < len(ends)
    height = len(out.planes)
    referred = len(out.references) if place[_REFERRED] else 0
    while row < len(ends) and not _worn(work, channel):
        end = place[_END] + 1
        steps = min(WIDTH, ends[-1] + 1 - end, interval - place[_AGE])
        samples = windows.samples[channel, end - work.window - windows.offset :]
        edges = _edges(work, channel, samples, steps)
        column = slot * len(ends) + row
        direct = dense and end == ends[row]
        target = out.planes if direct else work.pack
        _advance(work, channel, edges, steps, target, column if direct else 0)
        if direct:
            for k in range(referred):
                store(out.references, k, (column, steps), get(work.pack, height + k))
            row += steps
        while not direct and row < len(ends) and ends[row] < end + steps:
            column = slot * len(ends) + row
            for k in range(height):
                out.planes[k, column] = work.pack[k, ends[row] - end]
            for k in range(referred):
                out.references[k, column] = work.pack[height + k, ends[row] - end]
            row += 1
        place[_END] += steps
        place[_AGE] += steps
    return row


@stage
def slide(work: _Work, windows: Reach, out: Sums) -> bool:
    ends = windows.ends
    any_referred = False
    for slot, channel in enumerate(windows.channels):
        place = work.places[channel]
        # Between calls the sums may have fallen behind the samples that are kept.
        behind = ends[0] - place[_END] - 1
        stale = (
            not 0 <= behind <= work.window // 2 or place[_END] + 1 - work.window < windows.oldest
        )
        row = 0
        while row < len(ends):
            if stale or _worn(work, channel):
                stale = False
                stop = ends[row] + 1 - windows.offset
                window = windows.samples[channel, stop - work.window : stop]
                place[_REFERRED] = _afresh(work, channel, window)
                place[_END] = ends[row] - 1
                place[_AGE] = 0
            if place[_REFERRED] and not any_referred:
                any_referred = True
                for amplitudes in out.references:
                    amplitudes[: len(windows.channels) * len(ends) + WIDTH].fill(0.0)
            row = _run(work, windows, slot, row, out)
    return any_referred
