"""`math.exp` and `math.log` for packs, by range reduction to a power of two and a short series.

They are right to rounding error where the argument and the result are normal numbers.
"""

import math
from typing import Any

from numba.extending import intrinsic, overload

from streamreg._simd.vectors import DOUBLES, INT64, INTEGERS, REAL, Pack, broadcast

_OPTIONS = {"forceinline": True, "error_model": "numpy", "fastmath": {"contract"}}
# log 2 in two parts. The first has few bits, so its multiples are exact (Cody and Waite).
_LOG_2_HIGH = 0.693145751953125
_LOG_2_LOW = 1.4286068203094173e-06
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


def _integers(builder: Any, value: int) -> Any:
    return broadcast(builder, INT64(value))


@intrinsic
def _exponent(typing: Any, pack: Any) -> Any:
    """`floor(log2(pack))`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], INTEGERS)
        biased = builder.lshr(bits, _integers(builder, _MANTISSA_BITS))
        return builder.sitofp(builder.sub(biased, _integers(builder, _EXPONENT_BIAS)), DOUBLES)

    return REAL(REAL), lower


@intrinsic
def _exp2(typing: Any, pack: Any) -> Any:
    """`2 ** pack`, for whole numbers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        exponent = builder.fptosi(values[0], INTEGERS)
        biased = builder.add(exponent, _integers(builder, _EXPONENT_BIAS))
        return builder.bitcast(builder.shl(biased, _integers(builder, _MANTISSA_BITS)), DOUBLES)

    return REAL(REAL), lower


@overload(math.exp, jit_options=_OPTIONS)
def _exp(x: Any) -> Any:
    def exp(x: Pack) -> Pack:
        x = min(max(x, -708.0), 709.0)
        exponent = math.floor(x * (1 / math.log(2)) + 0.5)
        rest = x - exponent * _LOG_2_HIGH - exponent * _LOG_2_LOW
        series = 0.0
        for term in _EXP_SERIES:
            series = series * rest + term
        return series * _exp2(exponent)

    return exp if x == REAL else None


@overload(math.log, jit_options=_OPTIONS)
def _log(x: Any) -> Any:
    def log(x: Pack) -> Pack:
        exponent = _exponent(x * math.sqrt(2))
        near_one = x * _exp2(-exponent)
        # log x = 2 atanh((x − 1) / (x + 1))
        ratio = (near_one - 1) / (near_one + 1)
        series = 0.0
        for term in _ATANH_SERIES:
            series = series * (ratio * ratio) + term
        return exponent * _LOG_2_HIGH + (exponent * _LOG_2_LOW + series * ratio)

    return log if x == REAL else None
