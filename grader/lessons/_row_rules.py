"""What lesson 18 reads in the PTX of its row kernels."""

from grader import instructions
from grader.exercise import Instruction
from grader.instructions import never
from grader.ptx import Kernel

ODD_WIDTH, HUGE_GAP = 16_385, 2**30  # of the case that `narrow_offsets` is read from


def whole_warp_shuffles(ptx: str) -> int:
    """Shuffles at a distance that only a team of a whole warp has."""
    kernel = Kernel(ptx)
    return sum(kernel.constant(step.operands[2]) == 16 for step in kernel.find("shfl"))


def _halves_loaded(kernel: Kernel) -> int:
    return sum(load.data_bytes for load in kernel.find(r"ld\.global")) // 2


def extra_powers(ptx: str) -> int:
    """For 16-bit logits. The merges of a reduction account for about twenty."""
    kernel = Kernel(ptx)
    return max(len(kernel.find("ex2")) - _halves_loaded(kernel), 0)


def unpacked_again(ptx: str) -> int:
    """For bfloat16: the conversions beyond one for each element that is loaded."""
    kernel = Kernel(ptx)
    return max(len(kernel.find(r"cvt\.f32\.bf16")) - _halves_loaded(kernel), 0)


def unguarded_edges(ptx: str) -> int:
    kernel = Kernel(ptx)
    ends = kernel.find("ret|exit")
    stores = (s for s in kernel.find(r"st\.global") if s.data_bytes == 2 and not s.conditional)
    return sum(kernel.reached(None, [store]).isdisjoint(ends) for store in stores)


def narrow_offsets(ptx: str) -> int:
    """32-bit products with a row's stride that go on to become 64 bits wide."""
    kernel = Kernel(ptx)
    strides = ODD_WIDTH, ODD_WIDTH + HUGE_GAP

    def is_offset(register: str, depth: int = 8) -> bool:
        step = kernel.setter(register)
        if not depth or not step or not step.opcode.endswith("32"):
            return False
        kind, sources = step.opcode.split(".")[0], step.operands[1:]
        product = step.opcode.startswith(("mul.lo", "mad.lo"))
        if product and any(kernel.constant(source) in strides for source in sources[:2]):
            return True
        passes_on = kind in ("add", "mov", "shl", "mad")
        return passes_on and any(is_offset(source, depth - 1) for source in sources)

    widenings = kernel.find(r"(mul|mad)\.wide|cvt\.[su]64\.[su]32")
    return sum(any(map(is_offset, step.operands[1:3])) for step in widenings)


WHOLE_ROW = [
    instructions.across_the_cluster(
        1, "A block holds only part of the row. Where the team has several, go on to the cluster."
    ),
    instructions.across_the_block(
        1, "A block sends one result for all of its threads. Call `local_reduce` first."
    ),
    *instructions.SAFE_EXCHANGE,
]
PACKED = [
    never(
        "late_load",
        "A block waits for memory again after the exchange",
        "loads from main memory after a barrier",
        instructions.late_loads,
        "Ask for the weights together with the share, so that one wait covers both.",
    ),
    Instruction(
        "packed",
        "elements that are unpacked a second time",
        unpacked_again,
        "Floats that are used after the exchange hold their registers all through it. Call "
        "`unpack` once for the squares, and again for the result.",
        title="The share waits in float32",
    ),
]
IN_REGISTERS = never(
    "local_memory",
    "Values that should be in registers are kept in memory",
    "stores to a thread's own memory",
    r"st\.local",
    "Registers cannot be indexed at run time. Use only subscripts that are known while compiling, "
    "and choose between values by comparing.",
)
FAST_MATH = [
    Instruction(
        "library_exp",
        "exponentials from the library",
        r"fma\.rm\.f32",  # how it splits off the whole part of the exponent
        "Use `cute.math.exp2` with `fastmath=True`.",
        at_most=4,
        title="The share goes through the library's exp",
    ),
    Instruction(
        "second_exp",
        "powers of two beyond one for each element",
        extra_powers,
        "Keep the terms that gave the thread's sum, and repair them with one factor.",
        at_most=30,
        title="Each element is exponentiated twice",
    ),
    Instruction(
        "divisions",
        "divisions",
        r"\b(div|rcp)\S*\.f32",
        "Divide once, and multiply the share by the result.",
        at_most=4,
        title="Each element is divided",
    ),
]
PEELED = [
    Instruction(
        "narrow_loads",
        "loads of a single element",
        r"ld\.global\S*\.[bsu]16\s",
        "Load the body in 16-byte vectors, and only the edges one by one.",
        at_most=4,
        title="An odd width is loaded one element at a time",
    ),
    never(
        "unguarded_edge",
        "A thread with no edge stores one anyway",
        "stores of one element that no thread can skip",
        unguarded_edges,
        "Its column is past the end, in the next row. Store only if it is below `cute.size(line)`.",
    ),
]
