"""Figures and views in one file: a page that needs nothing else, or a picture."""

import base64
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from streamreg.core.spelling import suggest

if TYPE_CHECKING:
    from streamreg.views.figures import Figures
    from streamreg.views.results import Section

FORMATS = (".html", ".png", ".svg", ".pdf")
MOST_CHANNELS = 4
"""How many are drawn unless they are named."""
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{title}</title><link rel="icon" href="data:,">
<style>
body {{ font: 15px system-ui, sans-serif; color: #1f2328; max-width: 90rem; margin: 1.5rem auto;
  padding: 0 12px; overflow-wrap: anywhere }}
h1 {{ font-size: 1.4rem }}
h2 {{ font-size: 1.15rem; border-top: 1px solid #d8dde3; padding-top: 1rem }}
.grid {{ display: grid; gap: 20px 28px; margin: 20px 0; align-items: start;
  grid-template-columns: repeat(auto-fill, minmax(min(400px, 100%), 1fr)) }}
figure {{ margin: 0 }} img {{ width: 100% }}
caption, figcaption {{ font-weight: 600; text-align: left; padding-bottom: 4px }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ text-align: left; padding: 3px 10px 3px 0; border-top: 1px solid #e6e8eb }}
th, p {{ font-weight: normal; color: #59636e }}
td:first-child {{ min-width: 6.5em }}
th {{ overflow-wrap: normal }} td + td {{ white-space: nowrap }}
.alarm {{ color: #b42318 }}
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


def channel_notes(shown: int, count: int) -> list[str]:
    return [f"The first {shown} of {count} channels."] if shown < count else []


def _row(cells: list[str], tag: str, alarm: bool = False) -> str:
    start = '<tr class="alarm">' if alarm else "<tr>"
    return start + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _table(figures: "Figures") -> str:
    rows = [_row(figures.headings, "th")] if figures.headings else []
    rows += [_row(row, "td", k in figures.alarms) for k, row in enumerate(figures.rows)]
    return f"<table><caption>{escape(figures.title)}</caption>{''.join(rows)}</table>"


def _parts(section: "Section") -> Iterator[str]:
    from streamreg.views.drawing import svg

    if section.heading:
        yield f"<h2>{escape(section.heading)}</h2>"
    yield f'<div class="grid">{"".join(map(_table, section.figures))}</div>'
    yield '<div class="grid">'
    for view in section.views:
        source = "data:image/svg+xml;base64," + base64.b64encode(svg(view)).decode()
        title = escape(view.title)
        yield f'<figure><figcaption>{title}</figcaption><img alt="{title}" src="{source}"></figure>'
    yield "</div>"


def write_report(
    path: Path, title: str, sections: Sequence["Section"], notes: Sequence[str] = ()
) -> None:
    """`notes` say what is left out or in doubt."""
    from streamreg.views.drawing import sheet
    from streamreg.views.results import Section

    sections = [section for section in sections if section.views]
    if path.suffix.lower() != ".html" or not sections:
        sheet([*map(Section, [title, *notes]), *sections]).savefig(path, dpi=100)
        return
    parts = [f"<p>{escape(note)}</p>" for note in notes]
    parts += [part for section in sections for part in _parts(section)]
    path.write_text(_PAGE.format(title=escape(title), body="\n".join(parts)), "utf-8")
