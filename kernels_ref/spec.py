"""What each op means, in plain PyTorch. Any device, any floating dtype, float64 included."""

import torch
from torch import Tensor


def softmax(x: Tensor) -> Tensor:
    """Softmax over the last dimension. A row that is all -inf gives NaN."""
    return torch.softmax(x, dim=-1)


def logsumexp(x: Tensor) -> Tensor:
    """log(sum(exp(x))) over the last dimension. A row that is all -inf gives -inf."""
    return torch.logsumexp(x, dim=-1)
