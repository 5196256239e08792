"""`streamreg regress`."""

from typing import Annotated

from streamreg.regression.settings import RidgeSettings
from streamreg_nodes.cli.options import Common, text, with_common
from streamreg_nodes.cli.settings import Given, with_settings


@with_common
@with_settings(RidgeSettings, intercept=True, standardize=True)
def regress(
    common: Common,
    settings: Given,
    target: Annotated[str, text("The columns to predict, from --columns or all others.", "LIST")],
) -> None:
    """Regress columns on the others, predicting each row before it is learnt."""
    from streamreg_nodes.cli.job import Job

    with Job(common) as job:
        rows, targets = job.rows(target)
        chosen = targets if len(targets) > 1 else targets[0]
        job.finish("ridge", input=rows, target=chosen, **settings.values(job))
