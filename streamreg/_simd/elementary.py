"""`math.exp` and `math.log` for packs, to rounding error, where both sides are normal numbers."""

import math
from typing import Any

from numba.extending import intrinsic, overload

from streamreg._simd.arithmetic import INTEGERS, REAL, VECTOR, Pack, splat

_OPTIONS = {"forceinline": True, "error_model": "numpy", "fastmath": {"contract"}}
_LOG_2 = 0.693145751953125, 1.4286068203094173e-06  # the first has few bits, so multiples are exact
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


def _bits(builder: Any, value: int) -> Any:
    return splat(builder, INTEGERS.element(value))


@intrinsic
def _exponent(typing: Any, pack: Any) -> Any:
    """`floor(log2(pack))`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], INTEGERS), _bits(builder, 52))
        return builder.sitofp(builder.sub(biased, _bits(builder, 1023)), VECTOR)

    return REAL(REAL), lower


@intrinsic
def _two_to(typing: Any, pack: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], INTEGERS), _bits(builder, 1023))
        return builder.bitcast(builder.shl(biased, _bits(builder, 52)), VECTOR)

    return REAL(REAL), lower


@overload(math.exp, jit_options=_OPTIONS)
def _exp(x: Any) -> Any:
    def exp(x: Pack) -> Pack:
        x = min(max(x, -708.0), 709.0)
        twos = math.floor(x * (1 / math.log(2)) + 0.5)
        rest = x - twos * _LOG_2[0] - twos * _LOG_2[1]
        series = 0.0
        for term in _EXP_SERIES:
            series = series * rest + term
        return series * _two_to(twos)

    return exp if x == REAL else None


@overload(math.log, jit_options=_OPTIONS)
def _log(x: Any) -> Any:
    def log(x: Pack) -> Pack:
        twos = _exponent(x * math.sqrt(2))
        near_one = x * _two_to(-twos)
        ratio = (near_one - 1) / (near_one + 1)
        series = 0.0
        for term in _ATANH_SERIES:
            series = series * (ratio * ratio) + term
        return twos * _LOG_2[0] + (twos * _LOG_2[1] + series * ratio)

    return log if x == REAL else None
