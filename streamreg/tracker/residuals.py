"""Fits and residuals of one window, from its samples: O(window × n), but nothing cancels."""

from streamreg._simd import LANES, WIDTH, Pack, get, load, packed, store, total, where
from streamreg._simd.jit import abs2, bare
from streamreg.core.types import Array
from streamreg.linalg.projection import NEGLIGIBLE


@bare
def correlate(samples: Array, columns: Array, out: Array) -> None:
    """`out = columns^* samples`, with a row of `columns` for each entry."""
    for k in range(len(columns)):
        dot = 0.0
        for t in range(0, len(samples), WIDTH):
            at = t, len(samples) - t
            dot += where(
                get(LANES) < at[1], load(columns, k, at).conjugate() * load(samples, at), 0.0
            )
        out[k] = total(dot)


@bare
def subtract_fit(
    samples: Array, level: complex, weights: Array, columns: Array, start: int, out: Array
) -> None:
    """`out = samples − level − weights @ columns[:, start:]`, or its real part; 0 where missing.

    `columns` and `out` go on for a pack more.
    """
    for t in range(0, len(samples), WIDTH):
        sample = load(samples, (t, len(samples) - t))
        fit = 0.0
        for k in range(len(weights)):
            fit += weights[k] * load(columns, k, start + t)
        present = (get(LANES) < len(samples) - t) & (sample.real == sample.real)
        store(out, t, where(present, sample - level - fit, 0.0))
    store(out, len(samples), 0.0)


@bare
def project(window: Array, left: Array, centred: bool, b: Array, spare: Array) -> complex:
    """`b = U^H (y − level)`, leaving the residual in `spare`. Returns the level.

    That is 0 unless U spans the constants, as `centred` says.
    """
    # Measured from one of its own samples, a constant window is exactly zero.
    level = window[0] * centred
    subtract_fit(window, level, b[:0], left, 0, spare)
    correlate(spare[: len(window)], left, b)
    subtract_fit(window, level, b, left, 0, spare)
    return level


@bare
def moments(residual: Array, count: int) -> tuple[float, complex]:
    """The energy and the lag-1 product of what `subtract_fit` left."""
    energy = packed(0.0)
    lagged = 0.0
    for t in range(0, count, WIDTH):
        earlier = load(residual, t)
        energy += abs2(earlier)
        lagged += load(residual, t + 1) * earlier.conjugate()
    return total(energy), complex(total(lagged))


@bare
def correlation_of(lagged: Pack, energy: Pack, whole: Pack) -> Pack:
    """0 for a residual that is only the rounding error of samples with energy `whole`."""
    return where(energy > 1e4 * NEGLIGIBLE * whole, lagged * (1 / energy), 0.0)
