"""All that a stream of one target remembers, laid out for the kernels."""

from typing import Any, NamedTuple

import numpy as np

from streamreg._types import Array, Floats, Ints

FIXED, BY_ML, BY_CALLER, AVERAGED = range(4)
"""Who sets λ. For `bayes` the caller also sets the unknowns."""

RECORD = 128
"""How many of their latest errors the windows compete by."""

PLAN = np.dtype(
    [
        ("lead", "i8"),  # 1 with an intercept
        ("free", "i8"),  # unpenalised unknowns, the intercept among them
        ("standardize", "i8"),
        ("selection", "i8"),
        ("hop", "i8"),
        ("fade", "f8"),  # 1 for a sliding window
        ("known_noise", "f8"),  # 0 if it is to be estimated
        ("began", "i8"),
        ("index", "i8"),  # of the next row
        ("missing", "i8"),
        ("last_missing", "i8"),
        ("chosen", "i8"),  # the window whose estimates are given
        ("waiting", "i8"),  # 1 while the caller picks λ for a row that has been taken in
        ("written", "i8"),  # rows of the output in hand
    ]
)

WINDOW = np.dtype(
    [
        ("length", "i8"),
        ("reach", "i8"),  # how many stored rows belong to it
        ("every", "i8"),
        ("count", "f8"),  # N: the rows present, each as far as it has faded
        ("count2", "f8"),  # the same, fading twice as fast
        ("mass", "f8"),  # the same, times the rows' own weights
        ("age", "i8"),  # removals since the factors were made afresh
        ("dead", "i8"),  # penalised columns that depend on others
        ("samples", "f8"),  # N less the free unknowns
        ("due", "i8"),  # 1 if λ is to be re-selected at this row
        ("since", "i8"),  # rows since it was
        ("x_mark", "f8"),  # the energy of the columns, of y and of the residual at that time
        ("y_mark", "f8"),
        ("residual_mark", "f8"),
        ("penalty", "f8"),
        ("applied", "f8"),  # the same, but for the trace that makes least squares unique
        ("flags", "i8"),
        ("slides", "i8"),  # 1 if the penalised factor can follow the rows by itself
        ("lapsed", "i8"),  # 1 while it does so and the plain one, unneeded, is not kept up
        ("score", "f8"),
        ("stamp", "i8"),  # the period in which the residuals' colour was measured, or −1
        ("misfit", "i8"),
        ("colour", "f8"),  # how much that colour raises the variance of a fitted value
        ("spread", "f8"),  # the noise variance, widened to Student's
    ]
)

PIVOTS, PEAKS, RIDGE_PIVOTS, RIDGE_PEAKS, ENERGY, ENERGY_PEAKS, SCALES, SPARE, INFLATION = range(9)
"""The rows of `Memory.columns`. `SCALES` multiply λ; `INFLATION` is `colour` by amplitude."""


class Memory(NamedTuple):
    """Arrays from `plain` on have a first axis over the competing windows."""

    plan: Any
    """One record of `PLAN`."""
    windows: Any
    """Records of `WINDOW`, longest first."""
    rows: Array
    """A ring of rows `[1 x y]`, whose size is a power of two. A missing row is zero."""
    weights: Floats
    spare: Array
    """As many rows as a factor has."""
    plain: Array
    """U for the rows alone."""
    ridge: Array
    """U with the penalty."""
    columns: Floats
    unknowns: Array
    served: Array
    """What is given out: the same array as `unknowns`, except for `bayes`."""
    singular: Floats
    """σ when λ was last due."""
    power: Floats
    errors: Floats
    """A ring of `RECORD` errors."""


class Output(NamedTuple):
    """A row for each estimate."""

    unknowns: Array
    prediction: Array
    penalty: Floats
    status: Ints
    window: Ints


class Bars(NamedTuple):
    """What error bars need, and their share of the output."""

    basis: Array
    """From the unknowns to the amplitudes; empty if they differ only by the intercept."""
    widening: Floats
    root: Array
    """Room for B."""
    amplitude_std: Floats
    prediction_std: Floats
    noise_variance: Floats
