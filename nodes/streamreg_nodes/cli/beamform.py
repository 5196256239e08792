"""`streamreg beamform`."""

from pathlib import Path
from typing import Annotated

from streamreg.arrays.settings import DEFAULT_WINDOW, HALF_POWER, BeamformerSettings
from streamreg_nodes.cli.options import Common, text, with_common
from streamreg_nodes.cli.settings import Given, with_settings
from streamreg_nodes.errors import ConfigError

_MOST_TRAINING = 4096  # snapshots of a training file, by default


@with_common
@with_settings(BeamformerSettings, without=["joint"])
def beamform(
    common: Common,
    settings: Given,
    steering: Annotated[Path | None, text("A .npy file: an entry for each sensor.", "PATH")] = None,
    angle: Annotated[float | None, text("Or steer a line, from its broadside.", "DEGREES")] = None,
    spacing: Annotated[
        float | None, text("Between that line's sensors, in wavelengths.", "NUMBER")
    ] = None,
    pulses: Annotated[int | None, text("With --angle, for space-time.", "N")] = None,
    doppler: Annotated[float | None, text("With --pulses, in cycles a pulse.", "NUMBER")] = None,
    train: Annotated[str | None, text("A file of snapshots without the target.", "PATH")] = None,
    axes: Annotated[
        str | None, text("Read a radar cube, like pulse,antenna,range.", "LIST")
    ] = None,
) -> None:
    """Estimate a target's amplitude from a sensor array in coloured noise.

    It trains on --train, else on a cube's neighbouring cells or the stream's guarded past.
    """
    from streamreg_nodes.cli.job import Job

    with Job(common) as job:
        name = job.samples(axes)
        keys = settings.values(job)
        size = keys.pop("window")
        gap = keys.pop("guard")
        step = keys.pop("hop")
        false_alarm = keys.pop("false_alarm")
        if train and (gap is not None or step is not None):
            raise ConfigError("--guard and --hop do not apply: --train gives one set of weights")
        training = name
        if train:
            training, step = job.training(train)
            size = min(size or _MOST_TRAINING, step)
        elif not axes:
            size = size or max(DEFAULT_WINDOW, 2 * len(job.stream.channels))
            step = step or max(size // 8, 1)
            gap = max(size // 8, 1) if gap is None else gap
        if keys["mismatch"] in (None, "auto") and not (train or axes):
            # The loading node is built before the beamformer, so it cannot see this for itself.
            keys["mismatch"] = HALF_POWER
        in_cube = bool(axes and not train)
        job.add("covariance", input=training, window=size, hop=step, guard=gap if in_cube else None)
        weights = job.add(
            "loading",
            input="covariance",
            steering=steering and str(steering),
            angle=angle,
            spacing=spacing,
            pulses=pulses,
            doppler=doppler,
            **keys,
        )
        job.finish(
            "beamformer",
            input=name,
            weights=job.add("freeze", input=weights) if train else weights,
            guard=None if in_cube else gap,
            false_alarm=false_alarm,
        )
