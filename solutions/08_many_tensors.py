# %% [markdown]
# # 8. Many tensors: one launch for them all
#
# After the backward pass comes the optimiser, which nudges every parameter of the model. As
# arithmetic it is the easiest kernel in this course: each element is updated alone. The trouble
# is that a model is not one tensor. It is hundreds, each allocated wherever there was room, and
# their sizes run from a few hundred elements to many millions.
#
# The limit is the bus again. But a launch costs the GPU a few microseconds, and in that time the
# bus could have moved ten megabytes. **For a tensor smaller than that, the launch costs more than
# the work.** This lesson makes the number of launches independent of the number of tensors.
#
# You need lesson 2's fusion, lesson 4's two stages, and the gather from lesson 7.

# %%
from itertools import accumulate

import torch
import triton
import triton.language as tl

from grader import check, hint, roofline, run
from grader.figures import l08_many_tensors as figures

figures.two_lists()

# %% [markdown]
# These two lists are the lesson's workloads. **Blocks** is two layers of GPT-2, in which a few
# matrices hold nearly everything. **Adapters** is what a LoRA fine-tune trains: many small
# matrices, with the model itself frozen.
#
# ## Lion
#
# The Lion optimiser keeps one running average of each parameter's gradient, its **moment** $m$.
# It steps every parameter $p$ by the same distance, the learning rate `lr`, and uses the gradient
# $g$ only to choose the direction. `decay` pulls $p$ gently towards 0:
#
# $$\begin{aligned}
# c &= \beta_1 m + (1 - \beta_1)\, g \\
# p &\leftarrow (1 - \mathrm{lr} \cdot \mathrm{decay})\, p - \mathrm{lr} \cdot \mathrm{sign}(c) \\
# m &\leftarrow \beta_2 m + (1 - \beta_2)\, g
# \end{aligned}$$
#
# Both lines that read $m$ read the *old* one. And $\mathrm{sign}(0)$ is 0, which matters: the
# embedding of a word that has never come up has $g = m = 0$, and must take no step. Three reads
# and two writes make five trips, or 20 bytes for each parameter.
#
# > **The rules for every Lion exercise.** `params`, `grads` and `moments` are lists of one or more
# > contiguous float32 tensors, of any shapes, and the three agree in shape entry by entry. Some
# > tensors may be empty, but not all. Update `params` and `moments` in place, and leave `grads` as it is. The
# > other arguments are Python floats.
#
# A sign can flip on the last bit of rounding, so two correct programs may disagree where $c$ is
# nearly 0. The cases keep $c$ either exactly 0 or well away from it.
#
# ## Rung 1: op by op
#
# Begin as a library would, from general kernels. All three lines have the form $\alpha a + \beta
# b$, so one kernel serves for them, and another takes the sign.

# %%
figures.eleven_trips()

# %% [markdown]
# ### Exercise: `lion_op_by_op`
#
# Write the helper `sign`, which gives −1.0, 0.0 or 1.0 at each position of a tile. Then write
# one tensor's step as four calls of `blend` and `take_sign`. Neither returns anything: they write
# to their last argument. That may also be an input, since each program loads its tile before it
# stores it.

# %%
TILE = 2048


@triton.jit
def sign(x):
    ### BEGIN SOLUTION
    return tl.where(x > 0, 1.0, tl.where(x < 0, -1.0, 0.0))
    ### END SOLUTION


@triton.jit
def sign_kernel(x_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x_ptr + offsets, sign(tl.load(x_ptr + offsets, mask=offsets < n)), mask=offsets < n)


@triton.jit
def blend_kernel(alpha, a_ptr, beta, b_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a, b = tl.load(a_ptr + offsets, mask=offsets < n), tl.load(b_ptr + offsets, mask=offsets < n)
    tl.store(out_ptr + offsets, alpha * a + beta * b, mask=offsets < n)


def take_sign(x):
    """x = sign(x)"""
    sign_kernel[(triton.cdiv(x.numel(), TILE),)](x, x.numel(), BLOCK=TILE)


def blend(alpha, a, beta, b, out):
    """out = alpha * a + beta * b"""
    blend_kernel[(triton.cdiv(a.numel(), TILE),)](alpha, a, beta, b, out, a.numel(), BLOCK=TILE)


def lion_op_by_op(params, grads, moments, lr, beta1, beta2, decay):
    for p, g, m in zip(params, grads, moments, strict=True):
        c = torch.empty_like(p)
        ### BEGIN SOLUTION
        blend(beta1, m, 1 - beta1, g, out=c)
        take_sign(c)
        blend(1 - lr * decay, p, -lr, c, out=p)
        blend(beta2, m, 1 - beta2, g, out=m)
        ### END SOLUTION


# %%
check(lion_op_by_op)

# %% [markdown]
# **Predict.** Eleven trips where five would do should give 45% of the limit. The adapters are
# less than half as many bytes as the blocks. Which list takes longer?
#
# PyTorch's bar is its fastest form short of compiling, the `torch._foreach_*` ops that its own
# optimisers use. Each of those applies one op to a whole list.

# %%
roofline(lion_op_by_op)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The adapters, by far. They take 768 launches, and each moves a few hundred kilobytes: a tenth of
# a microsecond's work for the bus. The rest is the GPU starting a kernel, waiting for its one
# round of loads, and draining it before the next may begin. A tensor of 16 tiles also leaves
# most of the 132 SMs with nothing to do.
#
# Even the blocks fall well short of 45%. Two thirds of their tensors are tiny, and those take as
# many launches as the large ones.
# </details>
#
# ## Rung 2: fuse the step
#
# You know the first cure. $c$ and its sign can live in registers, and $m$ and $g$ need loading
# only once.
#
# ### Exercise: `lion_fused`
#
# Write `lion_tile`, which takes the step for the elements at `offsets` of a tensor of `n`. The
# later rungs call it too, and differ only in how a program finds its tile. **Budget:** at most
# 1.05 times the least bytes.


# %%
@triton.jit
def lion_tile(p_ptr, g_ptr, m_ptr, offsets, n, lr, beta1, beta2, decay):
    mask = offsets < n
    ### BEGIN SOLUTION
    p = tl.load(p_ptr + offsets, mask=mask)
    g = tl.load(g_ptr + offsets, mask=mask)
    m = tl.load(m_ptr + offsets, mask=mask)
    direction = sign(beta1 * m + (1 - beta1) * g)
    tl.store(p_ptr + offsets, (1 - lr * decay) * p - lr * direction, mask=mask)
    tl.store(m_ptr + offsets, beta2 * m + (1 - beta2) * g, mask=mask)
    ### END SOLUTION


@triton.jit
def lion_kernel(p_ptr, g_ptr, m_ptr, n, lr, beta1, beta2, decay, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    lion_tile(p_ptr, g_ptr, m_ptr, offsets, n, lr, beta1, beta2, decay)


def lion_fused(params, grads, moments, lr, beta1, beta2, decay):
    for p, g, m in zip(params, grads, moments, strict=True):
        grid = (triton.cdiv(p.numel(), TILE),)
        lion_kernel[grid](p, g, m, p.numel(), lr, beta1, beta2, decay, BLOCK=TILE)


# %%
check(lion_fused)

# %% [markdown]
# **Predict.** You now move the least bytes, in a quarter of the launches. PyTorch's five ops make
# thirteen trips to your five. Are you ahead of it on both lists?

# %%
roofline(lion_fused)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Only on the blocks. Divide the adapters' time by their 192 launches, and rung 1's by its 768:
# both come to about 3 µs. You are timing launches, and the bytes hardly show. The dot is as far
# right as it can go and still far below the roof, so fusion has nothing more to give.
# </details>
#
# ## What the bars leave out
#
# It is worse than it looks. This course's stopwatch holds the GPU back until the host has queued
# everything, so that the bars show GPU time alone. Until now that was fair: while a kernel runs
# for 100 µs, Python has ample time to queue the next. But Python needs 10 to 20 µs for
# each Triton launch, and these kernels are over in 3.

# %%
figures.starved_gpu()

# %% [markdown]
# Once the queue has run dry, the step takes as long as the *host* does, and a faster kernel would
# change nothing. Whenever a rung has hundreds of launches, read its bar as the best case.
#
# ## Rung 3: a table of pointers
#
# So launch once. But a kernel has a fixed number of arguments, and cannot take a list. You could
# `torch.cat` the tensors and split them up afterwards, at the price of ten more trips.
#
# There is no need. A pointer is only a number: `p.data_ptr()` gives it to you as a Python
# integer. Put those numbers in a small tensor of their own, a **pointer table**, and a program
# can load the address of its data like any other value.

# %%
figures.pointer_table()

# %% [markdown]
# In lesson 7 an offset came from memory. Now the whole address does, and the kernel has to say
# what lies there: `address.to(tl.pointer_type(tl.float32))` makes a pointer of an int64.
#
# Nothing checks that claim, and a table does not keep its tensors alive. PyTorch's `zero_grad`
# frees the gradients, so the next step's may lie elsewhere. That is why the code below builds the
# table afresh for every step.
#
# ### Exercise: `lion_pointer_table`
#
# The table is contiguous, with a row of four for each tensor. Write `read_row`, which returns the
# three pointers and the size. In this rung, program `i` walks through the whole of tensor `i`.
# **Budget:** one launch, and at most 1.05 times the least bytes.


# %%
def upload(integers, device):
    """Without non_blocking, the host would wait here until the GPU had emptied its queue."""
    return torch.tensor(integers, dtype=torch.int64).to(device, non_blocking=True)


def lion_table(params, grads, moments):
    rows = [
        (p.data_ptr(), g.data_ptr(), m.data_ptr(), p.numel())
        for p, g, m in zip(params, grads, moments, strict=True)
    ]
    return upload(rows, params[0].device)


@triton.jit
def read_row(table_ptr, tensor):
    ### BEGIN SOLUTION
    row_ptr = table_ptr + 4 * tensor
    p_ptr = tl.load(row_ptr).to(tl.pointer_type(tl.float32))
    g_ptr = tl.load(row_ptr + 1).to(tl.pointer_type(tl.float32))
    m_ptr = tl.load(row_ptr + 2).to(tl.pointer_type(tl.float32))
    n = tl.load(row_ptr + 3)
    ### END SOLUTION
    return p_ptr, g_ptr, m_ptr, n


@triton.jit
def lion_by_tensor_kernel(table_ptr, lr, beta1, beta2, decay, BLOCK: tl.constexpr):
    p_ptr, g_ptr, m_ptr, n = read_row(table_ptr, tl.program_id(0))
    for start in range(0, n, BLOCK):
        lion_tile(p_ptr, g_ptr, m_ptr, start + tl.arange(0, BLOCK), n, lr, beta1, beta2, decay)


def lion_pointer_table(params, grads, moments, lr, beta1, beta2, decay):
    table = lion_table(params, grads, moments)
    lion_by_tensor_kernel[(len(params),)](table, lr, beta1, beta2, decay, BLOCK=TILE, num_warps=8)


# %%
check(lion_pointer_table)

# %% [markdown]
# **Predict.** One launch, and the least bytes. One of the two lists gets about ten times faster.
# Look at the first figure again: what happens to the other?

# %%
roofline(lion_pointer_table)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The blocks are now slower than where you started. A launch lasts as long as its busiest program,
# and the program that drew a matrix of 2.4 million elements pulls 47 MB through a single SM. The
# programs that drew a bias are done in microseconds. The adapters were lucky: there are more of
# them than there are SMs, and they are all the same size.
#
# A modelled bar is far too kind to the blocks, because the model takes a launch's programs to be
# equally busy.
# </details>
#
# ## Rung 4: share out tiles, not tensors
#
# Give every program one tile, whichever tensor it is from. Imagine the tensors' tiles laid end to
# end and numbered: that is the grid. Each program must then turn its number back into a tensor
# and a place in it.
#
# The host could list that for every program, but Python would be writing thousands of entries for
# each step. One number for each tensor is enough: `ends[i]`, the count of tiles in tensors 0 to
# `i` together.

# %%
figures.tile_owners()

# %% [markdown]
# A tensor lies wholly behind a program if its end is at most the program's number. So *count* the
# ends that are, and you have the program's tensor. The *largest* of them is the number of that
# tensor's first tile, or 0 if there is none. On a CPU you would search by bisection, but that is
# a chain of loads, each waiting for the one before. Here it is one load of all the ends, and two
# reductions.
#
# ### Exercise: `lion_balanced`
#
# Write `find_tile`. It returns this program's tensor, and which of that tensor's tiles it has,
# counted from 0. There are `count` tensors, and `SLOTS` is that number rounded up to a power of
# two. An empty tensor has no tiles, so its end equals the one before.
#
# **Budget:** one launch, and at most 1.05 times the least bytes. On one tensor of 200,000 elements
# among 11 small ones, the work must be spread as if over at least 20 equal programs, and there
# may be at most 1 program for each 256 elements.


# %%
def tile_ends(tensors, block):
    return list(accumulate((tensor.numel() + block - 1) // block for tensor in tensors))


@triton.jit
def find_tile(ends_ptr, count, SLOTS: tl.constexpr):
    program, slots = tl.program_id(0), tl.arange(0, SLOTS)
    ### BEGIN SOLUTION
    ends = tl.load(ends_ptr + slots, mask=slots < count)
    behind = (slots < count) & (ends <= program)
    tensor = tl.sum(tl.where(behind, 1, 0), axis=0)
    tile = program - tl.max(tl.where(behind, ends, 0), axis=0)
    ### END SOLUTION
    return tensor, tile


@triton.jit
def lion_by_tile_kernel(
    table_ptr, ends_ptr, count, lr, beta1, beta2, decay, BLOCK: tl.constexpr, SLOTS: tl.constexpr
):
    tensor, tile = find_tile(ends_ptr, count, SLOTS)
    p_ptr, g_ptr, m_ptr, n = read_row(table_ptr, tensor)
    lion_tile(p_ptr, g_ptr, m_ptr, tile * BLOCK + tl.arange(0, BLOCK), n, lr, beta1, beta2, decay)


def lion_balanced(params, grads, moments, lr, beta1, beta2, decay):
    table, ends = lion_table(params, grads, moments), tile_ends(params, TILE)
    count, slots = len(params), triton.next_power_of_2(len(params))
    lion_by_tile_kernel[(ends[-1],)](
        table, upload(ends, table.device), count, lr, beta1, beta2, decay, TILE, slots, num_warps=8
    )


# %%
check(lion_balanced)

# %% [markdown]
# **Predict.** Before it touches its data, each program now loads the ends, reduces them, and
# loads its row of the table: two waits for memory, for just 2,048 elements. How much of the limit
# does that cost?

# %%
roofline(lion_balanced)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Little. All programs read the same few kilobytes, which stay in cache. And an SM holds several
# programs at once, so while one is finding its place, the others keep the bus busy. This is the
# first rung that is good on both lists: the shapes of the tensors have stopped mattering.
# </details>
#
# ## The same trick for a reduction
#
# Just before the optimiser, most training loops clip the gradients: if their norm is too large,
# all are scaled down alike. That is the norm of every gradient *together*, as if they were one
# long vector:
#
# $$\mathrm{norm} = \sqrt{\sum_{\mathrm{tensors}}\ \sum_i g_i^2}$$
#
# A sum does not care where one tensor stops and the next begins. So this is lesson 4's two
# stages, with `find_tile` in front.

# %%
figures.two_stage_norm()

# %% [markdown]
# The result stays on the GPU. To compare it with a threshold in Python, the host would have to
# wait for the whole backward pass, and the GPU would then wait for the host. A kernel that needs
# the norm can load it.
#
# ### Exercise: `total_grad_norm`
#
# `grads` is a list of contiguous tensors of any shapes, all float32, all float16 or all bfloat16.
# Some may be empty, but not all. Write their norm to `out`, which holds one float32. Values may
# be in the thousands, and float16 ends at 65,504.
#
# Write the first stage, in which each program stores one partial sum. A row of this table has just
# two entries, an address and a size, and `DTYPE` is the type of the elements.
#
# **Budget:** at most two launches and 1.05 times the least bytes, with the work spread as if over
# at least 10 equal programs on the list from rung 4.

# %%
DTYPES = {torch.float32: tl.float32, torch.float16: tl.float16, torch.bfloat16: tl.bfloat16}


@triton.jit
def squares_kernel(
    table_ptr,
    ends_ptr,
    partial_ptr,
    count,
    DTYPE: tl.constexpr,
    BLOCK: tl.constexpr,
    SLOTS: tl.constexpr,
):
    tensor, tile = find_tile(ends_ptr, count, SLOTS)
    offsets = tile * BLOCK + tl.arange(0, BLOCK)
    ### BEGIN SOLUTION
    grad_ptr = tl.load(table_ptr + 2 * tensor).to(tl.pointer_type(DTYPE))
    size = tl.load(table_ptr + 2 * tensor + 1)
    grad = tl.load(grad_ptr + offsets, mask=offsets < size, other=0.0).to(tl.float32)
    tl.store(partial_ptr + tl.program_id(0), tl.sum(grad * grad, axis=0))
    ### END SOLUTION


@triton.jit
def root_of_sum_kernel(partial_ptr, out_ptr, n, BLOCK: tl.constexpr):
    totals = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        totals += tl.load(partial_ptr + at, mask=at < n, other=0.0)
    tl.store(out_ptr, tl.sqrt(tl.sum(totals, axis=0)))


def total_grad_norm(grads, out):
    block, slots = 8192, triton.next_power_of_2(len(grads))
    table = upload([(g.data_ptr(), g.numel()) for g in grads], out.device)
    ends = tile_ends(grads, block)
    partials = torch.empty(ends[-1], dtype=torch.float32, device=out.device)
    squares_kernel[(ends[-1],)](
        table, upload(ends, out.device), partials, len(grads), DTYPES[grads[0].dtype], block, slots
    )
    root_of_sum_kernel[(1,)](partials, out, ends[-1], BLOCK=16384, num_warps=16)


# %%
check(total_grad_norm)

# %% [markdown]
# **Predict.** The norm reads 4 bytes for each parameter where Lion moved 20, so the first list
# below is all twelve layers of GPT-2. The second is the adapters, 25 MB in all. Two launches are
# surely few enough. Do both lists reach the roof?

# %%
roofline(total_grad_norm)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Only the first comes close. The bus needs about 8 µs for the adapters, and two uploads and two
# launches cost more than that. You have made launch cost a constant, and a constant still shows
# when the work is small enough.
# </details>
#
# ## What is left
#
# **Alignment.** Given a tensor, Triton looks at its address, and if that is a multiple of 16 it
# has each thread load 16 bytes at once. Of an address from a table it knows nothing, so it loads
# one element at a time. A warp's loads are still coalesced, and in float32 that is nearly as
# good. The reference ops test the address in the kernel and take the wide path where they can.
#
# **The table.** Yours is copied to the GPU on every call. A training loop passes the same addresses
# on every step, so the reference ops leave theirs there, with a row for each piece of work and
# nothing to search. On the blocks they are only a few per cent ahead of you. On the adapters they
# take about a tenth less time for Lion, and nearly a third less for the norm. Their norm needs no
# second launch, because one extra program waits for the others' sums.
#
# **The host.** Your loop over the tensors is still there, in `lion_table`. It costs a
# microsecond or two for each tensor, a tenth of a launch, but for the adapters that is still
# several times as long as the kernel runs. In training it usually hides behind the backward pass, which the GPU is
# still working through. The full cure is to allocate all parameters as views of one flat tensor,
# and their gradients and moments likewise. Then `lion_fused` on a list of one is all that you
# need. A table is for when the memory is not yours to lay out.
#
# The idea to keep is that a grid need not have the shape of the data. Number the pieces of work,
# and let each program find out which is its own. Lesson 12 does that for a batch of matrix
# products that all differ in size.
