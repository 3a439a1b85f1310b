"""The one kernel behind `attention` and `attention_int8`, and the checks that they share.

Tiles move through tensor descriptors: the copy engine does the addressing, in 64 bits, and reads
zeros past the end of a sequence or of `d`, so no load or store needs a mask.
"""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from kernels_ref.checks import checked

MAX_D = 256
ALIGNMENT = 16  # bytes, of a descriptor's address and strides
KEY_GROUP = tl.constexpr(128)  # keys that share a quantisation step


class Tiles(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int


def checked_heads(op: str, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = checked(op, q, "q"), checked(op, k, "k"), checked(op, v, "v")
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
    return q, k, v


def tile_width(d: int) -> int:
    return max(triton.next_power_of_2(d), 32)


def empty_heads(like: Tensor, dtype: torch.dtype) -> Tensor:
    """An empty tensor of this shape whose rows are aligned."""
    d = like.shape[-1]
    padding = -d % (ALIGNMENT // dtype.itemsize)
    return like.new_empty((*like.shape[:-1], d + padding), dtype=dtype)[..., :d]


def as_heads(x: Tensor) -> Tensor:
    """`x` as (batch, heads, length, d), copied only if a descriptor cannot address it."""
    x = x.reshape(-1, x.shape[-3] if x.ndim > 2 else 1, *x.shape[-2:])
    *outer, inner = x.stride()
    aligned = all(stride > 0 and stride * x.itemsize % ALIGNMENT == 0 for stride in outer)
    if aligned and inner == 1 and x.data_ptr() % ALIGNMENT == 0:
        return x
    return empty_heads(x, x.dtype).copy_(x)


def described(x: Tensor, rows: int) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(x, [1, 1, rows, tile_width(x.shape[-1])])


@triton.jit
def load_rows(
    tensor: tl.tensor_descriptor, batch: tl.tensor, head: tl.tensor, first: tl.tensor
) -> tl.tensor:
    tile = tensor.load([batch, head, first, 0])
    return tile.reshape(tile.shape[2], tile.shape[3])


@triton.jit
def quantise(x: tl.tensor, peak: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    step = tl.maximum(peak, 1e-12) / 127
    return tl.floor(x * (1 / step) + 0.5).to(tl.int8), step


@triton.jit
def _place(heads: tl.tensor, tiles: tl.tensor, together: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """This program's head and tile. Heads go a few together, so that their keys stay in L2, and
    among those the last tiles go first, because causal ones take longest."""
    first = tl.program_id(0) // (together * tiles) * together
    within = tl.program_id(0) - first * tiles
    size = tl.minimum(together, heads - first)
    return first + within % size, tiles - 1 - within // size


@triton.jit(do_not_specialize=["heads", "all_heads", "together", "query_count", "key_count"])
def _attention_kernel(
    qs: tl.tensor_descriptor,
    ks: tl.tensor_descriptor,
    vs: tl.tensor_descriptor,
    outs: tl.tensor_descriptor,
    steps_ptr: tl.tensor,
    heads: tl.tensor,
    all_heads: tl.tensor,
    together: tl.tensor,
    query_count: tl.tensor,
    key_count: tl.tensor,
    scale: tl.tensor,
    causal: tl.tensor,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    number, tile = _place(all_heads, tl.cdiv(query_count, QUERIES), together)
    batch, head, first = number // heads, number % heads, tile * QUERIES
    seen = tl.where(causal, tl.minimum(first + tl.arange(1, QUERIES + 1), key_count), key_count)
    clear = tl.where(causal, tl.minimum(first + 1, key_count), key_count) // KEYS * KEYS
    end = tl.where(causal, tl.minimum(first + QUERIES, key_count), key_count)

    q = load_rows(qs, batch, head, first)
    if steps_ptr is not None:
        steps_ptr += number * tl.cdiv(key_count, KEY_GROUP)
        wide = q.to(tl.float32)
        q, q_steps = quantise(wide, tl.max(tl.abs(wide), axis=1)[:, None])
        scale = scale * q_steps + 0 * tl.sum(wide, axis=1)[:, None]  # keeps a NaN that codes lose
    row_max = tl.full((QUERIES, 1), -float("inf"), tl.float32)
    row_sum = tl.zeros((QUERIES, 1), tl.float32)
    mixed = tl.zeros(q.shape, tl.float32)
    for hiding in tl.static_range(2):
        for start in range(clear if hiding else 0, end if hiding else clear, KEYS):
            k = load_rows(ks, batch, head, start)
            if steps_ptr is None:
                dots, factor = tl.dot(q, k.T, input_precision="tf32x3"), scale
            else:
                factor = scale * tl.load(steps_ptr + start // KEY_GROUP)
                dots = tl.dot(q, k.T).to(tl.float32)
            if hiding:
                keys = start + tl.arange(0, KEYS)
                dots = tl.where(keys[None, :] < seen[:, None], dots, -float("inf"))
            # Scaling the maximum, not the tile, leaves one fused multiply-add for each score.
            new_max = tl.maximum(row_max, tl.max(dots, axis=1)[:, None] * factor)
            terms = tl.exp2(dots * factor - new_max)
            repair = tl.exp2(row_max - new_max)
            row_max, row_sum = new_max, row_sum * repair + tl.sum(terms, axis=1)[:, None]
            v = load_rows(vs, batch, head, start)
            mixed = tl.dot(terms.to(v.dtype), v, mixed * repair, input_precision="tf32x3")
    out = (mixed * (1 / row_sum)).to(outs.dtype)
    outs.store([batch, head, first, 0], out.reshape(1, 1, QUERIES, out.shape[1]))


def choose_tiles(q: Tensor) -> Tiles:
    """Only Hopper and its data-centre successors have shared memory for the large tiles."""
    row_bytes = tile_width(q.shape[-1]) * q.itemsize
    if q.dtype == torch.float32:
        return Tiles(32, 32, 4, 1) if row_bytes <= 512 else Tiles(16, 16, 4, 1)
    if torch.cuda.get_device_capability(q.device)[0] not in (9, 10):
        return Tiles(64, 32, 4, 2)
    if row_bytes > 256:
        return Tiles(128, 64, 8, 2)
    if row_bytes < 256:
        return Tiles(64, 128, 4, 3)
    # Two or three such programs share an SM, and one's softmax runs during another's product.
    return Tiles(64, 64, 4, 3)


def attend(q: Tensor, k: Tensor, v: Tensor, causal: bool, steps: Tensor | None = None) -> Tensor:
    """Attention on tensors from `as_heads`. With `steps`, `k` holds int8 codes."""
    batch, heads, query_count, d = q.shape
    tiles = choose_tiles(q)
    out = empty_heads(q, q.dtype)
    l2_bytes = torch.cuda.get_device_properties(q.device).L2_cache_size
    together = min(max(l2_bytes // 2 // (k[0, 0].nbytes + v[0, 0].nbytes), 1), batch * heads)
    together = triton.cdiv(batch * heads, triton.cdiv(batch * heads, together))  # even shares
    with torch.cuda.device_of(q):
        _attention_kernel[(batch * heads * triton.cdiv(query_count, tiles.queries),)](
            described(q, tiles.queries),
            described(k, tiles.keys),
            described(v, tiles.keys),
            described(out, tiles.queries),
            steps,
            heads,
            batch * heads,
            together,
            query_count,
            k.shape[2],
            math.log2(math.e) / math.sqrt(d),
            bool(causal),
            QUERIES=tiles.queries,
            KEYS=tiles.keys,
            num_warps=tiles.warps,
            num_stages=tiles.stages,
        )
    return out.contiguous()
