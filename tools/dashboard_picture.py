"""Photograph the dashboard at work on configs/fading.toml, for the README.

It needs Chromium, its driver and the `dev` extra.
"""

import io
import re
import signal
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

import browser  # noqa: E402

_READY = (
    "document.querySelector('[data-key=criterion] .plot').data"
    " && document.querySelector('[data-key=forecast] .plot').layout.xaxis.range[0] > 14"
)


def _with_longer_run(folder: Path) -> Path:
    """So that it is still running when the page has drawn."""
    config = (ROOT / "configs" / "fading.toml").read_text()
    (folder / "fading.toml").write_text(re.sub(r"(?m)^samples = .*", "samples = 120000", config))
    return folder


def main() -> None:
    command = [sys.executable, "-m", "streamreg_nodes", "run", "fading.toml", "--dashboard"]
    with (
        TemporaryDirectory() as folder,
        chdir(_with_longer_run(Path(folder))),
        browser.start() as page,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run,
    ):
        try:
            page.get(browser.address(run))
            browser.until(page, _READY)
            picture = Image.open(io.BytesIO(browser.whole_page(page))).convert("RGB")
        finally:
            run.send_signal(signal.SIGINT)
    picture = picture.quantize(256, Image.Quantize.MAXCOVERAGE)
    picture.save(ROOT / "docs" / "images" / "dashboard.png", optimize=True)


if __name__ == "__main__":
    main()
