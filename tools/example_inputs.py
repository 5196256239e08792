"""Write the simulated recordings that the files in configs/ replay.

python tools/example_inputs.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np

from streamreg.simulate import StapClutter


def write_inputs(folder: Path) -> None:
    seconds = np.arange(5000) / 10
    tones = np.exp(2j * np.pi * np.outer(seconds, [0.11, 0.12])) @ [1, 0.5j]
    noise = np.random.default_rng(0).normal(scale=0.1, size=(len(seconds), 2)) @ [1, 1j]
    radar = StapClutter(antennas=4, pulses=6)
    snapshots = radar.samples(0, 2000)
    snapshots[1500] += 10 * radar.steering
    for name, array in {
        "channel": tones + noise,
        "array": snapshots,
        "steering": radar.steering,
    }.items():
        if not (path := folder / f"{name}.npy").exists():
            np.save(path, array)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_inputs(parser.parse_args().folder)
