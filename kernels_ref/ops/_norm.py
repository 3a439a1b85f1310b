"""What RMSNorm and LayerNorm share above their kernels: input checks and autograd."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_ref.checks import checked
from kernels_ref.ops._norm_backward import backward
from kernels_ref.ops._norm_forward import forward


def as_matrix(x: Tensor) -> Tensor:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, eps: float) -> Tensor:
        out, mean, rstd = forward(x, weight, bias, eps)
        ctx.save_for_backward(x, weight, rstd, bias, mean)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        return *backward(dy, *ctx.saved_tensors), None


def norm(op: str, x: Tensor, eps: float, **parameters: Tensor) -> Tensor:
    """LayerNorm if `parameters` has a bias beside the weight, and otherwise RMSNorm."""
    if checked(op, x, differentiable=True).ndim == 0:
        raise ValueError(f"{op} normalises the last dimension, and x has none")
    for name, parameter in parameters.items():
        checked(op, parameter, name, differentiable=True)
        if (parameter.shape, parameter.device) != (x.shape[-1:], x.device):
            raise ValueError(
                f"{op} needs a {name} of shape {tuple(x.shape[-1:])} on {x.device}, "
                f"not {tuple(parameter.shape)} on {parameter.device}"
            )
    weight = parameters["weight"].contiguous()
    bias = parameters["bias"].contiguous() if "bias" in parameters else None
    if torch.is_grad_enabled() and any(t.requires_grad for t in (x, *parameters.values())):
        return Norm.apply(as_matrix(x), weight, bias, float(eps)).view(x.shape)
    return forward(as_matrix(x), weight, bias, float(eps))[0].view(x.shape)
