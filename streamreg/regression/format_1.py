"""Streaming regression's state in format 1, which had no outliers and no model of the noise."""

import numpy as np

from streamreg.core.clock import Clock
from streamreg.core.estimator import Form
from streamreg.core.outliers import GATE_SIZE
from streamreg.core.types import State
from streamreg.regression.memory import AMOUNTS, NEVER
from streamreg.regression.unequal import LAW

_RENAMED = {
    "plan.index": "progress.index",
    "plan.stage": "progress.stage",
    "plan.missing": "progress.missing",
    "plan.last_missing": "progress.last_left_out",
    "windows.lapsed": "windows.suspended",
}
_TARGET_FIELDS = {
    int: ("verdict", "reference_life", "run", "spikes", "review_age", "leaning", "law_until"),
    float: ("spike_limit", "zeros"),
    complex: ("last_error", "last_value", "spike", "lean"),
}


def estimator_state(state: State) -> State:
    if not state["streams"]:
        return {"settings": state["settings"], "form": None}
    delayed = state["delayed"]
    began = int(state["streams"][0]["plan.began"][0])
    timed = state["latest_time"] is not None
    form = Form(state["target_shape"], np.isrealobj(delayed), began, timed, delayed.shape[1])
    return {
        "settings": state["settings"],
        "index": state["index"],
        "form": form._asdict(),
        "clock": Clock(state["latest_time"])._asdict(),
        "names": {},
        "engine": {"delayed": delayed, "groups": [group_state(old) for old in state["streams"]]},
    }


def group_state(old: State) -> State:
    """With the later fields as a new group has them. What follows from the settings is ignored."""
    state = {_RENAMED.get(name, name): array for name, array in old.items()}
    targets = len(old["targets.place"])
    by_fit = old["fits.due"].shape
    for kind, fields in _TARGET_FIELDS.items():
        state |= {f"targets.{field}": np.zeros(targets, kind) for field in fields}
    for name, shape in (("laws", by_fit), ("screen_laws", targets)):
        state |= {f"{name}.{field}": np.zeros(shape, LAW)[field] for field in LAW.names or ()}
    with np.errstate(all="ignore"):
        faded = old["windows.count2"] / old["windows.count"]
    return state | {
        "progress.rejected": np.zeros(1, int),
        "progress.last_rejected": np.full(1, -NEVER // 2),
        "targets.changed_at": np.full(targets, -NEVER // 2),
        "targets.shifted_at": np.full(targets, -NEVER // 2),
        "targets.unrest_at": np.full(targets, -NEVER // 2),
        "targets.review_at": np.full(targets, NEVER),
        "fits.colour_due": np.zeros(by_fit, int),
        "fits.colour_since": np.zeros(by_fit, int),
        "fits.quietness": np.ones(by_fit),
        "fits.recent_error": np.zeros(by_fit),
        "fits.latest_error": np.zeros(by_fit),
        "fits.doubt": np.ones(by_fit),
        "fits.faded": faded[:, None] * np.ones(by_fit),
        "amounts": np.zeros((targets, AMOUNTS), old["plain"].dtype),
        "gates": np.zeros((targets, GATE_SIZE)),
        "references": np.zeros_like(old["unknowns"][0]),
    }
