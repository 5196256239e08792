"""`streamreg beamform`."""

from pathlib import Path
from typing import Annotated

from streamreg_nodes.cli.options import Common, text, with_common
from streamreg_nodes.errors import ConfigError

Window = Annotated[str | None, text("What one fit spans: samples, or a time like 30d.", "SPAN")]
Rule = Annotated[str | None, text("λ, or the rule that picks it.", "RULE")]
_MOST_TRAINING = 4096  # snapshots of a training file, by default


def _rule(given: str | None) -> float | str | None:
    try:
        return float(given or "")
    except ValueError:
        return given and given.lower()


@with_common
def beamform(
    common: Common,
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
    window: Window = None,
    guard: Annotated[str | None, text("Kept between training and test.", "SPAN")] = None,
    hop: Annotated[str | None, text("From one set of weights to the next.", "SPAN")] = None,
    loading: Rule = None,
    false_alarm: Annotated[
        float | None, text("Detect, with so many false alarms.", "PROBABILITY")
    ] = None,
) -> None:
    """Estimate a target's amplitude from a sensor array in coloured noise.

    It trains on --train, else on a cube's neighbouring cells or the stream's guarded past.
    """
    from streamreg_nodes.cli.job import Job

    if train and (guard or hop):
        raise ConfigError("--guard and --hop do not apply: --train gives one set of weights")
    with Job(common) as job:
        name = job.samples(axes)
        size = job.span("window", window)
        gap = job.span("guard", guard)
        step = job.span("hop", hop)
        training = name
        if train:
            training, step = job.training(train)
            size = min(size or _MOST_TRAINING, step)
        elif not axes:
            size = size or max(128, 2 * len(job.stream.channels))
            step = step or max(size // 8, 1)
            gap = max(size // 8, 1) if gap is None else gap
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
            loading=_rule(loading),
            # A stream's own past holds the target, among however many other sources.
            mismatch=None if train or axes or pulses else 0.1,
        )
        job.finish(
            "beamformer",
            input=name,
            weights=job.add("freeze", input=weights) if train else weights,
            guard=None if in_cube else gap,
            false_alarm=false_alarm,
        )
