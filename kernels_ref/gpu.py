"""What a launcher asks about the GPU that holds its tensors."""

from functools import cache
from typing import Any

import torch
from torch import Tensor


@cache
def properties(device: int) -> Any:
    return torch.cuda.get_device_properties(device)


def sm_count(x: Tensor) -> int:
    return properties(x.get_device()).multi_processor_count


def can_overlap(device: int) -> bool:
    """Whether a launch may start while the one before it still runs."""
    return properties(device).major >= 9
