"""What the PTX of a copy or a transpose must show. What it leaves in doubt, the GPU decides."""

import re

from grader.exercise import Instruction
from grader.instructions import SHARED_READ, SHARED_WRITE, never
from grader.kit.banks import PASSES_NOTE
from grader.ptx import Kernel, Step

GLOBAL = r"(ld|st)\.global"
VECTOR_BYTES = 16


def unguarded_accesses(ptx: str) -> int:
    """Loads and stores that no thread can get past."""
    kernel = Kernel(ptx)
    ends = set(kernel.find("ret|exit"))
    return sum(
        not step.conditional and not ends & kernel.reached(None, [step])
        for step in kernel.find(GLOBAL)
    )


def comparisons_with_constants(ptx: str) -> int:
    kernel = Kernel(ptx)
    return sum(
        any(kernel.constant(operand) is not None for operand in step.operands[1:])
        for step in kernel.find("setp")
    )


def narrow(opcode: str, ptx: str) -> int:
    return sum(step.data_bytes < VECTOR_BYTES for step in Kernel(ptx).find(opcode))


def own_words_read_back(ptx: str) -> int:
    """A thread on the diagonal may do that once, but not by reusing every one of its addresses."""
    kernel = Kernel(ptx)
    written = {step.operands[0] for step in kernel.find(SHARED_WRITE)}
    read = {step.operands[1] for step in kernel.find(SHARED_READ)}
    settled = all(map(kernel.setter, re.findall(r"%\w+", " ".join(read))))
    return len(read) if settled and read == written else 0


def xors_in_shared_addresses(ptx: str) -> int:
    kernel = Kernel(ptx)
    todo = [step.operands[0] for step in kernel.find(SHARED_WRITE)]
    feeding: set[Step] = set()
    while todo:
        for register in re.findall(r"%\w+", todo.pop()):
            for step in set(kernel.setters(register)) - feeding:
                feeding.add(step)
                todo += step.operands[1:]
    return sum(step.opcode.startswith("xor") for step in feeding)


OWN_PLACE = [
    Instruction(
        "thread",
        "reads of the thread's number",
        r"%tid\.x|%laneid",
        "Each thread needs elements of its own, and only `thread_idx()` tells it which.",
        title="All the threads of a block do the same thing",
    ),
    Instruction(
        "block",
        "coordinates of the block that are used",
        lambda ptx: len(set(re.findall(r"%ctaid\.[xy]", ptx))),
        "The grid has two dimensions, and a block's place in the matrix depends on both.",
        at_least=2,
        title="Several blocks do the same thing",
    ),
]
GUARDED = never(
    "guard",
    "Nothing stops a thread at the edge",
    "loads and stores that no condition guards",
    unguarded_accesses,
    "A store past the edge overwrites something else, and a load there can stop the GPU. Put both "
    "under an `if`.",
)
LAST_ROW = Instruction(
    "last_row",
    "reads of the number of rows",
    r"ld\.param\S*\s.*\+8\]|ld\.param\.v",  # a tensor arrives as a pointer, then its rows
    "Compare a vector's own coordinates with the shape of `x`, not with that of the tile.",
    title="Nothing stops a thread below the last row",
)
LAST_COLUMN = Instruction(
    "last_column",
    "comparisons with a number known at compile time, such as the width",
    comparisons_with_constants,
    "A tile can hang over the right edge too, and what lies there is the start of the next row.",
    title="Nothing stops a thread past the last column",
)
VECTORS = never(
    "narrow",
    "Main memory is not moved 16 bytes at a time",
    "loads and stores of fewer than 16 bytes",
    lambda ptx: narrow(GLOBAL, ptx),
    "Indexing moves one element. Use `cute.copy`, with a plan whose vector is 16 bytes.",
)
STAGED = Instruction(
    "shared",
    "reads of shared memory",
    SHARED_READ,
    "Without shared memory, either the loads or the stores must go down a column. Put the tile "
    "there, and read it back turned.",
    title="The tile does not pass through shared memory",
)
EXCHANGED = never(
    "unturned",
    "Each thread reads back just what it wrote",
    "addresses in shared memory that are read as they were written",
    own_words_read_back,
    "Write through `tile`, and read through `turned(tile)`.",
)
SHARED_VECTORS = never(
    "split_vector",
    "Vectors are broken up on their way into shared memory",
    "writes to shared memory of fewer than 16 bytes",
    lambda ptx: narrow(SHARED_WRITE, ptx),
    "The layout must keep each vector whole and aligned: no padding, and a `base` that covers it.",
)
SWIZZLED = Instruction(
    "swizzle",
    "XORs in the addresses that are written in shared memory",
    xors_in_shared_addresses,
    "Compose a swizzle with the tile's layout, and pass the result to the kernel.",
    title="The tile is not swizzled",
)
ONE_PASS = Instruction(
    "conflicts",
    "passes that reading a column of `shared_tile` takes, modelled from its layout",
    lambda ptx: max(map(int, re.findall(rf"{PASSES_NOTE} (\d+)", ptx)), default=0),
    "Draw your swizzle with `figures.banks`, and see which banks the lanes crowd into.",
    at_most=1,
    title="Reading a column still has bank conflicts",
)


def unpadded(tile_bytes: int) -> Instruction:
    return Instruction(
        "padded",
        "bytes of shared memory",
        lambda ptx: sum(Kernel(ptx).array_bytes.values()),
        "A swizzle needs no spare room. Keep the rows as long as the tile is wide.",
        at_most=tile_bytes,
        title="The tile takes more room than its elements",
    )
