"""True times for the results of a node that takes its samples as evenly spaced.

A sensor's index counts its steps, and its `times` follow its clock. Such a node works by the
index alone, and what it gives is then dated by those times.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from streamreg.core.columns import STEP
from streamreg.core.state import pack, unpack
from streamreg.core.types import Array, Floats, State
from streamreg.tracker.presets.phasor import turned
from streamreg_nodes.graph.node import BaseNode
from streamreg_nodes.wire.messages import Block, Stream

_BASELINE = 1024  # rows, at least, over which the clock's rate is measured
_FIRST_CHECK = 64  # rows
_DETUNING = 0.01  # cycles in a window, which cost 0.02% of an amplitude
_MOST_KEPT = 2**24  # rows

Renew: TypeAlias = Callable[[dict[str, Stream]], BaseNode[Any]]
"""Replaces the node by a new one, for these inputs."""


def dated_table(block: Block, sample_rate: float) -> dict[str, Array]:
    """For `flatten`, which makes no column of the step."""
    table = block.table(sample_rate)
    return table | {STEP: block.arrays[STEP]} if STEP in block.arrays else table


def dating_for(node: BaseNode[Any], inputs: dict[str, Stream]) -> "Dating":
    stream = inputs.get("input")
    if stream is None or stream.type != "samples" or node.output is None:
        return Dating()
    # An estimator is given times in every call or in none, so only those of an uneven stream.
    if node.takes_times and (stream.uneven or not hasattr(node, "estimator")):
        return Dating()
    return (ToneDating if node.settings.kind == "sinusoids" else RowDating)(node, inputs)


class Dating:
    """For a node that needs none, since it uses the times itself or is given no samples."""

    def step(self, node: BaseNode[Any], port: str, block: Block, renew: Renew) -> Iterator[Block]:
        return node.step(port, block)

    def get_state(self) -> State | None:
        return None

    def set_state(self, state: State | None) -> None:
        pass


class RowDating(Dating):
    def __init__(self, node: BaseNode[Any], inputs: dict[str, Stream]) -> None:
        assert node.output
        self._inputs = inputs
        self._stream = inputs["input"]
        self._output = node.output
        self._shift = getattr(node.settings, "shift", 0.0)
        self._rate = self._stream.sample_rate
        """The rate that the node assumes."""
        self._stop: int | None = None
        self._rows: dict[str, Array] = {}
        """The recent `index` and `offset`, from the first row whose time strayed from the grid."""
        self._on_grid = -1
        """The last row before that one."""
        self._looks_ahead = "horizons" in self._output.details
        self._baseline = _BASELINE
        self._least_kept = self._baseline + 2 if self._looks_ahead else 1

    def step(self, node: BaseNode[Any], port: str, block: Block, renew: Renew) -> Iterator[Block]:
        if port == "input" and block.arrays:
            if self._rows or "times" in block.arrays:
                self._remember(block)
                block = block._replace(arrays={"samples": block.arrays["samples"]})
            self._stop = block.stop
        if self._rows or self._stream.uneven:
            return self._dated_results(node, port, block, renew)
        return node.step(port, block)

    def _dated_results(
        self, node: BaseNode[Any], port: str, block: Block, renew: Renew
    ) -> Iterator[Block]:
        reached = None
        for result in self._results(node, port, block, renew):
            reached = result.stop
            yield self._dated(result) if result.arrays else result
        if reached is not None and self._rows:
            self._forget(reached * self._stream.sample_rate / self._output.sample_rate)

    def _results(
        self, node: BaseNode[Any], port: str, block: Block, renew: Renew
    ) -> Iterator[Block]:
        return node.step(port, block)

    def _columns(self, block: Block) -> dict[str, Array]:
        index = np.arange(block.start, block.stop)
        grid = index / self._stream.sample_rate
        return {"index": index, "offset": block.arrays.get("times", grid) - grid}

    def _remember(self, block: Block) -> None:
        new = self._columns(block)
        if self._rows:
            self._rows = {name: np.concatenate([self._rows[name], new[name]]) for name in new}
        elif len(strays := np.flatnonzero(new["offset"])):
            self._rows = {name: column[strays[0] :] for name, column in new.items()}
            self._on_grid = block.start + int(strays[0]) - 1
            if not strays[0] and self._stop is not None:
                self._on_grid = self._stop - 1

    def _forget(self, reached: float) -> None:
        index = self._rows["index"]
        first = int(np.searchsorted(index, reached)) - self._least_kept
        first = max(first, len(index) - _MOST_KEPT, 0)
        self._rows = {name: column[first:] for name, column in self._rows.items()}

    def _offsets(self, index: Array) -> Floats:
        """The true time less the grid's, at places in the input, which may lie in a gap."""
        if not self._rows:
            return np.zeros(len(index))
        known = np.concatenate([[self._on_grid], self._rows["index"]])
        return np.interp(index, known, np.concatenate([[0.0], self._rows["offset"]]))

    def _true_rates(self, counts: Array) -> Floats:
        """Of the rows up to each count, from their halves' mean offsets, with pauses left out."""
        moves = np.diff(self._rows["offset"]) * (np.diff(self._rows["index"]) == 1)
        sums = np.concatenate([[0.0, 0.0], np.cumsum(np.cumsum(moves))])
        half = np.minimum(counts, self._baseline) // 2
        rise = sums[counts] - 2 * sums[counts - half] + sums[counts - 2 * half]
        steps: Floats = 1 / self._stream.sample_rate + rise / np.maximum(half, 1) ** 2
        return 1 / np.maximum(steps, 1e-3 / self._stream.sample_rate)

    def _steps(self, index: Array) -> Floats:
        """The true seconds from one sample to the next, at each of these rows."""
        counts = np.searchsorted(self._rows["index"], index, "right")
        rates = np.where(counts < _FIRST_CHECK, self._stream.sample_rate, self._true_rates(counts))
        return 1 / rates

    def _dated(self, result: Block) -> Block:
        arrays = result.arrays
        if "samples" in arrays:
            return result._replace(arrays=self._dated_samples(result))
        if "time" not in arrays:
            return result
        index = np.rint(arrays["time"] * self._rate * 2) / 2
        time = index / self._stream.sample_rate + self._offsets(index)
        if self._rows and self._looks_ahead:
            arrays = arrays | {STEP: self._steps(arrays["index"])}
        return result._replace(arrays=self._corrected(arrays, time) | {"time": time})

    def _dated_samples(self, result: Block) -> dict[str, Array]:
        grid = np.arange(result.start, result.stop) / self._output.sample_rate
        offsets = self._offsets(np.rint(grid * self._stream.sample_rate))
        samples = result.arrays["samples"]
        if self._shift and self._stream.follows == "stamps":
            # The shift was made by the grid's time, and is meant by the true one.
            samples = (samples.T * np.exp(-2j * np.pi * self._shift * offsets)).T
        return {"samples": samples, "times": grid + offsets}

    def _corrected(self, arrays: dict[str, Array], time: Floats) -> dict[str, Array]:
        return arrays

    def get_state(self) -> State | None:
        own = {"rate": self._rate, "stop": self._stop, "on_grid": self._on_grid}
        return pack("dating", {"rows": self._rows, **own})

    def set_state(self, state: State | None) -> None:
        if state:
            state = unpack("dating", state)
            self._rows = state["rows"]
            self._rate = state["rate"]
            self._stop = state["stop"]
            self._on_grid = state["on_grid"]


class ToneDating(RowDating):
    """Also refers frequencies and phases to the stamps' time.

    Arrival times are too rough for that, so by them a hertz remains the sensor's own.
    """

    def __init__(self, node: BaseNode[Any], inputs: dict[str, Stream]) -> None:
        super().__init__(node, inputs)
        tracker = vars(node)["estimator"]
        self._window: int = tracker.window
        self._tones: Floats = tracker.tones
        self._by_stamps = self._stream.follows == "stamps"
        self._baseline = max(self._window, _BASELINE)
        self._least_kept = self._baseline + 2
        fixed = self._by_stamps and not tracker.follow and np.isfinite(self._tones).all()
        self._highest = np.abs(self._tones).max() if fixed else 0.0

    def _columns(self, block: Block) -> dict[str, Array]:
        columns = super()._columns(block)
        if self._highest:
            samples = block.arrays["samples"]
            columns["samples"] = samples.astype(np.result_type(samples, float))
        return columns

    def _results(
        self, node: BaseNode[Any], port: str, block: Block, renew: Renew
    ) -> Iterator[Block]:
        """A tracker of fixed tones is built anew when the true rate would blur them."""
        if self._highest and block.arrays:
            every = max(self._window, _FIRST_CHECK)
            checks = np.arange(-(-block.start // every) * every, block.stop, every)
            counts = np.searchsorted(self._rows["index"], checks)
            rates = self._true_rates(counts)
            for at, count, rate in zip(checks.tolist(), counts, rates.tolist(), strict=True):
                detuning = self._highest * self._window * abs(1 / rate - 1 / self._rate)
                has_window = count >= every and self._rows["index"][count - 1] == at - 1
                if has_window and detuning > _DETUNING:
                    before, after = np.split(block.arrays["samples"], [at - block.start])
                    if len(before):
                        yield from node.step(port, Block(at, {"samples": before}))
                    node = self._retuned(renew, rate, count)
                    block = Block(block.stop, {"samples": after})
        yield from node.step(port, block)

    def _retuned(self, renew: Renew, rate: float, count: int) -> BaseNode[Any]:
        """A node for that rate, which has seen the window of the rows before `count`."""
        self._rate = rate
        # A default window would change with the rate, and so would the samples that are held back.
        details = {**self._stream.details, "window": self._window}
        stream = replace(self._stream, sample_rate=rate, details=details)
        node = renew({**self._inputs, "input": stream})
        index = self._rows["index"][count - self._window : count]
        samples = self._rows["samples"][count - self._window : count]
        edges = [0, *(np.flatnonzero(np.diff(index) != 1) + 1), len(index)]
        for start, end in pairwise(edges):
            run = Block(int(index[end - 1]) + 1, {"samples": samples[start:end]})
            list(node.step("input", run))
        return node

    def _corrected(self, arrays: dict[str, Array], time: Floats) -> dict[str, Array]:
        counts = np.searchsorted(self._rows["index"], arrays["index"], "right")
        lead = self._mean_lead(arrays["index"], counts)
        arrays = dict(arrays)
        if "centre_time" in arrays:
            arrays["centre_time"] = (arrays["centre_time"].T + lead).T
        for name in {"frequency", "centre_frequency"} & set(arrays) if self._by_stamps else ():
            arrays[name] = (arrays[name].T / (self._steps(arrays["index"]) * self._rate)).T
        if "frequencies" in arrays:
            # The phase at the row's own time must stay what it is.
            own = arrays["frequencies"].T
            true = own * (self._true_rates(counts) / self._rate) if self._by_stamps else own
            cycles = np.nan_to_num(own * arrays["time"] - true * time).T
            arrays["frequencies"] = true.T
        elif self._by_stamps:
            cycles = -np.multiply.outer(lead, self._tones)
            cycles = cycles[:, None] if self._output.channels else cycles
        else:
            return arrays
        if "angle_deg" in arrays:
            angles = {"angle_deg", "utc_angle_deg"} & set(arrays)
            return arrays | {name: turned(arrays[name], cycles[..., 0]) for name in angles}
        return arrays | {"amplitudes": arrays["amplitudes"] * np.exp(2j * np.pi * cycles)}

    def _mean_lead(self, index: Array, counts: Array) -> Floats:
        """How far the true time is ahead of the node's, over the window of each row."""
        known = self._rows["index"]
        lead = self._rows["offset"] + known * (1 / self._stream.sample_rate - 1 / self._rate)
        sums = np.concatenate([[0.0], np.cumsum(lead - lead[0])])
        firsts = np.searchsorted(known, index - self._window, "right")
        totals = sums[counts] - sums[firsts] + lead[0] * (counts - firsts)
        on_grid = np.clip(self._on_grid - np.maximum(index - self._window, -1), 0, None)
        means: Floats = totals / np.maximum(counts - firsts + on_grid, 1)
        return means
