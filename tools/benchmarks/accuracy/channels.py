"""The forecaster on radio channels of many antennas and subcarriers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from battery import covered
from benchmarks import Cases, Row
from benchmarks.accuracy import DATA, finding, unmeasured
from streamreg import Forecaster
from streamreg.core.types import Array
from streamreg.forecast.phase import aligned
from streamreg.simulate import FadingChannel, MimoChannel

COUNT = 1536
SETTLED = 1024
HORIZON = 8
_THINNING = 5  # channels that are kept apart do not affect each other, so only some are run
_SCENES: dict[str, dict[str, Any]] = {
    "at 10 dB": {},
    "at 0 dB, twice as fast": {"snr_db": 0, "doppler": 0.08},
    "at 25 dB": {"snr_db": 25},
    "slow": {"doppler": 0.005},
    "with long delays": {"delay_spread": 0.4, "clusters": 20},
    "in line of sight": {"line_of_sight": 10},
}


def decibels(errors: Array) -> float:
    return float(10 * np.log10(np.nanmean(np.abs(errors) ** 2)))


def with_noise(clean: Array, seed: int) -> Array:
    """At 10 dB."""
    noise = np.random.default_rng(seed).normal(scale=0.05**0.5, size=(*clean.shape, 2))
    return np.asarray(clean + noise @ [1, 1j])


def together_and_apart(y: Array, clean: Array) -> tuple[float, float, float]:
    """Errors in dB against the channel without noise, in the same channels; and the cover."""
    y = y.reshape(len(y), -1)
    truth = clean.reshape(y.shape)[SETTLED + HORIZON :, ::_THINNING]
    scored = slice(SETTLED, -HORIZON)
    together = Forecaster(HORIZON).update(y)[scored]
    apart = Forecaster(HORIZON, joint=False).update(y[:, ::_THINNING])[scored]
    return (
        decibels(together.prediction[:, ::_THINNING] - truth),
        decibels(apart.prediction - truth),
        100 * covered(together.prediction - y[SETTLED + HORIZON :], together.prediction_std),
    )


def standard(seed: int) -> Iterator[Row]:
    models = {"CDL-A at 30 km/h": ("a_30", -22.5), "CDL-C at 60 km/h": ("c_60", -13.5)}
    for name, (file, target) in models.items():
        title = f"`Forecaster(8)`: 128 channels of 3GPP {name}, 10 dB SNR"
        if not DATA.is_dir():
            yield unmeasured(title)
            continue
        clean = np.load(DATA / "mimo" / f"cdl_{file}kmh.npy")
        made = Forecaster(HORIZON).update(with_noise(clean, seed)).prediction
        error = decibels(made[SETTLED:-HORIZON] - clean[SETTLED + HORIZON :])
        yield finding(title, f"error {error:.1f} dB", f"{target} dB", error <= target)


def simulated(seed: int) -> Iterator[Row]:
    streams = {}
    for name, scene in _SCENES.items():
        channel = MimoChannel(**scene, seed=seed)
        streams[f"4 × 32 channels {name}"] = channel.samples(0, COUNT), channel.signal(0, COUNT)
    channels = [FadingChannel(snr_db=10, seed=40 * seed + k) for k in range(40)]
    streams["40 unrelated channels"] = (
        np.column_stack([each.samples(0, COUNT) for each in channels]),
        np.column_stack([each.signal(0, COUNT) for each in channels]),
    )
    for name, stream in streams.items():
        (together, apart, cover) = together_and_apart(*stream)
        yield finding(
            f"`Forecaster(8)`: {name}",
            f"error {together:.1f} dB; apart {apart:.1f} dB; intervals cover {cover:.1f}%",
            "at most 0.2 dB worse; 92 to 98%",
            together <= apart + 0.2 and 92 <= cover <= 98,
        )


def jitter_loss(channel: MimoChannel, seed: int, count: int = COUNT) -> float:
    """In dB, when each step between packets is up to 30% off."""
    errors = []
    for jitter in (0.3, 0.0):
        times = np.cumsum(1 + np.random.default_rng(seed).uniform(-jitter, jitter, count))
        packets = channel.at(times) + channel.noise(0, count)
        made = Forecaster(HORIZON).update(packets, times=times).prediction
        errors.append(decibels((made - channel.at(times + HORIZON))[2 * count // 3 :]))
    return errors[0] - errors[1]


def wide_band(seed: int) -> MimoChannel:
    return MimoChannel(1, 1, doppler=0.3, clusters=8, rays=1, snr_db=30, seed=seed)


def dense(seed: int) -> MimoChannel:
    return MimoChannel(1, 1, doppler=0.4, clusters=30, rays=1, snr_db=40, seed=seed)


def uneven(seed: int) -> Iterator[Row]:
    channels = {
        "one channel at 20 dB": MimoChannel(1, 1, clusters=8, rays=1, snr_db=20, seed=seed),
        "2 × 16 channels at 10 dB": MimoChannel(2, 16, doppler=0.08, seed=seed),
        "8 paths to 0.3 cycles a sample, at 30 dB": wide_band(seed),
        "30 paths to 0.4 cycles a sample, at 40 dB": dense(seed),
    }
    for name, channel in channels.items():
        loss = jitter_loss(channel, seed)
        title = f"`Forecaster(8)`: 30% jitter in the packets' times, {name}"
        yield finding(title, f"loses {loss:.1f} dB to even times", "3 dB", loss <= 3)


def scrambled(packets: Array, seed: int, slope: float = 0.1) -> Array:
    """With a random phase and slope on each packet (time, ..., subcarriers)."""
    rng = np.random.default_rng(seed)
    shape = (len(packets), *[1] * (packets.ndim - 1))
    slopes = rng.normal(0, slope, shape) * np.arange(packets.shape[-1])
    return np.asarray(packets * np.exp(1j * (rng.uniform(0, 2 * np.pi, shape) + slopes)))


def wifi_errors(name: str, seed: int) -> dict[str, float]:
    """In dB, for the packet nearest to one step ahead, up to its phase and slope."""
    y = np.load(DATA / "wifi_csi" / f"{name}_ratio.npy").astype(complex)
    times = np.load(DATA / "wifi_csi" / f"{name}_t.npy")
    step = (times[-1] - times[0]) / (len(times) - 1)
    rows = np.arange(60, len(y) - 3)
    later = y[np.abs(times[rows, None] + step - times).argmin(axis=1).clip(rows + 1)]
    received = scrambled(y, seed)

    def forecast(packets: Array, **settings: Any) -> Array:
        return (
            Forecaster(1, sample_rate=1 / step, **settings).update(packets, times=times).prediction
        )

    made = {
        "holding": y,
        "apart": forecast(y, joint=False),
        "together": forecast(y),
        "scrambled": forecast(received),
        "scrambled and aligned": forecast(received, align="slope"),
    }
    errors = np.array([aligned(each[rows], later, slope=True) - later for each in made.values()])
    known = np.isfinite(errors).all(axis=0)
    return {
        key: decibels(each[known]) - decibels(later) for key, each in zip(made, errors, strict=True)
    }


def wifi(seed: int) -> Iterator[Row]:
    recordings = {
        "walk_1597159688": "a walk",
        "walk_1590161182": "a walk with deep fades",
        "sample_0x5_64_3000": "a still, noisy link",
    }
    for name, scene in recordings.items():
        title = f"`Forecaster(1)`: real Wi-Fi at its packets' times, {scene}"
        if not DATA.is_dir():
            yield unmeasured(title)
            continue
        errors = wifi_errors(name, seed)
        yield finding(
            title,
            "; ".join(f"{key} {error:.1f} dB" for key, error in errors.items()),
            "together, and aligned, beat holding",
            max(errors["together"], errors["scrambled and aligned"]) < errors["holding"],
        )


CASES: Cases = {
    "forecast-3gpp": standard,
    "forecast-mimo": simulated,
    "forecast-uneven": uneven,
    "forecast-wifi": wifi,
}
