"""What a sensor array has learnt: its eigenvalues, and where its weights listen."""

import numpy as np

from streamreg.core.types import Array
from streamreg.steering import line, phase_ramp
from streamreg.views.view import RED, Axis, Image, Series, View, decibels, power_label

_FLOOR_DB = -80.0


def eigenvalue_view(eigenvalues: Array, unit: str, loading: float | None = None) -> View:
    """Those that are zero to rounding are left out."""
    kept = eigenvalues[eigenvalues > 1e-24 * eigenvalues.max(initial=0)]
    series = [Series("eigenvalues", np.arange(1, len(kept) + 1), decibels(kept), style="points")]
    if loading and loading > 0:
        level = decibels(np.full(2, loading))
        ends = np.array([1, max(len(kept), 2)])
        series.append(Series(f"loading: λ = {loading:.4g}", ends, level, RED, "dashes"))
    title = "Eigenvalues of the training covariance"
    return View(
        "eigenvalues", title, Axis("Number, largest first"), Axis(power_label(unit)), series
    )


def pattern_view(weights: Array, spacing: float | None = None, pulses: int | None = None) -> View:
    """The gain `|w^H a|²` of a uniform line, `spacing` wavelengths apart.

    Without a spacing, the axis is the phase step between channels, which assumes no geometry.
    """
    grid = weights.conj().reshape(-1, pulses or 1)
    sweep = np.linspace(-1, 1, 91 if pulses else 541)
    if spacing:
        x = 90 * sweep
        label = "Angle from broadside (degrees)"
        by_angle = line(len(grid), x, spacing) @ grid
    else:
        x = sweep / 2
        label = "Spatial frequency (cycles/sensor)"
        by_angle = phase_ramp(len(grid), x) @ grid
    doppler = np.linspace(-0.5, 0.5, 81) if pulses else np.zeros(1)
    gain = decibels(np.abs(phase_ramp(pulses or 1, doppler) @ by_angle.T) ** 2).clip(_FLOOR_DB)
    if not pulses:
        series = [Series("", x, gain[0])]
        return View("pattern", "Beam pattern", Axis(label), Axis("Gain (dB)"), series)
    image = Image(x, doppler, gain, "Gain (dB)")
    y = Axis("Doppler (cycles/pulse)")
    return View("pattern", "Angle–Doppler response", Axis(label), y, image=image)
