"""All that a group of targets remembers, laid out for the kernels.

Each *window* has one plain factor of its rows, which the targets share, and a *fit* for each
target. A fit solves through a penalised factor: its own if a rule picks λ, or else a shared one.

Shapes are given in W windows, T targets, P penalised factors for a window (T or 1), n regressors,
and `size` unknowns: the regressors' and the intercept. Rows of the data's type are padded to packs.
"""

from typing import Any, NamedTuple

import numpy as np

from streamreg.core.types import Array, Floats, Ints

FIXED, BY_LIKELIHOOD, BY_CALLER, AVERAGED = range(4)
"""Who sets λ. For `bayes` the caller also sets the unknowns."""

FRESH, JUDGED, TAKEN = range(3)
"""How far the next row has come, when the kernel stops for its caller's help."""

KEPT, ABSENT, REJECTED = range(3)
"""What became of a target's value in a row."""

RECORD = 128
"""How many of their latest errors the windows compete by."""

AMOUNTS = 16
"""How many of a target's values are remembered, if it is often 0."""

NEVER = 2**62
"""A row number that no stream reaches."""

PLAN = np.dtype(
    [
        ("real", "i8"),
        ("lead", "i8"),  # 1 with an intercept
        ("free", "i8"),  # unpenalised unknowns, the intercept among them
        ("standardize", "i8"),
        ("selection", "i8"),
        ("prior", "f8"),  # the strength of the prior on λ: above 0 for the rule auto
        ("own", "i8"),  # 1 if each fit has its own penalised factor
        ("hop", "i8"),
        ("sparse", "i8"),  # 1 if estimates are too rare for a penalised factor to follow the rows
        ("corrects", "i8"),  # 1 if λ changes too often to be put in the factor each time
        ("suspends", "i8"),  # 1 if the plain factor serves only to tell the rank
        ("rest", "i8"),  # how many times more rarely a window that is not in use re-selects λ
        ("fade", "f8"),  # 1 for a sliding window
        ("bars", "i8"),
        ("known_noise", "f8"),  # 0 if it is to be estimated
        ("coloured", "i8"),  # 1 if the noise's spectrum is learnt
        ("colours_penalty", "i8"),  # 1 if the rule for λ takes notice of that
        ("rejects", "i8"),  # 1 if outliers are left out
        ("patience", "i8"),  # how many of them in a row make a change
        ("began", "i8"),  # the number of the first row
    ]
)
"""What follows from the settings."""

PROGRESS = np.dtype(
    [
        ("index", "i8"),  # of the next row
        ("stage", "i8"),
        ("missing", "i8"),  # rows so far
        ("rejected", "i8"),
        ("last_left_out", "i8"),  # the latest row that was missing or rejected
        ("last_rejected", "i8"),  # the row at which the latest outlier was found
    ]
)

TARGET = np.dtype(
    [
        ("place", "i8"),  # among the caller's targets
        ("chosen", "i8"),  # the window whose estimates are given
        ("verdict", "i8"),  # on the latest row
        ("shifted_at", "i8"),  # the row at which the latest step began, large or small
        ("unrest_at", "i8"),  # and at which the latest cluster of outliers did
        ("leaning", "i8"),  # how many large errors in a row have been to one side
        ("lean", "c16"),  # the latest of them
        # The rest is for rejecting outliers.
        ("reference_life", "i8"),  # for how many more rows its `references` serve
        ("spike_limit", "f8"),  # the squared deviation of a regressor, in variances, that is one
        ("last_error", "c16"),  # of the latest row that was kept
        ("run", "i8"),  # rows rejected since then
        ("last_value", "c16"),  # its own, in the latest row that was judged
        ("spike", "c16"),  # the spike among that row's regressors
        ("spikes", "i8"),  # how many different ones have come in a row
        ("zeros", "f8"),  # the share of its recent kept values that were 0
        ("changed_at", "i8"),  # the row at which the latest real change began
        ("review_at", "i8"),  # the row before which the window is searched for outliers again
        ("review_age", "i8"),  # how many rows after the window's first that is
        ("law_until", "i8"),  # the row at which its law in `screen_laws` is out of date
    ]
)

WINDOW = np.dtype(
    [
        ("length", "i8"),
        ("reach", "i8"),  # how many stored rows belong to it
        ("every", "i8"),  # rows between selections of λ
        ("colour_every", "i8"),  # and between measurements of colour: a multiple of that
        ("count", "f8"),  # the rows present, each as far as it has faded
        ("count2", "f8"),  # the same, fading twice as fast
        ("mass", "f8"),  # the same, times the rows' own weights
        ("age", "i8"),  # removals since the factors were made afresh
        ("dead", "i8"),  # penalised columns that depend on others
        ("samples", "f8"),  # `count` less the free unknowns
        ("suspended", "i8"),  # 1 while the plain factor is not needed, and so not kept up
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
        ("score", "f8"),  # the sum of its `errors`
        ("rss", "f8"),
        ("stamp", "i8"),  # the period in which its error bars were made afresh, or −1
        ("colour_due", "i8"),  # 1 if the noise's colour is to be measured at this row
        ("colour_since", "i8"),  # rows since it was
        ("quietness", "f8"),  # the noise where the columns are, over its mean: 1 at most
        ("misfit", "i8"),
        ("colour", "f8"),  # how much the colour raises the variance of a fitted value
        ("noise", "f8"),  # the noise's variance
        ("spread", "f8"),  # the same, widened to Student's
        ("faded", "f8"),  # what forgetting multiplies the amplitudes' variances by
        ("doubt", "f8"),  # and what the uncertainty of λ does
        ("recent_error", "f8"),  # fading means of its squared errors, if outliers are rejected
        ("latest_error", "f8"),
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
"""The rows of `Memory.columns`. A peak is the most since the factor was made. `SPREADS` is `ENERGY`
less the free columns' share of it, and `SCALES` multiply λ."""
HELD = 2
"""After `PIVOTS` and `PEAKS`, the last row of `Memory.ridge_columns`: the penalties in a factor."""


class Memory(NamedTuple):
    progress: Any
    """One record of `PROGRESS`."""
    targets: Any
    """T records of `TARGET`."""
    windows: Any
    """W records of `WINDOW`, longest first."""
    rows: Array
    """A ring of rows `[1 x y…]`, whose length is a power of two. A row left out is zero."""
    weights: Floats
    """Theirs: 0 for a row left out."""
    plain: Array
    """U of `linalg.ldl` for the rows alone, as (W, size, size + T)."""
    columns: Floats
    """As (W, `SCALES` + 1, size + T)."""
    fits: Any
    """(W, T) records of `FIT`."""
    unknowns: Array
    """As (W, T, size)."""
    errors: Floats
    """For each fit, a ring of `RECORD` errors, if windows compete."""
    inflation: Floats
    """What the noise's colour and law multiply each amplitude's variance by, as (W, T, n)."""
    factors: Any
    """(W, P) records of `FACTOR`."""
    ridge: Array
    """U with the penalty, as (W, P, size, size + T / P)."""
    ridge_columns: Floats
    """As (W, P, `HELD` + 1, size + T / P)."""
    variances: Floats
    """For each penalised factor, those of the unknowns for unit noise, and then those of `axes`."""
    gates: Floats
    """Each target's gate of `core.outliers`."""
    references: Array
    """A recent least-squares fit to the longest window, to judge rows by, as (T, size)."""
    amounts: Array
    """Each target's latest distinct values, for `regression.events`, as (T, `AMOUNTS`)."""
    laws: Any
    """(W, T) records of `unequal.LAW`, for the error bars."""
    screen_laws: Any
    """T more, to judge rows by, since verdicts must not depend on the hop as those do."""
    # The rest is no part of the state.
    plan: Any
    """One record of `PLAN`."""
    axes: Array
    """From the unknowns to the amplitudes; empty if they differ only by the intercept."""
    widening: Floats
    singular: Floats
    """σ, for each window that is due."""
    power: Floats
    """|b|² and r0 of `linalg.spectrum`, as (W, penalised unknowns + 1, T)."""
    samples: Floats
    """N, as the rule for λ takes it, for each window that is due."""
    table: Array
    """Room for a factor."""
    square: Array
    """Room for one that is moved down its diagonal."""
    spare: Array
    """Room for three rows."""
    reals: Floats
    """Room for two."""
    search: Floats
    """Room for the search for λ."""
    flags: Ints
    """Room for the status that it gives each target."""


SAVED = Memory._fields[: Memory._fields.index("plan")]
FROM_SETTINGS = ("windows.length", "windows.reach", "windows.every", "windows.colour_every")
"""The fields of saved records that are not saved themselves."""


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
