"""`track`, `forecast`, `regress`, `beamform` and `record`: from options to nodes."""

from pathlib import Path
from typing import Annotated

from typer import Option

from streamreg_nodes.cli.options import Common, text, with_common
from streamreg_nodes.errors import ConfigError

Window = Annotated[str | None, text("What one fit spans: samples, or a time like 30d.", "SPAN")]
Hop = Annotated[str | None, text("From one estimate to the next.", "SPAN")]
Rule = Annotated[str | None, text("λ, or the rule that picks it.", "RULE")]
_HORIZON = text("How far ahead to predict: 10, 2s or 1h,6h.", "SPANS")
_MOST_TRAINING = 4096  # snapshots of a training file, by default


def _rule(given: str | None) -> float | str | None:
    try:
        return float(given or "")
    except ValueError:
        return given and given.lower()


@with_common
def track(
    common: Common,
    frequencies: Annotated[str | None, text("The tones, like 50Hz,150Hz.", "LIST")] = None,
    periods: Annotated[str | None, text("The tones by period, like 12.4206h,12h.", "LIST")] = None,
    window: Window = None,
    horizon: Annotated[str | None, _HORIZON] = None,
    hop: Hop = None,
    penalty: Rule = None,
    follow: Annotated[bool, Option("--follow", help="Follow frequencies as they drift.")] = False,
    harmonics: Annotated[int | None, text("Fit so many multiples of one frequency.", "N")] = None,
    allow_aliasing: Annotated[
        bool, Option("--allow-aliasing", help="Accept frequencies past half the rate.")
    ] = False,
) -> None:
    """Track the amplitudes and phases of sinusoids, and predict from them.

    With no --frequencies or --periods, it finds the tones.
    """
    from streamreg_nodes.cli.job import Job

    with Job(common) as job:
        job.finish(
            "sinusoids",
            input=job.samples(),
            frequencies=job.frequencies(frequencies, periods) or "auto",
            window=job.span("window", window),
            horizon=job.spans("horizon", horizon),
            hop=job.span("hop", hop),
            penalty=_rule(penalty),
            follow=follow or None,
            harmonics=harmonics,
            allow_aliasing=allow_aliasing,
        )


@with_common
def forecast(
    common: Common, horizon: Annotated[str, _HORIZON] = "1", window: Window = None, hop: Hop = None
) -> None:
    """Forecast a signal whose frequencies are not known."""
    from streamreg_nodes.cli.job import Job

    with Job(common) as job:
        job.finish(
            "forecast",
            input=job.samples(),
            horizon=job.spans("horizon", horizon),
            window=job.span("window", window),
            hop=job.span("hop", hop),
        )


@with_common
def regress(
    common: Common,
    target: Annotated[str, text("The columns to predict, from --columns or all others.", "LIST")],
    window: Window = None,
    forgetting: Annotated[float | None, text("In place of a window, like 0.99.", "FACTOR")] = None,
    hop: Hop = None,
    penalty: Rule = None,
    taps: Annotated[int | None, text("Use so many past values of each column.", "N")] = None,
    intercept: Annotated[bool, Option(help="Fit an unpenalised constant.")] = True,
    standardize: Annotated[bool, Option(help="Penalise all columns on one scale.")] = True,
) -> None:
    """Regress columns on the others, predicting each row before it is learnt."""
    from streamreg_nodes.cli.job import Job

    with Job(common) as job:
        name, targets = job.rows(target)
        job.finish(
            "ridge",
            input=name,
            target=targets if len(targets) > 1 else targets[0],
            window=job.span("window", window),
            forgetting=forgetting,
            hop=job.span("hop", hop),
            penalty=_rule(penalty),
            taps=taps,
            intercept=intercept,
            standardize=standardize,
        )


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


@with_common
def record(common: Common) -> None:
    """Save a stream. A .srec file keeps its gaps, times and blocks, and replays exactly."""
    from streamreg_nodes.cli.job import Job

    with Job(common) as job:
        job.write(job.samples())


COMMANDS = (track, forecast, regress, beamform, record)
