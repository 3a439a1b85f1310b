# %% [markdown]
# # 4. Reductions: many in, one out
#
# So far, every output has depended on a handful of inputs, and no program has had to care what
# the others do. A sum ends that. And sums are everywhere in training, because whatever the
# forward pass broadcasts, the backward pass adds up. A bias is added to every token, so its
# gradient is a sum over every token: half a million numbers may go into one.
#
# An op that boils many values down to one is a **reduction**. It does one FLOP for each element
# and writes next to nothing, so the limit is easy to state: **the time to read the input once.**
# The difficulty is that the fewer outputs there are, the less obvious it is what an H100's 132 SMs
# should each be doing.
#
# You need lessons 1 to 3: tiles and masks, broadcasting, strides and coalescing.

# %%
import torch
import triton
import triton.language as tl

from grader import check, hint, roofline, run
from grader.figures import l04_reductions as figures

# %% [markdown]
# ## Inside one tile
#
# `tl.sum(tile, axis=0)` adds up a tile, and `tl.max(tile, axis=0)` finds its largest value. As
# in NumPy, the axis that you name disappears.
#
# A tile is spread over the registers of many threads, so this is no simple loop. Each thread
# adds up what it holds, and then the threads combine their results in pairs, and those in pairs.
# Triton writes that tree for you. (In lesson 16 you will write it yourself.)

# %%
figures.tree()

# %% [markdown]
# **Predict.** The largest of these five numbers is −2. They are loaded into a tile of eight,
# under a correct mask. What does the kernel print?


# %%
@triton.jit
def largest_kernel(x_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n)
    print("the largest of", x, "is", tl.max(x, axis=0))


def largest(x):
    largest_kernel[(1,)](x, x.numel(), BLOCK=8)


run(largest, torch.tensor([-5.0, -2.0, -7.0, -3.0, -4.0]))

# %% [markdown]
# A mask stops a memory access. It does not make the tile shorter. Until now the masked positions
# never mattered, because the store dropped them again, but a reduction takes in every position.
#
# So choose what this **padding** holds: `tl.load(pointers, mask=mask, other=...)`. Pick the value
# that changes nothing, which is `0.0` for a sum and `-float("inf")` for a maximum. Mend the cell
# above and run it again. (The zeros that you got by default are not something Triton promises.)
#
# ## Rows: a loop and an accumulator
#
# A row can be longer than any tile. Then one program has to walk along it, and a kernel can do
# that with an ordinary `for start in range(0, width, BLOCK)`.
#
# What it has seen so far goes into an **accumulator**, a variable that stays in registers from
# one step to the next. That could be a single number, with a `tl.sum` at every step. Or it could
# be a whole tile: then each step is a plain addition, for which no thread needs another, and the
# tree is climbed just once, at the end.

# %%
figures.accumulator()

# %% [markdown]
# The accumulator is float32, whatever the input is. Here is why, in plain PyTorch:

# %%
for dtype in (torch.bfloat16, torch.float16, torch.float32):
    count = torch.zeros((), dtype=dtype)
    for _ in range(5000):
        count += 1
    print(f"5,000 ones in {dtype}: {count.item():,.0f}")

# %% [markdown]
# After 256, the next bfloat16 is 258. So 256 + 1 rounds back to 256, and does so for ever.
#
# > **The rules for every exercise here.** Inputs are 2-D, in float32, float16 or bfloat16, and
# > each side is between one and a million long. They may be views, with **any two strides**, but
# > they span fewer than 2³¹ elements. `out` is 1-D, contiguous and float32, and starts as
# > garbage. Convert to float32 before any arithmetic. Python may allocate tensors, zero them,
# > take views and launch your kernels, but not compute or copy.
#
# ### Exercise: `sum_rows`
#
# `out[r]` is the sum of row `r`. Each program has one row and an accumulator of zeros. Write the
# loop and the store. **Budget:** tiles of at most 32,768 elements, since a tile has to fit in the
# registers of one SM.


# %%
@triton.jit
def sum_rows_kernel(x_ptr, out_ptr, width, row_stride, col_stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros([BLOCK], dtype=tl.float32)
    ### BEGIN SOLUTION
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * row_stride + cols * col_stride, mask=cols < width, other=0.0)
        total += x.to(tl.float32)
    tl.store(out_ptr + row, tl.sum(total, axis=0))
    ### END SOLUTION


def sum_rows(x, out):
    height, width = x.shape
    sum_rows_kernel[(height,)](x, out, width, x.stride(0), x.stride(1), BLOCK=2048)


# %%
check(sum_rows)

# %% [markdown]
# **Predict.** Each program takes its steps strictly one after another, and at every step it waits
# most of a microsecond for its load. Can a kernel that waits so much come near the roof?

# %%
roofline(sum_rows, "wide")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# It can. An SM holds a dozen or more of these programs at once, and runs whichever has its data.
# Each of them is nearly always waiting, but across the GPU they have megabytes on order, and the
# bus never runs dry. Remember that this took a crowd of programs. We are about to lose it.
# </details>
#
# ## Columns: read across, add down
#
# The gradient of a bias is a sum of *columns*. Your kernel takes any strides, and a column is a
# row of the transpose, so it seems that we are done.
#
# **Predict.** The sums will be right. With float32, what share of each sector gets used?


# %%
def columns_as_rows(x, out):
    sum_rows(x.T, out)


run(columns_as_rows, torch.randn(256, 32), torch.zeros(32))

# %% [markdown]
# One eighth: divide the bytes by the sectors, and you get 4 of each 32.
# It is the problem of lesson 3: neighbours in the tile are a whole row apart in
# memory, so each of them costs a sector.
#
# The way out is to notice that the direction in which you *read* need not be the direction in
# which you *add*. Give a program a **strip** of neighbouring columns. It walks down the strip
# with a 2-D tile, each row of which is a run of whole sectors, and gets all of the strip's sums
# at once.

# %%
figures.strips()

# %% [markdown]
# ### Exercise: `sum_columns`
#
# `out[c]` is the sum of column `c`. You will want this walk again, so it is a helper, like lesson
# 3's `widened`.
#
# Complete `strip_sum`. `cols` is a 1-D tile of `COLS` column numbers, some of which may be past
# `width`. Return, for each, the sum of rows `first` to `last - 1`, taking `ROWS` rows a step.
#
# The accumulator may be a whole 2-D tile, or just one number for each column.
#
# **Budget:** on a contiguous `x`, at least 90% of each sector used, in tiles of at most 32,768
# elements.


# %%
@triton.jit
def strip_sum(
    x_ptr, row_stride, col_stride, cols, width, first, last, ROWS: tl.constexpr, COLS: tl.constexpr
):
    ### BEGIN SOLUTION
    total = tl.zeros([COLS], dtype=tl.float32)
    for start in range(first, last, ROWS):
        rows = start + tl.arange(0, ROWS)
        pointers = x_ptr + rows[:, None] * row_stride + cols[None, :] * col_stride
        inside = (rows[:, None] < last) & (cols[None, :] < width)
        total += tl.sum(tl.load(pointers, mask=inside, other=0.0).to(tl.float32), axis=0)
    return total
    ### END SOLUTION


@triton.jit
def sum_columns_kernel(
    x_ptr, out_ptr, height, width, row_stride, col_stride, ROWS: tl.constexpr, COLS: tl.constexpr
):
    cols = tl.program_id(0) * COLS + tl.arange(0, COLS)
    sums = strip_sum(x_ptr, row_stride, col_stride, cols, width, 0, height, ROWS, COLS)
    tl.store(out_ptr + cols, sums, mask=cols < width)


def sum_columns(x, out):
    height, width = x.shape
    strips = triton.cdiv(width, 64)
    sum_columns_kernel[(strips,)](x, out, height, width, *x.stride(), ROWS=128, COLS=64)


# %%
check(sum_columns)

# %% [markdown]
# **Predict.** Here are two bias gradients of exactly the same size: 4,096 tokens in a very wide
# layer, and half a million pixels with 256 channels each. Both are read in whole sectors. Work
# out the grid for each. How do the times compare?

# %%
roofline(sum_columns)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The tall one takes over eighty times as long. It has four strips. A program runs on one SM,
# so four SMs do everything while 128 watch, and nobody fills the time that those four spend
# waiting for their loads. Even the wide one is well short of the roof: its 512 strips are only
# four programs for each SM, which is a thin crowd. (A hatched bar is too kind to both. It does
# not know how long each step waits.)
#
# This is the trouble peculiar to reductions: **too few programs**. We made one for each strip of
# the *output*, but the work is in the *input*. Narrower strips would be little help, since below
# 16 columns they waste sectors again.
# </details>
#
# ## Sharing a sum: atomics
#
# So cut the strips the other way too, into **chunks** of rows, with a program for each chunk of
# each strip. Chunks of 1,536 rows give both matrices about ten programs for each SM.

# %%
figures.chunks()

# %% [markdown]
# Now hundreds of programs hold a piece of the same sum. The obvious move is for each to add its
# piece to `out`. Here is that idea at its smallest, with four programs counting themselves.


# %%
@triton.jit
def head_count_kernel(count_ptr):
    tl.store(count_ptr, tl.load(count_ptr) + 1)


def head_count(count):
    head_count_kernel[(4,)](count)


run(head_count, torch.zeros(1))

# %% [markdown]
# Taken one at a time, the programs would count to four. On a GPU they run together: all of them
# may load 0, and all store 1. A result that depends on who gets there first is a **race**.
#
# An **atomic** closes the gap between the load and the store.
# `tl.atomic_add(pointers, values, mask=mask)` sends the values to the L2 cache, which all SMs
# share, and the addition is done there, one at a time for each address.

# %%
figures.lost_update()

# %% [markdown]
# One at a time means a queue, so do nearly all of the adding in registers and send only the
# result. By default an atomic also acts as a signal that the program's earlier stores are
# complete, which costs a wait. A sum needs no signal, and `sem="relaxed"` says so.
#
# ### Exercise: `sum_columns_atomic`
#
# The same op, on a grid of strips by chunks. Write the kernel's body, and whatever has to happen
# before the launch. The last chunk may be short.
#
# **Budget:** on 65,536 × 16, the work must be spread as if over at least 16 equal programs, so
# that no program moves more than a sixteenth of the bytes. At most one atomic addition for every
# 16 elements of `x`.


# %%
@triton.jit
def sum_columns_atomic_kernel(
    x_ptr, out_ptr, height, width, row_stride, col_stride,
    CHUNK: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr,
):  # fmt: skip
    strip, chunk = tl.program_id(0), tl.program_id(1)
    cols = strip * COLS + tl.arange(0, COLS)
    ### BEGIN SOLUTION
    first, last = chunk * CHUNK, tl.minimum((chunk + 1) * CHUNK, height)
    sums = strip_sum(x_ptr, row_stride, col_stride, cols, width, first, last, ROWS, COLS)
    tl.atomic_add(out_ptr + cols, sums, mask=cols < width, sem="relaxed")
    ### END SOLUTION


def sum_columns_atomic(x, out):
    height, width = x.shape
    grid = triton.cdiv(width, 64), triton.cdiv(height, 1536)
    ### BEGIN SOLUTION
    out.zero_()
    ### END SOLUTION
    sum_columns_atomic_kernel[grid](
        x, out, height, width, *x.stride(), CHUNK=1536, ROWS=128, COLS=64
    )


# %%
check(sum_columns_atomic)

# %% [markdown]
# **Predict.** On the tall matrix, four programs have become 1,368, and 342 of them queue at each
# element of `out`. How much of the gain does the queue take back?

# %%
roofline(sum_columns_atomic, "tall")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Hardly any. There is one atomic addition for every 1,536 elements read, and the bus has plenty
# to do while they are served. Atomics have a name for being slow, which they earn only when you
# use one for every element.
# </details>
#
# ## The same answer twice: two stages
#
# Their real price is not time. The queue forms in a different order on every run, and floating
# point rounds after each addition, so the order shows in the result.
#
# **Predict.** These are the same 512 pieces, added up in 100 different orders. How many different
# totals come out?

# %%
generator = torch.Generator().manual_seed(0)
pieces = 30 * torch.randn(512, generator=generator)
totals = {sum(pieces[torch.randperm(512, generator=generator)]).item() for _ in range(100)}
print(f"{len(totals)} totals, from {min(totals):.5f} to {max(totals):.5f}")

# %% [markdown]
# None of them is wrong. But training amplifies differences in the last digits, and two runs from
# one seed drift apart. When the loss blows up at step 40,000 and you rerun to watch it happen, it
# does not.
#
# To fix the order, do not share an address at all. Let each program store its piece in a place of
# its own, in a temporary tensor called **scratch**, and add up the pieces afterwards. "Afterwards"
# is a second launch: launches run in the order in which you queue them, so the second sees all
# that the first wrote. That is a reduction in **two stages**.

# %%
figures.two_stages()

# %% [markdown]
# ### Exercise: `sum_columns_two_stage`
#
# The same op once more. The kernel should fill a contiguous scratch tensor, `partials`, with one
# row for each chunk. Then write the Python side. Allocate the scratch with `device=x.device`, or
# it will not be on the GPU when there is one. Think about which dtype it needs, and look closely
# at the second stage before you write a kernel for it.
#
# **Budget:** no atomics. On 65,536 × 16, the work must be spread as if over at least 16 equal
# programs, and stay within 1.1 times the least bytes.


# %%
@triton.jit
def chunk_sums_kernel(
    x_ptr, partial_ptr, height, width, row_stride, col_stride,
    CHUNK: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr,
):  # fmt: skip
    strip, chunk = tl.program_id(0), tl.program_id(1)
    cols = strip * COLS + tl.arange(0, COLS)
    ### BEGIN SOLUTION
    first, last = chunk * CHUNK, tl.minimum((chunk + 1) * CHUNK, height)
    sums = strip_sum(x_ptr, row_stride, col_stride, cols, width, first, last, ROWS, COLS)
    tl.store(partial_ptr + chunk * width + cols, sums, mask=cols < width)
    ### END SOLUTION


def sum_columns_two_stage(x, out):
    height, width = x.shape
    strips, chunks = triton.cdiv(width, 64), triton.cdiv(height, 1536)
    ### BEGIN SOLUTION
    partials = torch.empty(chunks, width, dtype=torch.float32, device=x.device)
    chunk_sums_kernel[(strips, chunks)](
        x, partials, height, width, *x.stride(), CHUNK=1536, ROWS=128, COLS=64
    )
    sum_columns(partials, out)
    ### END SOLUTION


# %%
check(sum_columns_two_stage)

# %% [markdown]
# **Predict.** On the tall matrix, the second stage has only four programs, which was a disaster
# two rungs ago. What does a repeatable result cost: 5%, 50%, or five times the time?

# %%
roofline(sum_columns_two_stage)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Not even 5% on the tall matrix, and less on the wide one. The second stage gets a matrix of only
# 342 rows, still in L2 from having just been written, so it hardly matters how badly it is
# spread. And the atomic version had two launches as well: `out.zero_()` is a kernel too.
# </details>
#
# ## Multiply and sum, along either dimension
#
# In a real model, what you sum is usually a product. If `y = x * scale`, with one scale for each
# column, the gradient of `scale` is `(grad * x).sum(0)`. With one for each row, it is
# `(grad * x).sum(1)`. PyTorch writes the whole product to memory and reads it back, only to throw
# it away. You will multiply on the way into the accumulator.
#
# That looks like two kernels, one for each `dim`. But a kernel knows nothing of rows and columns,
# only of a stride to sum along and a stride to keep. And a square tile covers whole sectors
# whichever of the two is 1.

# %%
figures.either_way()

# %% [markdown]
# ### Exercise: `mul_sum_strided`
#
# Write `(a * b).sum(dim)` to `out`, where `dim` is 0 or 1. `a` and `b` have one shape and dtype,
# but each has strides of its own. Those may be 0: `v.expand(height, width)` is a view that
# repeats a vector for every row, and with it this op is a matrix-vector product.
#
# The kernel is the first stage for `dim=0`, and you can start from a copy of your own code. In
# Python, turn the other case into that one, then run both stages. Chunks of 1,024 and tiles of
# 64 × 64 work well.
#
# **Budget:** no atomics. On 16 × 32,768 with `dim=1`, the work must be spread as if over at least
# 16 equal programs, and stay within 1.1 times the least bytes.


# %%
@triton.jit
def mul_sum_kernel(
    a_ptr, b_ptr, partial_ptr, height, width, a_row_stride, a_col_stride, b_row_stride, b_col_stride,
    CHUNK: tl.constexpr, ROWS: tl.constexpr, COLS: tl.constexpr,
):  # fmt: skip
    strip, chunk = tl.program_id(0), tl.program_id(1)
    cols = strip * COLS + tl.arange(0, COLS)
    ### BEGIN SOLUTION
    total = tl.zeros([COLS], dtype=tl.float32)
    for start in range(chunk * CHUNK, tl.minimum((chunk + 1) * CHUNK, height), ROWS):
        r, c = start + tl.arange(0, ROWS)[:, None], cols[None, :]
        inside = (r < height) & (c < width)
        a = tl.load(a_ptr + r * a_row_stride + c * a_col_stride, mask=inside, other=0.0)
        b = tl.load(b_ptr + r * b_row_stride + c * b_col_stride, mask=inside, other=0.0)
        total += tl.sum(a.to(tl.float32) * b.to(tl.float32), axis=0)
    tl.store(partial_ptr + chunk * width + cols, total, mask=cols < width)
    ### END SOLUTION


def mul_sum_strided(a, b, dim, out):
    ### BEGIN SOLUTION
    if dim == 1:
        a, b = a.T, b.T
    height, width = a.shape
    strips, chunks = triton.cdiv(width, 64), triton.cdiv(height, 1024)
    partials = torch.empty(chunks, width, dtype=torch.float32, device=a.device)
    mul_sum_kernel[(strips, chunks)](
        a, b, partials, height, width, *a.stride(), *b.stride(), CHUNK=1024, ROWS=64, COLS=64
    )
    sum_columns(partials, out)
    ### END SOLUTION


# %%
check(mul_sum_strided)

# %% [markdown]
# **Predict.** Count the trips that PyTorch makes for `(a * b).sum(dim)`, and yours. What is the
# ratio? And transposing was ruinous in `columns_as_rows`: is it here?

# %%
roofline("mul_sum")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Four trips against two, so nearly twice as fast, along either dimension. Triton compiles a
# separate version of a kernel when an integer argument equals 1. In that version it knows which
# side of the tile is contiguous, and lines the threads of a warp up along that side.
# </details>
#
# ## What is left
#
# Not much. `kernels_ref.mul_sum` is your kernel with a more thoughtful launch. It shapes the tile
# by the strides, and cuts only as many chunks as it takes to fill the GPU. For `dim=0` it keeps
# more loads in flight, which is worth a few per cent. For `dim=1` it gives each program one whole
# row, read in one long run, and skips the second stage. That is worth about a tenth.
#
# You now have the three questions to ask of any reduction. What does the padding hold? Does the
# tile follow memory, whichever way the sum runs? And are there enough programs, or must they share
# a sum? The next lesson adds a fourth: what if you need the input again once you have the result?
