"""The tracker's richer models, by command and by config."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from command_line import streamreg
from streamreg import SinusoidTracker

CONFIG = """
[nodes.samples]
kind = "replay"
path = "in.csv"
sample_rate = 1000

[nodes.tracker]
kind = "sinusoids"
input = "samples"
frequencies = { pump = 24.3, mains = 50 }
window = 500
hop = 100
envelope = 2
taper = ["kaiser", 8]
prior_cov = [1, 9]
residual = true

[nodes.out]
kind = "file"
input = "tracker"
path = "out.csv"
"""
COMMAND = (
    "track in.csv --sample-rate 1000 --frequencies pump=24.3Hz,mains=50Hz --window 0.5s --hop 100 "
    "--envelope 2 --taper kaiser,8 --prior-cov 1,9 --residual -o out.csv"
)


@pytest.mark.parametrize("line", [COMMAND, "run model.toml"], ids=["command", "config"])
def test_results_are_the_librarys(rng, tmp_path, line):
    seconds = np.arange(2000) / 1000
    y = rng.normal(3 * np.cos(2 * np.pi * 50.1 * seconds) + np.cos(2 * np.pi * 24.3 * seconds), 0.1)
    pl.DataFrame({"volts": y}).write_csv(tmp_path / "in.csv")
    (tmp_path / "model.toml").write_text(CONFIG)
    streamreg(tmp_path, *line.split())
    model = {"envelope": 2, "taper": ("kaiser", 8), "prior_cov": [1, 9], "residual": True}
    tracker = SinusoidTracker({"pump": 24.3, "mains": 50}, 500, sample_rate=1000, hop=100, **model)
    expected = tracker.update(y).to_frame()[5:]
    found = pl.read_csv(tmp_path / "out.csv")[5:]
    for name in (
        "magnitude_pump",
        "centre_time",
        "centre_frequency_mains",
        "rocof_mains",
        "residual",
    ):
        assert_allclose(found[name], expected[name], 1e-6)
