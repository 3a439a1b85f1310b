"""What compiled code knows of its arguments, and the stand-ins that tell the compiler so."""

from typing import Any, NamedTuple

import torch
from cutlass import Float32, Int64, cute
from torch import Tensor

from kernels_ref.compiling import Recipe, current_stream, fake_tensor
from kernels_ref.rows.columns import launch_summing
from kernels_ref.rows.kernels import launch_held, launch_mapped, launch_walked
from kernels_ref.rows.stashed import launch_stashed
from kernels_ref.rows.work import Code

# By name, because a key must read the same in every process.
LAUNCHES = {
    "held": launch_held,
    "stashed": launch_stashed,
    "walked": launch_walked,
    "mapped": launch_mapped,
    "summing": launch_summing,
}
# A tensor's dtype, strides and address modulo 32 bytes; or the type of anything else.
Layout = Any


class Kind(NamedTuple):
    """Sizes, and the strides not named here, stay 64-bit run-time values."""

    dtype: torch.dtype
    dimensions: int
    dense: bool = True  # the last stride is 1


def layout_of(argument: Any) -> Layout:
    if isinstance(argument, Tensor):
        return argument.dtype, argument.stride(), argument.data_ptr() & 31
    return type(argument)


def kind_of(layout: Layout) -> Any:
    if isinstance(layout, type):
        return layout
    dtype, strides, _ = layout
    return Kind(dtype, len(strides), strides[-1] == 1)


def stand_in(kind: Any) -> Any:
    if isinstance(kind, Kind):
        shape, strides = (tuple(cute.sym_int64() for _ in range(kind.dimensions)) for _ in range(2))
        return fake_tensor(kind.dtype, shape, (*strides[1:], 1) if kind.dense else strides)
    if isinstance(kind, tuple):
        return tuple(map(stand_in, kind))
    return {float: Float32(0), int: Int64(0), type(None): None}[kind]


def recipe(launch: str, kinds: tuple[Any, ...], code: Code) -> Recipe:
    return LAUNCHES[launch], current_stream(), code, *stand_in(kinds)
