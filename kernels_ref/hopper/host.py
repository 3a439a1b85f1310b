"""What the launchers share."""

from typing import Any

import torch
from cutlass import cute

from kernels_ref.compiling import fake_tensor


def stand_in(dtype: torch.dtype, rank: int, contiguous: int = -1) -> Any:
    """For a tensor of any shape that starts on a multiple of 16 bytes."""
    strides = [cute.sym_int64() for _ in range(rank)]
    strides[contiguous] = 1
    return fake_tensor(dtype, tuple(cute.sym_int32() for _ in range(rank)), tuple(strides), 16)
