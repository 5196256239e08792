"""Recordings to blocks, and results to files."""

from streamreg.io.opening import open_recording
from streamreg.io.recording import Recording

__all__ = ["Recording", "open_recording"]
