"""Durations and frequencies as people write them: `12.42h`, `50Hz`, `2/d`."""

import math
import re

from streamreg.core.columns import MONTH, whole_months

_SPELLINGS = {
    1e-9: "ns nanosecond nanoseconds",
    1e-6: "us µs μs microsecond microseconds micros",
    1e-3: "ms msec millisecond milliseconds millis",
    1.0: "s sec secs second seconds",
    60.0: "min mins minute minutes",
    3600.0: "h hr hrs hour hours",
    86400.0: "d day days",
    604800.0: "w week weeks",
    31557600.0: "y yr year years",
}
SECONDS = {word: size for size, words in _SPELLINGS.items() for word in words.split()}
# Apart from the rest, since a table's column called "month" holds no count of them.
_DURATIONS = SECONDS | dict.fromkeys(["mo", "mon", "month", "months"], MONTH)
_DURATIONS |= dict.fromkeys(["q", "quarter", "quarters"], 3 * MONTH)
_HERTZ = {"cph": 1 / 3600, "cpd": 1 / 86400, "rpm": 1 / 60, "hz": 1.0, "khz": 1e3, "ghz": 1e9}
_HERTZ |= {"k": 1e3, "sps": 1.0, "ksps": 1e3, "msps": 1e6, "hertz": 1.0}
# Letter case is all that tells these apart.
_CASED_HERTZ = {"mHz": 1e-3, "MHz": 1e6, "Mhz": 1e6, "MHZ": 1e6, "M": 1e6}
_CASED_HERTZ |= {
    f"{prefix}{samples}/s": size
    for prefix, size in {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9}.items()
    for samples in ("S", "Sa", "samples")
}
FREQUENCY_UNITS = "mHz, Hz, kHz, MHz, GHz, rpm, /min, /h, /d, deg/h or /sample"
DURATION_UNITS = "ns, us, ms, s, min, h, d, w, mo, q, y or samples"
_PREFIXES = {"": 1.0, "p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3}
_PREFIXES |= {"c": 1e-2, "h": 1e2, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_SYMBOL = re.compile(
    r"[nuµμmchkM]?(V|A|W|Wh|VA|Pa|Hz|m|g|bar|T|N|Ω|ohm|volts?)(/s\S*)?"
    r"|°[CF]?|deg[CF]?|[CFK%]|dBm?|pp[mb]|psi|rpm|ft|lux"
)
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"\s*({_NUMBER})\s*(.*?)\s*")
_DURATION = rf"\s*{_NUMBER}\s*(?:(?![eE])[^\W\d]+\s*)?"
_RANGE = re.compile(rf"({_DURATION})[-–]({_DURATION})(?::({_DURATION}))?")
_MOST_IN_RANGE = 4096
_MOST_SAMPLES = 2**62
_CYCLES = {"": 1.0, "cycles": 1.0, "rad": 1 / (2 * math.pi)}
_CYCLES |= dict.fromkeys(["deg", "degrees", "°"], 1 / 360)
_NO_RATE = "{!r} has a unit, but the stream has no rate; give one with --sample-rate"


def split(text: str) -> tuple[float, str]:
    """The number and its unit, which may be empty."""
    if not (match := _QUANTITY.fullmatch(text)) or not math.isfinite(float(match[1])):
        raise ValueError(f"{text!r} is not a number, with or without a unit")
    return float(match[1]), match[2]


def is_symbol(word: str) -> bool:
    """Whether it is one of the units that readings commonly have."""
    return bool(_SYMBOL.fullmatch(word))


def ratio(unit: str, other: str) -> float | None:
    """How many of the `other` make one `unit`, if they differ only in size.

    >>> ratio("kW", "W"), ratio("min", "s"), ratio("°F", "°C")
    (1000.0, 60.0, None)
    """
    if unit in SECONDS and other in SECONDS:
        return SECONDS[unit] / SECONDS[other]
    for base in filter(None, (unit, unit[1:])):
        if other.endswith(base):
            ours, theirs = (_PREFIXES.get(text.removesuffix(base)) for text in (unit, other))
            if ours and theirs:
                return ours / theirs
    return None


def hertz(text: str) -> float:
    """A frequency like `50`, `1.5MHz`, `2/d`, `1/15min` or `30deg/h`."""
    number, unit = split(text)
    if scale := _CASED_HERTZ.get(unit) or _HERTZ.get(unit.lower() or "hz"):
        return number * scale
    per = re.fullmatch(r"(.*?)\s*/\s*(\d+\.?\d*)?\s*(\w+)", unit.lower())
    if not (per and per[1] in _CYCLES and per[3] in _DURATIONS and float(per[2] or 1)):
        raise ValueError(f"{text!r} is not a frequency; the units are {FREQUENCY_UNITS}")
    return number * _CYCLES[per[1]] / (float(per[2] or 1) * _DURATIONS[per[3]])


def frequency(text: str, rate: float | None, dated: bool = False) -> float:
    """In hertz where there is a rate, and in cycles a sample where there is none."""
    number, unit = split(text)
    if unit.lower() == "/sample":
        return number * (rate or 1.0)
    if not unit and dated:
        raise ValueError(f"on a stream of dates, {text!r} needs a unit: {FREQUENCY_UNITS}")
    if unit and not rate:
        raise ValueError(_NO_RATE.format(text))
    return hertz(text)


def samples(text: str, rate: float | None) -> float:
    """How many samples a duration spans. A bare number is in samples already."""
    number, unit = split(text)
    if unit.lower() in ("", "sample", "samples"):
        return number
    if unit.lower() not in _DURATIONS:
        raise ValueError(f"{text!r} is not a duration; the units are {DURATION_UNITS}")
    if not rate:
        raise ValueError(_NO_RATE.format(text))
    return number * _DURATIONS[unit.lower()] * rate


def whole_samples(text: str, rate: float | None) -> int:
    """To the nearest sample. A duration that would vanish is refused."""
    exact = samples(text, rate)
    if not abs(exact) < _MOST_SAMPLES:
        raise ValueError(f"{text.strip()} is {exact:.3g} samples, which is too long")
    if exact and not round(exact):
        remedy = "give a whole number of samples"
        if rate:
            step = samples_text(1, rate)
            remedy = f"the samples are {step} apart, so give {step.replace(' ', '')} or more"
        raise ValueError(f"{text.strip()} is {exact:.3g} samples; {remedy}")
    return round(exact)


def sample_range(text: str, rate: float | None) -> range | None:
    """Every sample from one duration to another, or one in each step. None if it is no range.

    >>> sample_range("1h-48h", 1 / 3600), sample_range("1-6h:30min", 1 / 60)
    (range(1, 49), range(60, 361, 30))
    """
    if not (match := _RANGE.fullmatch(text)):
        return None
    unit = split(match[2])[1]
    parts = [match[1], match[2], match[3] or "1sample"]
    spans = [part if split(part)[1] else part + unit for part in parts]
    first, last, step = (whole_samples(span, rate) for span in spans)
    if last < first or step < 1:
        raise ValueError(f"the range {text!r} must rise, in steps of a sample or more")
    if (count := (last - first) // step + 1) > _MOST_IN_RANGE:
        raise ValueError(
            f"the range {text!r} has {count:,} values, and the most is {_MOST_IN_RANGE:,}; "
            "give a longer step, as in 1h-48h:30min"
        )
    return range(first, last + 1, step)


def frequency_of_period(text: str, rate: float | None) -> float:
    number, unit = split(text)
    if not (number and unit):
        raise ValueError(f"the period {text!r} needs a length and a unit: {DURATION_UNITS}")
    return (rate or 1.0) / samples(text, rate)


def duration_text(seconds: float) -> str:
    """
    >>> duration_text(44714.16), duration_text(0.02)
    ('12.4206 h', '20 ms')
    """
    fitting = (u for u in ("d", "h", "min", "s", "ms", "us") if abs(seconds) >= SECONDS[u])
    unit = next(fitting, "ns" if seconds else "s")
    return f"{seconds / SECONDS[unit]:.6g} {unit}"


def samples_text(count: float, rate: float) -> str:
    """How long so many samples last: in months or years, if they are whole months apart.

    >>> samples_text(3, 1 / MONTH), samples_text(24, 1 / MONTH), samples_text(36, 1 / 3600)
    ('3 mo', '2 y', '1.5 d')
    """
    if not (step := whole_months(1 / rate)):
        return duration_text(count / rate)
    months = round(count * step, 6)
    return f"{months / 12:.6g} y" if months and months % 12 == 0 else f"{months:.6g} mo"
