"""Talkers' bearings in simulated rooms, beside pyroomacoustics' NormMUSIC on the same frames."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.signal import ShortTimeFFT, get_window, lfilter

from benchmarks import Cases, Row
from benchmarks.accuracy import finding
from streamreg import BearingTracker
from streamreg.core.types import Array

RATE = 16_000
BAND = [300, 3500]
_LENGTH = 24_000
_FRAME = 256
_WINDOW = 16
_ROOMS = 24
_UNSEEN = 7000
_WRONG = 15  # degrees


class Room(NamedTuple):
    positions: Array
    bearings: Array
    sound: Array


def talker(rng: np.random.Generator, length: int) -> Array:
    """Syllables with short pauses: a gliding pitch through three formants, or a hiss."""
    pitch = rng.uniform(95, 240)
    parts = []
    while sum(map(len, parts)) < length:
        count = int(rng.uniform(0.08, 0.3) * RATE)
        sound = rng.normal(size=count)
        if rng.random() < 0.75:
            cycles = np.cumsum(pitch * np.exp(np.linspace(*rng.normal(0, 0.12, 2), count)) / RATE)
            pulses = np.diff(np.floor(cycles), prepend=0) + 0.01 * sound
            sound = lfilter([1], [1, -0.9], pulses - pulses.mean())
            for formant in rng.uniform([300, 900, 2300], [800, 2200, 3200]):
                pole = np.exp((2j * formant - 120) * np.pi / RATE)
                sound = lfilter([1], [1, -2 * pole.real, abs(pole) ** 2], sound)
        sound = np.diff(sound, prepend=0)
        parts.append(sound / sound.std() * np.hanning(count) ** 0.5 * rng.lognormal(0, 0.5))
        parts.append(np.zeros(int(rng.exponential(0.03) * RATE)))
    return np.concatenate(parts)[:length]


def room(rng: np.random.Generator, talkers: int) -> Room:
    """With 4 to 8 microphones, a reverberation time of 0.2 to 0.6 s and an SNR of 10 to 30 dB."""
    import pyroomacoustics as pra

    count = rng.choice([4, 4, 6, 8])
    turns = np.arange(count) * 2 * np.pi / count
    ring = np.column_stack([np.cos(turns), np.sin(turns)])
    layout = ring if rng.random() < 0.7 else rng.uniform(-1.3, 1.3, (count, 2))
    positions = rng.uniform(0.04, 0.12) * layout
    size = rng.uniform([5, 5, 2.6], [8, 7, 3.4])
    absorption, order = pra.inverse_sabine(rng.uniform(0.2, 0.6), size)
    box = pra.ShoeBox(size, RATE, materials=pra.Material(absorption), max_order=min(order, 17))
    centre = np.append(size[:2] / 2 + rng.uniform(-0.4, 0.4, 2), 1.3)
    bearings = (rng.uniform(0, 360) + np.cumsum(rng.uniform(35, 160, talkers))) % 360
    for turn in np.radians(bearings):
        offset = rng.uniform(1.1, 2) * np.array([np.sin(turn), np.cos(turn)])
        box.add_source(centre + np.append(offset, rng.uniform(-0.1, 0.3)), talker(rng, _LENGTH))
    box.add_microphone_array((centre + np.pad(positions, [(0, 0), (0, 1)])).T)
    box.simulate()
    sound = box.mic_array.signals.T[:_LENGTH]
    noise = sound.std() * 10 ** (-rng.uniform(10, 30) / 20) * rng.normal(size=sound.shape)
    return Room(positions, bearings, sound + noise)


def ours(scene: Room, hop: int) -> list[Array]:
    """The bearings from each full window."""
    talkers = len(scene.bearings)
    tracker = BearingTracker(scene.positions, 343, RATE, BAND, hop=hop, sources=talkers)
    found = tracker.update(scene.sound)
    return list(found.bearing[found.status == 0].reshape(-1, talkers))


def norm_music(scene: Room, hop: int) -> list[Array]:
    from pyroomacoustics.doa import NormMUSIC

    transform = ShortTimeFFT(get_window("hann", _FRAME), _FRAME // 2, RATE)
    frames = transform.stft(scene.sound.T, p0=0, p1=len(scene.sound) // transform.hop)
    peer = NormMUSIC(scene.positions.T, RATE, _FRAME, 343, num_src=len(scene.bearings))
    found = []
    for stop in range(_WINDOW, frames.shape[-1] + 1, hop):
        peer.locate_sources(frames[..., stop - _WINDOW : stop], freq_range=BAND)
        found.append(90 - np.degrees(peer.azimuth_recon))
    return found


def errors(found: Array, bearings: Array) -> Array:
    """For each talker, in degrees. One that was not reported counts as 180."""
    apart = np.abs((found[np.isfinite(found), None] - bearings + 180) % 360 - 180)
    rows, talkers = linear_sum_assignment(apart)
    each = np.full(len(bearings), 180.0)
    each[talkers] = apart[rows, talkers]
    return each


def rooms(seed: int) -> Iterator[Row]:
    rng = np.random.default_rng(_UNSEEN + seed)
    for talkers in (1, 2, 3):
        drawn = [room(rng, talkers) for _ in range(_ROOMS)]
        tracked, peer = (
            np.array([errors(row, each.bearings) for each in drawn for row in method(each, 16)])
            for method in (ours, norm_music)
        )
        measured, target = (
            f"{np.median(each):.1f}°; {np.mean(each > _WRONG):.0%} missed or over {_WRONG}° off"
            for each in (tracked, peer)
        )
        title = f"`BearingTracker`: median error in simulated rooms, {talkers} talking"
        met = np.median(tracked) <= np.median(peer)
        yield finding(title, measured, f"NormMUSIC's {target}", met)


CASES: Cases = {"rooms": rooms}
