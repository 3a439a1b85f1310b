import torch
from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.rows.host import as_rows, run
from kernels_ref.rows.plan import VECTOR_BYTES, plan_held
from kernels_ref.rows.softmax import launch


def softmax(x: Tensor) -> Tensor:
    """Softmax over the last dimension of a CUDA tensor, computed in float32. No backward."""
    x = checked("softmax", x)
    out = torch.empty_like(x, memory_format=torch.contiguous_format)
    if x.numel() == 0:
        return out
    rows = as_rows(x)
    gap_bytes = (rows.stride(0) - rows.shape[1]) * rows.itemsize
    if (rows.data_ptr() | gap_bytes) % VECTOR_BYTES:
        # A vector that is aligned in such a view would not be aligned in `out`.
        rows = rows.clone(memory_format=torch.contiguous_format)
    run(launch, plan_held, rows, as_rows(out))
    return out
