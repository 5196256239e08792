"""Helpers for the tests of reading. As they are imported too: PYTEST_DONT_REWRITE"""

import re
import shlex

import numpy as np
import pytest

from streamreg.io import open_recording


def contents(path, **options):
    """The recording, with the index and the samples of all its rows."""
    recording = open_recording(path, **options)
    pieces = list(recording.pieces(7, 0))
    index = np.concatenate([np.arange(piece.start, piece.stop) for piece in pieces])
    assert recording.rows in (None, len(index))
    return recording, index, np.concatenate([piece.samples for piece in pieces])


@pytest.fixture
def read(tmp_path):
    def run(text, name="x.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return contents(tmp_path / name, **options)

    return run


def lines(heading, rows):
    return "".join(f"{row}\n" for row in [heading, *rows] if row is not None)


def advice(read, text, cause, **options):
    """The first option, with its value, that the refusal of this text suggests."""
    with pytest.raises(ValueError, match=cause) as refusal:
        read(text, **options)
    option, value = shlex.split(re.search(r"--[a-z-]+ ('.*?'|[^\s,]+)", str(refusal.value))[0])
    return {option[2:].replace("-", "_"): value}
