"""`streamreg examples`: the simulated recordings that the manual and the example configs read."""

from pathlib import Path

import numpy as np
import polars as pl

from streamreg.simulate import StapClutter


def _arrays(rng: np.random.Generator) -> dict[str, np.ndarray]:
    seconds = np.arange(5000) / 10
    tones = np.exp(2j * np.pi * np.outer(seconds, [0.11, 0.12])) @ [1, 0.5j]
    radar = StapClutter(antennas=4, pulses=6)
    snapshots = radar.samples(0, 2000)
    snapshots[1500] += 10 * radar.steering
    return {
        "channel": tones + rng.normal(scale=0.1, size=(len(seconds), 2)) @ [1, 1j],
        "array": snapshots,
        "noise": radar.samples(2000, 200),
        "steering": radar.steering,
    }


def _tables(rng: np.random.Generator) -> dict[str, pl.DataFrame]:
    hours = np.arange(1500)
    tide = np.cos(2 * np.pi * hours[:, None] / [12.4206, 12]) @ [0.6, 0.15]
    dates = np.datetime64("2024-01-01", "ms") + hours.astype("m8[h]")
    a, b, c, noise = rng.normal(size=(4, 1000))
    return {
        "tides": pl.DataFrame({"date": dates, "level (m)": rng.normal(1 + tide, 0.1)}),
        "rows": pl.DataFrame({"a": a, "b": b, "c": c, "y": 4 + a - 2 * b + c / 2 + noise / 10}),
    }


def write_inputs(folder: Path) -> None:
    """Files that are there already are left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for name, array in _arrays(rng).items():
        if not (path := folder / f"{name}.npy").exists():
            np.save(path, array)
    for name, table in _tables(rng).items():
        if not (path := folder / f"{name}.csv").exists():
            table.write_csv(path, float_precision=3, datetime_format="%Y-%m-%d %H:%M")
