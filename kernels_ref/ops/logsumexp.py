import math

from torch import Tensor

from kernels_ref.checks import checked
from kernels_ref.rows.host import as_rows, run
from kernels_ref.rows.logsumexp import launch
from kernels_ref.rows.plan import plan_streamed


def logsumexp(x: Tensor) -> Tensor:
    """Logsumexp over the last dimension of a CUDA tensor, computed in float32. No backward."""
    x = checked("logsumexp", x)
    out = x.new_empty(x.shape[:-1])
    if x.numel() == 0:
        return out.fill_(-math.inf)
    run(launch, plan_streamed, as_rows(x), out.view(-1, 1))
    return out
