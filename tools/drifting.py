"""A live source whose clock drifts, for the tools that break pipelines, and how to check it."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import example_sensor
from streamreg.io import open_recording

RATE = 1000
TONE_HZ = example_sensor.TONE * RATE
SENSOR = ["tcp", "--rate", str(RATE), "--clock-error", "500", "--stamps"]
"""The arguments of example_sensor.py."""
_NOISE = 0.1
_TRACKING = f"""
[nodes.tracker]
kind = "sinusoids"
input = "source"
frequencies = [{TONE_HZ}]
{{tracker}}
[nodes.out]
kind = "file"
input = "tracker"
path = "out.npy"
"""
_REPLAY = """
[nodes.source]
kind = "replay"
path = "../raw.srec"
"""


def config(url: str, samples: int, source: str = "", tracker: str = "") -> str:
    """`source` and `tracker` are further keys for those nodes."""
    return f"""
[nodes.source]
kind = "live"
url = "{url}"
duration = {samples}
{source}
[nodes.raw]
kind = "file"
input = "source"
path = "raw.srec"
{_TRACKING.format(tracker=tracker)}"""


def fault(folder: Path) -> str | None:
    """What is wrong with the run in that folder, if anything.

    The sensor's tone is in true time, so it fits the whole recording only if every date is true.
    """
    pieces = list(open_recording(folder / "raw.srec").pieces(1024, 0))
    rate = open_recording(folder / "raw.srec").description.sample_rate
    index = np.concatenate([np.arange(piece.start, piece.stop) for piece in pieces])
    times = np.concatenate(
        [np.arange(p.start, p.stop) / rate if p.times is None else p.times for p in pieces]
    )
    samples = np.concatenate([piece.samples.ravel() for piece in pieces])
    if not (np.diff(index) > 0).all():
        return "the recording repeats rows"
    present = np.isfinite(samples)
    angles = 2 * np.pi * TONE_HZ * times[present]
    tone = np.column_stack([np.cos(angles), np.sin(angles)])
    misfit = np.std(samples[present] - tone @ np.linalg.lstsq(tone, samples[present])[0])
    if misfit > 1.5 * _NOISE:
        return f"its dates are not true: the tone misses by {misfit:.2f}, in noise of {_NOISE}"
    (again := folder / "replayed").mkdir()
    (again / "run.toml").write_text(_REPLAY + _TRACKING.format(tracker=""))
    subprocess.run([sys.executable, "-m", "streamreg_nodes", "run", again / "run.toml"], check=True)
    if (again / "out.npy").read_bytes() != (folder / "out.npy").read_bytes():
        return "the results are not those of its recording"
    return None
