"""All that the residuals say about the noise, and what that does to λ and to the error bars.

Batches and streams share it. `diagnose` costs O(N n), and on white, equal noise finds nothing. Only
otherwise is the geometry needed, at O(N n²).
"""

from typing import Any, NamedTuple

import numpy as np

from streamreg._simd.jit import bare, helper
from streamreg.core.types import Array, Floats
from streamreg.regression import colour
from streamreg.regression.colour import Autoregression, Colour, Extent, Geometry
from streamreg.regression.flicker import allow_for_flicker, suspects_flicker
from streamreg.regression.unequal import Sample, find_law, unequal_inflations


class Diagnosis(NamedTuple):
    autoregression: Autoregression
    flickers: bool
    residuals: Array
    variances: Floats
    """Each row's, over their mean. It is empty for equal noise."""


@helper
def diagnose(sample: Sample, refilled: Array, extent: Extent, law: Any) -> Diagnosis:
    """Fills in the law. `refilled` is the residuals as `colour` wants them, and is overwritten."""
    variances = np.empty(len(refilled))
    unequal = find_law(sample, extent, law, variances)
    return Diagnosis(
        colour.fit_autoregression(refilled, sample.fading, extent),
        suspects_flicker(sample.residuals, sample.fading, extent),
        sample.residuals,
        variances[: len(variances) * unequal],
    )


@bare
def is_plain(found: Diagnosis) -> bool:
    """Whether the noise is white and equal."""
    return not (found.autoregression.order or found.flickers or len(found.variances))


@helper
def allow_for(
    found: Diagnosis,
    geometry: Geometry,
    extent: Extent,
    widening: Floats,
    out: tuple[Array, Floats],
) -> Colour:
    """Fill in `out`: C of `colour`, over zeros, and what multiplies each amplitude's variance.

    The autoregression and flicker are two accounts of one correlation, so the larger counts.
    Unequal noise is taken to be correlated noise times each row's size, so its factor multiplies.
    """
    covariance, inflations = out
    by_flicker = np.zeros(len(inflations))
    by_size = np.ones(len(inflations))
    misfit = False
    if found.flickers:
        misfit = allow_for_flicker(found.residuals, geometry, extent, by_flicker)
    if len(found.variances):
        by_size = unequal_inflations(found.residuals, found.variances, geometry, extent, widening)
    measured = Colour(1.0, 1.0, False)
    for k in range(len(inflations)):
        inflations[k] = 1.0
    if found.autoregression.order:
        measured = colour.measure_colour(found.autoregression, geometry, extent, widening, out)
    else:
        for j in range(len(covariance)):
            covariance[j, j] = 1.0
    mean_by_size = 0.0
    for k in range(len(inflations)):
        inflations[k] = max(inflations[k], by_flicker[k]) * by_size[k]
        mean_by_size += by_size[k] / len(inflations)
    return Colour(measured.quietness, measured.fitted * mean_by_size, measured.misfit or misfit)
