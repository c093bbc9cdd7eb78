"""Logarithms and powers for kernels. Unlike the C library's, they vectorise, and so are ten times as fast."""

import numpy as np

from shortlist_engine.kernels.arrays import kernel

_F = np.float32
_ROOT_HALF = 0x3F3504F3  # the bits of √½


@kernel
def log(value: float | np.float32) -> np.float32:
    """The natural logarithm of a positive, finite and normal float32, to about seven digits."""
    bits = _F(value).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF) >> 23)
    rest = np.int32(bits - np.int32(exponent << 23)).view(np.float32)  # from √½ to √2
    s = (rest - _F(1)) / (rest + _F(1))
    t = s * s
    return _F(exponent) * _F(0.69314718) + s * (_F(2) + t * (_F(2 / 3) + t * (_F(2 / 5) + t * _F(2 / 7))))


@kernel
def exp2(power: float | np.float32) -> np.float32:
    """2^power, to about seven digits; 0 below 2^−100, and at most 2^127."""
    held = min(max(_F(power), _F(-101)), _F(127))
    whole = np.floor(held + _F(0.5))
    t = (held - whole) * _F(0.69314718)
    rest = _F(1 / 6) + t * (_F(1 / 24) + t * (_F(1 / 120) + t * _F(1 / 720)))
    scale = np.int32(np.int32(np.int32(whole) + 127) << 23).view(np.float32)
    return (_F(1) + t * (_F(1) + t * (_F(0.5) + t * rest))) * scale if held > -100 else _F(0)
