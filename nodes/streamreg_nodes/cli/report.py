"""`streamreg report`. Quick to import."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streamreg_nodes.cli.options import Overwrite, plain_errors, text
from streamreg_nodes.errors import ConfigError

if TYPE_CHECKING:
    from streamreg.views.track import Track


def report(
    results: Annotated[Path, Argument(help="A .csv, .jsonl, .npy or .parquet file of results.")],
    output: Annotated[
        Path, Option("--output", "-o", help="A .html, .png, .svg or .pdf file.")
    ] = Path("report.html"),
    channel: Annotated[
        list[str] | None, text("A channel to draw; may be repeated. By default, the first few.")
    ] = None,
    input: Annotated[str | None, text("The samples, to draw beside forecasts.", "PATH")] = None,
    column: Annotated[str | None, text("Of --input, for a single series.", "COLUMN")] = None,
    horizon: Annotated[int | None, text("With a .npy file: the furthest, in samples.", "N")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw the results of a finished run, in one file."""
    from streamreg.core.spelling import suggest
    from streamreg.views.report import MOST_CHANNELS, check_path, write_report
    from streamreg.views.results import result_views
    from streamreg.views.saved import read_results

    with plain_errors():
        check_path(output, overwrite)
        tracks = read_results(results)
        for name in channel or ():
            if name not in tracks:
                raise ConfigError(f"{results} has no channel {name!r}; {suggest(name, tracks)}")
        sections = {}
        for name in channel or list(tracks)[:MOST_CHANNELS]:
            track = tracks[name]
            if horizon is not None and not track.horizons:
                track = _with_horizon(track, horizon)
            if input:
                track = _with_signal(track, input, name or column)
            sections[name] = result_views(track)
        write_report(output, results.name, sections, len(channel or tracks))


def _with_horizon(track: "Track", horizon: int) -> "Track":
    """Only the last of several horizons is drawn, so the others need no number."""
    count = track.rows["prediction"][0].size if "prediction" in track.rows else 1
    return replace(track, horizons=[*range(horizon + 1 - count, horizon + 1)])


def _with_signal(track: "Track", path: str, column: str | None) -> "Track":
    from streamreg_nodes.graph.node import Source
    from streamreg_nodes.runtime.inline import Inline
    from streamreg_nodes.runtime.recent import WHOLE, Recent

    if not track.horizons:
        raise ConfigError("--input needs --horizon here, since a .npy file does not record it")
    with Inline(overwrite=False) as pipeline:
        pipeline.add_node("input", kind="replay", path=path, columns=column and [column])
        source = pipeline.node("input")
        recent = Recent(pipeline.output("input"), WHOLE)
        assert isinstance(source, Source)
        if len(source.output.channels) > 1:
            raise ConfigError(f"{path} has several columns; name one with --column")
        for block in source.blocks():
            recent.see(block)
    rows = recent.table()
    return track.with_signal(rows["index"], rows["samples"])
