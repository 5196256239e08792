"""`streamreg examples`: the simulated recordings that the manual and the example configs read."""

from pathlib import Path

import numpy as np
import polars as pl
import soundfile

from streamreg.simulate import StapClutter

_MAINS_RATE = 4000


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
    periods = [12.4206, 12, 12.6583, 23.9345, 25.8193]  # M2, S2, N2, K1 and O1
    tide = np.cos(2 * np.pi * hours[:, None] / periods) @ [0.6, 0.15, 0.1, 0.08, 0.05]
    dates = np.datetime64("2024-01-01", "ms") + hours.astype("m8[h]")
    a, b, c, noise = rng.normal(size=(4, 1000))
    return {
        "tides": pl.DataFrame({"date": dates, "level (m)": rng.normal(1 + tide, 0.1)}),
        "rows": pl.DataFrame({"a": a, "b": b, "c": c, "y": 4 + a - 2 * b + c / 2 + noise / 10}),
        "ecg": _heartbeats(rng),
    }


def _heartbeats(rng: np.random.Generator) -> pl.DataFrame:
    """With mains hum."""
    seconds = np.arange(4000) / 500
    since_beat = seconds[:, None] % 0.83 - [0.1, 0.25, 0.5]
    beats = np.exp(-((since_beat / [0.03, 0.015, 0.06]) ** 2)) @ [0.1, 1, 0.25]
    hum = 0.1 * np.cos(2 * np.pi * 60 * seconds)
    return pl.DataFrame({"time (s)": seconds, "lead (mV)": rng.normal(beats + hum, 0.01)})


def _mains(rng: np.random.Generator) -> np.ndarray:
    """Ten seconds that wander about 50 Hz, with a third harmonic."""
    seconds = np.arange(10 * _MAINS_RATE) / _MAINS_RATE
    phase = 2 * np.pi * 50.02 * seconds + 0.2 * np.sin(seconds)
    return rng.normal(0.8 * np.cos(phase) + 0.03 * np.cos(3 * phase), 1e-4)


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
    if not (path := folder / "volts.wav").exists():
        soundfile.write(path, _mains(rng), _MAINS_RATE)
