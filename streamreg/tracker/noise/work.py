"""What the screen's stages share: its settings, its state and the samples."""

from typing import Any, NamedTuple

import numpy as np

from streamreg._simd import WIDTH, load, store
from streamreg._simd.jit import abs2, bare
from streamreg._simd.stages import stage
from streamreg.core.types import Array, Floats, Ints
from streamreg.tracker.colours import Colours
from streamreg.tracker.history import FILLED, KEPT, RAW, UNEXPLAINED
from streamreg.tracker.noise.counts import Counts
from streamreg.tracker.noise.predictor import Predictors
from streamreg.tracker.noise.rhythm import Rhythms, Surprise, is_waveform
from streamreg.tracker.noise.span import Room

NEVER = 2**62 + 2**61
STEP = 1
EDGES = 2
FIRST_FIT = 16  # samples


class Plan(NamedTuple):
    rejects: bool
    whitens: bool
    bridges: bool
    window: int
    span: int
    """The most samples that a refit learns from."""
    reach: int
    """The history's."""
    patience: int
    free: int
    cycles: Floats
    """Each tone's frequency, in cycles per nominal sample."""
    sample_rate: float


class Marks(NamedTuple):
    """Sample indices and counts, for each channel."""

    position: Ints
    """The next sample to judge."""
    since: Ints
    """Where the signal as it is now began, or `NEVER` before its first sample."""
    newest: Ints
    """The latest sample that was not missing."""
    fitted: Ints
    recoloured: Ints
    """Where the colour last changed."""
    due: Ints
    """The sample before which the next refit comes."""
    suspect: Ints
    """Where the latest run of outliers began."""
    changed: Ints
    """`STEP` or `EDGES` if that run has proved to be signal, until the next refit; or 0."""
    latest_change: Ints
    """Where it began, or `since` if there has been none after that."""
    rejected: Ints
    """How many samples are left out."""
    revised: Ints
    """1 if the last run began with a revision."""


class Work(NamedTuple):
    plan: Plan
    marks: Marks
    gates: Floats
    fills: Array
    """Each channel's fill value, or 0 while none is known."""
    predictors: Predictors
    rhythms: Rhythms
    counts: Counts
    colours: Colours
    room: Room


class Tape(NamedTuple):
    """The arrays of a `History` and its `Design`."""

    versions: Array
    offset: int
    times: Floats
    rows: Array
    rows_offset: int


@stage
def subtract_fit(work: Work, tape: Tape, channel: int, version: int, start: int, stop: int) -> None:
    """Fill in what the predictor's columns leave of one version of the samples."""
    coefficients = work.predictors.coefficients[channel]
    for first in range(start, stop, WIDTH):
        at = first - tape.offset, stop - first
        value = load(tape.versions, version, channel, at)
        for k in range(len(coefficients)):
            value -= coefficients[k] * load(tape.rows, k, (first - tape.rows_offset, stop - first))
        store(tape.versions, UNEXPLAINED, channel, at, value)


@bare
def leave_out(work: Work, tape: Tape, channel: int, place: int, prediction: Any) -> None:
    tape.versions[KEPT, channel, place] = np.nan
    tape.versions[UNEXPLAINED, channel, place] = np.nan
    tape.versions[FILLED, channel, place] = prediction
    work.marks.rejected[channel] += 1


@bare
def pace(work: Work, tape: Tape, start: int, stop: int) -> float:
    """The mean time from one of those samples to the next, in nominal samples."""
    if not len(tape.times) or stop - start < 2:
        return 1.0
    elapsed = tape.times[stop - 1 - tape.offset] - tape.times[start - tape.offset]
    return float(elapsed * work.plan.sample_rate / (stop - start - 1))


@stage
def is_edge(work: Work, tape: Tape, channel: int, span: tuple[int, int], error: Any) -> bool:
    """Whether the surprise at the last index of `span` is the waveform's.

    If that is news, a refit falls due, which puts the earlier ones back.
    """
    start, now = span
    place = now - tape.offset
    surprise = Surprise(
        channel,
        now,
        tape.times[place] * work.plan.sample_rate if len(tape.times) else float(now),
        pace(work, tape, max(start, work.marks.since[channel]), now + 1),
        error,
        tape.versions[RAW, channel, start - tape.offset : place + 1],
        tape.versions[KEPT, channel, start - tape.offset : place],
        tape.rows,
        start - tape.rows_offset,
        work.predictors.coefficients[channel],
    )
    news = abs2(error) > work.rhythms.tolerance[channel] or now > work.rhythms.expiry[channel]
    if not is_waveform(work.rhythms, work.counts, surprise, work.plan.span):
        return False
    if news:
        work.marks.changed[channel] = EDGES
        work.marks.due[channel] = now + 1
    return True
