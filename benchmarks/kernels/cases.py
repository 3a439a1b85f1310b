"""The shapes: listed ones with a goal each, and others drawn from a seed."""

import random
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal

Passes = Literal["forward", "backward", "both"]
LISTS = ("total_norm", "lion_step")  # their shape is (tensors, least elements, most elements)


@dataclass(frozen=True)
class Case:
    op: str
    shape: tuple[int, ...]
    target: float | None = None  # microseconds on an H100
    dtype: str = "bfloat16"
    passes: Passes = "forward"
    option: int | str | None = None  # k, a dimension, an activation, a model

    def __str__(self) -> str:
        passes = {"forward": "", "backward": " backward", "both": " + gradient"}[self.passes]
        prefix = {"topk": "k ", "mul_sum": "dim "}.get(self.op, "")
        sizes = [f"{size:,}" for size in self.shape]
        is_list = self.op in LISTS and sizes
        members = "{} tensor of {}" if self.shape[:1] == (1,) else "{} tensors of {} to {}"
        parts = [
            members.format(*sizes) if is_list else " × ".join(sizes),
            "" if self.option is None else f"{prefix}{self.option}",
            "" if self.dtype == "bfloat16" else self.dtype,
        ]
        return f"{self.op}{passes}: {', '.join(filter(None, parts))}"


@dataclass(frozen=True)
class Table:
    title: str
    cases: list[Case]


GPT2 = "GPT-2 small"
HEADS = (4, 16, 8192, 128)
CUBE = (8192, 8192, 8192)

OFF_THE_ROOF = Table(
    "Where the peers fall off the roof",
    [
        Case("softmax", (4096, 50257), 295),
        Case("softmax", (65536, 197), 23),
        Case("softmax", (4, 4194304), 32),
        Case("logsumexp", (8192, 50257), 295),
        Case("logsumexp", (8, 4194304), 31),
        Case("cross_entropy", (8192, 50257), 600, passes="both"),
        Case("rms_norm", (16384, 4095), 96),
        Case("transpose", (8191, 8193), 104),
        Case("resize2x", (16, 64, 256, 256), 255, "float16"),
        Case("total_norm", (1000, 4096, 7232), 18, "float32"),
        Case("lion_step", (1000, 4096, 7232), 55, "float32"),
        Case("hgrn", (16, 16384, 128), 110),
        Case("hgrn", (8, 4096, 2048), 175),
        Case("hgrn", (1, 65536, 1024), 240),
        Case("topk", (65536, 160), 35, "float32", option=6),
        Case("topk", (64, 128256), 35, "float32", option=50),
        Case("topk", (256, 262144), 150, "float32", option=256),
    ],
)
NEAR_THE_ROOF = Table(
    "Where the peers are near the roof",
    [
        Case("softmax", (65536, 1024), 94),
        Case("softmax", (8192, 8192), 92),
        Case("softmax", (1024, 262144), 365),
        Case("softmax", (32, 128256), 11),
        Case("rms_norm", (16384, 4096), 93),
        Case("rms_norm", (262144, 128), 50),
        Case("rms_norm", (1024, 131072), 186),
        Case("rms_norm", (16384, 4096), 148, passes="backward"),
        Case("cross_entropy", (4096, 128256), 740, passes="both"),
        Case("transpose", (8192, 8192), 96),
        Case("mul_sum", (16384, 4096), 98, option=0),
        Case("swiglu", (16384, 4096), 138),
        Case("total_norm", (), 178, "float32", option=GPT2),
        Case("lion_step", (), 855, "float32", option=GPT2),
        Case("topk", (65536, 256), 38, "float32", option=8),
        Case("topk", (8192, 4096), 100, "float32", option=64),
    ],
)
TENSOR_CORES = Table(
    "Tensor cores",
    [
        Case("matmul", CUBE, 1440),
        Case("matmul", CUBE, 1460, option="gelu"),
        Case("gram", (8192, 8192), 740),
        Case("attention", HEADS, 1930),
        Case("attention_int8", HEADS),
        Case("grouped_matmul", (16, 32768, 4096, 4096)),
        Case("matmul", (8192, 4096, 4096), passes="backward", option="gelu"),
        Case("attention", (2, 16, 4096, 128), passes="backward"),
        Case("linear_cross_entropy", (16384, 2048, 50304), passes="both"),
    ],
)
OTHERS = Table(
    "Other ops and backward passes",
    [
        Case("rms_norm", (8, 4096)),
        Case("layer_norm", (16384, 4096)),
        Case("layer_norm", (16384, 4096), passes="backward"),
        Case("softmax", (8192, 8192), passes="backward"),
        Case("logsumexp", (8192, 8192), passes="backward"),
        Case("swiglu", (16384, 4096), passes="backward"),
        Case("hgrn", (8, 4096, 2048), passes="backward"),
    ],
)
LISTED = [OFF_THE_ROOF, NEAR_THE_ROOF, TENSOR_CORES, OTHERS]

TRAINED = ["softmax", "logsumexp", "rms_norm", "layer_norm", "swiglu", "hgrn"]
MEMORY_BOUND = [
    *TRAINED,
    *("cross_entropy", "transpose", "mul_sum", "resize2x", "total_norm", "lion_step", "topk"),
]
SMALL, LARGE = (12, 21), (22, 28)  # log2 of the elements


def drawn(seed: int, count: int) -> Table:
    """Each memory-bound op in turn: first at a large size, then at a small one."""
    turns = cycle([(op, sizes) for sizes in (LARGE, SMALL) for op in MEMORY_BOUND])
    draw = random.Random(seed)
    cases = [_draw_case(draw, op, draw.uniform(*sizes)) for op, sizes in islice(turns, count)]
    return Table(f"Shapes drawn from seed {seed}", cases)


def _draw_case(draw: random.Random, op: str, log_elements: float) -> Case:
    def size(least: float, most: float) -> int:
        """Half of the sizes are multiples of 16, and the rest are anything."""
        value = int(2 ** draw.uniform(least, most))
        return value - value % draw.choice([1, 16]) or value

    elements, dtype = int(2**log_elements), draw.choice(["bfloat16", "float16", "float32"])
    width = size(5, min(log_elements, 20))
    shape: tuple[int, ...] = elements // width, width
    passes: Passes = "backward" if op in TRAINED and draw.random() < 1 / 3 else "forward"
    option = None
    if op == "cross_entropy":
        passes = "both"
    elif op == "mul_sum":
        option = draw.choice([0, 1])
    elif op == "topk":
        option = min(size(0, 9), width)
    elif op == "hgrn":
        batch, channels = size(0, 4), size(4, min(log_elements - 6, 12))
        shape = batch, max(elements // (4 * batch * channels), 1), channels
    elif op == "resize2x":
        height, width = (size(3, min(log_elements / 2 - 1, 10)) for _ in range(2))
        shape = 1, elements // (4 * height * width), height, width
    elif op in LISTS:
        tensors = size(0, 6)
        shape, dtype = (tensors, elements // (4 * tensors), elements // (2 * tensors)), "float32"
    return Case(op, shape, None, dtype, passes, option)
