"""Warp-specialised kernels for 16-bit floats on Hopper, in CuTe DSL. Read them after lesson 19."""

from torch import Tensor

from kernels_ref.gpu import properties


def holds(x: Tensor) -> bool:
    """Whether `x` is on a Hopper GPU."""
    return x.get_device() >= 0 and properties(x.get_device()).major == 9


def suits(x: Tensor) -> bool:
    """Whether these kernels take `x`. Triton's take the rest."""
    return x.itemsize == 2 and holds(x)
