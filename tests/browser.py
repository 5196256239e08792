"""Headless Chromium, for the dashboard's tests and for its picture."""

import base64
import os
import shutil

from selenium import webdriver
from selenium.common.exceptions import JavascriptException, StaleElementReferenceException
from selenium.webdriver.support.ui import WebDriverWait

_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking "
    "disable-component-update disable-sync disable-dev-shm-usage no-proxy-server"
)


def programs():
    """The paths of Chromium and its driver, or None."""
    found = (
        shutil.which("chromium") or shutil.which("chromium-browser"),
        shutil.which("chromedriver"),
    )
    return found if all(found) else None


def start(width=1440, height=1000):
    options = webdriver.ChromeOptions()
    options.binary_location, driver = programs()
    for flag in [*_FLAGS.split(), f"window-size={width},{height}"]:
        options.add_argument(f"--{flag}")
    # The browser's own services are not to look for their hosts.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def until(page, expression):
    """Wait until a JavaScript expression is true, and return its value."""
    passing = (JavascriptException, StaleElementReferenceException)
    wait = WebDriverWait(page, 90, 0.05, passing)
    return wait.until(lambda _: page.execute_script(f"return {expression}"), expression)


def as_phone(page, wanted=True):
    """A narrow screen that is worked by touch, or the window as it was."""
    screen = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    if wanted:
        page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    else:
        page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    page.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": wanted})


def whole_page(page):
    """As PNG, with all that lies below the window."""
    width, height = until(page, "[innerWidth, document.documentElement.scrollHeight]")
    clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
    options = {"clip": clip, "captureBeyondViewport": True}
    return base64.b64decode(page.execute_cdp_cmd("Page.captureScreenshot", options)["data"])


def address(process):
    """The dashboard's address, once a command has announced it."""
    heard = ""
    for line in process.stderr:
        if "the dashboard is at" in line:
            return line.split()[-1]
        heard += line
    raise AssertionError(f"no dashboard was started: {heard}")
