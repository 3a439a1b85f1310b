from torch import Tensor

from kernels_ref.ops._attention import as_heads, attend, checked_heads


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    """softmax(q k^T / sqrt(d)) v, with no score ever in memory. No backward.

    `q` is (..., queries, d), `k` and `v` are (..., keys, d), and d is at most 256. If `causal`,
    query i sees keys 0 to i. Scores and sums are float32, and weights are rounded to `v`'s dtype.
    Scores must stay within ±1e8: past that, their float32 rounding alone can overflow a weight.
    """
    q, k, v = checked_heads("attention", q, k, v)
    if q.numel() == 0 or k.numel() == 0:
        return q.new_zeros(q.shape)
    return attend(as_heads(q), as_heads(k), as_heads(v), causal).view(q.shape)
