"""Loads and stores that a thread can skip, as single instructions with a predicate.

Elements wait in registers as they lay in memory, two 16-bit ones to a word. An `if` would do the
same job, but the compiler may unpack inside it, and so wait for one load before it asks for the
next.
"""

import math
from functools import partial, reduce
from typing import Any, NamedTuple

import cutlass
from cutlass import Boolean, Float32, Int32, Int64, cute

from kernels_ref.rows.plan import VECTOR_BYTES


class Packed(NamedTuple):
    """Neighbouring elements. A lone 16-bit one is the low half of its word."""

    words: list[Int32]
    dtype: type[cutlass.Numeric]
    size: int


def as_vector(values: list[Any]) -> cute.TensorSSA:
    registers = cute.make_rmem_tensor(len(values), type(values[0]))
    for i, value in enumerate(values):
        registers[i] = value
    return registers.load()


def unpack(packed: Packed) -> cute.TensorSSA:
    """As Float32."""
    if packed.dtype is cutlass.BFloat16:  # the top half of a Float32: one instruction for each
        halves = [half for word in packed.words for half in (word << 16, word & -0x10000)]
        return as_vector(halves[: packed.size]).bitcast(Float32)
    elements = as_vector(packed.words).bitcast(packed.dtype)
    return as_vector([elements[i].to(Float32) for i in range(packed.size)])


def largest(packed: Packed) -> Float32:
    """NaN if any element is. 16-bit elements are compared two at a time."""
    if packed.dtype.width == 16 and packed.size > 2:
        pairs = "bf16x2" if packed.dtype is cutlass.BFloat16 else "f16x2"
        larger = partial(instruction, f"max.NaN.{pairs}")
        packed = Packed([reduce(larger, packed.words)], packed.dtype, 2)
    return unpack(packed).reduce(cute.ReductionOp.MAX, -math.inf, 0)


def instruction(name: str, *words: Int32) -> Int32:
    given = ", ".join(f"{{$r{i}}}" for i in range(len(words)))
    return cute.arch.inline_ptx(
        f"{name} {{$w0}}, {given};",
        write_only_types=[Int32],
        read_only_args=list(words),
        has_side_effects=False,
    )


def operands(kind: str, first: int, size: int) -> tuple[str, str]:
    """The PTX type and the registers of an access to `size` bytes."""
    names = ", ".join(f"{{${kind}{first + i}}}" for i in range(max(size // 4, 1)))
    return (f"v{size // 4}.b32", f"{{{names}}}") if size > 4 else (f"u{8 * size}", names)


def eviction_policy(first: Boolean) -> Int64:
    """For `load_if`. L2 gives up the lines that are marked `first` before any others."""
    policies = (
        cute.arch.inline_ptx(
            f"createpolicy.fractional.L2::{name}.b64 {{$w0}};", write_only_types=[Int64]
        )
        for name in ("evict_first", "evict_normal")
    )
    return Int64(cutlass.select_(first, *policies))


def load_if(wanted: Boolean, address: Int64, size: int, policy: Int64 | None = None) -> list[Int32]:
    """The `size` bytes at `address`, which is aligned to that size or to a vector; or zeros."""
    if size > VECTOR_BYTES:
        starts = range(0, size, VECTOR_BYTES)
        return [word for at in starts for word in load_if(wanted, address + at, VECTOR_BYTES)]
    count, (ptx_type, registers) = max(size // 4, 1), operands("w", 0, size)
    zeros = "".join(f"mov.b32 {{$w{i}}}, 0; " for i in range(count))
    hint, last = ("", "") if policy is None else (".L2::cache_hint", ", {$r2}")
    words = cute.arch.inline_ptx(
        f"{zeros}@{{$r0}} ld.global{hint}.{ptx_type} {registers}, [{{$r1}}]{last};",
        write_only_types=[Int32] * count,
        read_only_args=[wanted, address] if policy is None else [wanted, address, policy],
    )
    return list(words) if count > 1 else [words]


def store_if(wanted: Boolean, address: Int64, elements: cute.TensorSSA, space: str) -> None:
    size = cute.size(elements.shape) * elements.dtype.width // 8
    bits = elements.bitcast(Int32 if size >= 4 else cutlass.Uint16)
    words = [bits[i] for i in range(cute.size(bits.shape))]
    ptx_type, registers = operands("r", 1, min(size, VECTOR_BYTES))
    for at in range(0, size, VECTOR_BYTES):
        cute.arch.inline_ptx(
            f"st.{space}.{ptx_type} [{{$r0}}], {registers};",
            read_only_args=[address + at, *words[at // 4 : (at + VECTOR_BYTES) // 4]],
            predicate=wanted,
        )


def prefetch_if(wanted: Boolean, address: Int64) -> None:
    cute.arch.inline_ptx("prefetch.global.L2 [{$r0}];", read_only_args=[address], predicate=wanted)
