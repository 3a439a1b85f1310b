"""What a team of threads needs besides its row: a size, shared memory and a quick `exp`."""

import math
from typing import Any

import torch
from cutlass import Float32, Int64, cute

MOST_THREADS = 1024  # in a block
PORTABLE_CLUSTER = 8  # blocks; every GPU that has clusters allows this many


def _power_of_two(at_least: float) -> int:
    return 1 << (math.ceil(at_least) - 1).bit_length()


def threads_for(width: int, each: int) -> int:
    """The smallest block in which a thread has at most `each` elements, or else the largest."""
    return min(max(_power_of_two(width / each), 32), MOST_THREADS)


def blocks_for(width: int, each: int) -> int:
    """The smallest cluster in which a block has at most `each` elements, or else the largest."""
    gpu = torch.cuda.get_device_properties()
    whole_data_centre_chip = gpu.major <= 10 and gpu.multi_processor_count >= 128
    most = 16 if whole_data_centre_chip else PORTABLE_CLUSTER
    return min(max(_power_of_two(width / each), 2), most)


def shared_floats(*shape: int) -> cute.Tensor:
    """A new Float32 tensor in the block's shared memory, in row order. It starts as garbage."""
    layout = cute.make_ordered_layout(shape, tuple(reversed(range(len(shape)))))
    return cute.make_tensor(cute.arch.alloc_smem(Float32, math.prod(shape), 16), layout)


def shared_mbarrier() -> cute.Pointer:
    """Room for a new mbarrier in the block's shared memory. It still has to be initialised."""
    return cute.arch.alloc_smem(Int64, 1, 8)


def exp(x: Any) -> Any:
    """Of a Float32 or a whole share, by the hardware's approximate power of two."""
    return cute.math.exp2(x * math.log2(math.e), fastmath=True)
