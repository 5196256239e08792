"""All that a stream remembers, laid out for the kernels.

Each *window* has one plain factor, which its targets share, and a *fit* for each target. A fit
solves through a penalised factor: its own if a rule picks λ, or else one that they all share.
"""

from typing import Any, NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats, Ints

FIXED, BY_ML, BY_CALLER, AVERAGED = range(4)
"""Who sets λ. For `bayes` the caller also sets the unknowns."""

FRESH, PREDICTED, TAKEN = range(3)
"""How far the next row has come. The kernel stops at the later two when it needs its caller."""

RECORD = 128
"""How many of their latest errors the windows compete by."""

PLAN = np.dtype(
    [
        ("lead", "i8"),  # 1 with an intercept
        ("free", "i8"),  # unpenalised unknowns, the intercept among them
        ("standardize", "i8"),
        ("selection", "i8"),
        ("own", "i8"),  # 1 if each fit has its own penalised factor
        ("hop", "i8"),
        ("sparse", "i8"),  # 1 if estimates are too rare for a penalised factor to follow the rows
        ("corrects", "i8"),  # 1 if λ changes too often to be put in the factor each time
        ("rest", "i8"),  # how many times more rarely a window that is not in use re-selects λ
        ("fade", "f8"),  # 1 for a sliding window
        ("bars", "i8"),
        ("known_noise", "f8"),  # 0 if it is to be estimated
        ("peeking", "i8"),  # 1 to predict rows without taking them in
        ("began", "i8"),
        ("index", "i8"),  # of the next row
        ("stage", "i8"),
        ("missing", "i8"),
        ("last_missing", "i8"),
    ]
)

TARGET = np.dtype(
    [
        ("place", "i8"),  # among the caller's targets
        ("present", "i8"),  # in the latest row
        ("chosen", "i8"),  # the window whose estimates are given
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
        ("lapsed", "i8"),  # 1 while the plain factor is not needed, and so not kept up
        ("measured", "i8"),  # the row at which `SPREADS` were
        ("due", "i8"),  # 1 if any fit is
    ]
)

FIT = np.dtype(
    [
        ("due", "i8"),  # 1 if λ is to be re-selected at this row
        ("since", "i8"),  # rows since it was
        ("x_mark", "f8"),  # the energy of the columns, of y and of the residual at that time
        ("y_mark", "f8"),
        ("residual_mark", "f8"),
        ("penalty", "f8"),
        ("flags", "i8"),
        ("score", "f8"),
        ("rss", "f8"),
        ("stamp", "i8"),  # the period in which the residuals' colour was measured, or −1
        ("misfit", "i8"),
        ("colour", "f8"),  # how much that colour raises the variance of a fitted value
        ("noise", "f8"),  # its variance
        ("spread", "f8"),  # the same, widened to Student's
    ]
)

FACTOR = np.dtype(
    [
        ("made", "i8"),  # the row at which it was made from the plain factor
        ("slides", "i8"),  # 1 if it can follow the rows by itself
        ("watched", "i8"),  # for how many more rows its `variances` are kept up
    ]
)

PIVOTS, PEAKS, ENERGY, ENERGY_PEAKS, SPREADS, SCALES = range(6)
"""The rows of `Memory.columns`. `SPREADS` is `ENERGY` less the free columns' share of it, and
`SCALES` multiply λ."""
HELD = 2
"""After `PIVOTS` and `PEAKS`, the last row of `Memory.ridge_columns`: the penalties in a factor."""


class Memory(NamedTuple):
    """From `plain` on, the first axis is of windows, and rows of the data's type are padded."""

    plan: Any
    """One record of `PLAN`."""
    targets: Any
    windows: Any
    """Longest first."""
    rows: Array
    """A ring of rows `[1 x y…]`, whose size is a power of two. A missing row is zero."""
    weights: Floats
    plain: Array
    """U for the rows alone."""
    columns: Floats
    fits: Any
    unknowns: Array
    errors: Floats
    """For each fit, a ring of `RECORD` errors."""
    inflation: Floats
    """Each fit's `colour`, by amplitude."""
    factors: Any
    ridge: Array
    """U with the penalty, for each of `factors`."""
    ridge_columns: Floats
    variances: Floats
    """Those of the unknowns for unit noise, and then those of `axes`."""
    # The rest is no part of the state.
    axes: Array
    """From the unknowns to the amplitudes; empty if they differ only by the intercept."""
    widening: Floats
    singular: Floats
    """σ, for each window that is due."""
    power: Floats
    table: Array
    """Room for a factor."""
    square: Array
    """Room for one that is moved down its diagonal."""
    spare: Array
    """Room for three rows."""
    reals: Floats
    """Room for two."""


SAVED = Memory._fields[: Memory._fields.index("axes")]


class Output(NamedTuple):
    """Arrays over the estimates and the caller's targets. Error bars may have no rows."""

    amplitudes: Array
    """The unknowns after the intercept."""
    intercept: Array
    prediction: Array
    penalty: Floats
    status: Ints
    window: Ints
    amplitude_std: Floats
    prediction_std: Floats
    noise_variance: Floats
