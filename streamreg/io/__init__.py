"""Recordings to blocks, and results to files."""

from streamreg.io.recording import Recording, open_recording

__all__ = ["Recording", "open_recording"]
