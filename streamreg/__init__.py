"""Streaming regularized least squares that picks its own penalty."""

import sys
import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamreg.arrays.batch import BeamFit, beamform
    from streamreg.arrays.beamformer import Beamformer
    from streamreg.arrays.bearing import BearingTracker
    from streamreg.arrays.covariance import SnapshotCovariance
    from streamreg.arrays.cube import beamform_cube
    from streamreg.arrays.wideband import WidebandBeamformer
    from streamreg.core.estimates import Estimates
    from streamreg.core.status import Status
    from streamreg.forecast.estimator import Forecaster
    from streamreg.regression.batch import Fit, penalty_curve, ridge
    from streamreg.regression.estimator import WindowRidge
    from streamreg.tracker.estimator import SinusoidTracker
    from streamreg.tracker.removal import remove_tones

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
    "remove_tones",
    "ridge",
]

# Kernels are not cached if their source changes after this, as in a notebook that upgrades.
_IMPORTED_AT = time.time()

# Loaded on first use, so that `--help` never pays for NumPy, nor a relay for numba.
_HOMES = {
    "BeamFit": "arrays.batch",
    "Beamformer": "arrays.beamformer",
    "BearingTracker": "arrays.bearing",
    "Estimates": "core.estimates",
    "Fit": "regression.batch",
    "Forecaster": "forecast.estimator",
    "SinusoidTracker": "tracker.estimator",
    "SnapshotCovariance": "arrays.covariance",
    "Status": "core.status",
    "WidebandBeamformer": "arrays.wideband",
    "WindowRidge": "regression.estimator",
    "beamform": "arrays.batch",
    "beamform_cube": "arrays.cube",
    "penalty_curve": "regression.batch",
    "remove_tones": "tracker.removal",
    "ridge": "regression.batch",
}

# Pickles of format 1 name their classes by these modules.
for _former in ("beamformer", "covariance"):
    sys.modules[f"{__name__}.{_former}"] = sys.modules[__name__]


def __getattr__(name: str) -> Any:
    if name in ("river", "simulate", "steering", "theory"):
        return import_module(f"streamreg.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'streamreg' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"streamreg.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
