"""A node's status file, which is written in place."""

import json

from streamreg_nodes.state import health

STATUS = {"format": health.FORMAT, "index": 1999, "warning": "a long one, which then goes"}


def test_a_shorter_status_leaves_nothing_of_the_longer(tmp_path):
    health.write(path := tmp_path / "a.status", STATUS)
    assert health.read(path) == STATUS
    health.write(path, shorter := STATUS | {"warning": None})
    assert health.read(path) == shorter


def test_a_status_that_is_half_written_is_never_read_as_a_mixture(tmp_path):
    later = STATUS | {"index": 2000}
    health.write(path := tmp_path / "a.status", STATUS)
    old = path.read_bytes()
    health.write(path, later)
    new = path.read_bytes()
    readings = []
    for written in range(len(new) + 1):
        path.write_bytes(new[:written] + old[written:])
        readings.append(health.read(path))
    assert {reading and reading["index"] for reading in readings} == {1999, None, 2000}


def test_a_status_with_no_checksum_is_read(tmp_path):
    (path := tmp_path / "a.status").write_text(json.dumps(STATUS))
    assert health.read(path) == STATUS
