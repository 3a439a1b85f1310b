# %% [markdown]
# # 5. Softmax: read it once
#
# Softmax turns a row of scores into probabilities. A transformer runs it on every row of every
# attention matrix, and again over the whole vocabulary for each token that it produces.
#
# $$\mathrm{softmax}(x)_i = \frac{e^{x_i - \max x}}{\sum_j e^{x_j - \max x}}$$
#
# That is about five FLOPs for each element, against four bytes in bfloat16, so it is
# memory-bound. The limit is one read and one write: **a perfect softmax takes as long as a
# copy.** What makes it interesting is that the first output depends on the last input. You
# cannot write anything until you have seen the whole row, and by then the start of the row may be
# gone. Each rung of this ladder is a better answer to that one problem.
#
# You need only lesson 1, and can come here straight from it. What this lesson borrows from
# lessons 2 to 4 is recapped as it comes.

# %%
import torch
import triton
import triton.language as tl

from grader import check, hint, roofline, run
from grader.figures import l05_softmax as figures

# %% [markdown]
# ## The maximum is not optional
#
# The maximum cancels between top and bottom, so on paper it changes nothing. In floating point:

# %%
scores = torch.tensor([100.0, 101.0, 102.0])
shifted = scores - scores.max()
print("as written in a textbook:", scores.exp() / scores.exp().sum())
print("with the maximum removed:", shifted.exp() / shifted.exp().sum())

# %% [markdown]
# After the shift, the largest term is exactly 1, so the sum can neither overflow nor be zero.
#
# ## A recap
#
# - A **trip** is a whole tensor crossing the bus, in either direction (lesson 2).
# - Load narrow, compute in float32: `tile.to(tl.float32)` widens, and a store rounds back (lesson 2).
# - `tl.max(tile, axis=0)` and `tl.sum(tile, axis=0)` reduce a tile to one number. They take in the
#   masked positions too, so choose that **padding**: `tl.load(..., mask=mask, other=...)` (lesson 4).
# - Row `r` starts at `x_ptr + r * stride`. In a **view** such as `logits[:, :5]`, which shares
#   another tensor's memory, that **stride** is not the width (lesson 3).

# %%
figures.row_stride()

# %% [markdown]
# > **The rules for every exercise here.** `x` is 2-D, in float32, float16 or bfloat16, with up to
# > 65,535 rows. Each row is contiguous, but the row stride can be anything, and offsets fit in 32
# > bits. `out` is contiguous and has the same dtype. Values may be huge, very negative or `-inf`
# > (attention masks use that), but each row has a finite one. Compute in float32. Python may
# > allocate tensors and launch your kernels, but not compute or copy.
#
# ## Rung 1: three passes
#
# Follow the formula. One kernel finds each row's maximum, a second its sum, and a third writes
# the result. Each gives a row to a program, which walks along it a tile at a time. One such walk is
# a **pass**.

# %%
figures.trips("row_max", "row_sum", "normalise")

# %% [markdown]
# ### Exercise: `softmax_three_pass`
#
# Rows have any width. The first kernel is done: read it closely, because the other two have the
# same shape. Fill in their loops. `tl.exp` is the exponential, and `tl.maximum(a, b)` the larger
# of two values.


# %%
@triton.jit
def row_max_kernel(x_ptr, max_ptr, stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    row_max = -float("inf")
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * stride + cols, mask=cols < width, other=-float("inf"))
        row_max = tl.maximum(row_max, tl.max(x.to(tl.float32), axis=0))
    tl.store(max_ptr + row, row_max)


@triton.jit
def row_sum_kernel(x_ptr, max_ptr, sum_ptr, stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    row_max = tl.load(max_ptr + row)
    row_sum = 0.0
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        ### BEGIN SOLUTION
        x = tl.load(x_ptr + row * stride + cols, mask=cols < width, other=-float("inf"))
        row_sum += tl.sum(tl.exp(x.to(tl.float32) - row_max), axis=0)
        ### END SOLUTION
    tl.store(sum_ptr + row, row_sum)


@triton.jit
def normalise_kernel(x_ptr, max_ptr, sum_ptr, out_ptr, stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    row_max, row_sum = tl.load(max_ptr + row), tl.load(sum_ptr + row)
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        ### BEGIN SOLUTION
        x = tl.load(x_ptr + row * stride + cols, mask=cols < width).to(tl.float32)
        tl.store(out_ptr + row * width + cols, tl.exp(x - row_max) / row_sum, mask=cols < width)
        ### END SOLUTION


def softmax_three_pass(x, out):
    rows, width = x.shape
    maxes = torch.empty(rows, dtype=torch.float32, device=x.device)
    sums = torch.empty_like(maxes)
    row_max_kernel[(rows,)](x, maxes, x.stride(0), width, BLOCK=4096)
    row_sum_kernel[(rows,)](x, maxes, sums, x.stride(0), width, BLOCK=4096)
    normalise_kernel[(rows,)](x, maxes, sums, out, x.stride(0), width, BLOCK=4096)


# %%
check(softmax_three_pass)

# %% [markdown]
# **Predict.** Suppose that each of the three kernels runs the bus flat out. Count the arrows in
# the figure. What share of the limit does the whole softmax reach?

# %%
roofline(softmax_three_pass, "square")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# About half: four trips where two are needed. Look at the left panel, though. The dot sits close
# under the roof. These are good kernels, and no tuning will help them. The dot has to move
# *right*, to where `kernels_ref` is, this course's library of tuned kernels.
# </details>
#
# ## Rung 2: keep the row
#
# Why read `x` three times? Because registers do not outlive a kernel. But an SM has 256 KB of
# them, and a row of 8,192 floats is 32 KB. Make the tile as wide as the row, load it once, and do
# everything while you have it. That is **fusion** (lesson 2): merging kernels to save trips.

# %%
figures.trips("max, sum and normalise, on a row that stays in registers")

# %% [markdown]
# ### Exercise: `softmax_fused`
#
# Rows are up to 16,384 wide. **Budget:** one launch, and at most 1.05 times the least bytes.
#
# The launch has a new setting. A program is run by a team of threads, in **warps** of 32, and a
# tile is dealt out among their registers (lesson 3). A thread has at most 255 registers, so a
# wider tile needs more threads. `num_warps` says how many warps, and the default is 4.


# %%
@triton.jit
def softmax_fused_kernel(x_ptr, out_ptr, stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    ### BEGIN SOLUTION
    x = tl.load(x_ptr + row * stride + cols, mask=cols < width, other=-float("inf")).to(tl.float32)
    terms = tl.exp(x - tl.max(x, axis=0))
    tl.store(out_ptr + row * width + cols, terms / tl.sum(terms, axis=0), mask=cols < width)
    ### END SOLUTION


def softmax_fused(x, out):
    rows, width = x.shape
    block = triton.next_power_of_2(width)
    warps = min(max(block // 1024, 1), 16)  # about 32 elements for each thread
    softmax_fused_kernel[(rows,)](x, out, x.stride(0), width, BLOCK=block, num_warps=warps)


# %%
check(softmax_fused)

# %% [markdown]
# **Predict.** Half the bytes. Which way does the dot move, and by how much?

# %%
roofline(softmax_fused, "square")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Twice the intensity, so it slides up the slope to about twice the speed. The code is shorter,
# and it is now about as fast as a copy. For rows of this width the job is finished.
# </details>
#
# ## Rung 3: a row that does not fit
#
# A vocabulary has 128,000 entries or more. In float32 that row is twice the size of an SM's
# registers. Force it into one tile and the compiler **spills** it to memory, which brings back
# the very trips that you removed.
#
# So we are back to walking along the row. The last pass is unavoidable, but do the maximum and
# the sum each need their own? It seems so: every term of the sum has the maximum in it.
#
# The way out is to use the maximum *so far*, and **repair** the sum when that turns out to be
# wrong. The repair is one multiplication, however many terms are already in the sum:
#
# $$\sum_j e^{x_j - m_{new}} = e^{m_{old} - m_{new}} \sum_j e^{x_j - m_{old}}$$

# %%
figures.running_sum()

# %% [markdown]
# This is **online softmax**. The **online pair** (maximum, sum) is all that you need to remember of
# everything that you have seen.
#
# ### Exercise: `softmax_online`
#
# Rows have any width. Complete `max_and_sum`, which updates the pair for each tile. It is a
# helper, a `triton.jit` function that kernels call, and you will use it twice more. **Budget:**
# at most 1.55 times the least bytes, in tiles of at most 32,768 elements.
#
# Then think about a row whose whole first tile is `-inf`. The maximum so far is `-inf` too, so
# what is `x - max`? Guard against that with `tl.where(condition, a, b)`, which picks between two
# values. A stretch of nothing but `-inf` should give the pair `(-inf, 0)`.


# %%
@triton.jit
def max_and_sum(row_ptr, first, last, BLOCK: tl.constexpr):
    """The maximum of columns first..last-1, and their sum of exp(x - maximum)."""
    row_max, row_sum = -float("inf"), 0.0
    for start in range(first, last, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(row_ptr + cols, mask=cols < last, other=-float("inf")).to(tl.float32)
        ### BEGIN SOLUTION
        new_max = tl.maximum(row_max, tl.max(x, axis=0))
        shift = tl.where(new_max == -float("inf"), 0.0, new_max)  # -inf - -inf would be NaN
        row_sum = row_sum * tl.exp(row_max - shift) + tl.sum(tl.exp(x - shift), axis=0)
        row_max = new_max
        ### END SOLUTION
    return row_max, row_sum


@triton.jit
def write_softmax(row_ptr, out_row_ptr, first, last, row_max, row_sum, BLOCK: tl.constexpr):
    for start in range(first, last, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        scores = tl.load(row_ptr + cols, mask=cols < last).to(tl.float32)
        tl.store(out_row_ptr + cols, tl.exp(scores - row_max) / row_sum, mask=cols < last)


@triton.jit
def softmax_online_kernel(x_ptr, out_ptr, stride, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    row_max, row_sum = max_and_sum(x_ptr + row * stride, 0, width, BLOCK)
    write_softmax(x_ptr + row * stride, out_ptr + row * width, 0, width, row_max, row_sum, BLOCK)


def softmax_online(x, out):
    rows, width = x.shape
    softmax_online_kernel[(rows,)](x, out, x.stride(0), width, BLOCK=8192, num_warps=8)


# %%
check(softmax_online)

# %% [markdown]
# **Predict.** Three trips where two are needed should give two thirds of the limit. Below are
# two shapes of equal size. On one of them, the online kernel does much better than that. Which?
# (The L2 cache holds 50 MB, and some hundreds of programs are running at any moment.)

# %%
roofline(softmax_online, "square")
roofline(softmax_online, "wide")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The square one. A program re-reads its row moments after the first read. Hundreds of rows of
# 16 KB fit in L2 with ease, so the second read never reaches the bus. Hundreds of rows of 256 KB
# do not fit: the start of each is gone before its program comes back for it.
#
# The dot stands at the *distinct* bytes of each launch, and its whisker runs to the bytes that
# you *asked for*. Real traffic lies between the two, wherever the cache puts it.
# </details>
#
# ## Interlude: no second pass at all
#
# Often nobody wants the probabilities. A training loss needs only the logarithm of the
# denominator,
#
# $$\mathrm{logsumexp}(x) = \log \sum_j e^{x_j},$$
#
# one number for each row. It follows from your pair, so a single read is enough, at any width.
#
# ### Exercise: `logsumexp`
#
# `out` has one element for each row of `x`. Rows have any width. **Budget:** at most 1.05 times
# the least bytes, in tiles of at most 32,768 elements. `tl.log` is the natural logarithm.
#
# For this exercise alone, offsets outgrow 32 bits: **rows may start more than 2³¹ elements into
# `x`.** That is an ordinary size here: 17,000 tokens times a vocabulary of 128,000. Program
# numbers and strides are 32-bit integers, and their product silently wraps around.
# `.to(tl.int64)` converts.


# %%
@triton.jit
def logsumexp_kernel(x_ptr, out_ptr, stride, width, BLOCK: tl.constexpr):
    ### BEGIN SOLUTION
    row = tl.program_id(0).to(tl.int64)
    row_max, row_sum = max_and_sum(x_ptr + row * stride, 0, width, BLOCK)
    tl.store(out_ptr + row, row_max + tl.log(row_sum))
    ### END SOLUTION


def logsumexp(x, out):
    rows, width = x.shape
    logsumexp_kernel[(rows,)](x, out, x.stride(0), width, BLOCK=16384, num_warps=8)


# %%
check(logsumexp)

# %% [markdown]
# **Predict.** `torch.logsumexp` is put together from separate kernels: maximum, subtract,
# exponentiate, sum. Count their trips. How does it compare with yours?

# %%
roofline("logsumexp")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The maximum reads the matrix, the subtraction reads and writes it, so does the exponential, and
# the sum reads it again. That is six trips to your one. A library is fast on the ops that someone
# has fused, and there will always be ops that nobody has.
# </details>
#
# ## Rung 4: too few rows
#
# A model that is generating text for four users has four rows, and a long context makes them
# very long. One program runs on one SM.

# %%
figures.busy_sms()

# %% [markdown]
# This is lesson 4's trouble, **too few programs**. Each load takes most of a microsecond to come
# back, so it takes a crowd of programs on every SM to keep the bus busy.
#
# So cut each row into chunks, with a program for each. A chunk gives a pair, and pairs merge by
# the repair that you already know: bring each sum to the common maximum, then add.
#
# But programs cannot wait for each other. They run in any order, and the one that you wait for
# may be unable to start until you have finished. So work in two stages: one launch leaves the
# pairs in **scratch**, a temporary tensor, and a second merges them.

# %%
figures.split_and_merge()

# %% [markdown]
# ### Exercise: `softmax_split`
#
# Rows have any width. The grid is `(chunks, rows)`, with a program for each chunk of each row,
# and `tl.num_programs(0)` is its first size. `maxes` and `sums` are contiguous, `rows × chunks`.
# Fill in how a chunk's pair is found and stored, and how a row's pairs are merged into `row_max`
# and `row_sum`. `PAIRS` is `chunks` rounded up to a power of two.
#
# **Budget:** on 2 × 524,288, the work must be spread as if over at least 50 equal programs, and
# stay within 1.55 times the least bytes.


# %%
@triton.jit
def chunk_pairs_kernel(x_ptr, max_ptr, sum_ptr, stride, width, CHUNK: tl.constexpr):
    chunk, row, chunks = tl.program_id(0), tl.program_id(1), tl.num_programs(0)
    first, last = chunk * CHUNK, tl.minimum((chunk + 1) * CHUNK, width)
    ### BEGIN SOLUTION
    chunk_max, chunk_sum = max_and_sum(x_ptr + row * stride, first, last, CHUNK)
    tl.store(max_ptr + row * chunks + chunk, chunk_max)
    tl.store(sum_ptr + row * chunks + chunk, chunk_sum)
    ### END SOLUTION


@triton.jit
def merge_and_write_kernel(
    x_ptr, max_ptr, sum_ptr, out_ptr, stride, width, CHUNK: tl.constexpr, PAIRS: tl.constexpr
):
    chunk, row, chunks = tl.program_id(0), tl.program_id(1), tl.num_programs(0)
    first, last = chunk * CHUNK, tl.minimum((chunk + 1) * CHUNK, width)
    ### BEGIN SOLUTION
    pairs = tl.arange(0, PAIRS)
    maxes = tl.load(max_ptr + row * chunks + pairs, mask=pairs < chunks, other=-float("inf"))
    sums = tl.load(sum_ptr + row * chunks + pairs, mask=pairs < chunks, other=0.0)
    row_max = tl.max(maxes, axis=0)
    row_sum = tl.sum(sums * tl.exp(maxes - row_max), axis=0)
    ### END SOLUTION
    write_softmax(x_ptr + row * stride, out_ptr + row * width, first, last, row_max, row_sum, CHUNK)


def softmax_split(x, out):
    rows, width = x.shape
    chunk = 8192
    chunks = triton.cdiv(width, chunk)
    maxes = torch.empty(rows, chunks, dtype=torch.float32, device=x.device)
    sums = torch.empty_like(maxes)
    grid, pairs = (chunks, rows), triton.next_power_of_2(chunks)
    chunk_pairs_kernel[grid](x, maxes, sums, x.stride(0), width, CHUNK=chunk)
    merge_and_write_kernel[grid](x, maxes, sums, out, x.stride(0), width, CHUNK=chunk, PAIRS=pairs)


# %%
check(softmax_split)

# %% [markdown]
# See how your code shares out two rows:

# %%
run(softmax_split, torch.randn(2, 60_000), torch.zeros(2, 60_000))

# %% [markdown]
# **Predict.** It moves the same bytes as `softmax_online`, in one more launch. On 4 rows of 4
# million, is it 2 times faster, or 20?

# %%
roofline(softmax_split, "few")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Nearer 20. This time the dot moved *up*: the same traffic, but on every SM and not on four. (It
# also stands further left, because a second launch's reads count as distinct.) A dot far below
# the roof always means idle hardware, and too few programs is the first thing to suspect.
#
# It still reaches only about half of the limit. Three trips allow two thirds at best, and on a job
# this short, starting two launches takes a good part of the rest.
# </details>
#
# ## The whole ladder

# %%
roofline(softmax_split)

# %% [markdown]
# No rung wins everywhere, so a library picks by shape: keep the row if it fits, and split it if
# there are too few. Two ideas carry over to the rest of the course. Count trips before anything
# else. And when a result seems to need all of the data at once, look for a small summary that can
# be merged. FlashAttention (lesson 13) is this lesson's pair, carried through a matrix product.
#
# One large gap remains. On the wide shape, and on the four long rows, your best kernel reads `x`
# twice, and `kernels_ref` reads it once. It gets several SMs to hold one row between them and swap
# their pairs directly, without ending the kernel. Triton has no way to say that. Lessons 16 and 17
# go one level down, to CuTe DSL, and climb those last rungs.
