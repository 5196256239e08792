"""The page in a real browser, and its server, against running pipelines."""

import json
import signal
import socket
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from threading import Event, Thread
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.ui import Select

import browser
import runs
from browser import until
from command_line import streamreg
from streamreg.simulate import FadingChannel

NAME = '<a href="/x">$a$</a><img src=x>'
STATE = "document.getElementById('health').dataset.state"
HEADER = "document.getElementById('health').textContent"


def plot(key):
    return f"document.querySelector('[data-key=\"{key}\"] .plot')"


NEWEST = f"{plot('forecast')}.layout.xaxis.range[1]"
LEVEL = f"{plot('latest amplitudes')}.data[0].x[0]"


@pytest.fixture(scope="module")
def chromium():
    if not browser.programs():
        pytest.skip("chromium and chromedriver are not both on PATH")
    with browser.start() as driver:
        yield driver


@pytest.fixture
def page(chromium):
    yield chromium
    chromium.get("about:blank")
    browser.as_phone(chromium, False)
    assert [line for line in chromium.get_log("browser") if line["source"] != "network"] == []


def start(cli, port=0):
    """Ten minutes of a tone in real time, of amplitude 1 in one channel and 5 in the other."""
    index = np.arange(60_000)
    noise = 0.05 * np.random.default_rng(0).standard_normal((len(index), 2))
    samples = np.cos(2 * np.pi * 0.07 * index)[:, None] * [1, 5] + noise
    heading = 'first,"' + NAME.replace('"', '""') + '"'
    np.savetxt(cli.folder / "in.csv", samples, "%.4f", ",", header=heading, comments="")
    nodes = {
        "feed": {"kind": "replay", "path": "in.csv", "sample_rate": 100, "pace": 5.0},
        NAME: {"kind": "sinusoids", "input": "feed", "frequencies": [7], "window": 32},
        "out": {"kind": "file", "input": NAME, "path": "out.npy"},
    }
    nodes["feed"] |= {"block": 50, "process": "all"}
    nodes[NAME]["process"] = nodes["out"]["process"] = "all"
    config = cli.config(**{json.dumps(name): table for name, table in nodes.items()})
    process = cli.start("run", config, "--overwrite", "--fresh", "--dashboard-port", port)
    return process, browser.address(process)


def ask(address, path, method="GET", **headers):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=90)
    try:
        connection.request(method, path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()


def health(address):
    return json.loads(ask(address, urlsplit(address).path + "health")[1])


def test_zoom_pause_and_channel_hold_through_updates(cli, page):
    _, address = start(cli)
    page.get(address)
    until(page, f"{STATE} == 'running' && Math.abs({LEVEL} - 1) < 0.1")
    picker = Select(page.find_element("id", "channel"))
    assert [option.text for option in picker.options] == ["first", NAME]
    picker.select_by_index(1)
    until(page, f"Math.abs({LEVEL} - 5) < 0.1 && {NEWEST} > 15")
    assert page.find_element("css selector", "[aria-current=true] b").text == NAME
    assert not page.find_elements("css selector", "a, img")

    # A drag zooms in, and the plot then has every sample of its range.
    signal_plot = page.find_element("css selector", "[data-key=signal] .plot")
    page.execute_script("arguments[0].scrollIntoView({block: 'center'})", signal_plot)
    steps = f"{plot('signal')}.data[0].x.map((x, k, all) => x - all[k - 1]).slice(1)"
    assert max(until(page, steps)) > 0.015
    drag = ActionChains(page).click_and_hold(signal_plot).move_by_offset(15, 0)
    drag.move_by_offset(15, 0).release().perform()
    until(page, "document.querySelector('[data-key=signal].zoomed')")
    while until(page, f"{plot('signal')}.layout.xaxis.range.reduce((a, b) => b - a)") > 5:
        page.find_element("css selector", "[data-key=signal] [title='Zoom in']").click()
    until(page, f"Math.max(...{steps}) < 0.011")
    zoomed = f"[{plot('signal')}.layout.xaxis.range, {plot('signal')}.data[0].y]"
    held = until(page, zoomed)
    for _ in range(3):
        until(page, f"{NEWEST} > {until(page, NEWEST)}")
    assert until(page, zoomed) == held

    # A pause holds one moment for every node, and the zoom and the channel outlast the visit.
    page.find_element("id", "pause").click()
    frozen = until(page, NEWEST)
    runs.until(lambda: health(address)["nodes"][1]["reached"] >= 100 * frozen + 1500)
    nodes = Select(page.find_element("id", "node"))
    nodes.select_by_index(0)
    last = until(page, f"!{plot('forecast')} && {plot('signal')}.data[0].x.at(-1)")
    assert last == pytest.approx(frozen, abs=3)
    nodes.select_by_index(1)
    assert until(page, NEWEST) == frozen
    assert until(page, zoomed)[0] == held[0]
    assert abs(until(page, LEVEL) - 5) < 0.1
    assert "paused" in until(page, HEADER)
    page.find_element("id", "pause").click()
    until(page, f"{NEWEST} > {frozen}")
    page.find_element("css selector", "[data-key=signal] .back").click()
    until(page, f"{plot('signal')}.layout.xaxis.range[1] > {frozen}")

    fetched = until(page, "performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert all(name.startswith(address) for name in fetched)

    # On a phone nothing is too wide, a swipe over a plot scrolls, and a tap zooms.
    browser.as_phone(page)
    until(page, f"document.documentElement.scrollWidth <= 390 && {plot('error')}.offsetWidth < 390")
    until(page, f"({plot('error')}.scrollIntoView({{block: 'center'}}), true)")
    before = until(page, "scrollY")
    page.execute_cdp_cmd("Input.dispatchTouchEvent", touch("touchStart", 200, 420))
    for y in range(400, 280, -20):
        page.execute_cdp_cmd("Input.dispatchTouchEvent", touch("touchMove", 200, y))
    page.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    until(page, f"scrollY > {before} + 50")
    assert not page.find_elements("css selector", ".zoomed")
    until(page, "(document.querySelector('[data-key=error] [title=\"Zoom in\"]').click(), true)")
    until(page, "document.querySelector('[data-key=error].zoomed .back').offsetWidth")


def touch(kind, x, y):
    return {"type": kind, "touchPoints": [{"x": x, "y": y}]}


def test_a_zoom_outlasts_a_view_that_appears_and_names_stay_text(cli, page):
    process, address = start(cli)
    page.get(address)
    axis = {"label": NAME}
    series = {"name": NAME, "x": [0, 1], "y": [1, 2], "style": "points", "colour": "#000000"}
    view = {"key": "old", "title": NAME, "x": axis, "y": axis, "series": [series]}
    named = view | {"key": "new", "names": ["<b>x</b>", "温度传感器" * 4]}
    shown = page.execute_script(
        """const [view, named] = arguments;
        const holder = document.body.appendChild(document.createElement('div'));
        const panels = new (await import('./panels.js')).Panels(holder, () => {});
        await panels.show('node', [view]);
        panels.setZoom('old', {x: [0.2, 0.4]});
        await panels.show('node', [named, view]);
        const labels = holder.querySelectorAll('.ytick text, .xtitle, .legend span');
        return [holder.lastChild.querySelector('.plot').layout.xaxis.range,
            [...labels].map((label) => label.textContent)]""",
        view,
        named,
    )
    assert shown[0] == [0.2, 0.4]
    assert {NAME, f"●{NAME}", *named["names"]} <= set(shown[1])
    assert not page.find_elements("css selector", "a, img, svg tspan[style*=bold]")

    # The page says so when the server hangs or goes, and then finds a later run.
    until(page, f"{STATE} == 'running'")
    process.send_signal(signal.SIGSTOP)
    until(page, f"{HEADER}.includes('disconnected the run does not answer')")
    assert not page.find_elements("css selector", "[data-state=running]")
    process.send_signal(signal.SIGCONT)
    until(page, f"{STATE} == 'running'")
    process.send_signal(signal.SIGINT)
    cli.finish(process, 130)
    until(page, f"{STATE} == 'stopped'")
    with another_server(urlsplit(address).port) as paths:
        runs.until(lambda: len(paths) > 1)
    assert not any(urlsplit(address).path in path for path in paths)
    assert start(cli, urlsplit(address).port)[1] == address
    until(page, f"{STATE} == 'running' && Math.abs({LEVEL} - 1) < 0.1")


@contextmanager
def another_server(port):
    """Gives the paths that it is asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(b'{"proof": ""}')

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield paths
        finally:
            server.shutdown()


def test_a_node_that_fails_is_named_in_the_header_with_the_reason(cli, page):
    (cli.folder / "fragile.py").write_text(
        "from pathlib import Path\n"
        "def step(samples):\n"
        "    if Path('now').exists():\n"
        "        raise ValueError('the <b>gain</b> ran away')\n"
        "    return samples\n"
    )
    feed = {"kind": "simulate", "scene": "fading", "samples": 10**6, "block": 10, "pace": 200.0}
    config = cli.config(
        feed=feed | {"process": "rest"},
        gain={"kind": "fragile:step", "input": "feed"},
        out={"kind": "file", "input": "gain", "path": "out.npy", "process": "rest"},
    )
    process = cli.start("run", config, "--dashboard-port", 0)
    page.get(browser.address(process))
    until(page, "document.querySelectorAll('.node[data-state=running]').length == 3")
    (cli.folder / "now").touch()
    cli.finish(process, 1)
    states = "[...document.querySelectorAll('.node')].map((card) => card.dataset.state).join()"
    until(page, f"{states} == 'stopped,failed,stopped'")
    header = until(page, HEADER)
    assert header.startswith("failed gain:")
    assert "the <b>gain</b> ran away" in header

    # With the run gone, one node's pictures do not pass for another's.
    assert page.find_elements("css selector", ".plot")
    Select(page.find_element("id", "node")).select_by_index(0)
    assert not page.find_elements("css selector", ".plot")


def sensor(port, sending, done):
    """A tone of amplitude 2, stamped at 100 Hz. Its clock runs on while it is silent."""
    began = time.monotonic()
    rng = np.random.default_rng(0)
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        for index in count():
            if done.wait(began + index / 100 - time.monotonic()):
                return
            value = 2 * np.cos(2 * np.pi * 0.07 * index) + rng.normal(0, 0.05)
            line = json.dumps({"time": index / 100, "level": value})
            if sending.is_set():
                link.sendto(f"{line}\n".encode(), ("127.0.0.1", port))


def test_a_sensor_that_is_late_stops_and_returns(cli, page):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    track = ["track", f"udp://127.0.0.1:{port}", "--frequencies", "7Hz", "--window", 32]
    process = cli.start(*track, "-o", "out.csv", "--dashboard-port", 0)
    page.get(browser.address(process))
    until(page, f"{HEADER} == 'waiting for the first samples'")
    sending = Event()
    done = Event()
    Thread(target=sensor, args=[port, sending, done]).start()
    try:
        sending.set()
        until(page, f"{STATE} == 'running' && Math.abs({LEVEL} - 2) < 0.1")
        sending.clear()
        until(page, f"{HEADER}.startsWith('stale input:')")
        until(page, "!document.querySelector('[data-state=running]')")
        last = until(page, NEWEST)
        sending.set()
        until(page, f"{STATE} == 'running' && {NEWEST} > {last} + 3")
    finally:
        done.set()
    for key in ("amplitudes", "signal"):
        lines = f"{plot(key)}.data.filter((trace) => trace.mode == 'lines')"
        x, y = np.array(until(page, f"[{lines}[0].x, {lines}[0].y]"), float)
        joined = np.isfinite(y[:-1]) & np.isfinite(y[1:])
        assert np.diff(x[np.isfinite(y)]).max() > 2
        assert np.diff(x)[joined].max() < 1
        assert key == "signal" or np.nanmin(y) > 0


def test_the_server_is_read_only_and_answers_only_with_its_secret_and_its_own_name(cli):
    _, address = start(cli)
    secret = urlsplit(address).path
    wish = quote('{"node": "nobody", "channel": "-1", "zooms": {"signal": {"x": [0, 1e300]}}}')
    for path in ("", "health", "views", "plotly.min.js", f"views?wish={wish}"):
        assert ask(address, secret + path, Host="localhost:9")[0] == 200
        for other in ("/", f"/{'0' * 32}/", f"{secret[:-2]}/", f"{secret[:-1]}0/"):
            assert ask(address, other + path)[0] == 403
        for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80"):
            assert ask(address, secret + path, Host=host)[0] == 403
        assert ask(address, secret + path, "POST")[0] == 405
    assert ask(address, f"{secret}views?wish=words")[0] == 400
    assert ask(address, f"{secret}../server.py")[0] == 403
    assert "in.csv" not in str(health(address))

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
    runs.until(lambda: health(address)["nodes"][0]["reached"])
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


def test_the_demo_explains_its_nodes_and_shows_plain_beside_tuned(cli):
    address = browser.address(cli.start("demo", "--dashboard-port", 0))
    report = health(address)
    assert "plain least squares" in report["about"]
    assert all(node["job"] for node in report["nodes"])

    def errors():
        views = json.loads(ask(address, urlsplit(address).path + "views")[1])["views"]
        lines = [view["series"] for view in views if view["key"] == "compared error"]
        return lines and {line["name"]: np.array(line["y"], float) for line in lines[0]}

    runs.until(lambda: min(node["reached"] for node in health(address)["nodes"]) > 200)
    found = runs.until(errors)
    assert np.nanmedian(found["plain-tracker"]) > 2 * np.nanmedian(found["tuned-tracker"])
