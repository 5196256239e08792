"""How each node of a pipeline is doing, and the whole of it in one line."""

import time
from collections.abc import Iterable

from streamreg_nodes.runtime.pulse import STALE_SECONDS, Pulse, Vitals

_OVER = ("ended", "failed", "stopped")
_MOST_NAMED = 3


class PipelineHealth:
    def __init__(self) -> None:
        self.pulses: dict[str, Pulse] = {}
        """Of the nodes in this process."""
        self._heard: dict[str, tuple[float, Vitals]] = {}
        self.outcome: Vitals | None = None
        """How the run ended, once it has."""

    def hear(self, name: str, vitals: Vitals) -> None:
        """From a node in another process."""
        before = self._heard.get(name, (0, vitals))[1]
        if vitals.state == "failed":
            vitals = vitals._replace(reached=before.reached)
        elif before.state == "failed" and vitals.reached <= before.reached:
            # Its last preview may come after the news of its failure.
            return
        self._heard[name] = (time.monotonic(), vitals)

    def _of_node(self, name: str) -> Vitals:
        if name in self.pulses:
            return self.pulses[name].vitals()
        heard, vitals = self._heard.get(name, (time.monotonic(), Vitals()))
        if time.monotonic() - heard > STALE_SECONDS and vitals.state not in (*_OVER, "compiling"):
            return vitals._replace(state="stale", reason="its process does not answer", rate=None)
        return vitals

    def of_nodes(self, names: Iterable[str]) -> dict[str, Vitals]:
        nodes = {name: self._of_node(name) for name in names}
        compiling = any(vitals.state == "compiling" for vitals in nodes.values())
        for name, vitals in nodes.items():
            if self.outcome and vitals.state != "failed":
                state = "ended" if self.outcome.state == "ended" else "stopped"
                nodes[name] = Vitals(state, reached=vitals.reached, status=vitals.status)
            elif compiling and vitals.state == "stale":
                nodes[name] = vitals._replace(state="waiting", reason="")
        return nodes

    def overall(self, nodes: dict[str, Vitals]) -> Vitals:
        """The worst news. `nodes` are in the order of the flow, so causes come before effects."""

        def those(state: str) -> list[str]:
            return [name for name, vitals in nodes.items() if vitals.state == state]

        if failed := those("failed"):
            return Vitals("failed", f"{failed[0]}: {nodes[failed[0]].reason}")
        if self.outcome:
            return self.outcome
        if compiling := those("compiling"):
            return Vitals(
                "compiling", f"kernels for {_listed(compiling)}; later runs start at once"
            )
        if stale := those("stale"):
            cause = min(stale, key=lambda name: nodes[name].reason.startswith("nothing new"))
            return Vitals("stale", f"{cause}: {nodes[cause].reason}")
        warnings = [f"{name}: {vitals.reason}" for name, vitals in nodes.items() if vitals.reason]
        waiting = those("waiting")
        if those("running") or (those("ended") and not waiting):
            return Vitals("running", "; ".join(warnings))
        begun = any(vitals.reached for vitals in nodes.values())
        subject = f"for {_listed(waiting)}" if begun else "for the first samples"
        return Vitals("waiting", "; ".join(warnings) or subject)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more
