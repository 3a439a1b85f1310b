"""When two results count as the same. docs/grading.md states the rule."""

import math
from typing import Any

import torch
from torch import Tensor

FLOAT32_TOLERANCE = 2e-5  # GPUs approximate exp and division, and sum in their own order
PYTORCH_ERRORS = 4


def tolerance_floor(dtype: torch.dtype) -> float:
    return max(2 * torch.finfo(dtype).eps, FLOAT32_TOLERANCE)


def relative_error(got: Tensor, want: Tensor, scale: str = "row") -> Tensor:
    """Each error over |want| plus the root mean square of its row, or of the whole tensor.

    Where `want` is NaN or infinite, only the same value has no error.
    """
    kind = torch.finfo(got.dtype)
    got, want = got.double(), want.double()
    finite = want.nan_to_num(0, 0, 0)
    typical = finite.square().mean(-1 if scale == "row" else None, keepdim=True).sqrt()
    underflow = max(kind.tiny * kind.eps, torch.finfo(torch.float32).tiny)
    error = (got - want).abs_().sub_(underflow).clamp_(min=0).div_(finite.abs_().add_(typical))
    same = (got == want) | (got.isnan() & want.isnan()) | ((got - want).abs_() <= underflow)
    return error.nan_to_num_(math.inf, math.inf).masked_fill_(same, 0)


def wrong_elements(
    got: Tensor,
    want: Tensor,
    pytorch: Tensor | None = None,
    tolerance: float = 0,
    scale: str = "row",
) -> Tensor:
    """`want` is the spec in float64. `pytorch` is the spec in float32, whose error is allowed."""
    if not got.is_floating_point():
        return got != want
    allowed = max(tolerance, tolerance_floor(got.dtype))
    if pytorch is not None and got.numel():
        own = relative_error(pytorch.to(got.dtype), want, scale).nan_to_num_(0, 0).max()
        allowed = max(allowed, min(PYTORCH_ERRORS * float(own), 0.25))
    return (relative_error(got, want, scale) > allowed) | unwritten(got)


def unwritten(got: Tensor) -> Tensor:
    """Outputs start with every bit set, a NaN that no arithmetic produces from real numbers."""
    return (got.contiguous().unsqueeze(-1).view(torch.uint8) == 0xFF).all(-1)


def same_value(got: Any, want: Any, tolerance: float = 0) -> bool:
    """For answers that return plain Python values."""
    if isinstance(want, list | tuple):
        return (
            isinstance(got, list)
            and len(got) == len(want)
            and all(same_value(g, w, tolerance) for g, w in zip(got, want, strict=True))
        )
    if isinstance(want, float) and isinstance(got, int | float) and abs(got) < 1e300:
        return math.isclose(got, want, rel_tol=tolerance or 1e-9)
    return bool(got == want)
