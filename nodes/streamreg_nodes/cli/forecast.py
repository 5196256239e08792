"""`streamreg forecast`."""

from streamreg.forecast.settings import ForecasterSettings
from streamreg_nodes.cli.options import Common, with_common
from streamreg_nodes.cli.settings import Given, with_settings


@with_common
@with_settings(ForecasterSettings, horizon="1")
def forecast(common: Common, settings: Given) -> None:
    """Forecast a signal whose frequencies are not known."""
    from streamreg_nodes.cli.job import Job

    with Job(common) as job:
        job.finish("forecast", input=job.samples(), **settings.values(job))
