"""Removing the random phase, and phase slope, that a receiver gives each packet.

An offset of the carrier turns all of a packet by one phase. An offset of timing adds a phase that
grows along the subcarriers. Each packet is turned to match a forecast of it from the aligned ones
before. Matching the last packet instead would take the channel's own motion for an offset.
"""

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.types import Array, State
from streamreg.forecast.plan import ForecastPlan, restore_all
from streamreg.forecast.subspace import Subspace, fit_subspace, restored_subspace
from streamreg.forecast.vector import LAGS, fit_vector
from streamreg.linalg.spectrum import squared

_MEMORY = 512  # packets
_SHORTEST_STRIDE = 32
_LONGEST_STRIDE = 128
_FINENESS = 8  # slopes tried within each that the band can tell apart
_ROUNDS = 10  # of focusing
_OVERSHOOT = 1.8  # times each round's step, which is short
_ANCHOR = 8  # packets
_NEXT = np.array([1])


def aligned(packets: ArrayLike, to: ArrayLike, slope: bool = False) -> Array:
    """Packets (time, ..., subcarriers), each turned by the phase that best matches it to another.

    With `slope`, also by the best phase slope along the last axis. A forecast made under `align`
    is known only up to these, so align it to a packet before comparing the two.

    Examples
    --------
    >>> aligned([[1j, -1]], to=[[1, 1j]]).round(9) + 0
    array([[1.+0.j, 0.+1.j]])
    """
    values = checks.numbers("packets", packets)
    references = checks.numbers("to", to)
    if values.ndim < 2 or values.shape != references.shape:
        raise ValueError(
            "packets and to must have the same shape, (time, ..., subcarriers), "
            f"not {values.shape} and {references.shape}"
        )
    turned = np.empty(values.shape, complex)
    for row, (packet, reference) in enumerate(zip(values, references, strict=True)):
        turned[row] = packet * _turn(packet, reference, slope)
    return turned


def _turn(packet: Array, reference: Array, slope: bool) -> Array:
    """The unit factor for each subcarrier that takes a packet nearest to the reference."""
    products = packet.conj() * reference
    products[~np.isfinite(products)] = 0
    products = products.reshape(-1, packet.shape[-1]).sum(axis=0)
    products /= max(np.abs(products).max(), 1e-300)
    turn = _best_slope(products) if slope else np.ones(len(products))
    return np.asarray(turn * np.exp(1j * np.angle(np.vdot(turn, products))))


def _best_slope(products: Array) -> Array:
    """The peak of a periodogram, refined by a Newton step (Rife and Boorstyn, 1974)."""
    size = _FINENESS * len(products)
    places = np.arange(len(products)) - (len(products) - 1) / 2
    angle = 2 * np.pi * squared(scipy.fft.fft(products, size)).argmax() / size
    for _ in range(2):
        level = products * np.exp(-1j * angle * places)
        level *= np.exp(-1j * np.angle(level.sum()))
        if (curvature := level.real @ places**2) > 0:
            angle += min(max(level.imag @ places / curvature, -np.pi / size), np.pi / size)
    return np.asarray(np.exp(1j * angle * places))


def _focusing(packets: Array, slope: bool) -> Array:
    """Factors that further align packets (time, antennas, subcarriers), in hindsight.

    A phase that wanders smears the channel's spectrum in Doppler and delay, so this sharpens it, as
    a radar's autofocus does (Kragh and Kharbouch, 2006). The latest packets stay as they are.
    """
    (count, _, subcarriers) = packets.shape
    packets = packets / max(np.abs(packets).max(), 1e-300)
    places = np.arange(subcarriers) - (subcarriers - 1) / 2
    angles = np.zeros((count, 1, subcarriers))
    size = (scipy.fft.next_fast_len(3 * count // 2), scipy.fft.next_fast_len(3 * subcarriers // 2))
    for _ in range(_ROUNDS):
        turned = packets * np.exp(1j * angles)
        spectrum = scipy.fft.fft2(turned.astype(np.complex64), size, axes=(0, 2))
        power = squared(spectrum).mean(axis=1, keepdims=True)
        spectrum *= np.log1p(power / (3 * np.median(power[::3]) + 1e-12))
        sharper = scipy.fft.ifft2(spectrum, axes=(0, 2))[:count, :, :subcarriers]
        angles += _OVERSHOOT * np.angle(np.vecdot(turned, sharper).sum(axis=1))[:, None, None]
        if slope and subcarriers < count:
            angles += _slope_steps(turned, places)[:, None, None] * places
    return np.asarray(np.exp(1j * (angles - angles[-_ANCHOR:].mean(axis=0))))


def _slope_steps(packets: Array, places: Array) -> Array:
    """Gauss-Newton steps to the slopes that are likeliest under the subcarriers' covariance."""
    rows = packets.reshape(-1, len(places))
    covariance = rows.conj().T @ rows
    covariance += (1e-9 * covariance.trace().real + 1e-300) * np.eye(len(places))
    derivatives = 1j * places * rows
    weighted = derivatives @ np.linalg.inv(covariance)
    gradients = np.vecdot(rows, weighted).real.reshape(len(packets), -1).sum(axis=1)
    curvatures = np.vecdot(derivatives, weighted).real.reshape(len(packets), -1).sum(axis=1)
    return np.asarray(-gradients / np.maximum(curvatures, 1e-300))


class Aligner:
    def __init__(self, plan: ForecastPlan, channels: int, subcarriers: int, *, slope: bool) -> None:
        self._slope = slope
        self._subcarriers = subcarriers
        self._ring = np.full((min(plan.window, _MEMORY), channels), np.nan, complex)
        self._last = np.full(channels, np.nan, complex)
        self._count = 0
        """Packets taken, but for those wholly missing."""
        self._subspace: Subspace | None = None
        self._taps = np.empty(0, complex)
        self._latest = np.empty(0, complex)
        """The components of the latest packets, as (rank, lags)."""

    def run(self, packets: Array) -> None:
        """Turn the next packets (time, channels), in place."""
        for packet in packets:
            present = ~np.isnan(packet)
            if not present.any():
                if (expected := self._expected()) is not None:
                    self._push(expected)
                continue
            grid = packet.reshape(-1, self._subcarriers)
            grid *= _turn(grid, self._reference().reshape(grid.shape), self._slope)
            self._last[present] = packet[present]
            self._ring[self._count % len(self._ring)] = packet
            self._count += 1
            if self._subspace:
                self._push(self._subspace.solve(self._subspace.whitened(packet[None]))[0])
            stride = _SHORTEST_STRIDE if self._count < 2 * _LONGEST_STRIDE else _LONGEST_STRIDE
            if self._count % stride == 0:
                self._refit()

    def _expected(self) -> Array | None:
        """The next packet's components."""
        if self._subspace is None:
            return None
        expected: Array = self._latest[: len(self._taps)].ravel() @ self._taps.reshape(
            -1, self._subspace.rank
        )
        return expected if np.abs(expected).max() < checks.LARGEST_SAMPLE else None

    def _reference(self) -> Array:
        expected = self._expected()
        if self._subspace is None or expected is None:
            return self._last
        return self._subspace.expanded(expected)

    def _push(self, components: Array) -> None:
        self._latest[:, :-1] = self._latest[:, 1:]
        self._latest[:, -1] = components

    def _refit(self) -> None:
        places = np.arange(max(self._count - len(self._ring), 0), self._count) % len(self._ring)
        grids = self._ring[places].reshape(len(places), -1, self._subcarriers)
        packets = (grids * _focusing(np.nan_to_num(grids), self._slope)).reshape(len(places), -1)
        self._ring[places] = packets
        self._subspace = fit_subspace(packets, real=False) if len(packets) >= LAGS else None
        if self._subspace:
            components = self._subspace.project(packets)[0]
            self._taps = fit_vector(components, _NEXT, real=False)
            self._latest = components[-LAGS:].T.copy()

    def get_state(self) -> State:
        return {
            "ring": self._ring,
            "last": self._last,
            "count": self._count,
            "subspace": self._subspace and self._subspace._asdict(),
            "taps": self._taps,
            "latest": self._latest,
        }

    def set_state(self, state: State) -> None:
        restore_all({"ring": self._ring, "last": self._last}, state)
        self._count = checks.whole("count", state["count"], least=0)
        if state["subspace"]:
            self._subspace = restored_subspace(state["subspace"], len(self._last))
        self._taps = state["taps"]
        self._latest = state["latest"]
