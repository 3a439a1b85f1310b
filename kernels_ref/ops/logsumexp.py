import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from kernels_ref.checks import checked
from kernels_ref.library import opaque
from kernels_ref.rows.host import as_rows, fresh, run
from kernels_ref.rows.softmax import KeepingLogSumExp, LogSumExp, LogSumExpGradient


def _results(x: Tensor, keep: bool) -> list[Tensor]:
    """The result and, if they are to be kept for the gradient, each row's maximum and sum."""
    logs = x.new_empty(x.shape[:-1])
    return [logs, x.new_empty(logs.numel(), 2, dtype=torch.float32)] if keep else [logs]


@opaque(_results)
def _logsumexp(x: Tensor, keep: bool) -> list[Tensor]:
    logs, *pairs = results = _results(x, keep)
    if x.numel() == 0:
        logs.fill_(-math.inf)
    run(KeepingLogSumExp if keep else LogSumExp, None, (as_rows(x),), logs.view(-1), *pairs)
    return results


@opaque(fresh)
def _logsumexp_gradient(x: Tensor, pairs: Tensor, upstream: Tensor) -> Tensor:
    dx = fresh(x)
    run(LogSumExpGradient, as_rows(dx), (as_rows(x),), pairs, upstream.reshape(-1))
    return dx


class _LogSumExp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        logs, pairs = _logsumexp(x, True)
        ctx.save_for_backward(x, pairs)
        return logs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        x, pairs = ctx.saved_tensors
        return _logsumexp_gradient(x, pairs, upstream)


def logsumexp(x: Tensor) -> Tensor:
    """Logsumexp over the last dimension, computed in float32."""
    x = checked("logsumexp", x, differentiable=True)
    if x.requires_grad and torch.is_grad_enabled():
        return _LogSumExp.apply(x)
    return _logsumexp(x, False)[0]
