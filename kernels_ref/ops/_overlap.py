"""A second launch that starts while the first still runs, which hides its start-up.

The first kernel calls `let_next_start`. The second is launched with `launch_pdl=can_overlap(...)`,
and calls `wait_for_previous` before it touches what the first one writes. Before Hopper, both
calls compile to nothing, and the launches follow each other as usual.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit
def let_next_start() -> None:
    if tl.target_info.cuda_capability_geq(9):
        gdc_launch_dependents()


@triton.jit
def wait_for_previous() -> None:
    if tl.target_info.cuda_capability_geq(9):
        gdc_wait()
