"""`streamreg record`."""

from streamreg_nodes.cli.options import Common, with_common


@with_common
def record(common: Common) -> None:
    """Save a stream. A .srec file keeps its gaps, times and blocks, and replays exactly."""
    from streamreg_nodes.cli.job import Job

    with Job(common) as job:
        job.write(job.samples())
