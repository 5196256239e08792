"""Opening a tracker's state of format 1. Sums and the noise model are rebuilt from its samples."""

import numpy as np

from streamreg.core import checks
from streamreg.core.estimator import from_series_format_1
from streamreg.core.types import State
from streamreg.tracker.intake import Intake


def migrated(state: State) -> State:
    stream = state["stream"]
    if not stream:
        return {"settings": state["settings"], "form": None}
    engine = {"format_1": stream, "scores": {}}
    if stream.get("scores"):
        engine["scores"] = {"plain": stream["scores"]}
    return from_series_format_1(state, stream["history"]["stop"]) | {"engine": engine}


def of_channels(engine: State, own: slice, channels: int) -> State:
    """A migrated engine's state, for some of its channels. The first ones take over its count."""
    stream = engine["format_1"]
    samples = stream["history"]["samples"]
    if len(samples) != channels:
        raise ValueError("its samples do not fit the settings")
    history = stream["history"] | {"samples": samples[own]}
    scores = {
        title: {name: array[own] for name, array in board.items()}
        for title, board in engine["scores"].items()
    }
    missing = 0 if own.start else stream["missing"]
    return {"format_1": stream | {"history": history, "missing": missing}, "scores": scores}


def resume(intake: Intake, stream: State) -> None:
    history = stream["history"]
    stop = checks.whole("stop", history["stop"], least=0)
    samples = history["samples"]
    held = intake.history.samples
    if samples.ndim != 2 or len(samples) != len(held) or samples.dtype != held.dtype:
        raise ValueError("its samples do not fit the settings")
    times = checks.finite("times", history["times"]) if intake.history.timed else None
    if times is not None and times.shape != samples.shape[1:]:
        raise ValueError("its times do not fit its samples")
    samples = np.where(checks.present(samples), samples, np.nan)
    intake.preload(stop, samples, times, max(stop - samples.shape[1], stream["began"]))
    intake.missing = checks.whole("missing", stream["missing"], least=0)
