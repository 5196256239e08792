"""All nodes' health side by side: as data, as a table and as Prometheus metrics."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamreg_nodes.errors import PipelineError
from streamreg_nodes.graph.config import Graph
from streamreg_nodes.state import health
from streamreg_nodes.state.folder import StateFolder

Statuses: TypeAlias = dict[str, dict[str, Any]]

_SILENT_SECONDS = 5.0
_GAUGES = {
    "index": "The sample index up to which the node's stream is complete.",
    "rate": "Samples a second.",
    "lag": "Samples behind the node's sources.",
    "penalty": "The latest penalty or loading; the median over channels.",
    "error": "The running root mean square prediction error.",
}
_COUNTERS = {
    "gaps": "Breaks in a source's stream.",
    "lost": "Samples lost in those breaks.",
    "rejected": "Values that a source found missing, or that an estimator rejected as outliers.",
    "skipped": "Rows or messages that could not be read.",
    "restarts": "Starts after the first.",
}


def overview(graph: Graph, read: Callable[[str], dict[str, Any] | None]) -> Statuses:
    rows: Statuses = {}
    newest: dict[str, float] = {}  # the stream time that each node's sources have reached
    for name in graph.order():
        status = read(name) or {"state": "down", "written": 0, "sample_rate": 1}
        silent = status["state"] != "done" and time.time() - status["written"] > _SILENT_SECONDS
        if silent or status["state"] == "down":
            status = status | {"state": "down", "rate": 0.0}
        rate = status["sample_rate"]
        index = status.get("index", 0)
        newest[name] = max([index / rate, *(newest[s] for s in graph.inputs(name).values())])
        status = status | {"lag": round(newest[name] * rate) - index}
        status["warning"] = status.get("warning") or health.loss(status)
        keys = ("state", "pid", *_GAUGES, *_COUNTERS, "warning")
        rows[name] = {"kind": graph.nodes[name].get("kind")} | {
            key: status.get(key) for key in keys
        }
    return rows


def table(rows: Statuses) -> str:
    columns = ["kind", "state", *_GAUGES, *_COUNTERS]
    lines = [
        ["node", *columns],
        *([name, *(_cell(row[c]) for c in columns)] for name, row in rows.items()),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    warnings = [
        f"warning: {name}: {row['warning']}" for name, row in rows.items() if row["warning"]
    ]
    return "\n".join(aligned + warnings)


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.0f}" if isinstance(value, int) or value >= 1000 else f"{value:.3g}"
    return "-" if value is None else str(value)


class _Metrics(Collector):
    def __init__(self, rows: Callable[[], Statuses]) -> None:
        self._rows = rows

    def collect(self) -> Iterator[Metric]:
        rows = {
            name: row | {"up": int(row["state"] != "down")} for name, row in self._rows().items()
        }
        gauges = {"up": "Whether the node reports.", **_GAUGES}
        for kind, meanings in ((GaugeMetricFamily, gauges), (CounterMetricFamily, _COUNTERS)):
            for key, meaning in meanings.items():
                family = kind(f"streamreg_{key}", meaning, labels=["node"])
                for name, row in rows.items():
                    if row[key] is not None:
                        family.add_metric([name], row[key])
                yield family


def registry(rows: Callable[[], Statuses]) -> CollectorRegistry:
    metrics = CollectorRegistry()
    metrics.register(_Metrics(rows))
    return metrics


def show(graph: Graph, state: Path | None, form: str) -> int:
    """Print a pipeline's health, and return an exit status."""
    folder = StateFolder(graph, state)
    if not folder.path.is_dir():
        raise PipelineError(f"{graph.path} is neither running nor interrupted: no {folder.path}")

    def read(name: str) -> dict[str, Any] | None:
        return health.read(folder.file(name, "status")) or health.read(folder.file(name, "seen"))

    rows = overview(graph, read)
    if form == "prometheus":
        print(generate_latest(registry(lambda: rows)).decode(), end="")
    else:
        print(json.dumps(rows, indent=2) if form == "json" else table(rows))
    return int(any(row["state"] == "down" for row in rows.values()))
