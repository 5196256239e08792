"""Write this folder's fixtures. Run it with release 0.1.0 installed, never with a later one."""

import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from zipfile import ZIP_LZMA, ZipFile

import numpy as np

import streamreg
from streamreg.river import RidgeRegressor

HERE = Path(__file__).parent
SAVED_AT, LENGTH = 150, 200
SQUARE = [[0.2, 0.0], [0.0, 0.2], [-0.2, 0.0], [0.0, -0.15]]
MODIFIED_NS = 1_700_000_000 * 10**9


def inputs():
    rng = np.random.default_rng(1)
    n = np.arange(LENGTH)
    real = 1 + 2 * np.cos(2 * np.pi * 0.11 * n + 1) + 0.1 * rng.normal(size=LENGTH)
    gappy = np.column_stack([real, real[::-1]])
    gappy[140, 0] = np.nan
    snapshots = rng.normal(size=(LENGTH, 4, 2)) @ [1, 1j]
    X = rng.normal(size=(LENGTH, 3))
    y = X @ [1, -2, 0.5] + 3 + 0.1 * rng.normal(size=LENGTH)
    Y = np.column_stack([y, -y])
    Y[140, 1] = np.nan
    return {
        "real": real,
        "gappy": gappy,
        "complex": np.exp(2j * np.pi * 0.11 * n) + 0.1 * snapshots[:, 0],
        "times": n + 0.3 * rng.uniform(size=LENGTH),
        "snapshots": snapshots,
        "sound": rng.normal(size=(LENGTH, 4)),
        "X": X,
        "y": y,
        "Y": Y,
    }


def cases():
    """By name: the class, its settings, and the input that each argument of `update` takes."""
    tones = {"frequencies": [0.11, 0.2], "window": 40}
    microphones = {"positions": SQUARE, "speed": 343, "sample_rate": 2000, "frame": 16}
    tracker = {
        "auto": (tones, {"y": "real"}),
        "ml": (tones | {"penalty": "ml", "horizon": [1, 3]}, {"y": "gappy"}),
        "forward": (tones | {"penalty": "forward", "hop": 3}, {"y": "complex"}),
        "timed": (tones | {"penalty": 0.1}, {"y": "real", "times": "times"}),
        "followed": (tones | {"penalty": "ml", "follow": True}, {"y": "real"}),
        "found": (tones | {"frequencies": "auto", "penalty": "ml"}, {"y": "complex"}),
    }
    ridge = {
        "default": ({"window": 40, "intercept": True}, {"X": "X", "y": "y"}),
        "targets": ({"window": [20, 60], "standardize": True}, {"X": "X", "y": "Y"}),
        "forgetting": ({"forgetting": 0.95, "penalty": 0.1}, {"X": "X", "y": "y"}),
        "taps": ({"window": 40, "taps": 3, "penalty": "gcv"}, {"X": "complex", "y": "real"}),
        "prior": ({"window": 40, "prior_cov": [1, 2, 3], "hop": 4}, {"X": "X", "y": "y"}),
    }
    forecaster = {
        "one": ({"horizon": 3, "window": 128}, {"y": "complex"}),
        "channels": ({"horizon": [1, 3], "window": 32}, {"y": "gappy"}),
    }
    covariance = {
        "window": ({"window": 20}, {"Z": "snapshots"}),
        "thin": ({"window": 3}, {"Z": "snapshots"}),
        "forgetting": ({"forgetting": 0.9}, {"Z": "snapshots"}),
    }
    beam = {"steering": np.ones(4), "window": 20, "hop": 4, "guard": 5, "false_alarm": 0.01}
    beamformer = {
        "auto": (beam, {"Y": "snapshots"}),
        "loo": (beam | {"loading": "loo"}, {"Y": "snapshots"}),
    }
    sound = {"window": 8, "hop": 2, "loading": 0.1}
    bearing = {"loaded": (microphones | sound | {"bearings": [0, 90, 180]}, {"samples": "sound"})}
    wideband = {"loaded": (microphones | sound | {"bearing": 60}, {"samples": "sound"})}
    by_class = {
        "SinusoidTracker": tracker,
        "WindowRidge": ridge,
        "Forecaster": forecaster,
        "SnapshotCovariance": covariance,
        "Beamformer": beamformer,
        "BearingTracker": bearing,
        "WidebandBeamformer": wideband,
    }
    return {
        f"{kind}-{name}": (kind, *case)
        for kind, table in by_class.items()
        for name, case in table.items()
    }


def results_of(estimator, arguments):
    estimates = estimator.update(**arguments)
    return {"covariance": estimator.covariance} if estimates is None else estimates.arrays()


def store(archive, name, arrays):
    with archive.open(name, "w") as file:
        np.savez(file, **arrays)


def write_estimators(archive):
    given = inputs()
    for name, (kind, settings, sources) in cases().items():
        estimator = getattr(streamreg, kind)(**settings)
        archive.writestr(f"{name}/unused.json", json.dumps(estimator.get_state()))
        estimator.update(**{key: given[source][:SAVED_AT] for key, source in sources.items()})
        archive.writestr(f"{name}/state.json", json.dumps(estimator.get_state()))
        archive.writestr(f"{name}/pickle", pickle.dumps(estimator))
        arguments = {key: given[source][SAVED_AT:] for key, source in sources.items()}
        store(archive, f"{name}/arguments.npz", arguments)
        store(archive, f"{name}/results.npz", results_of(estimator, arguments))


def write_river(archive):
    given = inputs()
    model = RidgeRegressor(window=[20, 60])
    predictions = []
    for number, (row, target) in enumerate(zip(given["X"], given["y"], strict=True)):
        if number == SAVED_AT:
            archive.writestr("river/pickle", pickle.dumps(model))
        features = dict(zip("abc", row.tolist(), strict=True))
        predictions.append(model.predict_one(features))
        model.learn_one(features, target)
    rows = {"X": given["X"], "y": given["y"], "prediction": np.array(predictions)}
    store(archive, "river/rows.npz", {name: array[SAVED_AT:] for name, array in rows.items()})


def write_run(archive, folder):
    """The folder of a run that was interrupted, and the outputs of one that was not."""
    given = inputs()
    np.save(folder / "table.npy", np.column_stack([given["X"], given["y"]]))
    np.save(folder / "tone.npy", given["real"])
    np.save(folder / "array.npy", given["snapshots"])
    np.save(folder / "sound.npy", given["sound"])
    for path in folder.iterdir():
        os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
    config = (HERE / "pipeline.toml").read_text()
    command = [sys.executable, "-m", "streamreg_nodes", "run", "pipeline.toml", "--overwrite"]
    (folder / "pipeline.toml").write_text(config)
    subprocess.run(command, cwd=folder, check=True)
    for path in folder.glob("out_*"):
        archive.write(path, f"finished/{path.name}")
        path.unlink()
    paced = config.replace('kind = "replay"', 'kind = "replay"\npace = 0.01')
    (folder / "pipeline.toml").write_text(paced)
    with subprocess.Popen(command, cwd=folder) as run:
        watched = folder / "out_tone.csv"
        while not watched.exists() or watched.read_text().count("\n") < LENGTH // 2:
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
    for path in [*folder.glob("*.npy"), *folder.glob("out_*"), *folder.glob("*.state/*")]:
        name = f"interrupted/{path.relative_to(folder)}"
        if path.suffix == ".outputs":
            archive.writestr(name, path.read_text().replace(str(folder), "FOLDER"))
        elif path.suffix != ".status" and name not in archive.namelist():
            archive.write(path, name)


if __name__ == "__main__":
    with ZipFile(HERE / "stored.zip", "w", ZIP_LZMA) as stored:
        write_estimators(stored)
        write_river(stored)
        with tempfile.TemporaryDirectory() as scratch:
            write_run(stored, Path(scratch))
