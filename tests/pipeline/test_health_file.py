"""A node's status file, which is written in place."""

import json

import pytest

from streamreg_nodes.state import health

STATUS = {"format": health.FORMAT, "index": 1999, "warning": "a long one, which then goes"}


def test_a_shorter_status_leaves_nothing_of_the_longer(tmp_path):
    health.write(path := tmp_path / "a.status", STATUS)
    assert health.read(path) == STATUS
    health.write(path, shorter := STATUS | {"warning": None})
    assert health.read(path) == shorter


@pytest.mark.parametrize("has_checksum", [True, False])
@pytest.mark.parametrize("change", [{}, {"warning": None}, {"rejected": 4, "skipped": 5}])
def test_a_half_written_status_is_never_read(tmp_path, monkeypatch, change, has_checksum):
    monkeypatch.setattr(health, "_REREAD_SECONDS", 0)
    later = STATUS | {"index": 2000} | change
    path = tmp_path / "a.status"
    if has_checksum:
        health.write(path, STATUS)
    else:
        path.write_text(json.dumps(STATUS))
    old = path.read_bytes()
    health.write(path, later)
    new = path.read_bytes()
    readings = set()
    for written in range(len(new) + 1):
        path.write_bytes(new[:written] + old[written:])
        readings.add(json.dumps(health.read(path)))
    assert readings == set(map(json.dumps, [STATUS, None, later]))


def test_a_reader_that_meets_a_write_reads_again(tmp_path, monkeypatch):
    (path := tmp_path / "a.status").write_bytes(b'{"crc32": 12')
    monkeypatch.setattr(health.time, "sleep", lambda _: health.write(path, STATUS))
    assert health.read(path) == STATUS


def test_a_status_with_no_checksum_is_read(tmp_path):
    (path := tmp_path / "a.status").write_text(json.dumps(STATUS))
    assert health.read(path) == STATUS
