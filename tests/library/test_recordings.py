import json

import numpy as np
import pytest
import sigmf
from numpy.testing import assert_allclose, assert_array_equal

from streamreg.io import open_recording

TONE = 0.7 * np.exp(2j * np.pi * 0.013 * np.arange(500))


def read(path, size=64):
    return np.concatenate([samples for _, samples in open_recording(path).blocks(size)])


def write_sigmf(folder, raw, datatype, captures=(), **header):
    (folder / "x.sigmf-data").write_bytes(raw)
    header = {f"core:{key}": value for key, value in {"datatype": datatype, **header}.items()}
    captures = [{f"core:{key}": value for key, value in capture.items()} for capture in captures]
    (folder / "x.sigmf-meta").write_text(json.dumps({"global": header, "captures": captures}))
    return folder / "x.sigmf-meta"


@pytest.mark.parametrize(
    ("datatype", "dtype"),
    [
        ("cf32_le", "<f4"), ("cf64_le", "<f8"), ("cf64_be", ">f8"), ("ci16_le", "<i2"),
        ("ci16_be", ">i2"), ("ci32_le", "<i4"), ("cu8", "u1"), ("ci8", "i1"), ("cu16_le", "<u2"),
        ("rf32_le", "<f4"), ("ri16_le", "<i2"), ("ru32_be", ">u4"),
    ],
)  # fmt: skip
def test_one_tone_is_the_same_in_every_datatype(tmp_path, datatype, dtype):
    dtype, tone = np.dtype(dtype), TONE if datatype[0] == "c" else TONE.real
    values, step = np.ascontiguousarray(tone).view(float), 0.0
    if dtype.kind == "f":
        step = np.finfo(dtype).eps
    else:
        step = 2.0 ** (1 - 8 * dtype.itemsize)
        values = np.rint((values + (dtype.kind == "u")) / step)
    path = write_sigmf(tmp_path, values.astype(dtype).tobytes(), datatype)
    assert_allclose(read(path), tone, rtol=0, atol=step)


@pytest.mark.parametrize("name", ["iq/dmr_tier3_control_48k", "iq/nbiot_ack_excerpt"])
def test_real_recordings_read_as_the_reference_library_reads_them(data, name):
    reference = sigmf.sigmffile.fromfile(str(data / name), skip_checksum=True)
    assert_array_equal(read(data / f"{name}.sigmf-data", 9999), reference.read_samples())
    assert open_recording(data / f"{name}.sigmf-meta").sample_rate == reference.sample_rate


def test_captures_skip_their_headers_and_keep_their_times(tmp_path):
    first, second = np.arange(10.0).tobytes(), np.arange(10.0, 15.0).tobytes()
    captures = [
        {"sample_start": 0, "header_bytes": 3, "datetime": "2027-01-01T00:00:00Z"},
        {"sample_start": 10, "header_bytes": 1, "datetime": "2027-01-01T00:00:05Z"},
    ]
    raw = b"abc" + first + b"d" + second + b"ef"
    path = write_sigmf(tmp_path, raw, "rf64_le", captures, sample_rate=10, trailing_bytes=2)
    assert [index for index, _ in open_recording(path).blocks(8)] == [0, 8, 50]
    assert_array_equal(read(path), np.arange(15))


@pytest.mark.parametrize(
    ("raw", "datatype", "cause"),
    [(b"x" * 9, "cf32_le", "cut short"), (b"", "cu8", "0 bytes"), (b"x" * 8, "cf32", "datatype")],
)
def test_a_damaged_sigmf_recording_names_the_cause(tmp_path, raw, datatype, cause):
    with pytest.raises(ValueError, match=cause):
        open_recording(write_sigmf(tmp_path, raw, datatype))


@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">c16", "<i2", "<u8", "<f2"])
@pytest.mark.parametrize("order", "CF")
def test_numpy_files_of_any_layout_give_their_values(tmp_path, dtype, order):
    values = np.arange(600).reshape(200, 3).astype(dtype, order=order)
    np.save(tmp_path / "x.npy", values)
    assert_array_equal(read(tmp_path / "x.npy", 7), values)


@pytest.mark.parametrize(
    ("values", "cause"),
    [([{}], "numbers"), (["a"], "numbers"), (np.ones((2, 2, 2)), "shape"), ([], "shape")],
)
def test_other_numpy_files_are_refused(tmp_path, values, cause):
    np.save(tmp_path / "x.npy", values)
    with pytest.raises(ValueError, match=cause):
        open_recording(tmp_path / "x.npy")


@pytest.mark.parametrize("kept", [0, 50, 500])
def test_a_numpy_file_cut_short_is_refused(tmp_path, kept):
    np.save(tmp_path / "x.npy", TONE)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:kept])
    with pytest.raises(ValueError, match="not a whole NumPy file"):
        open_recording(tmp_path / "x.npy")
