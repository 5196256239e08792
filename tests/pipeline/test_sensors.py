"""From a feed's messages to one stream, on a simulated clock and with no sockets."""

import json
import math
import struct
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from streamreg.io import limits
from streamreg.io.options import ReadOptions
from streamreg.io.samples import Description, Piece, Report
from streamreg.io.timeline.arrivals import Arrivals
from streamreg_nodes.errors import PipelineError
from streamreg_nodes.feeds.decoders import Own
from streamreg_nodes.feeds.feed import manner_of
from streamreg_nodes.feeds.lines import Lines
from streamreg_nodes.feeds.losses import Losses
from streamreg_nodes.feeds.radio import RadioDecoder
from streamreg_nodes.feeds.resuming import Continuation, FeedMemory
from streamreg_nodes.feeds.roster import Roster
from streamreg_nodes.feeds.sensor import unix_time
from streamreg_nodes.feeds.urls import parse_url
from streamreg_nodes.wire.codec import encode_data
from streamreg_nodes.wire.gnuradio import Tag, Time, tag_header
from streamreg_nodes.wire.messages import Block, Data, Stream

NOW = 1.8e9
DAY = 86400
TONE = np.exp(2j * np.pi * 0.01 * np.arange(4000)).astype("<c8")
A = "127.0.0.1:5001"
B = "127.0.0.1:5002"


class Heard:
    """What a feed makes of messages, each given as (seconds, sender, contents)."""

    def __init__(self, url, messages, expected=1, columns=None, **options):
        self.report = Report()
        options = ReadOptions(**options)
        manner = manner_of(parse_url(url, Path()), options, self.report, latency=0.4)
        self.roster = roster = Roster(manner, options, self.report, expected, columns)
        self.pieces = []
        for seconds, sender, text in sorted(messages, key=lambda message: message[0]):
            now = NOW + seconds
            self.pieces += roster.take(now - 1e-6)
            if text is None:
                roster.interrupt()
            else:
                frame = memoryview(text.encode() if isinstance(text, str) else text)
                roster.receive([(sender, [frame], now)], now)
            self.pieces += roster.take(now, idle=False)
        self.pieces += roster.take(math.inf)
        self.description = roster.description
        self.index = np.concatenate([np.arange(p.start, p.stop) for p in self.pieces])
        self.samples = np.concatenate([p.samples for p in self.pieces])
        self.times = times_of(self.pieces, self.description.sample_rate or 1)
        self.told = "\n".join(self.report.lines())

    @property
    def dates(self):
        """In seconds from NOW."""
        return unix_time(self.description.start_time) - NOW + self.times

    def channel(self, name):
        """The dates and the values that one channel holds."""
        values = self.samples[:, self.description.channels.index(name)]
        return self.dates[~np.isnan(values)], values[~np.isnan(values)]


def times_of(pieces, rate):
    return np.concatenate(
        [np.arange(p.start, p.stop) / rate if p.times is None else p.times for p in pieces]
    )


def stamped(sender, times, value=None, clock=0.0):
    rows = ({"time": NOW + t + clock, "v": t if value is None else value} for t in times)
    return [(t + 0.002, sender, json.dumps(row)) for t, row in zip(times, rows, strict=True)]


def bare(sender, times, value=None):
    return [(t, sender, f"{t if value is None else value:.6f}") for t in times]


@pytest.mark.parametrize("seed", range(3))
def test_months_of_arrivals_keep_true_dates_through_drift_delays_and_outages(seed):
    rng = np.random.default_rng(seed)
    step = 10 * (1 + [50e-6, -50e-6, 0.02][seed])
    size = 100
    sent = np.delete(np.arange(60 * DAY // 1000), np.r_[700:760, 2000, 4000:4003])
    arrivals = Arrivals(0.1, 0.0, report := Report(), steered=True)
    pieces = []
    for count, message in enumerate(sent):
        truth = (message * size + np.arange(size)) * step
        now = truth[-1] + rng.exponential(0.3)
        pieces += arrivals.place(Piece(count * size, truth), now, numbered=False)
        pieces += arrivals.release(now + 1)
    errors = times_of(pieces, 0.1) - np.concatenate([piece.samples for piece in pieces])
    assert len(errors) == size * len(sent)
    assert np.abs(errors[3000:]).max() < step
    assert sum("a gap of" in text for text in report.warnings) == 3


def test_a_sensor_with_no_stamps_that_falls_silent_leaves_a_gap():
    times = np.r_[0:100, 500:600] / 10
    feed = Heard("udp://:1", bare(A, times), sample_rate=10.0)
    assert_array_equal(feed.index, np.rint(times * 10))
    assert_allclose(feed.dates, times, atol=0.01)
    assert "silent for 40 s: a gap of 400 samples" in feed.told
    assert "nothing has come from" in feed.told
    assert_allclose(Heard("udp://:1", bare(A, times)).index, times * 10, atol=5)


def test_a_stall_in_reading_the_first_lines_does_not_misdate_them():
    lines = [f"{k / 100}\n" for k in range(100)]
    messages = [(0, "", lines[0]), (0.3, "", "".join(lines[1:31]))]
    messages += [(k / 100, "", lines[k]) for k in range(31, 100)]
    feed = Heard("tcp://:1", messages, sample_rate=100.0)
    assert_allclose(feed.dates, feed.samples, atol=0.005)


def test_samples_that_were_only_delayed_leave_no_gap():
    times = np.arange(200) / 10
    late = [(max(t, 13 + t / 1e3) if 8 < t < 13 else t, "", f"{t}\n") for t in times]
    feed = Heard("tcp://:1", late, sample_rate=10.0)
    assert_array_equal(feed.index, np.arange(200))
    assert_allclose(feed.dates, times, atol=0.1)


def test_a_loop_that_runs_slow_is_dated_by_arrival_and_a_replay_by_count():
    times = np.arange(600) * 0.104
    feed = Heard("udp://:1", bare(A, times), sample_rate=10.0)
    assert_array_equal(feed.index, np.arange(600))
    assert_allclose(feed.dates, times, atol=0.1)
    assert "samples come at 9.615 Hz, not 10 Hz" in feed.told
    replay = Heard("udp://:1", bare(A, times / 10), sample_rate=10.0)
    assert_array_equal(replay.times, np.arange(600) / 10)


@pytest.mark.parametrize("messages", [stamped, bare])
@pytest.mark.parametrize("url", ["udp://:1", "mqtt://127.0.0.1/lab/#"])
def test_two_sensors_get_a_channel_each_in_their_own_time(url, messages):
    first = np.arange(300) * 0.10001
    second = np.delete(0.04 + np.arange(300) * 0.09995, np.s_[100:150])
    options = {"sample_rate": 10.0} if messages is bare else {}
    feed = Heard(url, messages(A, first) + messages(B, second), **options)
    assert feed.description.channels == [A, B]
    for name, times in [(A, first), (B, second)]:
        dates, values = feed.channel(name)
        assert_allclose(values, times, atol=1e-6)
        assert_allclose(dates, times, atol=0.1)
    assert_array_equal(feed.index, np.arange(300))


def test_sensors_whose_stamps_jitter_still_share_their_rows(rng):
    first, second = np.arange(200) / 10 + rng.uniform(0, 0.01, (2, 200))
    feed = Heard("mqtt://127.0.0.1/+", stamped("a", first) + stamped("b", second))
    assert_array_equal(feed.samples.T, [first, second])


def test_readings_that_one_sensor_sends_late_keep_their_dates():
    times = np.arange(200) / 10
    late = [(12.99 + t / 1e4 if 5 < t < 13 else t, *rest) for t, *rest in stamped("b", times)]
    feed = Heard("mqtt://127.0.0.1/+", stamped("a", times) + late)
    for name in "ab":
        assert_allclose(feed.channel(name), [times, times], atol=1e-5)


def test_slow_sensors_with_neither_stamps_nor_a_rate_are_paired_as_they_come():
    times = np.arange(20) * 60.0
    feed = Heard("mqtt://127.0.0.1/+", bare("a", times, 20) + bare("b", times + 30, 80))
    assert_array_equal(feed.samples, [[20, 80]] * 20)


def test_a_column_that_names_the_series_gives_channels():
    rows = [(k / 10, "", f"{NOW + k / 10},{n},{v}\n") for k in range(50) for n, v in ["a1", "b2"]]
    feed = Heard("tcp://:1", [(0, "", "time,site,level\n"), *rows], by="site")
    assert (feed.description.channels, feed.description.sample_rate) == (["a", "b"], 10)
    assert_array_equal(feed.samples, [[1, 2]] * 50)
    assert_array_equal(feed.index, np.arange(50))


def test_a_sensor_whose_clock_is_far_off_is_aligned_by_arrival():
    times = np.arange(100) / 10
    feed = Heard("mqtt://127.0.0.1/+", stamped("a", times) + stamped("b", times, clock=-3600))
    assert_allclose(feed.samples.T, [times, times])
    assert "the clock of b is 1 h from the others'" in feed.told


def test_a_sensor_that_comes_later_is_named_and_counted_or_waited_for():
    times = np.arange(100) / 10
    messages = stamped("a", times) + stamped("b", times[50:])
    feed = Heard("mqtt://127.0.0.1/+", messages)
    assert_allclose(feed.samples, times)
    assert feed.report.skipped == {"row from b, which is left out": 50}
    assert "--sensors 2" in feed.told
    for how in ({"expected": 2}, {"columns": {"a": [""], "b": [""]}}):
        feed = Heard("mqtt://127.0.0.1/+", messages, **how)
        assert_allclose(feed.channel("a"), [times, times], atol=1e-5)
        assert_allclose(feed.channel("b"), [times[50:], times[50:]], atol=1e-5)
        assert_array_equal(feed.index, np.arange(100))


def test_a_topic_with_no_readings_is_left_out_by_name():
    times = np.arange(50) / 10
    feed = Heard("mqtt://127.0.0.1/#", [(0, "status", "online"), *stamped("a", times)])
    assert_allclose(feed.samples, times)
    assert "status is left out" in feed.told


def test_a_sensor_keeps_its_channel_when_its_port_changes():
    times = np.arange(200) / 10
    restarted = stamped(B, times[:80]) + stamped("127.0.0.1:6000", times[100:])
    feed = Heard("udp://:1", stamped(A, times) + restarted)
    assert_allclose(feed.channel(B)[1], np.r_[times[:80], times[100:]])
    assert_array_equal(feed.index, np.arange(200))
    one_off = [(t, f"127.0.0.1:{7000 + k}", f"{t}") for k, t in enumerate(times)]
    assert_array_equal(Heard("udp://:1", one_off, sample_rate=10.0).samples, times)


def test_a_new_heading_is_matched_by_name():
    lines = ["a,b", *["1,2"] * 30, "b,a", "2,1", "a,c,b", "1,3,2", "b", "2"]
    feed = Heard("tcp://:1", [(k / 10, "", f"{line}\n") for k, line in enumerate(lines)])
    assert_array_equal(feed.samples, [*[[1, 2]] * 32, [np.nan, 2]])
    assert "'c'" in feed.told


@pytest.mark.parametrize("url", ["tcp://:1", "serial:///dev/ttyS0"])
@pytest.mark.parametrize(("row", "cut"), [("1.5e-05", 3), ("1.5e-05,2", 3), ("7,1.5,2", 3)])
def test_joining_in_the_middle_of_a_line_loses_only_that_line(url, row, cut):
    feed = Heard(url, [(0, "", row[cut:] + "\n" + f"{row}\n" * 9)])
    assert_array_equal(feed.samples.reshape(9, -1), [json.loads(f"[{row}]")] * 9)
    assert feed.description.channels in ([], ["1", "2"], ["1", "2", "3"])


def test_lines_give_the_same_however_they_arrive_and_no_row_is_lost():
    times = [*range(40), 3, 41, 43.5, 44.5, 45.5, *range(12)]
    text = ("t,v\r\n" + "".join(f"{t},{t}\r\n" for t in times)).encode()
    for size in (1, 5, 44):
        rest = [(2, "", text[at : at + size]) for at in range(100, len(text), size)]
        feed = Heard("-", [(0, "", text[:100]), (1, "", b""), *rest])
        assert feed.samples.tolist() == times
        assert feed.times.tolist() == [*range(42), *np.arange(43.5, 58)]
        assert sum(piece.restart for piece in feed.pieces) == 1


def counted(times, reading):
    return [(t, A, json.dumps({"time": round(reading(t), 4), "v": t})) for t in times]


def test_a_counter_is_dated_by_its_first_arrival_and_its_drift_is_told():
    times = np.arange(200.0)
    feed = Heard("udp://:1", counted(times[:50], lambda t: 812.5 + t))
    assert feed.description.origin == 812.5
    assert_allclose(feed.dates, times[:50], atol=1e-5)
    assert "counter" not in feed.told
    assert "counter runs fast" in Heard("udp://:1", counted(times, lambda t: 1 + 1.03 * t)).told


def test_a_rate_in_doubt_is_listened_to_for_longer(rng):
    times = np.arange(200) / 9.7 + rng.uniform(0, 0.02, 200)
    feed = Heard("udp://:1", stamped(A, times))
    assert feed.description.sample_rate == pytest.approx(9.7, rel=0.015)


@pytest.mark.parametrize(
    ("messages", "step", "restart"), [(stamped, 0.102, False), (bare, 60, False), (bare, 0.1, True)]
)
def test_a_resumed_stream_keeps_its_windows_if_the_gap_is_known(messages, step, restart):
    times = np.arange(1100) * step
    rate = 10.0 if step < 1 else 1 / step
    before = Heard("udp://:1", messages(A, times[:200]), sample_rate=rate)
    after = Heard("udp://:1", messages(A, times[1000:]), sample_rate=rate)
    last = before.times[-1]
    memory = FeedMemory(
        last - 199 / rate, before.roster.heard, last, step=before.roster.step, stop=200
    )
    continuation = Continuation(before.description, 200, memory)
    continuation.join(after.description, after.roster.lead)
    piece = continuation.place(after.pieces[0])
    assert (piece.start, piece.restart) == (1000, restart)


def test_headings_and_repeats_are_no_loss():
    report = Report(Counter({"heading": 3, "comment": 9, "repeated row": 4}))
    losses = Losses(report, counts_gaps=True)
    losses.see(Piece(0, np.zeros(10)), 0, 0)
    assert not losses.warning()
    report.skip("no readable time")
    assert losses.warning() == "lost 1 of 11 rows (9.1%): 1 no readable time"


def test_local_dates_go_on_through_the_end_of_summer_time():
    start = datetime(2026, 10, 25, 2, 30)
    dates = [start + timedelta(minutes=k - 60 * (k >= 30)) for k in range(120)]
    lines = [(60 * k, A, f"{date.isoformat()},{k}") for k, date in enumerate(dates)]
    feed = Heard("udp://:1", lines)
    assert_array_equal(feed.samples, np.arange(120))
    assert_array_equal(feed.times, 60 * np.arange(120))


@pytest.mark.parametrize(("rate", "uneven"), [(None, True), (128.0, False)])
def test_a_few_rounded_times_are_even_only_at_a_given_rate(rate, uneven):
    lines = [(k / 128, A, f"{k / 128:.3f},1") for k in range(1000)]
    feed = Heard("udp://:1", [(-1e-3, A, "t,v"), *lines], sample_rate=rate)
    assert (feed.description.uneven, feed.description.follows) == (uneven, "stamps")
    assert_array_equal(feed.index, np.arange(1000))


def test_an_endless_line_is_dropped_in_bounded_memory():
    lines = Lines(ReadOptions(), report := Report(), byte_stream=True)
    read = []
    for chunk in [b"1\n2\n3\n4\n", *[b"9" * 2**19] * 9, b"\n5\n", b"9" * 2**21 + b"\n6"]:
        lines.decode([memoryview(chunk)])
        read += lines.take()
        assert len(lines._rest) <= limits.LINE_BYTES
    read += lines.take(final=True)
    assert_array_equal(np.concatenate([part.piece.samples for part in read]), [1, 2, 3, 4, 5, 6])
    assert report.skipped.total() == 2


def test_a_feed_that_is_not_utf8_is_told_so():
    with pytest.raises(PipelineError, match="not UTF-8"):
        Heard("-", [(0, "", "v\n1\n2\n".encode("utf-16"))])


def radio(*tags, **options):
    """Four messages of 1,000 items. Each tag is (item, key, value)."""
    messages = []
    for first in range(0, 4000, 1000):
        own = [Tag(*tag) for tag in tags if first <= tag[0] < first + 1000]
        frame = tag_header(first, own) + TONE[first : first + 1000].tobytes()
        messages.append((first / 1e6, "", frame))
    feed = Heard("gnuradio+tcp://:1", messages, **options)
    assert_array_equal(feed.samples, TONE)
    feed.restarts = [piece.start for piece in feed.pieces if piece.restart]
    return feed


FIRST_TAGS = [(0, "rx_time", Time(1_700_000_000, 0.25)), (0, "rx_rate", 1e6), (0, "rx_freq", 9e8)]


def test_a_later_rx_time_is_a_gap_of_the_samples_that_it_skips():
    feed = radio(
        *FIRST_TAGS, (1500, "rx_time", Time(1_700_000_001, 0.2515)), (1500, "rx_freq", 9e8)
    )
    assert_array_equal(feed.index, np.r_[0:1500, 1_001_500:1_004_000])
    assert not feed.restarts
    assert feed.description.start_time == datetime.fromtimestamp(1.7e9 + 0.25, UTC).isoformat()


def test_an_overflow_after_joining_late_restarts_the_window():
    feed = radio((1500, "rx_time", Time(77, 0.5)), sample_rate=1e6)
    assert len(feed.restarts) == 1
    assert "overflow of unknown length" in feed.told


def test_a_new_rx_freq_or_rx_rate_restarts_the_window_and_is_told():
    feed = radio(*FIRST_TAGS, (1200, "rx_freq", 9.1e8), (2500, "rx_rate", 2e6))
    assert feed.restarts == [1200, 2500]
    assert_allclose(feed.times * 1e6, np.r_[0:2500, 2500:3250:0.5])
    assert "rx_freq changed from 900000000 to 910000000" in feed.told
    assert "rx_rate changed" in feed.told


def test_tags_nested_without_end_are_refused():
    frame = struct.pack("<HBQQ", 0x5FF0, 1, 0, 1) + bytes(8) + b"\x07" * 10**5
    with pytest.raises(ValueError, match="nested"):
        RadioDecoder(ReadOptions(), Report()).decode([memoryview(frame)])


def _own_message():
    stream = Stream.of_samples(Description(False, ["a", "b"], 10.0, uneven=True))
    block = Block.of_samples(Piece(3, TONE[:8].reshape(4, 2), np.arange(4.0)))
    return [bytes(frame) for frame in encode_data(Data(0, stream, block))]


MESSAGES = {
    Own: _own_message(),
    RadioDecoder: [b"key", tag_header(0, [Tag(*tag) for tag in FIRST_TAGS]) + TONE[:4].tobytes()],
    Lines: [b"".join(b"2024-01-01 00:00:0%d,1.5,2\n" % k for k in range(6))],
}


@pytest.mark.parametrize("kind", MESSAGES)
@given(random=st.randoms())
def test_after_damaged_messages_a_decoder_still_gives_samples_of_its_stream(kind, random):
    decoder = kind(ReadOptions(), Report(), *([False] if kind is Lines else []))

    def decode(frames):
        decoder.decode([memoryview(frame) for frame in frames])
        return [decoded.piece for decoded in decoder.take()]

    (first,) = decode(MESSAGES[kind])
    for _ in range(5 if kind is Lines else 40):
        frames = [bytearray(frame) for frame in MESSAGES[kind]]
        frame = random.choice(frames)
        at = random.randrange(len(frame))
        frame[at : at + random.choice([1, 1, 1, 30])] = random.randbytes(1)
        with suppress(ValueError):
            for piece in decode(frames):
                assert piece.samples.shape[1:] == first.samples.shape[1:]
                assert piece.samples.dtype.kind == first.samples.dtype.kind
