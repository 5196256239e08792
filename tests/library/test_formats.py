"""Audio, raw and archived recordings, the outputs, units and the resampler."""

import csv
import io
import tarfile
import threading
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import firwin
from test_recordings import TONE, read, write_sigmf

from streamreg.core.columns import Layout
from streamreg.io import journal, limits, open_recording, units
from streamreg.io.resample import SPAN, Resampler
from streamreg.io.samples import Description, Piece
from streamreg.io.writers import WRITERS


@pytest.mark.parametrize("suffix", [".wav", ".FLAC"])
def test_stereo_audio_is_two_channels_or_i_and_q(tmp_path, suffix):
    path, stereo = tmp_path / f"x{suffix}", np.column_stack([TONE.real, TONE.imag])
    soundfile.write(path, stereo, 8000)
    assert_allclose(read(path), stereo, atol=2**-14)
    recording = open_recording(path, iq=True)
    assert_allclose(next(recording.blocks(999, 100))[1], TONE[100:], atol=2**-14)
    assert recording.sample_rate == 8000


def test_raw_iq_by_suffix_or_by_option(tmp_path):
    TONE.astype("<c8").tofile(tmp_path / "x.cfile")
    assert_array_equal(read(tmp_path / "x.cfile"), TONE.astype("<c8"))
    (tmp_path / "x.bin").write_bytes(np.array([0, 2**14, -(2**15), 0], ">i2").tobytes() + b"x")
    recording = open_recording(tmp_path / "x.bin", dtype="ri16_be", channels=2, columns=[2])
    assert_array_equal(next(recording.blocks(9))[1], [0.5, 0])
    assert recording.report.skipped.total() == 1


def test_a_sigmf_archive_is_read_in_place(tmp_path):
    write_sigmf(tmp_path, TONE.tobytes(), "cf64_le", num_channels=2)
    with tarfile.open(tmp_path / "x.sigmf", "w") as archive:
        for name in ("x.sigmf-data", "x.sigmf-meta"):
            archive.add(tmp_path / name, f"x/{name}")
    assert_array_equal(read(tmp_path / "x.sigmf"), TONE.reshape(-1, 2))


def test_an_array_on_its_side_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, limits.CHANNELS + 1)))
    with pytest.raises(ValueError, match="time must be the first axis"):
        open_recording(tmp_path / "x.npy")


PIECES = [Piece(0, TONE[:5], np.arange(5.0)), Piece(9, TONE[5:8], np.arange(9.0, 12), True)]
JOURNAL = journal.encode_description(Description(False, [], 2.0, uneven=True)) + b"".join(
    map(journal.encode_piece, PIECES)
)


def test_a_journal_cut_short_keeps_its_whole_blocks(tmp_path):
    (tmp_path / "x.srec").write_bytes(JOURNAL + journal.encode_piece(PIECES[0])[:-9])
    recording = open_recording(tmp_path / "x.srec")
    np.testing.assert_equal(list(recording.pieces(2, 0)), PIECES)
    assert recording.report.skipped == {"last block cut short": 1}


@given(st.randoms())
def test_a_damaged_journal_is_read_or_refused_plainly(tmp_path_factory, random):
    path = tmp_path_factory.mktemp("damaged") / "x.srec"
    for _ in range(20):
        damaged = bytearray(JOURNAL)
        damaged[random.randrange(len(damaged))] = random.randrange(256)
        path.write_bytes(damaged)
        with suppress(ValueError):
            assert all(len(p.times) == len(p.samples) for p in open_recording(path).pieces(4, 0))


def written(suffix, channels):
    file, source = io.BytesIO(), Description(True, start_time="2024-01-01T01:00:00+01:00")
    writer = WRITERS[suffix](file, Layout(2.0, channels), 0, source)
    for index in np.arange(4).reshape(2, 2):
        writer.write({"index": index, "time": index / 2, "=x": np.full((2, 2), [-0.1, np.nan])})
    writer.close()
    return io.BytesIO(file.getvalue())


def test_every_table_output_holds_the_same_values_and_dates():
    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    readers[".jsonl"] = lambda file: pd.read_json(file, lines=True)
    for suffix, reader in readers.items():
        frame = reader(written(suffix, ["a", "b"]))
        assert_allclose(frame.iloc[:, -1], [-0.1, np.nan] * 4)
        assert pd.Timestamp(frame["date"].iloc[-1]) == pd.Timestamp("2024-01-01T00:00:01.5Z")


class Stalled(io.BytesIO):
    """A file that takes nothing until it is told to, so that blocks have to wait."""

    def __init__(self):
        super().__init__()
        self.go = threading.Event()

    def flush(self):
        self.go.wait()


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_is_the_same_whether_or_not_its_blocks_had_to_wait(suffix):
    contents = []
    for prompt in (True, False):
        writer = WRITERS[suffix](file := Stalled(), Layout(2.0), 0, Description(real=False))
        for index in np.split(np.arange(40), [0, 1, 2, 9, 30]):
            writer.write({"index": index, "time": index / 2, "samples": TONE[index]})
            if prompt:
                file.go.set()
                writer.flush()
        file.go.set()
        writer.close()
        contents.append(file.getvalue())
    assert contents[0] == contents[1]
    assert len(contents[0]) > TONE[:40].astype(np.complex64).nbytes


def test_a_parquet_file_with_no_rows_is_readable():
    WRITERS[".parquet"](file := io.BytesIO(), Layout(2.0)).close()
    assert pd.read_parquet(io.BytesIO(file.getvalue())).empty


def test_user_text_stays_text_in_a_spreadsheet():
    rows = list(csv.reader(io.TextIOWrapper(written(".csv", ["=1+1", '@a,"b"']))))
    assert [row[-2:] for row in rows[:3]] == [
        ["channel", "'=x"], ["'=1+1", "-0.1"], ["'@a,\"b\"", "NaN"]
    ]  # fmt: skip


def test_units():
    rates = ["50", "50 hz", "2MHz", "2mHz", "24/d", "1/15min"]
    assert [units.hertz(text) for text in rates] == [50, 50, 2e6, 2e-3, 1 / 3600, 1 / 900]
    assert units.hertz("30deg/h") == pytest.approx(1 / 43200) == units.hertz("720°/d")
    assert units.samples("30d", 1 / 3600) == 720
    assert units.sample_range("-2-2", None) == range(-2, 3)
    assert units.sample_range("1e-3s-5ms", 1000) == range(1, 6)
    assert units.sample_range("1e-3", None) is units.sample_range("-5", None) is None
    assert units.frequency_of_period("100samples", 10) == units.frequency("0.01/sample", 10) == 0.1
    for refused, cause in [
        (lambda: units.frequency("50Hz", None), "--sample-rate"),
        (lambda: units.frequency("0.08", 1.0, dated=True), "needs a unit"),
        (lambda: units.frequency_of_period("12", 1.0), "unit"),
        (lambda: units.samples("5m", 1.0), "min"),
        (lambda: units.hertz("2mhz"), "MHz"),
        (lambda: units.sample_range("5-1", None), "must rise"),
        (lambda: units.sample_range("1h-48h", 1.0), "longer step"),
    ]:
        with pytest.raises(ValueError, match=cause):
            refused()


@given(st.integers(2, 12), st.sampled_from([0, 0.13]), st.integers(1, 400), st.integers(0, 30))
def test_resampling_in_any_blocks_equals_one_convolution(factor, shift, size, first):
    samples = np.random.default_rng(1).normal(size=(900, 2))
    samples[:first] = samples[500:503] = np.nan
    resampler, found = Resampler(factor, shift), {}
    for run in (Piece(first, samples[first:500]), Piece(503, samples[503:])):
        for piece in run.cut(size):
            state, resampler = resampler.get_state(), Resampler(factor, shift)
            resampler.set_state(state)
            output = resampler.update(piece.start, piece.samples)
            found |= dict(enumerate(output.samples[:, 1], output.start))
    half = (SPAN * factor - 1) // 2
    taps = firwin(2 * half + 1, 1 / factor, window=("kaiser", 8))
    mixed = np.pad(
        samples[:, 1] * np.exp(-2j * np.pi * shift * np.arange(900)), half, constant_values=np.nan
    )
    expected = np.convolve(mixed, taps, "valid")[::factor]
    assert_allclose(list(found.values()), expected[list(found)], atol=1e-12, equal_nan=False)
    assert len(found) >= np.isfinite(expected).sum() - 2


def test_a_shifted_tone_keeps_its_phase_at_any_index_and_others_vanish():
    start, steps = 2**40, np.arange(20_000)
    tone = np.exp(2j * np.pi * (0.25 + 2**-10) * steps) + 100 * np.exp(2j * np.pi * 0.3 * steps)
    output = Resampler(64, 0.25).update(start, tone)
    index = np.arange(output.start, output.stop) * 64 - start
    assert_allclose(output.samples, np.exp(2j * np.pi * 2**-10 * index), atol=3e-3)
