"""The page in a real browser, and its server, against running pipelines."""

import json
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from selenium.webdriver.support.ui import Select

import browser
import runs
from browser import until
from command_line import streamreg
from streamreg.simulate import FadingChannel

NAME = '<a href="/x">$a$</a><img src=x>'
LINK = "document.getElementById('link').dataset.state"
NEWEST = "document.querySelector('[data-key=forecast] .plot').data.at(-1).x.at(-1)"
LEVEL = "document.querySelector('[data-key=\"latest amplitudes\"] .plot').data[0].y[0]"


@pytest.fixture
def page():
    if not browser.programs():
        pytest.skip("chromium and chromedriver are not both on PATH")
    with browser.start() as driver:
        yield driver


def start(cli, port=0):
    """Ten minutes of a tone in real time, of amplitude 1 in one channel and 5 in the other."""
    index = np.arange(60_000)
    noise = 0.05 * np.random.default_rng(0).standard_normal((len(index), 2))
    samples = np.cos(2 * np.pi * 0.07 * index)[:, None] * [1, 5] + noise
    heading = 'first,"' + NAME.replace('"', '""') + '"'
    np.savetxt(cli.folder / "in.csv", samples, "%.4f", ",", header=heading, comments="")
    nodes = {
        "feed": {"kind": "replay", "path": "in.csv", "sample_rate": 100, "pace": "realtime"},
        NAME: {"kind": "sinusoids", "input": "feed", "frequencies": [7], "window": 32},
        "out": {"kind": "file", "input": NAME, "path": "out.npy"},
    }
    nodes["feed"] |= {"block": 10, "process": "all"}
    nodes[NAME]["process"] = nodes["out"]["process"] = "all"
    config = cli.config(**{json.dumps(name): table for name, table in nodes.items()})
    process = cli.start("run", config, "--overwrite", "--fresh", "--dashboard-port", port)
    return process, browser.address(process)


def test_the_page_follows_a_pipeline(cli, page):
    process, address = start(cli)
    # Before half a second, the time axis is in milliseconds.
    runs.until(lambda: state(address)["nodes"][1].get("index", 0) > 50)
    page.get(address)
    until(page, "document.querySelector('[data-key=criterion] .plot').data")
    until(page, f"{NEWEST} > {until(page, NEWEST)} && Math.abs({LEVEL} - 1) < 0.1")
    until(page, "document.querySelectorAll('.node[data-state=running]').length == 3")
    until(
        page,
        "/[1-9].* samples/.test(document.querySelector('.node:disabled .progress').textContent)",
    )

    picker = Select(page.find_element("id", "channel"))
    assert [option.text for option in picker.options] == ["first", NAME]
    picker.select_by_index(1)
    until(page, f"Math.abs({LEVEL} - 5) < 0.1")
    assert page.find_element("css selector", "[aria-current=true] b").text == NAME
    assert not page.find_elements("css selector", "a, img")

    page.find_element("id", "pause").click()
    frozen = until(page, NEWEST)
    runs.until(lambda: state(address)["nodes"][1]["index"] >= 100 * frozen + 150)
    assert (until(page, NEWEST), until(page, LINK)) == (frozen, "paused")
    page.find_element("id", "pause").click()
    until(page, f"{NEWEST} > {frozen}")

    # Plotly reads tags in its labels.
    view = {"key": "x", "title": NAME, "x_label": NAME, "y_label": NAME, "x_names": [NAME]}
    view["series"] = [{"name": NAME, "x": [0], "y": [1], "style": "points", "colour": "#000000"}]
    labels = page.execute_script(
        """return import('./plots.js').then((plots) => plots.showViews([arguments[0]], '')).then(
            () => [...document.querySelectorAll('.xtitle, .xtick text, .legendtext')]
                .map((label) => label.textContent))""",
        view,
    )
    assert labels == [NAME] * 3

    fetched = until(page, "performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert all(name.startswith(address) for name in fetched)
    assert page.get_log("browser") == []

    process.send_signal(signal.SIGINT)
    cli.finish(process, 130)
    until(page, f"['lost', 'ended'].includes({LINK})")
    start(cli, urlsplit(address).port)
    until(page, f"{LINK} == 'live' && Math.abs({LEVEL} - 5) < 0.1")


def ask(address, path="/state", method="GET", **headers):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=90)
    try:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()


def state(address):
    return json.loads(ask(address)[1])


def test_the_server_is_read_only_and_answers_only_to_its_own_name(cli):
    _, address = start(cli)
    for path in ("/", "/state", "/plotly.min.js", "/state?node=nobody&channel=-1"):
        assert ask(address, path, Host="localhost:9")[0] == 200
        for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80"):
            assert ask(address, path, Host=host)[0] == 403
        assert ask(address, path, "POST")[0] == 405
    assert ask(address, "/../server.py")[0] == 403
    assert b"in.csv" not in ask(address)[1]

    port = urlsplit(address).port
    _, errors = streamreg(cli.folder, "forecast", "in.csv", "--dashboard-port", port, status=1)
    assert f"the dashboard cannot use port {port}" in errors


def test_a_frozen_dashboard_holds_nothing_back(cli):
    config = cli.config(
        feed={"kind": "simulate", "scene": "fading", "samples": 3000, "block": 1, "pace": 2000.0},
        out={"kind": "file", "input": "feed", "path": "out.npy"},
    )
    process = cli.start("run", config, "--dashboard-port", 0)
    address = browser.address(process)
    runs.until(lambda: state(address)["nodes"][0].get("index"))
    process.send_signal(signal.SIGSTOP)
    path = cli.folder / "out.npy"
    runs.until(lambda: path.exists() and path.stat().st_size >= 3000 * 16)
    process.send_signal(signal.SIGCONT)
    cli.finish(process)
    np.testing.assert_allclose(np.load(path), FadingChannel().samples(0, 3000))


def test_a_demo_that_is_stopped_at_once_leaves_no_folder(cli, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(cli.folder))
    browser.address(process := cli.start("demo", "--dashboard-port", 0))
    assert len(list(cli.folder.iterdir())) == 1
    process.terminate()
    cli.finish(process, 130)
    assert list(cli.folder.iterdir()) == []


def test_a_command_shows_plots_and_reports_its_run(cli, data):
    tides = data / "tides" / "490-01-JAN-2003_slev.csv"
    track = ["track", tides, "--periods", "12.4206h,12h", "--window", "15d", "-o", "out.csv"]
    process = cli.start(*track, "--dashboard-port", 0, "--pace", 2e7, "--plot", "plot.html")
    address = browser.address(process)
    while "amplitudes" not in (views := {view["key"]: view for view in state(address)["views"]}):
        pass
    assert views["amplitudes"]["series"][0]["name"] == "1.9323 cycles/day"
    cli.finish(process)
    streamreg(cli.folder, "report", "out.csv", "--input", tides)
    plot, report = ((cli.folder / name).read_text() for name in ("plot.html", "report.html"))
    for title in ("Signal and forecast", "Running error", "Latest phases", "Penalty λ"):
        assert title in plot
        assert title in report
    assert "Criterion: ml" in plot
    assert "pass --overwrite" in streamreg(cli.folder, "report", "out.csv", status=1)[1]
    assert "known format" in streamreg(cli.folder, *track[:2], "--plot", "plot.doc", status=1)[1]
