"""The manual's examples run, on generated inputs, and its links lead somewhere.

A page's examples run in order, in one folder, and its Python shares one namespace. A live address
is replaced by that of a sensor on loopback. What needs other hosts, or an installation, is checked
against the command line, the config's rules, the Makefile or the package's extras.
"""

import re
import shlex
import tomllib
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

import msgpack
import numpy as np
import pytest
import zmq
from typer.main import get_command

import command_reference
from command_line import streamreg
from conftest import ROOT
from example_sensor import HOST, free_port, sensor
from streamreg_nodes.cli.app import app
from streamreg_nodes.cli.examples import write_inputs
from streamreg_nodes.graph import config
from streamreg_nodes.runtime.inline import Inline

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = get_command(app).commands
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
NEED_OTHER_NODES = {"node", "status", "tap", "--scheduler"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Reader:
    """Follows a page, in a folder like a clone."""

    def __init__(self, cli, cleanup):
        self.cli, self.cleanup, self.names = cli, cleanup, {}
        write_inputs(cli.folder)
        (cli.folder / "configs").mkdir()
        for path in [*(ROOT / "configs").glob("*.toml"), *(ROOT / "configs").glob("*.py")]:
            # At full speed, so a publisher must wait for its subscriber.
            text = re.sub(r"(?m)^pace = .*\n", "", path.read_text())
            if '"file"' not in text and "wait_for" not in text:
                text = text.replace('kind = "publish"', 'kind = "publish"\nwait_for = 1')
            (cli.folder / "configs" / path.name).write_text(text)

    def python(self, code):
        code = re.sub(rf"{HOST}:\d+", f"{HOST}:{free_port()}", code)
        if module := re.match(r"# (\w+\.py)\n", code):
            (self.cli.folder / module[1]).write_text(code)
        subscribed = re.search(r'from_config\("(.*?)"', code)
        pipeline = subscribed and self.cli.start("run", subscribed[1])
        if "socket.send_multipart" in code and "socket =" not in code:
            context = self.cleanup.enter_context(zmq.Context())
            socket = self.cleanup.enter_context(context.socket(zmq.PUB))
            self.names |= {"socket": socket, "msgpack": msgpack, "samples": np.ones(100, "<f4")}
        exec(code, self.names)
        if pipeline:
            self.cli.finish(pipeline)

    def sh(self, text):
        for line in text.replace("\\\n", " ").splitlines():
            if words := shlex.split(line, comments=True):
                getattr(self, f"run_{words[0]}")(*words[1:])

    def ini(self, text):
        (line,) = re.findall(r"ExecStart=\S*streamreg (.*)", text)
        parse(*shlex.split(line))

    def text(self, _):
        """What a program prints."""

    def toml(self, text):
        """A fragment adds to configs/channel.toml."""
        nodes = tomllib.loads(text)["nodes"]
        if not all("kind" in t and t.get("input", name) in nodes for name, t in nodes.items()):
            whole = tomllib.loads((ROOT / "configs" / "channel.toml").read_text())["nodes"]
            nodes = {name: whole.get(name, {}) | nodes.get(name, {}) for name in whole | nodes}
        graph = config.with_shards(config.Graph(self.cli.folder / "page.toml", nodes))
        settings = [graph.settings(name) for name in graph.nodes]
        if any(":" in node.kind for node in settings):
            self.cli("run", self.cli.config(**nodes), "--overwrite")
        elif not any(node.address or hasattr(node, "url") for node in settings):
            with Inline(overwrite=True) as pipeline:
                for name in graph.order():
                    pipeline.add_node(name, **graph.nodes[name])
                for name in graph.nodes:
                    if not graph.consumers(name):
                        pipeline.run(name)

    def run_make(self, target):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()

    def run_pip(self, verb, package):
        extras = re.fullmatch(r"\.(?:\[(.*)\])?", package)[1]
        assert verb == "install"
        assert not extras or set(extras.split(",")) <= set(EXTRAS)

    def run_python(self, tool, *arguments):
        """The tools measure for minutes, or run until they are stopped."""
        assert (ROOT / tool).is_file()

    def run_streamreg(self, *words):
        given = parse(*words)
        if NEED_OTHER_NODES & set(words):
            return
        if "--dashboard" in words:
            self.open_dashboard(words)
        elif words[0] in ("run", "demo"):
            self.cli(*words)
        elif "://" in (source := given.get("source", "")):
            with sensor(source.partition("://")[0]) as address:
                words = [address if word == source else word for word in words]
                samples = 300 * int(given["decimate"] or 1)
                streamreg(self.cli.folder, *words, "--duration", samples)
        elif "://" not in str(given.get("output")):
            streamreg(self.cli.folder, *words)

    def open_dashboard(self, words):
        """Such a run is paced for someone to watch, so it is stopped once its page is up."""
        process = self.cli.start(*words, "--dashboard-port", 0)
        address = next(found for line in process.stderr if (found := re.search(r"http\S+", line)))
        with build_opener(ProxyHandler({})).open(address[0]) as page:
            assert b"<html" in page.read()
        process.terminate()
        assert "Traceback" not in process.communicate()[1]


def parse(command, *words):
    return COMMANDS[command].make_context(command, list(words)).params


@each_page
def test_examples_run(page, cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    with ExitStack() as cleanup:
        reader, text = Reader(cli, cleanup), page.read_text()
        for example in re.finditer(r"^```(\w*).*\n((?s:.*?))^```", text, re.M):
            try:
                getattr(reader, example[1])(example[2])
            except Exception as error:
                error.add_note(f"In this example of {page.name}:\n{example[0]}")
                raise


def options_of(command):
    names = (name for p in COMMANDS[command].params for name in p.opts + p.secondary_opts)
    return {name for name in names if name.startswith("-")}


@each_page
def test_commands_in_the_text_have_the_options_named(page):
    for command, rest in re.findall(r"`streamreg ([a-z]+)\b([^`]*)`", page.read_text()):
        assert set(re.findall(r"--[a-z-]+", rest)) <= {"--help", *options_of(command)}


def test_the_command_reference_is_that_of_the_code():
    page = command_reference.PAGE.read_text()
    assert page == command_reference.updated(page), "run python tools/command_reference.py"
    for command in COMMANDS:
        section = page.partition(f"\n### `streamreg {command}")[2].partition("\n###")[0]
        section += page.partition("### Common options")[2] if "#common" in section else ""
        assert options_of(command) <= set(re.findall(r"[-\w]+", section))


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
