import runpy
from pathlib import Path

import numpy as np
import pytest

STUDY = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "forecast_study.py"))


@pytest.mark.parametrize(("paths", "margin"), [(8, 3), (30, 0)])
def test_simulated_channels_beat_burg(paths, margin):
    errors = STUDY["simulated"](paths, range(200, 224), [25], step=16)
    assert errors["Wiener"] < errors["streamreg"] < errors["best Burg"] - margin


@pytest.mark.parametrize("channel", range(3))
def test_shortwave_channels_match_burg_and_are_covered(data, channel):
    y = np.load(data / "hf_channel" / "w2naf_2024-04-08T14_3ch.npy")[:, channel].astype(complex)
    figures = STUDY["recorded"](y, 10, step=13)
    assert figures["streamreg"] < figures["best Burg"] + 0.2
    assert 92 < figures["covered, %"] < 98
