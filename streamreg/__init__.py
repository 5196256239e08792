"""Streaming regularized least squares that picks its own penalty."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from streamreg.estimates import Estimates
from streamreg.status import Status

if TYPE_CHECKING:
    from streamreg.arrays.batch import BeamFit, beamform
    from streamreg.arrays.bearing import BearingTracker
    from streamreg.arrays.cube import beamform_cube
    from streamreg.arrays.wideband import WidebandBeamformer
    from streamreg.batch import Fit, penalty_curve, ridge
    from streamreg.beamformer import Beamformer
    from streamreg.covariance import SnapshotCovariance
    from streamreg.forecast.estimator import Forecaster
    from streamreg.regression.estimator import WindowRidge
    from streamreg.tracker.estimator import SinusoidTracker

__all__ = [
    "BeamFit",
    "Beamformer",
    "BearingTracker",
    "Estimates",
    "Fit",
    "Forecaster",
    "SinusoidTracker",
    "SnapshotCovariance",
    "Status",
    "WidebandBeamformer",
    "WindowRidge",
    "beamform",
    "beamform_cube",
    "penalty_curve",
    "ridge",
]

# Loaded on first use, so that a process which only moves data never pays for numba.
_HOMES = {
    "BeamFit": "arrays.batch",
    "Beamformer": "beamformer",
    "BearingTracker": "arrays.bearing",
    "Fit": "batch",
    "Forecaster": "forecast.estimator",
    "SinusoidTracker": "tracker.estimator",
    "SnapshotCovariance": "covariance",
    "WidebandBeamformer": "arrays.wideband",
    "WindowRidge": "regression.estimator",
    "beamform": "arrays.batch",
    "beamform_cube": "arrays.cube",
    "penalty_curve": "batch",
    "ridge": "batch",
}


def __getattr__(name: str) -> Any:
    if name in ("river", "simulate", "steering", "theory"):
        return import_module(f"streamreg.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'streamreg' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"streamreg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
