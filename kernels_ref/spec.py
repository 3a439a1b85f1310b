"""What each op means, in plain PyTorch. Any device, any floating dtype, float64 included."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def softmax(x: Tensor) -> Tensor:
    """Softmax over the last dimension. A row that is all -inf gives NaN."""
    return torch.softmax(x, dim=-1)


def logsumexp(x: Tensor) -> Tensor:
    """log(sum(exp(x))) over the last dimension. A row that is all -inf gives -inf."""
    return torch.logsumexp(x, dim=-1)


def swiglu(a: Tensor, b: Tensor) -> Tensor:
    return F.silu(a) * b


def transpose(x: Tensor) -> Tensor:
    """A contiguous copy with the last two dimensions swapped."""
    return x.mT.clone(memory_format=torch.contiguous_format)


def resize2x(x: Tensor) -> Tensor:
    """(N, C, H, W) to (N, C, 2H, 2W), bilinear, with pixel centres at half-integers."""
    return F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=False)


def mul_sum(a: Tensor, b: Tensor, dim: int) -> Tensor:
    return (a * b).sum(dim)


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], weight, eps)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """`logits` is (rows, classes) and `target` is (rows,)."""
    return F.cross_entropy(logits, target, ignore_index=ignore_index, reduction=reduction)


def linear_cross_entropy(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    """The mean loss of the logits `x @ weight.T`. Targets of -100 are ignored."""
    return cross_entropy(F.linear(x, weight), target)


def total_norm(tensors: Sequence[Tensor]) -> Tensor:
    """The 2-norm of all the tensors' elements together."""
    return torch.nn.utils.get_total_norm(tensors)


@torch.no_grad()
def lion_step(
    params: Sequence[Tensor],
    grads: Sequence[Tensor],
    moments: Sequence[Tensor],
    lr: float,
    betas: tuple[float, float] = (0.9, 0.99),
    weight_decay: float = 0.0,
) -> None:
    """One step of the Lion optimiser. Updates `params` and `moments` in place."""
    for param, grad, moment in zip(params, grads, moments, strict=True):
        direction = (betas[0] * moment + (1 - betas[0]) * grad).sign()
        param.mul_(1 - lr * weight_decay).sub_(direction, alpha=lr)
        moment.mul_(betas[1]).add_(grad, alpha=1 - betas[1])


def hgrn(x: Tensor, g: Tensor) -> Tensor:
    """h[t] = exp(g[t]) * h[t - 1] + x[t] along the time axis of (batch, time, channels).

    Each round doubles how far back a step has looked, so there are log2(time) of them.
    """
    dtype = torch.promote_types(x.dtype, torch.float32)
    h, decay = x.to(dtype, copy=True), g.to(dtype).exp()
    for level in range(max(x.shape[-2] - 1, 0).bit_length()):
        back = 1 << level
        h = h + decay * F.pad(h[..., :-back, :], (0, 0, back, 0))
        decay = decay * F.pad(decay[..., :-back, :], (0, 0, back, 0))
    return h.to(x.dtype)


def topk(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest of the last dimension, largest first, and their indices. Ties go any way."""
    return torch.topk(x, k, dim=-1)


def matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, activation: str | None = None
) -> Tensor:
    """`activation` is None, "gelu" (the tanh form) or "leaky_relu" (slope 0.01)."""
    product = F.linear(a, b.mT, bias)
    if activation == "gelu":
        return F.gelu(product, approximate="tanh")
    if activation == "leaky_relu":
        return F.leaky_relu(product, 0.01)
    if activation is not None:
        raise ValueError(f"activation is None, 'gelu' or 'leaky_relu', not {activation!r}")
    return product


def gram(a: Tensor) -> Tensor:
    return a @ a.mT


def grouped_matmul(a: Tensor, b: Tensor, offsets: Tensor) -> Tensor:
    """Rows offsets[i - 1] to offsets[i] of `a` (M, K) times `b[i]` (K, N). offsets[-1] is M."""
    groups = a.tensor_split(offsets[:-1].tolist())
    return torch.cat([rows @ weight for rows, weight in zip(groups, b, strict=True)])


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    """softmax(q k^T / sqrt(d)) v on (batch, heads, length, d). Causal: query i sees keys 0..i."""
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


def attention_int8(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    """Attention itself: the kernel of this name approximates it with 8-bit scores."""
    return attention(q, k, v, causal)
