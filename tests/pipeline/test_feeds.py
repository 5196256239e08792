"""Live feeds over real sockets, a pty and a real broker."""

import itertools
import json
import os
import pty
import queue
import socket
import subprocess
import time
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import zmq
from numpy.testing import assert_array_equal

from command_line import streamreg
from example_sensor import MOSQUITTO, broker, free_port
from streamreg.io import limits, open_recording
from streamreg_nodes import Publisher
from streamreg_nodes.feeds.broker import PASSWORD_VARIABLE, Broker
from streamreg_nodes.feeds.urls import parse_url
from streamreg_nodes.runtime.inline import Inline
from streamreg_nodes.wire.gnuradio import tag_header

pytestmark = pytest.mark.timeout(120)

TONE = np.exp(2j * np.pi * 0.01 * np.arange(4000)).astype("<c8")
# As GNU Radio 3.10 sent it: item 0, with the tag rx_rate = 1e6.
RATE_TAG = bytes.fromhex(
    "f05f01 0000000000000000 0100000000000000 0200000000000000 02000772785f72617465"
    "04412e848000000000 020003737263"
)


def until(condition):
    while not (result := condition()):
        time.sleep(0.01)
    return result


def wait_for_line(stream, words):
    while words not in (line := stream.readline()):
        assert line, f"it ended without saying {words!r}"


def recorded(path):
    return list(open_recording(path).pieces(1, 0))


def joined(pieces):
    index = np.concatenate([np.arange(p.start, p.stop) for p in pieces])
    return index, np.concatenate([p.samples for p in pieces])


def rows_in(path):
    with suppress(ValueError):
        return sum(len(piece.samples) for piece in recorded(path))
    return 0


def stop(cli, process):
    process.terminate()
    return cli.finish(process, 130)[1]


@contextmanager
def bound(kind, address):
    with zmq.Context() as context, context.socket(kind) as sender:
        sender.set(zmq.LINGER, 1000)
        sender.bind(address)
        yield sender


def test_a_recording_replays_to_exactly_the_live_results(cli, rng):
    address, options = f"tcp://127.0.0.1:{free_port()}", {"frequencies": [0.1], "window": 50}
    config = cli.config(
        sensor={"kind": "live", "url": f"zmq+{address}", "latency": 0.001},
        tracker={"kind": "sinusoids", "input": "sensor", **options},
        out={"kind": "file", "input": "tracker", "path": "live.csv", "process": "files"},
        copy={"kind": "file", "input": "sensor", "path": "x.srec", "process": "files"},
    )
    run = cli.start("run", config)
    samples = TONE[:600] + 0.1 * rng.normal(size=600)
    with suppress(RuntimeError), Publisher(address, 10) as sensor:
        sensor.wait_for_readers()
        sensor.send(samples[:200])
        sensor.send(samples[230:400], index=230)
        until(lambda: rows_in(cli.folder / "x.srec") == 370)
        raise RuntimeError("the sensor program fails")
    wait_for_line(run.stderr, "waiting for it to come back")
    with Publisher(address, 10) as sensor:
        sensor.wait_for_readers()
        sensor.send(5 * samples[400:])
    cli.finish(run)
    pieces = recorded(cli.folder / "x.srec")
    index, values = joined(pieces)
    assert_array_equal(values, np.r_[samples[:200], samples[230:400], 5 * samples[400:]])
    assert_array_equal(index[:370], np.r_[0:200, 230:400])
    assert [p.start for p in pieces if p.restart] == [index[370]]
    _, errors = cli("track", "x.srec", "--frequencies", 0.1, "--window", 50, "-o", "again.csv")
    assert (cli.folder / "again.csv").read_bytes() == (cli.folder / "live.csv").read_bytes()
    assert "1 restarted the window" in errors
    table = np.genfromtxt(cli.folder / "live.csv", delimiter=",", names=True)
    # The first window after the restart holds nothing from before it.
    assert table["magnitude_01"][table["index"] == index[380]] == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize(("tags", "key"), [(False, ""), (True, ""), (False, "rx"), (True, "rx")])
def test_gnu_radio_frames_with_and_without_tags_and_key(cli, tags, key):
    address = f"tcp://127.0.0.1:{free_port()}"
    with bound(zmq.XPUB, address) as radio:
        url = f"gnuradio+{address}?key={key}"
        process = cli.start("record", url, "-o", "x.srec", "--duration", 400 if tags else 300)
        radio.recv()
        for start in (0, 100, None, 300):
            header = (tag_header(start or 0) if start != 0 else RATE_TAG) if tags else b""
            payload = b"odd" if start is None else TONE[start : start + 100].tobytes()
            radio.send_multipart([key.encode()] * bool(key) + [header + payload])
        _, errors = cli.finish(process)
    index, samples = joined(recorded(cli.folder / "x.srec"))
    assert_array_equal(samples, TONE[np.r_[0:200, 300:400]])
    assert_array_equal(index, np.r_[0:200, 300:400] if tags else np.arange(300))
    assert "1 malformed message" in errors
    assert ("1000000 Hz" in errors, "loss on the way is unseen" in errors) == (tags, not tags)


def test_a_message_past_the_limit_is_refused_and_the_feed_lives_on(cli):
    address = f"tcp://127.0.0.1:{free_port()}"
    with bound(zmq.XPUB, address) as radio:
        process = cli.start("record", f"gnuradio+{address}", "-o", "x.srec", "--duration", 9)
        radio.recv()
        radio.send(bytes(limits.MESSAGE_BYTES + 8))
        assert [radio.recv(), radio.recv()] == [b"\x00", b"\x01"]
        radio.send_multipart([b""] * 40)
        radio.send(TONE[:9].tobytes())
        assert "past the limit" in cli.finish(process)[1]
    assert_array_equal(joined(recorded(cli.folder / "x.srec"))[1], TONE[:9])


def test_tcp_passes_on_partial_blocks_and_reconnects(cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        process = cli.start("record", url, "--dtype", "cf32", "-o", "x.srec")
        for count in (10, 20):
            with server.accept()[0] as connection:
                connection.sendall(TONE[count - 10 : count].tobytes() + b"cut")
                until(lambda count=count: rows_in(cli.folder / "x.srec") == count)
    assert "sample cut short" in stop(cli, process)
    pieces = recorded(cli.folder / "x.srec")
    assert_array_equal(joined(pieces)[1], TONE[:20])
    assert [piece.restart for piece in pieces] == [False, True]


def test_a_listening_tcp_feed_turns_absent_times_into_gaps(cli):
    port = free_port()
    process = cli.start("record", f"tcp+listen://:{port}", "-o", "x.srec", "--duration", "4s")
    for times in ([0, 0.5, 1, 1.5, 2], [3, 3.5]):
        while True:
            with socket.socket() as sensor:
                if not sensor.connect_ex(("127.0.0.1", port)):
                    sensor.sendall(("t;v\n" + "".join(f"{t};{t}\n" for t in times)).encode())
                    break
            time.sleep(0.01)
        until(lambda times=times: rows_in(cli.folder / "x.srec") > times[-1])
    cli.finish(process)
    index, samples = joined(recorded(cli.folder / "x.srec"))
    assert_array_equal(index, [0, 1, 2, 3, 4, 6, 7])
    assert_array_equal(samples, index / 2)


def test_udp_survives_malformed_datagrams(cli):
    port = free_port(socket.SOCK_DGRAM)
    process = cli.start("record", f"udp://:{port}", "-o", "x.srec")
    with socket.socket(type=socket.SOCK_DGRAM) as sensor:
        while not rows_in(cli.folder / "x.srec"):
            sensor.sendto(b"1.5,2.5", ("127.0.0.1", port))
            time.sleep(0.01)
        for datagram in (b"\xff\xfe bad \x00", b'1,"2', b"1,2,3,4", b"7,8"):
            sensor.sendto(datagram, ("127.0.0.1", port))
        until(lambda: recorded(cli.folder / "x.srec")[-1].samples[-1, 0] == 7)
    assert "rows skipped     3" in stop(cli, process)
    assert set(joined(recorded(cli.folder / "x.srec"))[1][:-3, 0]) == {1.5}


def test_a_serial_port_that_is_unplugged_and_comes_back(cli):
    process = cli.start("record", f"serial://{cli.folder}/port?baud=115200", "-o", "x.srec")
    wait_for_line(process.stderr, "waiting for")
    for value in (11.5, 22.5):
        ours, theirs = pty.openpty()
        tty.setraw(theirs)
        (cli.folder / "port").symlink_to(os.ttyname(theirs))
        before = rows_in(cli.folder / "x.srec")
        while rows_in(cli.folder / "x.srec") < before + 30:
            # Every write begins and ends in the middle of a line.
            os.write(ours, f".5\r\n{value}\r\n{value:.0f}".replace("12", "11").encode())
            time.sleep(0.01)
        (cli.folder / "port").unlink()
        os.close(ours)
        os.close(theirs)
        wait_for_line(process.stderr, "lost")
    stop(cli, process)
    pieces = recorded(cli.folder / "x.srec")
    assert set(joined(pieces)[1]) == {11.5, 22.5}
    assert sum(piece.restart for piece in pieces) == 1


needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")


@needs_mosquitto
def test_mqtt_in_and_out_through_a_broker_that_restarts(cli):
    base, results = f"mqtt://127.0.0.1:{(port := free_port())}", queue.Queue()
    process = cli.start("record", f"{base}/lab/+/raw", "-o", f"{base}/lab/out")
    for times in (range(6), range(9, 12)):
        with broker(cli.folder, port, "allow_anonymous true\nlog_type all") as log:
            wait_for_line(log, "Sending SUBACK")
            ours = Broker(parse_url(f"{base}/x", Path()), "lab/out")
            ours.client.on_message = lambda _, __, message: results.put(json.loads(message.payload))
            with ours:
                wait_for_line(log, "Sending SUBACK")
                for t in times:
                    record = {"time_s": t, "gauge": {"level": t / 2}}
                    ours.client.publish("lab/7/raw", json.dumps(record), 1)
                ours.client.publish("lab/7/raw", "{broken", 1)
                rows = [results.get(timeout=60) for _ in times]
            assert [(row["index"], row["samples"]) for row in rows] == [(t, t / 2) for t in times]
    assert "not JSON" in stop(cli, process)


@pytest.fixture
def secure_broker(tmp_path, monkeypatch):
    """One that wants TLS and a password, both of which the environment then gives."""
    key, certificate, passwords = (tmp_path / name for name in ("key", "certificate", "passwords"))
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "lab", "p@ss word"], check=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv(PASSWORD_VARIABLE, "p@ss word")
    settings = f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}\nlog_type all"
    with broker(tmp_path, port := free_port(), settings) as log:
        yield f"mqtts://lab@127.0.0.1:{port}/raw", log


@needs_mosquitto
def test_mqtts_with_a_password_in_the_environment_or_the_address(cli, secure_broker, monkeypatch):
    url, log = secure_broker
    reader = cli.start("record", url, "--columns", "samples", "--duration", 5, "-o", "y.npy")
    wait_for_line(log, "Sending SUBACK")
    np.save(cli.folder / "x.npy", values := np.arange(5) / 4)
    monkeypatch.delenv(PASSWORD_VARIABLE)
    streamreg(cli.folder, "record", "x.npy", "-o", url.replace("lab@", "lab:p%40ss%20word@"))
    cli.finish(reader)
    assert_array_equal(np.load(cli.folder / "y.npy"), values)


@needs_mosquitto
@pytest.mark.parametrize(
    ("variable", "cause"),
    [(PASSWORD_VARIABLE, "Not authorized"), ("SSL_CERT_FILE", "is not trusted: self-signed")],
)
def test_a_wrong_password_or_certificate_is_named(cli, secure_broker, monkeypatch, variable, cause):
    url, _ = secure_broker
    np.save(cli.folder / "x.npy", np.ones(5))
    monkeypatch.setenv(variable, "wrong")
    for process in [cli.start("record", url), cli.start("record", "x.npy", "-o", url)]:
        errors = cli.finish(process, 1)[1]
        assert cause in errors
        assert variable in errors
        assert "wrong" not in errors


def test_overload_drops_the_oldest_counts_them_and_names_the_cure(cli, caplog):
    address = f"tcp://127.0.0.1:{free_port()}"
    with bound(zmq.PUSH, address) as radio, Inline(overwrite=False) as flow:
        radio.set(zmq.SNDTIMEO, 60_000)

        def send():
            for start in range(0, 4000, 100):
                radio.send(tag_header(start) + TONE[start : start + 100].tobytes())

        with ThreadPoolExecutor() as pool:
            sent = pool.submit(send)
            url = f"gnuradio+{address}?pattern=push"
            flow.add_node("radio", kind="live", url=url, buffer_mb=0.01, duration=4000)
            sent.result()
        until(lambda: flow.node("radio")._backlog.dropped > 2500)
        blocks = list(flow.node("radio").blocks())
    index = np.concatenate([np.arange(block.start, block.stop) for block in blocks])
    assert_array_equal(np.concatenate([b.arrays["samples"] for b in blocks]), TONE[index])
    assert len(index) + flow.node("radio").report.skipped["dropped in overload"] == 4000
    assert "--decimate" in caplog.text


def test_a_feed_listens_on_loopback_unless_told_and_our_protocol_always():
    assert parse_url("udp://:5000", Path()).host == "127.0.0.1"
    for url, cause in [("zmq+tcp://0.0.0.0:5000", "127.0.0.1"), ("upd://:5", "did you mean 'udp'")]:
        with pytest.raises(ValueError, match=cause):
            parse_url(url, Path())


def send_until(condition, send):
    """Datagrams are lost until the feed listens."""
    for count in itertools.count():
        if condition():
            return
        send(count)
        time.sleep(0.02)


def test_two_udp_sensors_keep_their_channels_when_the_run_is_resumed(cli):
    address = ("127.0.0.1", free_port(socket.SOCK_DGRAM))
    config = cli.config(
        lab={"kind": "live", "url": f"udp://:{address[1]}", "sample_rate": 50, "process": "all"},
        out={"kind": "file", "input": "lab", "path": "x.srec", "process": "all"},
    )
    with socket.socket(type=socket.SOCK_DGRAM) as a, socket.socket(type=socket.SOCK_DGRAM) as b:
        for sensors in ([(a, b"20"), (b, b"80")], [(b, b"80"), (a, b"20")]):
            wanted = rows_in(cli.folder / "x.srec") + 60
            run = cli.start("run", config)
            send_until(
                lambda wanted=wanted: rows_in(cli.folder / "x.srec") > wanted,
                lambda _, sensors=sensors: [s.sendto(value, address) for s, value in sensors],
            )
            stop(cli, run)
        values = {f"127.0.0.1:{s.getsockname()[1]}": float(value) for s, value in sensors}
    channels = open_recording(cli.folder / "x.srec").description.channels
    samples = joined(recorded(cli.folder / "x.srec"))[1]
    for name, column in zip(channels, samples.T, strict=True):
        assert set(column[~np.isnan(column)]) == {values.pop(name)}
        assert np.count_nonzero(~np.isnan(column)) > 100
    assert not values


@needs_mosquitto
def test_topics_under_a_wildcard_are_channels(cli):
    url = f"mqtt://127.0.0.1:{(port := free_port())}"
    with broker(cli.folder, port, "allow_anonymous true\nlog_type all") as log:
        process = cli.start("record", f"{url}/lab/#", "--duration", 20, "-o", "x.srec")
        wait_for_line(log, "Sending SUBACK")
        with Broker(parse_url(f"{url}/x", Path())) as ours:
            until(ours.client.is_connected)
            for t, (topic, value) in itertools.product(range(20), [("lab/a", 20), ("lab/b", 80)]):
                ours.client.publish(topic, json.dumps({"time": t, "level": value}), 1)
            cli.finish(process)
    assert open_recording(cli.folder / "x.srec").description.channels == ["lab/a", "lab/b"]
    assert_array_equal(joined(recorded(cli.folder / "x.srec"))[1], [[20, 80]] * 20)


def test_loss_is_told_as_it_happens_and_at_the_end_of_a_quiet_run(cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        process = cli.start("record", url, "-q", "-o", "x.srec")
        with server.accept()[0] as sensor:
            sensor.sendall(("t,v\n" + "".join(f"{t},1\n" for t in np.r_[0:40, 60:100])).encode())
            wait_for_line(process.stderr, "lost 20 of 100 rows (20.0%): 20 in gaps")
            assert "in all, lost 20 of 100 rows" in stop(cli, process)


def test_a_sensor_with_keys_is_read_by_the_key_that_it_allows(cli):
    streamreg(cli.folder, "keygen", "keys", "sensor", "radio", "other")
    keys = cli.folder / "keys"
    address = f"tcp://127.0.0.1:{free_port()}"
    url = f"zmq+{address}?server_key=keys/sensor.key&key=keys/{{}}.key_secret"
    with Publisher(
        address, 10, key=keys / "sensor.key_secret", allow=[keys / "radio.key"]
    ) as sensor:
        assert "does not allow this key" in cli("record", url.format("other"), status=1)[1]
        process = cli.start("record", url.format("radio"), "-o", "x.srec")
        sensor.wait_for_readers()
        sensor.send([1.0, 2.0])
    cli.finish(process)
    assert_array_equal(joined(recorded(cli.folder / "x.srec"))[1], [1, 2])


def test_an_ipv6_address_keeps_its_brackets():
    for scheme in ("zmq+tcp", "gnuradio+tcp"):
        assert parse_url(f"{scheme}://[::1]:5555", Path()).endpoint == "tcp://[::1]:5555"


def test_a_feed_of_nothing_but_malformed_messages_times_out_with_their_cause(cli):
    address = ("127.0.0.1", free_port(socket.SOCK_DGRAM))
    process = cli.start("record", f"udp://:{address[1]}", "--dtype", "cf32", "--timeout", 1)
    with socket.socket(type=socket.SOCK_DGRAM) as sensor:
        send_until(lambda: process.poll() is not None, lambda _: sensor.sendto(b"odd", address))
    assert "malformed message" in cli.finish(process, 1)[1].splitlines()[-1]
