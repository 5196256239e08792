"""`streamreg report`. Quick to import."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamreg_nodes.cli.options import Overwrite, plain_errors, text


def report(
    results: Annotated[Path, Argument(help="A .csv, .jsonl, .npy or .parquet file of results.")],
    output: Annotated[
        Path, Option("--output", "-o", help="A .html, .png, .svg or .pdf file.")
    ] = Path("report.html"),
    channel: Annotated[
        list[str] | None, text("A channel to draw; may be repeated. By default, the first few.")
    ] = None,
    input: Annotated[
        list[Path] | None, text("The file that the run read; may be repeated.", "PATH")
    ] = None,
    column: Annotated[
        list[str] | None,
        text("With no description: the column of --input for each channel.", "COLUMN"),
    ] = None,
    horizon: Annotated[
        int | None, text("With no description: a .npy file's last horizon, in samples.", "N")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the results of a finished run, in one file."""
    from streamreg.views.report import check_path, write_report
    from streamreg_nodes.dashboard.saved import Saved

    with plain_errors():
        check_path(output, overwrite)
        saved = Saved(results, channel or [], horizon)
        sections = saved.sections(input or [], column or [])
        write_report(output, saved.title, sections, saved.notes)
