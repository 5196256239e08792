"""Saved state of format 1, laid out as the array estimators now save it.

Format 1 has no checksum, so its factorisations are dropped and rebuilt from the snapshots.
"""

import numpy as np

from streamreg.core.estimator import Form
from streamreg.core.state import unpack
from streamreg.core.types import Array, State


def covariance(state: State) -> State:
    if not (saved := state["memory"]):
        return _unused(state["settings"])
    engine = {"missing": state["missing"], "memory": _memory(saved)}
    return _begun(state["settings"], saved["rows"]["stop"], form_of(saved["rows"]["rows"]), engine)


def beamformer(state: State) -> State:
    training = state["training"]
    if not training["memory"]:
        return _unused(state["settings"])
    return _begun(state["settings"], training["index"], form_of(training["waiting"]), _beam(state))


def bearing(state: State) -> State:
    frames = state["frames"]
    if not frames["index"]:
        return _unused(state["settings"])
    loadings, spectrum = state["latest"]
    engine = {
        "frames": _frames(frames),
        "window": _side_by_side(state["bins"]),
        "claims": np.zeros((1, len(spectrum))),
        "loadings": loadings,
        "spectrum": spectrum,
    }
    return _begun(state["settings"], frames["index"], form_of(frames["held"]), engine)


def wideband(state: State) -> State:
    frames = state["frames"]
    bins = [unpack("Beamformer", each) for each in state["bins"]]
    shared = ("window", "hop", "guard", "loading", "mismatch")
    settings = state["settings"] | {name: bins[0]["settings"][name] for name in shared}
    if not frames["index"]:
        return _unused(settings)
    last, last_output = state["last"]
    engine = {
        "frames": _frames(frames),
        "bins": [_beam(each) for each in bins],
        "last": last,
        "last_output": last_output,
    }
    return _begun(settings, frames["index"], form_of(frames["held"]), engine)


def hopped_window(saved: State) -> State | None:
    """None for one that had seen nothing."""
    return saved | {"memory": _memory(saved["memory"])} if saved["memory"] else None


def form_of(rows: Array) -> Form:
    """Of a stream with such rows."""
    return Form(rows.shape[1:], np.isrealobj(rows))


def _unused(settings: State) -> State:
    return {"settings": settings, "form": None}


def _begun(settings: State, index: int, form: Form, engine: State) -> State:
    return {
        "settings": settings,
        "index": index,
        "form": form._asdict(),
        "names": {},
        "engine": engine,
    }


def _memory(saved: State) -> State:
    return saved | {"thin": None, "thin_stop": saved["rows"]["stop"], "gram": None}


def _beam(state: State) -> State:
    return {
        "window": hopped_window(state["training"]),
        "schedule": state["schedule"],
        "origin": "SEPARATE",  # until the next call of `update`
        "outliers": [],
        "earlier_outliers": 0,
    }


def _frames(saved: State) -> State:
    return saved | {"missing": 0}


def _side_by_side(bins: list[State]) -> State | None:
    """One window whose rows hold every bin's snapshot."""
    if (window := hopped_window(bins[0])) is None:
        return None
    rows = np.hstack([each["memory"]["rows"]["rows"] for each in bins])
    memory = window["memory"] | {"rows": window["memory"]["rows"] | {"rows": rows}}
    return window | {"waiting": np.hstack([each["waiting"] for each in bins]), "memory": memory}
