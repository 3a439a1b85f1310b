"""The GPU arithmetic that NumPy lacks."""

import math
from collections.abc import Callable

import numpy as np


def from_bfloat16(bits: np.ndarray) -> np.ndarray:
    return (bits.astype(np.uint32) << 16).view(np.float32)


def to_bfloat16(values: np.ndarray) -> np.ndarray:
    """Rounds to nearest, ties to even."""
    values = np.array(values, np.float32)
    bits = values.view(np.uint32)
    rounded = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16
    return np.where(np.isnan(values), 0x7FFF, rounded).astype(np.uint16)


def to_tf32(values: np.ndarray) -> np.ndarray:
    """Tensor cores ignore the low 13 bits of a float32."""
    return (np.array(values).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


LIBDEVICE: dict[str, Callable[..., np.ndarray]] = {
    name: getattr(np, name)
    for name in (
        *("abs", "floor", "ceil", "trunc", "rint", "sqrt", "cbrt", "copysign", "fmod", "hypot"),
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "isnan", "isinf"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    )
} | {
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "erfc": np.vectorize(math.erfc, otypes=[np.float64]),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.trunc(x + np.copysign(np.float64(0.5), x)),
    "nearbyint": np.rint,
    "fast_expf": np.exp,
    "fast_logf": np.log,
    "fast_tanhf": np.tanh,
    "fast_dividef": np.divide,
    "div_rn": np.divide,
}
