"""A live run that release 0.1.0 left, with checkpoints and spools, resumes."""

import os
import time
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from format_1.write_live import SPOOLED, START, lines, serial_port
from runs import until
from streamreg_nodes import Publisher


@pytest.mark.timeout(240)
def test_a_killed_live_run_resumes_with_its_spooled_rows_a_gap_and_true_dates(cli):
    folder = cli.folder
    with ZipFile(Path(__file__).with_name("live.zip")) as stored:
        stored.extractall(folder)
    for path in folder.glob("*.state/*.outputs"):
        path.write_text(path.read_text().replace("FOLDER", str(folder)))
    written = (folder / "radio.csv").read_text()
    with serial_port(folder) as port, Publisher(f"ipc://{folder}/radio", 100) as radio:
        run = cli.start("run", "pipeline.toml")
        radio.wait_for_readers(timeout=100)
        sent = time.time()
        radio.send(np.arange(5.0))
        starts = iter(range(1000, 10**6, 10))

        def has_rows():
            start = next(starts)
            os.write(port, lines(start, start + 10))
            return run.poll() is not None or (folder / "tone.csv").read_text().count("\n") > 200

        until(has_rows)
        run.terminate()
        cli.finish(run, 130)
    assert (folder / "radio.csv").read_text().startswith(written)
    copy = pl.read_csv(folder / "radio.csv", try_parse_dates=True)
    assert_array_equal(copy["samples"], np.r_[0:SPOOLED, 0:5])
    assert copy["date"][SPOOLED].timestamp() == pytest.approx(sent, abs=1)
    tone = pl.read_csv(folder / "tone.csv", try_parse_dates=True)
    assert_array_equal(tone["index"][:SPOOLED], np.arange(SPOOLED))
    assert tone["index"][SPOOLED] >= 1000
    assert_allclose(tone["date"].dt.epoch("us") / 1e6 - START, tone["index"] / 10, atol=1e-5)
    assert_allclose(tone[["magnitude_1.0", "phase_deg_1.0"]][-50:], [[1, 0]] * 50, atol=1e-3)
