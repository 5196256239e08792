"""The values that loggers write in place of a reading."""

from streamreg._simd.jit import bare

_NINES = (-999.0, -999.25, -999.9, -999.99, -9999.0, -9999.9, -99999.0)
# Of climate files, netCDF and SCPI, and the largest single-precision number.
_HUGE = (1e20, 1e30, 9.96921e36, 9.9e37, 9.91e37, 3.4028235e38)
_FULL_SCALE = (9999.0, 99999.0, 32767.0, -32767.0, -32768.0, 65535.0)
_SINGLE = 1e-7  # the relative error of a value that was stored in single precision


@bare
def is_marker(sample: complex) -> bool:
    """Whether it is a value that hardly any sensor reads."""
    if sample.imag != 0 or abs(sample.real) < 999:
        return False
    return _is_among(sample.real, _NINES) or _is_among(abs(sample.real), _HUGE)


@bare
def is_full_scale(sample: complex) -> bool:
    """Whether it is a marker that a saturated converter or a counter may read as well."""
    return sample.imag == 0 and _is_among(sample.real, _FULL_SCALE)


@bare
def _is_among(value: float, markers: tuple[float, ...]) -> bool:
    found = False
    for marker in markers:
        found |= abs(value - marker) < _SINGLE * abs(marker)
    return found
