"""Temporary folders that last as long as something reads from them."""

import shutil
import tempfile
import weakref
from pathlib import Path


class Scratch:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="streamreg-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
