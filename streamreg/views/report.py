"""Views in one file: a page that needs nothing else, or a picture."""

import base64
import io
from dataclasses import replace
from html import escape
from pathlib import Path

from streamreg.core.spelling import suggest
from streamreg.views.view import View

FORMATS = (".html", ".png", ".svg", ".pdf")
MOST_CHANNELS = 4
"""How many are drawn unless they are named."""
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><link rel="icon" href="data:,">
<style>
body {{ font: 15px system-ui, sans-serif; color: #1f2328; max-width: 75rem; margin: 2rem auto }}
h1 {{ font-size: 1.4rem }} h2 {{ font-size: 1.1rem }} img {{ width: 100% }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def check_path(path: Path, overwrite: bool) -> None:
    """Refuse a report that could not be written, before the work that it is for."""
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"{path} must end in a known format; {suggest(path.suffix, FORMATS)}")
    if not path.parent.is_dir():
        raise ValueError(f"{path} is in {path.parent}, which is not a folder")
    if path.exists() and not overwrite:
        raise ValueError(f"{path} exists; pass --overwrite to replace it")


def write_report(path: Path, title: str, sections: dict[str, list[View]], channels: int) -> None:
    """`sections` has the views of some of the `channels`, by name."""
    from streamreg.views.drawing import figure

    if channels > len(sections):
        title += f" (the first {len(sections)} of {channels} channels)"
    sections = {name and f"Channel {name}": views for name, views in sections.items() if views}
    if path.suffix.lower() != ".html" or not sections:
        views = [
            replace(view, title=f"{heading}: {view.title}") if len(sections) > 1 else view
            for heading in sections
            for view in sections[heading]
        ]
        figure(views, title).savefig(path, dpi=110)
        return
    parts = []
    for heading, views in sections.items():
        figure(views).savefig(content := io.BytesIO(), format="svg")
        source = "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
        shows = escape("; ".join(view.title for view in views))
        parts.append(f'<h2>{escape(heading)}</h2>\n<img alt="{shows}" src="{source}">')
    path.write_text(_PAGE.format(title=escape(title), body="\n".join(parts)), "utf-8")
