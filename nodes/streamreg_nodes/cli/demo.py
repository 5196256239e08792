"""Two simulated scenes through node processes: least squares beside the self-tuned estimate."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from streamreg.core.types import Array
from streamreg.simulate import FadingChannel, StapClutter
from streamreg_nodes.dashboard.watching import run_watched
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.runtime import supervisor

_PATHS = 30
_WINDOW = 256
_HORIZON = 25
_SAMPLES = 6000
_TRAINING = 72
_HOP = 36
_SNAPSHOTS = 2000
_TARGET = 1.0
_METHODS = {"plain": 0, "tuned": "auto"}
_SHOW_SECONDS = 30
_NOTES = {
    "": "Two simulated scenes, each solved twice: by plain least squares, and with the λ that "
    "streamreg picks by itself. The first plots show both. Pick a tracker for the radio channel, "
    "or a beam for the radar, whose target has a power of 0 dB.",
    "channel": f"a fading radio channel of {_PATHS} paths",
    "clutter": "radar clutter with no target, to train on",
    "echoes": "the same clutter, with a target",
    "covariance": f"learns the clutter from {_TRAINING} snapshots",
    "plain-tracker": f"forecasts {_HORIZON} samples ahead by least squares",
    "tuned-tracker": "the same forecast, with λ self-tuned",
    "plain-loading": "weights with no loading",
    "tuned-loading": "weights with self-tuned loading",
    "plain-beam": "estimates the target, by plain weights",
    "tuned-beam": "estimates the target, by tuned weights",
}


def _nodes(channel: FadingChannel) -> dict[str, dict[str, Any]]:
    radar = {"kind": "simulate", "scene": "stap", "samples": _SNAPSHOTS, "process": "sources"}
    nodes: dict[str, dict[str, Any]] = {
        "channel": {
            "kind": "simulate",
            "scene": "fading",
            "paths": _PATHS,
            "samples": _SAMPLES,
            "process": "sources",
        },
        "clutter": {**radar, "seed": 1},
        "echoes": {**radar, "seed": 2, "target_amplitude": _TARGET},
        "covariance": {
            "kind": "covariance",
            "input": "clutter",
            "window": _TRAINING,
            "hop": _HOP,
            "process": "radar",
        },
    }
    tracker: dict[str, Any] = {
        "kind": "sinusoids",
        "input": "channel",
        "process": "trackers",
        "error_bars": False,
    }
    tracker |= {"frequencies": channel.frequencies.tolist(), "window": _WINDOW, "horizon": _HORIZON}
    loading = {
        "kind": "loading",
        "input": "covariance",
        "steering": "steering.npy",
        "process": "radar",
    }
    beamformer = {"kind": "beamformer", "input": "echoes", "process": "radar"}
    for method, rule in _METHODS.items():
        nodes[f"{method}-loading"] = {**loading, "loading": rule}
        nodes[f"{method}-beam"] = {**beamformer, "weights": f"{method}-loading"}
        # Last, since the page opens on the last node that estimates.
        nodes[f"{method}-tracker"] = {**tracker, "penalty": rule}
        for name in (f"{method}-tracker", f"{method}-beam"):
            nodes[f"{name}-file"] = {
                "kind": "file",
                "input": name,
                "path": f"{name}.npy",
                "process": "files",
            }
    return nodes


def _slowed(nodes: dict[str, dict[str, Any]]) -> None:
    """Pace the sources and add error bars, for someone to watch."""
    for table in nodes.values():
        if table["kind"] == "simulate":
            table |= {"pace": table["samples"] / _SHOW_SECONDS, "block": table["samples"] // 200}
        table.pop("error_bars", None)


def _line(job: str, truth: Array, estimates: list[Array]) -> str:
    power = np.mean(np.abs(truth) ** 2)
    errors = [10 * np.log10(np.mean(np.abs(values - truth) ** 2) / power) for values in estimates]
    return f"{job:<58}{errors[0]:>+11.1f} dB{errors[1]:>+9.1f} dB"


def run_demo(dashboard: bool = False, port: int | None = None) -> int:
    channel = FadingChannel(paths=_PATHS)
    radar = StapClutter()
    with TemporaryDirectory(prefix="streamreg-demo-") as name:
        folder = Path(name)
        np.save(folder / "steering.npy", radar.steering)
        graph = Graph(folder / "demo.toml", _nodes(channel))
        if dashboard or port is not None:
            _slowed(graph.nodes)
        print(
            f"Running {len(graph.nodes)} nodes in {len(graph.processes())} processes.\n", flush=True
        )
        compare = partial(_compare, graph, channel, radar)
        return run_watched(compare, graph, dashboard, port, _NOTES)


def _compare(graph: Graph, channel: FadingChannel, radar: StapClutter) -> int:
    if status := supervisor.run(graph):
        return status
    folder = graph.path.parent
    forecasts = [np.load(folder / f"{m}-tracker.npy")["prediction"][_WINDOW:] for m in _METHODS]
    amplitudes = [np.load(folder / f"{m}-beam.npy")["amplitudes"][_TRAINING:] for m in _METHODS]
    future = channel.signal(_WINDOW + _HORIZON, _SAMPLES - _WINDOW)
    print("Error power over signal power (lower is better)".ljust(58), "least squares  self-tuned")
    print(
        _line(
            f"Radio channel of {_PATHS} paths, forecast {_HORIZON} samples ahead", future, forecasts
        )
    )
    job = f"Radar target in clutter, {len(radar.steering)} weights from {_TRAINING} snapshots"
    print(_line(job, np.array(_TARGET), amplitudes))
    return 0
