"""`streamreg forecast`."""

from typing import Annotated

from typer import Option

from streamreg.forecast.settings import SEASONS_HELP, ForecasterSettings
from streamreg_nodes.cli.options import Common, Curve, with_common
from streamreg_nodes.cli.settings import Given, with_settings

_Seasons = Annotated[str | None, Option(help=SEASONS_HELP, metavar="SPAN", show_default="auto")]


@with_common
@with_settings(ForecasterSettings, horizon="1")
def forecast(
    common: Common,
    settings: Given,
    seasons: _Seasons = None,
    joint: Annotated[
        bool, Option(help="Use what the channels share, wherever that forecasts better.")
    ] = True,
    curve: Curve = None,
) -> None:
    """Forecast a signal whose frequencies are not known."""
    from streamreg_nodes.cli.job import Job

    with Job(common, curve) as job:
        samples = job.samples()
        keys = settings.values(job)
        keys["seasons"] = seasons if seasons == "none" else job.spans("seasons", seasons)
        job.finish("forecast", input=samples, joint="auto" if joint else False, **keys)
