"""Accuracy against references, peers and known truth. All cases share one table."""

import os
from pathlib import Path

from benchmarks import Row, verdict

DATA = Path(os.environ.get("STREAMREG_DATA", Path(__file__).parents[4] / "shared" / "data"))
"""The real recordings, which are not ours to ship."""


def finding(scene: str, measured: str, target: str, met: bool | None) -> Row:
    return {"Scene": scene, "Measured": measured, "Target": target, "Met": verdict(met)}


def unmeasured(scene: str) -> Row:
    """The row of a scene that needs `DATA`, where that is absent."""
    return finding(scene, "not measured: set STREAMREG_DATA to the recordings' folder", "", None)
