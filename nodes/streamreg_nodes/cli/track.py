"""`streamreg track`."""

from typing import Annotated

from typer import Option

from streamreg.tracker.settings import TrackerSettings
from streamreg_nodes.cli.options import Common, Curve, text, with_common
from streamreg_nodes.cli.settings import Given, with_settings


@with_common
@with_settings(TrackerSettings, without=["names"])
def track(
    common: Common,
    settings: Given,
    frequencies: Annotated[str | None, text("The tones, like 50Hz,pump=24.3Hz.", "LIST")] = None,
    periods: Annotated[str | None, text("The tones by period, like 12.4206h,12h.", "LIST")] = None,
    remove: Annotated[
        bool, Option("--remove", help="Give the samples less their tones, in place of estimates.")
    ] = False,
    curve: Curve = None,
) -> None:
    """Track the amplitudes and phases of sinusoids, and predict from them.

    With no --frequencies or --periods, it finds the tones.
    """
    from streamreg_nodes.cli.job import Job

    with Job(common, curve) as job:
        samples = job.samples()
        tones = job.frequencies(frequencies, periods) or "auto"
        keys = settings.values(job)
        job.finish("sinusoids", input=samples, frequencies=tones, remove=remove or None, **keys)
