"""Steering vectors. Arguments broadcast against each other, and sensors make the last axis.

>>> space_time(8, 16, angle=[[-10], [0], [10]], doppler=[0.1, 0.2]).shape
(3, 2, 128)
"""

import numpy as np
from numpy.typing import ArrayLike

from streamreg.core import checks
from streamreg.core.types import Array, Floats

__all__ = ["line", "phase_ramp", "plane_wave", "space_time"]


def _real(name: str, values: ArrayLike) -> Floats:
    array = checks.finite(name, values)
    if array.dtype.kind == "c":
        raise ValueError(f"{name} must be real")
    return array


def phase_ramp(count: int, frequency: ArrayLike) -> Array:
    """`exp(2πj frequency n)` for n below `count`: cycles a sensor, or cycles a pulse."""
    steps = np.arange(checks.whole("count", count))
    return np.exp(2j * np.pi * _real("frequency", frequency)[..., None] * steps)


def line(sensors: int, angle: ArrayLike, spacing: float = 0.5) -> Array:
    """A uniform line, `spacing` wavelengths apart.

    `angle` is in degrees from broadside, and is positive towards the last sensor.
    """
    sine = np.sin(np.radians(_real("angle", angle)))
    return phase_ramp(checks.whole("sensors", sensors), checks.positive("spacing", spacing) * sine)


def space_time(
    antennas: int, pulses: int, angle: ArrayLike, doppler: ArrayLike, spacing: float = 0.5
) -> Array:
    """`antenna ⊗ pulse` for a uniform line; `doppler` is in cycles a pulse."""
    space = line(checks.whole("antennas", antennas), angle, spacing)
    time = phase_ramp(checks.whole("pulses", pulses), _real("doppler", doppler))
    both = space[..., :, None] * time[..., None, :]
    return both.reshape(*both.shape[:-2], antennas * pulses)


def sensor_positions(positions: ArrayLike) -> Floats:
    """As (sensors, 3): east, north and up. What is not given is 0."""
    given = _real("positions", positions)
    given = given[:, None] if given.ndim == 1 else given
    if given.ndim != 2 or not len(given) or not 1 <= given.shape[1] <= 3:
        raise ValueError(
            f"positions must have a row of 1 to 3 coordinates for each sensor, not {given.shape}"
        )
    return np.pad(given, [(0, 0), (0, 3 - given.shape[1])])


def leads(
    positions: ArrayLike, speed: ArrayLike, bearing: ArrayLike, elevation: ArrayLike = 0.0
) -> Floats:
    """How much sooner a plane wave reaches each sensor than the origin."""
    speeds = _real("speed", speed)
    if not (speeds > 0).all():
        raise ValueError("speed must be above 0")
    turn = np.radians(_real("bearing", bearing))
    rise = np.radians(_real("elevation", elevation))
    parts = np.sin(turn) * np.cos(rise), np.cos(turn) * np.cos(rise), np.sin(rise)
    towards = np.stack(np.broadcast_arrays(*parts), axis=-1)
    return towards @ sensor_positions(positions).T / speeds[..., None]


def plane_wave(
    positions: ArrayLike,
    frequency: ArrayLike,
    speed: ArrayLike,
    bearing: ArrayLike,
    elevation: ArrayLike = 0.0,
) -> Array:
    """Any geometry. `positions` has a row (east, north, up) for each sensor, or its first part.

    The wave comes from `bearing` degrees clockwise from north and `elevation` degrees above the
    horizon. Its phase refers to the origin.
    """
    cycles = _real("frequency", frequency)[..., None] * leads(positions, speed, bearing, elevation)
    return np.exp(2j * np.pi * cycles)
