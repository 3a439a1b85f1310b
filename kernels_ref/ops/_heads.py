"""Attention's operands: their checks, and tiles of them for a Triton kernel.

Tiles move through tensor descriptors: the copy engine does the addressing, in 64 bits, and reads
zeros past the end of a sequence or of `d`, so no load or store needs a mask.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels_ref.checks import checked
from kernels_ref.gpu import properties

MAX_D = 256
ALIGNMENT = 16  # bytes, of a descriptor's address and strides


def checked_heads(
    op: str, q: Tensor, k: Tensor, v: Tensor, differentiable: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """The three as (batch, heads, length, d)."""
    q, k, v = (checked(op, x, name, differentiable) for name, x in (("q", q), ("k", k), ("v", v)))
    if not (q.dtype == k.dtype == v.dtype):
        raise TypeError(f"{op} takes q, k and v of one dtype, not {q.dtype}, {k.dtype}, {v.dtype}")
    if not (q.device == k.device == v.device):
        raise ValueError(
            f"{op} takes q, k and v on one device, not {q.device}, {k.device}, {v.device}"
        )
    if (
        min(q.ndim, k.ndim) < 2
        or k.shape != v.shape
        or (q.shape[:-2], q.shape[-1]) != (k.shape[:-2], k.shape[-1])
    ):
        raise ValueError(
            f"{op} takes q of shape (..., queries, d), and k and v of shape (..., keys, d), "
            f"not {tuple(q.shape)}, {tuple(k.shape)}, {tuple(v.shape)}"
        )
    if q.shape[-1] > MAX_D:
        raise ValueError(f"{op} takes a d of at most {MAX_D}, not {q.shape[-1]}")
    if q.ndim != 4:
        lead = math.prod(list(q.shape[:-3])), q.shape[-3] if q.ndim > 2 else 1
        q, k, v = (x.reshape(*lead, *x.shape[-2:]) for x in (q, k, v))
    return q, k, v


def score_scale(d: int) -> float:
    """From a product to a score in units of log 2, which is what the hardware exponentiates."""
    return math.log2(math.e) / math.sqrt(d)


def heads_together(x: Tensor, position_bytes: int) -> int:
    """How many heads to work on at once, if each position of `x` needs so many bytes of L2."""
    batch, heads, length, _ = x.shape
    room = properties(x.get_device()).L2_cache_size // 2
    shares = math.ceil(batch * heads / max(room // (length * position_bytes), 1))
    return math.ceil(batch * heads / shares)


def tile_width(d: int) -> int:
    return max(triton.next_power_of_2(d), 32)


def empty_heads(like: Tensor, dtype: torch.dtype) -> Tensor:
    """An empty tensor of this shape whose rows are aligned."""
    *outer, d = like.shape
    padding = -d % (ALIGNMENT // dtype.itemsize)
    padded = like.new_empty((*outer, d + padding), dtype=dtype)
    return padded[..., :d] if padding else padded


def aligned(x: Tensor) -> Tensor:
    """`x`, copied only if a descriptor cannot address it."""
    batch, head, row, column = x.stride()
    addresses = (batch | head | row) * x.itemsize | x.data_ptr()
    if column == 1 and batch and head and row and addresses % ALIGNMENT == 0:
        return x
    return empty_heads(x, x.dtype).copy_(x)


def described(x: Tensor, rows: int) -> TensorDescriptor:
    torch.cuda.set_device(x.get_device())  # gives a new thread, such as autograd's, its context
    return TensorDescriptor.from_tensor(x, [1, 1, rows, tile_width(x.shape[-1])])


@triton.jit
def load_rows(
    tensor: tl.tensor_descriptor, batch: tl.tensor, head: tl.tensor, first: tl.tensor
) -> tl.tensor:
    tile = tensor.load([batch, head, first, 0])
    return tile.reshape(tile.shape[2], tile.shape[3])


@triton.jit
def store_rows(
    tensor: tl.tensor_descriptor, batch: tl.tensor, head: tl.tensor, first: tl.tensor,
    tile: tl.tensor,
) -> None:  # fmt: skip
    tensor.store([batch, head, first, 0], tile.to(tensor.dtype).reshape(tensor.block_shape))
