"""Amplitudes in coloured noise: one-call estimates, radar cubes and wideband arrays."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamreg.arrays.batch import BeamFit, beamform
    from streamreg.arrays.bearing import BearingTracker
    from streamreg.arrays.cube import beamform_cube
    from streamreg.arrays.wideband import WidebandBeamformer

__all__ = ["BeamFit", "BearingTracker", "WidebandBeamformer", "beamform", "beamform_cube"]

# Loaded on first use: a node that only applies weights needs neither numba nor scipy.signal.
_HOMES = dict(zip(__all__, ("batch", "bearing", "wideband", "batch", "cube"), strict=True))


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
