"""Weights applied to snapshots: amplitudes, error bars and detections."""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import betaincinv, chdtri

from streamreg.arrays.settings import FALSE_ALARM
from streamreg.arrays.texture import Texture, noise_in
from streamreg.core import checks
from streamreg.core.status import Status
from streamreg.core.types import Array, Floats, Ints, State

Row: TypeAlias = dict[str, Array]
"""Weights, and all that is needed to judge their output."""
_TEXTURE = tuple(f"_{name}" for name in Texture._fields)


def false_alarm_rate(value: float | None) -> float | None:
    return None if value is None else FALSE_ALARM.checked("false_alarm", value)


def _without_unused(weights: Array, block: Array) -> Array:
    """With 0 for what is missing from sensors that have no weight."""
    used = weights.reshape(-1, weights.shape[-1]).any(axis=0)
    return np.where(used | checks.present(block), block, 0)


def beam_output(weights: Array, block: Array) -> Array:
    """`weights^H y` for each snapshot y and row of weights; NaN where y lacks a sensor in use."""
    columns = weights.reshape(-1, weights.shape[-1]).conj().T
    if checks.all_present(block):
        output = block @ columns
    else:
        block = _without_unused(weights, block)
        whole = checks.present(block).all(axis=1, keepdims=True)
        output = np.where(whole, np.where(whole, block, 0) @ columns, np.nan)
    return output.reshape(len(block), *weights.shape[:-1])


def blank_row(shape: tuple[int, ...], dtype: DTypeLike, status: int) -> dict[str, Array]:
    """What stands for `Beams.row` when there are no weights."""
    names = "loading", "noise_variance", "freedom", "parts"
    return {
        "weights": np.full(shape, np.nan, dtype),
        "status": np.full(shape[:-1], status | int(Status.EMPTY)),
        **{name: np.full(shape[:-1], np.nan) for name in names},
    }


def texture_fields(strong: Array, textures: list[Texture]) -> Row:
    """What a row also holds in heavy-tailed noise. Only the judging of outputs needs it."""
    by_name = zip(_TEXTURE, zip(*textures, strict=True), strict=True)
    return {"_strong": strong, **{name: np.stack(values) for name, values in by_name}}


def _exceeded(probability: float, noise: Row) -> Floats:
    """The output power that noise exceeds so often. Over its estimate, it has an F distribution."""
    half = noise["parts"] / 2
    freedom = noise["freedom"]
    share = betaincinv(half * freedom, half, probability)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        return noise["noise_variance"] * freedom * (1 / share - 1)


def _limits(noise: Row, false_alarm: float | None) -> dict[str, Array]:
    """The fields of `Estimates` that follow from the noise's variance, freedom and parts."""
    # Widened so that the usual 95% interval holds although the variance is itself an estimate.
    widened = _exceeded(0.05, noise) * noise["parts"] / chdtri(noise["parts"], 0.05)
    fields = {"noise_variance": noise["noise_variance"], "amplitude_std": np.sqrt(widened)}
    if false_alarm:
        fields["threshold"] = np.sqrt(_exceeded(false_alarm, noise))
    return fields


def _judged(row: Row, false_alarm: float | None) -> Row:
    """The weights, and the fields of `Estimates` that are the same for all their outputs."""
    fields = {name: row[name] for name in ("weights", "status", "loading")}
    if "_strong" in row:
        fields |= {name: row[name] for name in ("_strong", *_TEXTURE)} | {"_parts": row["parts"]}
    return fields | _limits(row, false_alarm)


def _noise_in(block: Array, judged: Row) -> Row:
    """As `_limits` takes it, for each snapshot and target."""
    textures = map(Texture._make, zip(*(judged[name] for name in _TEXTURE), strict=True))
    found = np.array([noise_in(block, judged["_strong"], texture) for texture in textures])
    variance, freedom = np.moveaxis(found, 0, -1).reshape(2, len(block), *judged["status"].shape)
    return {"noise_variance": variance, "freedom": freedom, "parts": judged["_parts"]}


def _outputs(judged: Row, block: Array, false_alarm: float | None) -> dict[str, Array]:
    missing = None
    if not checks.all_present(block):
        block = _without_unused(judged["weights"], block)
        missing = ~np.asarray(checks.present(block).all(axis=1))
    fields = {"amplitudes": (amplitudes := beam_output(judged["weights"], block))}
    for name, value in judged.items():
        if name != "weights" and not name.startswith("_"):
            fields[name] = value[None].repeat(len(block), axis=0)
    if "_strong" in judged:
        usable = block if missing is None else np.where(missing[:, None], np.nan, block)
        fields |= _limits(_noise_in(usable, judged), false_alarm)
    if missing is not None:
        fields["status"][missing] |= int(Status.MISSING | Status.EMPTY)
        fields["amplitude_std"][missing] = np.nan
    if "threshold" in fields:
        fields["detected"] = np.abs(amplitudes) > fields["threshold"]
    return fields


def apply(row: dict[str, Array], block: Array, false_alarm: float | None) -> dict[str, Array]:
    """Fields of `Estimates`, from one `Beams.row`."""
    return _outputs(_judged(row, false_alarm), block, false_alarm)


def stacked(parts: list[dict[str, Array]]) -> dict[str, Array]:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def cube_places(index: Ints, ranges: int, shape: tuple[int, ...]) -> dict[str, Array]:
    """The fields `cube` and `range`, for cells numbered straight through the cubes."""
    cells = index.reshape(-1, *[1] * len(shape)) + np.zeros(shape, np.int64)
    return {"cube": cells // ranges, "range": cells % ranges}


class Schedule:
    """The weights in force and those to come, each with the index from which it applies."""

    def __init__(self, blank: dict[str, Array], false_alarm: float | None) -> None:
        self._false_alarm = false_alarm_rate(false_alarm)
        self._starts = [0]
        self._rows = [_judged(blank, self._false_alarm)]

    def add(self, start: int, row: dict[str, Array]) -> None:
        self._starts.append(start)
        self._rows.append(_judged(row, self._false_alarm))

    def apply(self, block: Array, start: int) -> dict[str, Array]:
        """Fields of `Estimates` for snapshots numbered from `start`, which never goes back."""
        parts = []
        done = 0
        passed = 0
        while passed + 1 < len(self._starts) and self._starts[passed + 1] <= start + len(block):
            if (edge := self._starts[passed + 1] - start) > done:
                parts.append(_outputs(self._rows[passed], block[done:edge], self._false_alarm))
                done = edge
            passed += 1
        del self._starts[:passed], self._rows[:passed]
        if done < len(block) or not parts:
            parts.append(_outputs(self._rows[0], block[done:], self._false_alarm))
        return {"index": np.arange(start, start + len(block)), **stacked(parts)}

    def get_state(self) -> State:
        rows = [{name: np.asarray(value) for name, value in row.items()} for row in self._rows]
        return {"starts": self._starts, "rows": rows}

    def set_state(self, state: State) -> None:
        blank = self._rows[0]
        self._starts = [checks.whole("start", start, least=-1) for start in state["starts"]]
        self._rows = list(state["rows"])
        shapes = {name: np.shape(value) for name, value in blank.items() if name[0] != "_"}
        fitting = all(
            {name: value.shape for name, value in row.items() if name[0] != "_"} == shapes
            and row["status"].dtype.kind == "i"
            for row in self._rows
        )
        if not (fitting and len(self._starts) == len(self._rows) > 0):
            raise ValueError("its weights do not fit the settings")
