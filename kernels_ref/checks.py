"""What every op asks of its floating inputs."""

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.float16, torch.bfloat16)


def checked(op: str, x: Tensor, name: str = "x", differentiable: bool = False) -> Tensor:
    """`x`, detached unless `op` has a backward, or an error that says why `op` cannot take it."""
    if not isinstance(x, Tensor):
        raise TypeError(f"{op} takes a torch.Tensor, not {type(x).__name__}")
    if x.dtype not in FLOATS:
        raise TypeError(f"{op} takes float32, float16 or bfloat16, not {x.dtype}")
    if x.requires_grad and torch.is_grad_enabled() and not differentiable:
        raise NotImplementedError(
            f"{op} has no backward, and {name} requires a gradient: "
            f"use kernels_ref.spec.{op}, or pass {name}.detach()"
        )
    if not x.is_cuda:
        raise ValueError(
            f"{op} needs a CUDA tensor, and {name} is on {x.device}: "
            f"kernels_ref.spec.{op} runs anywhere"
        )
    return x.detach() if x.requires_grad and not differentiable else x
