# %% [markdown]
# # 15. Thread-value layouts: who moves what
#
# The fastest matmul and attention kernels are mostly copying. Tiles go from main memory to shared
# memory to registers and back, and the multiplication is a few lines in the middle. Each copy has to
# answer two questions: **which thread takes which elements**, and **where in shared memory they are
# put**. Triton answered both for you. In CuTe DSL the answers are layouts, and you write them.
#
# This lesson has no arithmetic to hide behind. It builds a copy and then a transpose, and the limit
# for both is one read and one write over the bus. By the end you will have one kernel that runs at
# little over half of that limit or at nearly all of it, depending only on the layout that you hand it.
#
# You need lesson 3, for warps and coalescing, and lesson 14, for layouts and composition.

# %%
from math import gcd

import cutlass
import torch
from cutlass import Constexpr, cute
from IPython.display import display

from grader import check, hint, roofline, run
from grader.figures import l15_thread_value_layouts as figures
from grader.figures.layouts import draw_thread_values

# %% [markdown]
# ## The code of one thread
#
# A Triton kernel is the code of one program, which handles a tile. A CuTe kernel is the code of
# **one thread**. What Triton calls a program is from here on a **block** of threads, as NVIDIA has
# it (no relation to `BLOCK`, or to lesson 14's blocks). Every thread of every block runs the same
# function. They differ only in the numbers that they read from `thread_idx()` and `block_idx()`.


# %%
@cute.kernel
def sign_kernel(out):
    thread, _, _ = cute.arch.thread_idx()  # (x, y, z), and we use only x
    block, _, _ = cute.arch.block_idx()
    print("while compiling, thread is", thread, "and the layout of out is", out.layout)
    out[block, thread] = 100 * block + thread


@cute.jit
def sign(out):
    sign_kernel(out).launch(grid=[out.shape[0]], block=[out.shape[1]])


run(sign, torch.zeros(3, 32, dtype=torch.int32))

# %% [markdown]
# `@cute.kernel` runs on the GPU, and the `@cute.jit` function launches it: here, 3 blocks of 32
# threads. A **tensor** is a pointer together with a layout, so `out[block, thread]` finds its own
# address.
#
# The `print` ran once, not 96 times. Python goes through your kernel once, at compile time, and
# records what a thread should do: this is lesson 14's trace. Python numbers and layouts are worked
# out then, and cost nothing later. A `?` is a value that will exist only on the GPU, and an `if` on
# such a value becomes a branch there. The table is the kernel's **PTX**, the assembly language that
# it compiled to, cut down to the instructions that move data or wait.
#
# > **With no GPU**, `check` compiles a CuTe kernel for an H100 and reads its PTX. That catches
# > compile errors, a missing technique and several classic mistakes, but not a wrong index. If it
# > finds none it says *needs a GPU*, and the points stay pending until a GPU has checked the
# > values. The exercises between the kernels hold the real thinking, and any machine grades those
# > in full.
#
# > **The rules for every kernel here.** `x` and `out` are 2-D and contiguous, and share a dtype:
# > float32, float16 or bfloat16. No side is empty or longer than 30,000. The width of a tensor is
# > settled at compile time, and its number of rows is not. Keep the 2-D grids that the launches have.
#
# ## Rung 1: an element per thread
#
# The plainest deal there is: as many threads as elements.
#
# ### Exercise: `copy_scalar`
#
# Copy `x`, of any shape, to `out`. The launch gives each block a run of 256 elements in one row:
# `block_idx()` is (which run, which row, 0). There are no masks. A thread whose column is past the
# end of the row must skip the work, with an `if`.


# %%
@cute.kernel
def copy_scalar_kernel(x, out):
    ### BEGIN SOLUTION
    part, row, _ = cute.arch.block_idx()
    col = part * 256 + cute.arch.thread_idx()[0]
    if col < x.shape[1]:
        out[row, col] = x[row, col]
    ### END SOLUTION


@cute.jit
def copy_scalar(x, out):
    height, width = x.shape
    copy_scalar_kernel(x, out).launch(grid=[cute.ceil_div(width, 256), height], block=[256])


# %%
check(copy_scalar)

# %% [markdown]
# **Predict.** Neighbouring threads touch neighbouring elements, so every sector is fully used, and
# every byte crosses the bus once. By the rules of lesson 3 this copy is perfect. Is it on the roof?

# %%
roofline(copy_scalar, "square")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# No, it reaches about half. A thread asks for its element, waits more than half a microsecond for it, stores it and
# ends. An H100 has room for 270,000 threads at a time, and at 2 bytes in and 2 out they move about 1 MB
# between them. In the time that they take, the bus could have carried 2 MB. It is idle for want of
# requests.
#
# There cannot be more threads, so each must ask for more. One instruction can load a **vector** of up
# to 16 bytes, if they are neighbours and their address is a multiple of 16.
# </details>
#
# ## A layout that deals out a tile
#
# Once a thread has several elements, something has to say which. Call them its **values**, numbered
# from 0. In lesson 14, `deal_row` did that for a row. For a tile, the rule is called a **thread-value
# layout**, or TV layout: its first mode is the thread, its second is the value, and it returns a
# position in the tile.
#
# A position is not an address. It is given as an index into the tile, and indices count **down the
# columns**: `row + height * col`. So the same TV layout serves for a tile in any memory, with any
# strides. Here are three ways to deal a 4 × 8 tile to 8 threads. T is the thread, and v is which of
# its values.
#
# **Predict.** The tile's rows are contiguous in memory. In which of the three can a thread load all
# its values with one instruction?


# %%
@cute.jit
def three_deals():
    first = cute.make_layout((8, 4), stride=(4, 1))
    second = cute.make_layout(((2, 4), 4), stride=((4, 1), 8))
    third = cute.make_layout(((2, 4), 4), stride=((16, 1), 4))
    display(draw_thread_values(first, second, third, tile=(4, 8)))


three_deals()

# %% [markdown]
# <details><summary><b>The answer</b></summary>
#
# Only in the third. In the first, a thread's values are a column. In the second they are two apart:
# that is how you deal single elements for coalescing, but it leaves no thread two neighbours.
# </details>
#
# To find a stride, take one step and see how far the position moves. In the third picture the next
# value is one column on, which is 4 positions. Threads need two sub-modes, because they go across
# and then down: thread 1 starts four columns after thread 0, which is 16 positions, and thread 2
# starts one row below it, which is 1. Change a stride in that cell, or put in a layout of your own,
# and see what it deals.
#
# ### Exercise: `tv_vectors`
#
# Write that third deal for any tile. Each thread gets `vector` neighbours in one row. Thread 0 has
# the first of them in row 0, thread 1 the next, and so on in reading order until the tile is used
# up. `vector` divides `width`. Return a layout with two modes. Any that gives every (thread, value)
# the right position will pass, and a wrong one is drawn beside the wanted one. As in lesson 14, the
# function needs no `@cute.jit`.


# %%
def tv_vectors(height, width, vector):
    ### BEGIN SOLUTION
    across = width // vector
    return cute.make_layout(((across, height), vector), stride=((vector * height, 1), height))
    ### END SOLUTION


# %%
check(tv_vectors)

# %% [markdown]
# Sometimes the hardware chooses the deal, and your job is to describe it. A tensor core leaves its
# result spread over the registers of a warp in a fixed pattern, and to store that result a kernel
# has to know who holds what. The left half below is the pattern for a 16 × 8 result. A wider one
# repeats it to the right, with values 4 to 7 in the next 8 columns, and so on.

# %%
figures.accumulator()

# %% [markdown]
# ### Exercise: `tv_accumulator`
#
# Write the TV layout of a 16 × `width` result, for 32 threads. `width` is a multiple of 8. This time
# the values need sub-modes too. In lesson 19, a layout like this one is how the matmul finds its
# results.


# %%
def tv_accumulator(width):
    ### BEGIN SOLUTION
    return cute.make_layout(((4, 8), (2, 2, width // 8)), stride=((32, 1), (16, 8, 128)))
    ### END SOLUTION


# %%
check(tv_accumulator)

# %% [markdown]
# ## Rung 2: sixteen bytes at a time
#
# A TV layout takes (thread, value) to a position, and a tile's own layout takes a position to an
# address. **Compose** them, fix the thread, and what is left is a small tensor that holds just that
# thread's values, its **share**. That is called **partitioning**, and it replaces all the index
# arithmetic that you would otherwise write.

# %%
figures.partitioning()

# %% [markdown]
# CuTe packs a TV layout together with the instruction that moves one vector, which it calls an
# **atom**. The pair is a **tiled copy**. We will name ours `plan`. For a regular deal like
# `tv_vectors`, CuTe works out the TV layout from how the threads are arranged and what each one takes.
#
# **Predict.** Below, 256 threads stand in 8 rows of 32, and each takes 8 elements. What shape of tile
# does that cover? And what would your `tv_vectors` return for it?


# %%
def plan_copy(dtype, down, across, vector):
    """`down * across` threads in reading order, each with `vector` neighbours in a row."""
    bits = vector * dtype.width
    atom = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), dtype, num_bits_per_copy=bits)
    threads = cute.make_layout((down, across), stride=(across, 1))
    return cute.make_tiled_copy_tv(atom, threads, cute.make_layout((1, vector)))


@cute.jit
def show_partition(x):
    plan = plan_copy(x.element_type, 8, 32, 8)
    tile = cute.local_tile(x, (16, 256), (0, 3))
    print("TV layout:", plan.layout_tv_tiled)
    print("a tile:   ", tile.layout)
    print("thread 5: ", plan.get_slice(5).partition_S(tile).layout)


run(show_partition, torch.zeros(64, 1024, dtype=torch.bfloat16))

# %% [markdown]
# The plan covers 8 × 256. This tile has 16 rows, so the plan is applied twice, and a thread's share
# has three modes: **(vector, rounds down, rounds across)**. Here that is 8 neighbours, in 2 rounds
# that lie 8 rows apart.
#
# | You write | It gives |
# |---|---|
# | `cute.local_tile(x, shape, (i, j))` | `x` divided into tiles of `shape`, as by `zipped_divide`, and of those the one in row `i` and column `j`. |
# | `mine = plan.get_slice(thread)` | The plan, with the thread fixed. |
# | `mine.partition_S(tile)`, `mine.partition_D(tile)` | This thread's share of a source, or of a destination. Like a tile, it is a view: nothing is loaded. |
# | `cute.make_fragment_like(share)` | Registers, in the shape of a share. |
# | `cute.copy(plan, source, target)` | A copy of one share to another, a vector at a time. If the vectors are not whole and aligned, it does not compile. |
#
# `shape: Constexpr` marks a kernel argument that is settled at compile time, like `tl.constexpr`.
#
# (Other people's CuTe code has names like `tAgX`. Read it as "by the **t**hread partition called
# **A**, a share of the **g**lobal tensor **X**". An `s` stands for shared memory, and an `r` for
# registers.)
#
# ### Exercise: `copy_tiled`
#
# Each block copies one tile. The height of `x` is a multiple of 16, and its width of 256. Go through
# registers, so that a thread starts both of its loads before it waits for either. **The check looks
# for** loads and stores that are all 16 bytes wide.


# %%
@cute.kernel
def copy_tiled_kernel(x, out, plan, shape: Constexpr):
    j, i, _ = cute.arch.block_idx()  # column first, so that consecutive blocks go along a row
    ### BEGIN SOLUTION
    mine = plan.get_slice(cute.arch.thread_idx()[0])
    source = mine.partition_S(cute.local_tile(x, shape, (i, j)))
    target = mine.partition_D(cute.local_tile(out, shape, (i, j)))
    held = cute.make_fragment_like(source)
    cute.copy(plan, source, held)
    cute.copy(plan, held, target)
    ### END SOLUTION


@cute.jit
def copy_tiled(x, out):
    vector = 128 // x.element_type.width  # the width is in bits
    plan, shape = plan_copy(x.element_type, 8, 32, vector), (16, 32 * vector)
    grid = [x.shape[1] // shape[1], x.shape[0] // shape[0]]
    copy_tiled_kernel(x, out, plan, shape).launch(grid=grid, block=[256])


# %%
check(copy_tiled)

# %% [markdown]
# **Predict.** How many load instructions are left of all those layouts? And a thread now has 32 bytes
# under way in place of 2. Is it 16 times as fast?

# %%
run(copy_tiled, *torch.ones(2, 16, 256, dtype=torch.bfloat16))
roofline(copy_tiled, "square")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Two loads and two stores. `v4.b32` means four 32-bit words at once. The layouts were all worked out
# while compiling, and left behind a few shifts and additions.
#
# It is only twice as fast, because it has hit the roof. Once enough requests are under way to keep
# the bus busy, more of them only make the queue longer.
# </details>
#
# ## Rung 3: edges
#
# A batch has however many tokens it has, so the last tiles usually hang over the edge. Layouts know
# nothing of that. A tile that starts inside `x` simply goes on, into the next row or out of the
# tensor. Each vector needs a yes or no, a **predicate**, which is what Triton calls a mask.
#
# But partitioning has hidden the indices, so a thread no longer knows which rows it holds. The trick
# is to partition one more tensor. `cute.make_identity_tensor(x.shape)` has, at `[row, col]`, the pair
# `(row, col)` itself. It takes no memory. Tile and partition it exactly as you did `x`, and wherever
# your share of `x` has an element, your share of this tensor has that element's coordinates.

# %%
figures.edges()

# %% [markdown]
# ### Exercise: `copy_predicated`
#
# `x` now has any shape. The launch shortens the vector until it divides the width. That keeps every
# row aligned, and it means that a vector is wholly inside or wholly outside, so its first element can
# speak for it.
#
# An index of `None` keeps a whole mode, like `:` in PyTorch. So in round `n`, `share[None, n, 0]` is
# a thread's vector and `share[0, n, 0]` the first element of it.
# `cute.elem_less(pair, x.shape)` is true if both coordinates are inside.
# `for n in cutlass.range_constexpr(2)` is a loop that is written out while compiling.
#
# **The check looks for** a guard on every load and store, against the last row and the last column,
# and for 16-byte vectors on a width that allows them.


# %%
@cute.kernel
def copy_predicated_kernel(x, out, plan, shape: Constexpr):
    j, i, _ = cute.arch.block_idx()
    ### BEGIN SOLUTION
    mine = plan.get_slice(cute.arch.thread_idx()[0])
    source = mine.partition_S(cute.local_tile(x, shape, (i, j)))
    target = mine.partition_D(cute.local_tile(out, shape, (i, j)))
    where = mine.partition_S(cute.local_tile(cute.make_identity_tensor(x.shape), shape, (i, j)))
    held = cute.make_fragment_like(source)
    for n in cutlass.range_constexpr(2):
        if cute.elem_less(where[0, n, 0], x.shape):
            cute.copy(plan, source[None, n, 0], held[None, n, 0])
    for n in cutlass.range_constexpr(2):  # a second loop, so that both loads are under way first
        if cute.elem_less(where[0, n, 0], x.shape):
            cute.copy(plan, held[None, n, 0], target[None, n, 0])
    ### END SOLUTION


@cute.jit
def copy_predicated(x, out):
    vector = gcd(x.shape[1], 128 // x.element_type.width)
    plan, shape = plan_copy(x.element_type, 8, 32, vector), (16, 32 * vector)
    grid = [cute.ceil_div(x.shape[1], shape[1]), cute.ceil_div(x.shape[0], shape[0])]
    copy_predicated_kernel(x, out, plan, shape).launch(grid=grid, block=[256])


# %%
check(copy_predicated)

# %% [markdown]
# **Predict.** Every vector now pays for a comparison, even far from an edge. What does that cost on
# 8,191 × 8,200? And on 8,191 × 8,193?

# %%
roofline(copy_predicated, "ragged")
roofline(copy_predicated, "odd")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The comparisons cost next to nothing: a thread that waits for memory has time to spare.
#
# The odd width is another matter. Its vector is one element, so a thread has only 4 bytes under way, and
# we are down to about 70%. This is what happened inside Triton on lesson 3's odd transpose.
# PyTorch is unharmed because a
# copy need not care about rows: it treats the matrix as one long run. A kernel that does care can
# move the first and last few elements of each row singly, and the aligned middle in vectors.
# </details>
#
# ## Rung 4: a transpose, through shared memory
#
# In lesson 3, `tl.trans` turned a tile on the chip, so that both the loads and the stores could run
# along rows. Now you will write what it did. The threads put the tile into shared memory, which
# the whole block can reach, and take it out again the other way round.

# %%
figures.through_shared()

# %% [markdown]
# A thread now reads what another wrote, and warps do not keep in step. So between the writes and the
# reads there must be a **barrier**, where each thread waits until the whole block has arrived.
#
# Mistakes of that kind are hard to see on a GPU, so we try things first on the course's **thread
# model**. It runs a plain Python function once for each thread, and watches every access. The
# function's first argument, `me`, is the thread.
#
# **Predict.** Two warps reverse a list through shared memory. What will the model say if you delete
# the barrier? Try it.

# %%
from grader.kit.threads import Global, launch


def reverse(me):
    slots = me.shared("slots", 64)  # the same array in every thread of the block
    slots[me.thread] = me.thread
    me.barrier()
    return slots[63 - me.thread]


def try_reverse():
    return launch(reverse, threads=64).results[:8]


run(try_reverse)

# %% [markdown]
# ### Exercise: `model_transpose`
#
# Write `out[c, r] = x[r, c]`. Both sides of `x` are multiples of 32, and each block has one 32 × 32
# tile, whose corner in `x` is at `top, left`. A block is 4 warps. `me.warp` says which is yours,
# and `me.lane` is your **lane**, your number in it from 0 to 31. Let each warp take every fourth
# row of the tile, with a lane for each column.
#
# **Budget:** on 32 × 64, no more than the 512 sectors that a copy would touch.


# %%
def corner(me, x):
    i, j = divmod(me.block, x.shape[1] // 32)
    return 32 * i, 32 * j


def model_transpose(me, x, out):
    top, left = corner(me, x)
    tile = me.shared("tile", 32, 32)
    ### BEGIN SOLUTION
    for row in range(me.warp, 32, 4):
        tile[row, me.lane] = x[top + row, left + me.lane]
    me.barrier()  # a column holds a word from every warp
    for col in range(me.warp, 32, 4):
        out[left + col, top + me.lane] = tile[me.lane, col]
    ### END SOLUTION


# %%
check(model_transpose)

# %% [markdown]
# In CuTe the two loops become partitions, and the turn becomes a layout. `turned(tile)` below is the
# same shared memory with its two coordinates swapped, like `x.T` in PyTorch. It is a composition,
# so it works whatever layout the tile has. That will matter, because we are going to change it.
#
# ### Exercise: `transpose_shared`
#
# `x` is float32, and its sides are multiples of 32. Copy your share of tile `(i, j)` of `x` into
# `tile`. Wait at `cute.arch.sync_threads()`, the barrier. Then copy your share of `turned(tile)` to
# the right tile of `out`. One `plan` serves for all four partitions. Go through registers both times.
#
# This kernel has to last for the rest of the lesson, when the plan will have vectors again, and a
# row of `turned(tile)` is not contiguous. So read it with `copy_singly(source, target)`, which
# goes an element at a time. **The check looks for** a barrier between the
# writes and the reads of shared memory, and for threads that read other words than they wrote.


# %%
from grader.kit.banks_tile import shared_tile


def turned(tile):
    side = cute.size(tile, mode=[0])
    return cute.composition(tile, cute.make_layout((side, side), stride=(side, 1)))


def copy_singly(source, target):
    for n in range(cute.size(target)):  # in a plain function, a loop is always written out
        target[n] = source[n]


@cute.kernel
def transpose_kernel(x, out, plan, layout, shape: Constexpr):
    j, i, _ = cute.arch.block_idx()
    tile = shared_tile(x.element_type, layout, plan)  # a tensor in shared memory, with this layout
    ### BEGIN SOLUTION
    mine = plan.get_slice(cute.arch.thread_idx()[0])
    source = mine.partition_S(cute.local_tile(x, shape, (i, j)))
    held = cute.make_fragment_like(source)
    cute.copy(plan, source, held)
    cute.copy(plan, held, mine.partition_D(tile))
    cute.arch.sync_threads()
    copy_singly(mine.partition_S(turned(tile)), held)
    cute.copy(plan, held, mine.partition_D(cute.local_tile(out, shape, (j, i))))
    ### END SOLUTION


def launch_transpose(x, out, layout, vector):
    """`layout` is that of one square tile in shared memory. A block has 128 threads."""
    side = cute.size(layout, mode=[0])
    across = side // vector
    plan = plan_copy(x.element_type, 128 // across, across, vector)
    grid = [x.shape[1] // side, x.shape[0] // side]
    transpose_kernel(x, out, plan, layout, (side, side)).launch(grid=grid, block=[128])


@cute.jit
def transpose_shared(x, out):
    launch_transpose(x, out, cute.make_layout((32, 32), stride=(32, 1)), vector=1)


# %%
check(transpose_shared)

# %% [markdown]
# **Predict.** Every access to main memory is coalesced, and a thread has 8 floats under way, which is
# the 32 bytes that put the copy on the roof. Lesson 3 said that the detour costs almost nothing. Does
# it?

# %%
roofline(transpose_shared, "large")

# %% [markdown]
# ## Rung 5: banks
#
# The transpose reaches little over half of the limit, and the rest is not lost on the bus.
#
# Shared memory is 32 small memories side by side, called **banks**. Its 4-byte words are dealt out to
# them in turn, so word `w` lives in bank `w % 32`. In one **pass** (NVIDIA says *wavefront*), each
# bank can serve one word. If a warp's lanes want 32 words in 32 banks, one pass serves them all.
# Lanes that want *different* words of one bank have to take turns, and that is a **bank conflict**.
#
# **Predict.** How many passes does a warp of `model_transpose` need to write a row of its tile? And to
# read a column?


# %%
def try_transpose():
    x = Global("x", [[32 * row + col for col in range(32)] for row in range(32)])
    launch(model_transpose, x, Global.empty("out", 32, 32), threads=128)


run(try_transpose)

# %% [markdown]
# One, and 32. A row of the tile is exactly 32 words, so every row starts in bank 0, and a column lies
# wholly in one bank. An SM makes one pass in a clock cycle. That comes to over 1,000 cycles for a
# tile that the bus would bring in and take out in about 700.

# %%
figures.three_tiles()

# %% [markdown]
# The old cure is in the middle picture: **pad** each row, so that the next starts in another bank.
#
# ### Exercise: `model_transpose_padded`
#
# The same transpose, with a tile of your own shape. **Budget:** on 32 × 64, no bank conflicts, no more
# sectors than before, and at most 1,056 words of shared memory. Then point `try_transpose` at it,
# with rows of 34, 36 and 40 words, and predict each time how many passes a column will take.


# %%
def model_transpose_padded(me, x, out):
    top, left = corner(me, x)
    ### BEGIN SOLUTION
    tile = me.shared("tile", 32, 33)
    for row in range(me.warp, 32, 4):
        tile[row, me.lane] = x[top + row, left + me.lane]
    me.barrier()
    for col in range(me.warp, 32, 4):
        out[left + col, top + me.lane] = tile[me.lane, col]
    ### END SOLUTION


# %%
check(model_transpose_padded)

# %% [markdown]
# <details><summary><b>What the other widths do</b></summary>
#
# 2, 4 and 8 passes. Going down a column moves on by the row's length, and that visits every bank only
# if it has no factor in common with 32. So the length must be odd, and there is the catch: rows of 33
# words do not start at multiples of 16 bytes. Padding can save the banks of this read or the vectors
# of the write, but not both.
# </details>
#
# ## Rung 6: a swizzle
#
# The right-hand picture above wastes nothing. Every row keeps its own 32 words, but stores them in an
# order of its own: the element `[row, col]` goes to column `col ^ row`. XOR with a fixed number only
# swaps things in pairs, so a row still fills all 32 banks. And for a fixed column, 32 different rows
# give 32 different results, so a column does too. This is a **swizzle**.
#
# ### Exercise: `model_transpose_swizzled`
#
# The same transpose once more, with each row stored in its own order. **Budget:** as before, but with only the 1,024 words of the tile itself.


# %%
def model_transpose_swizzled(me, x, out):
    top, left = corner(me, x)
    tile = me.shared("tile", 32, 32)
    ### BEGIN SOLUTION
    for row in range(me.warp, 32, 4):
        tile[row, me.lane ^ row] = x[top + row, left + me.lane]
    me.barrier()
    for col in range(me.warp, 32, 4):
        out[left + col, top + me.lane] = tile[me.lane, col ^ me.lane]
    ### END SOLUTION


# %%
check(model_transpose_swizzled)

# %% [markdown]
# You had to remember the swizzle in two places. CuTe puts it into the tile's layout, where nobody can
# forget it. No shape and stride can express an XOR, so it is a second step, applied to the offset that
# the plain layout gives. In a tile whose sides are powers of two, the low bits of that offset are the
# column and the high bits the row. So a swizzle is: **XOR one field of the offset's bits into another**.
# Three numbers say which.

# %%
figures.swizzle_fields()

# %% [markdown]
# ### Exercise: `swizzle_offset`
#
# Return the swizzled offset, in plain Python. The lowest `base` bits stay as they are. The next `bits`
# bits are XORed with the `bits` bits that lie `shift` places above them. Everything else stays, however
# large the offset. `shift` is at least `bits`, and `bits` may be 0.


# %%
def swizzle_offset(offset, bits, base, shift):
    ### BEGIN SOLUTION
    changed = ((1 << bits) - 1) << base
    return offset ^ ((offset >> shift) & changed)
    ### END SOLUTION


# %%
check(swizzle_offset)

# %% [markdown]
# ### Exercise: `transpose_swizzled`
#
# Leave the kernel alone, and pass `launch_transpose` a layout with `col ^ row` in it. `x` is as for
# `transpose_shared`. `cute.make_swizzle(bits, base, shift)` is the function that you have just
# written, and `cute.make_composed_layout(swizzle, 0, layout)` applies it after `layout`. (The 0 is
# an offset to add in between.) **The check looks for** an XOR on the way into shared memory, no
# padding, and a column that is read in one pass. The picture under the check draws any swizzle that
# you give it.


# %%
@cute.jit
def transpose_swizzled(x, out):
    ### BEGIN SOLUTION
    rows = cute.make_layout((32, 32), stride=(32, 1))
    layout = cute.make_composed_layout(cute.make_swizzle(5, 0, 5), 0, rows)
    launch_transpose(x, out, layout, vector=1)
    ### END SOLUTION


# %%
check(transpose_swizzled)

# %%
figures.banks(side=32, vector=1, swizzle=(3, 2, 3))  # not good enough: put in your own numbers

# %% [markdown]
# **Predict.** The kernel has the same loads and stores as before, and a few more instructions to work
# out addresses. How much of the loss comes back?

# %%
roofline(transpose_swizzled, "large")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Nearly all of it. A tile now takes 64 passes in place of 1,056, and the bus is the limit again. A padded
# layout, `(32,32):(33,1)`, is just as fast. The swizzle's advantage comes in the next rung.
# </details>
#
# ## Rung 7: a swizzle that keeps vectors whole
#
# Models use 16-bit numbers, and rung 1 showed what moving those one at a time does. So bring the
# vectors back. Keep a row of the tile at 128 bytes, one word in each bank: that is 64 × 64 in bfloat16.
# Two things change.
#
# A thread **writes** a whole vector to shared memory, so the swizzle may move vectors about but must not
# reorder what is inside one. That is what `base` is for.
#
# And a thread **reads** `vector` rows of one column, one after the other, to make up its vector of
# `out`. So at any moment, neighbouring lanes are `vector` rows apart, and the warp is spread over
# a few neighbouring columns. Below, its first read is marked in black. The swizzle shown keeps vectors
# whole, and gives neighbouring rows different orders.
#
# **Predict.** Why does it not help at all?

# %%
figures.banks(side=64, vector=8, swizzle=(3, 3, 3))

# %% [markdown]
# <details><summary><b>The answer</b></summary>
#
# It takes its XOR from the lowest three bits of the row, and rows 0, 8, 16 and so on all agree in those.
# No swizzle is good in itself. It must take the bits **in which the lanes of one access differ**, and
# move them into the bits that choose the bank. This one suits a reader that takes a vector from each
# of eight neighbouring rows, as the tensor cores of lesson 19 do.
# </details>
#
# ### Exercise: `swizzle_for_vectors`
#
# Return `(bits, base, shift)` for a `side × side` tile whose rows are 128 bytes. `side` is 32 or 64, and
# `vector` is a power of two that makes 4, 8 or 16 bytes. Any swizzle passes that keeps the vectors
# whole, stays inside the tile, and lets every read take one pass.


# %%
def swizzle_for_vectors(side, vector):
    ### BEGIN SOLUTION
    col_bits, vector_bits = side.bit_length() - 1, vector.bit_length() - 1
    return col_bits - vector_bits, vector_bits, col_bits
    ### END SOLUTION


# %%
check(swizzle_for_vectors)

# %% [markdown]
# ### Exercise: `transpose_vectorised`
#
# Put it all together: the same kernel, with 128-byte rows, 16-byte vectors and your swizzle. `x` has any
# of the three dtypes, and its sides are multiples of 64. **The check looks for** 16-byte loads and
# stores in main memory, 16-byte writes to shared memory, the XOR, and reads that take one pass.


# %%
@cute.jit
def transpose_vectorised(x, out):
    ### BEGIN SOLUTION
    vector = 128 // x.element_type.width
    side = 8 * vector
    swizzle = cute.make_swizzle(*swizzle_for_vectors(side, vector))
    rows = cute.make_layout((side, side), stride=(side, 1))
    launch_transpose(x, out, cute.make_composed_layout(swizzle, 0, rows), vector)
    ### END SOLUTION


# %%
check(transpose_vectorised)

# %% [markdown]
# **Predict.** This is lesson 3's matrix, so Triton's `transpose_tiled` is on the chart. Who wins? And
# without the swizzle a read would take 8 passes. Would that cost as much as the 32 did?

# %%
roofline(transpose_vectorised, "square")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# It is a tie, near the roof. Triton's compiler picks a thread-value layout for every tile and a swizzle
# for every detour through shared memory, and for a transpose it picks well. You have rebuilt by
# hand what it did unasked.
#
# Without the swizzle, this kernel is only about 4% slower. Its tile has twice the bytes of rung 4's and
# about as many passes, so shared memory just keeps up with the bus, and the two work side by side. A
# conflict costs little until shared memory becomes the slower of the two. In a matmul, which reads each
# tile there many times over, it soon does.
# </details>
#
# ## What is left
#
# `kernels_ref` is only a few points ahead, but it takes any shape. You know how to do that: the
# identity tensor of rung 3, once for `x` and once for `out`. It also keeps its vectors on an odd
# width, by loading each row of a tile from the aligned address just before it.
#
# Going down a level has won no speed so far. What it has won is a way to say, exactly, which thread
# holds which element and where each one lies. That starts to pay where the compiler's choices run out.
# Lessons 16 to 18 build up to a row that is held in the registers of several SMs at once.
# In lesson 19 the hardware itself
# fills shared memory and reads it back, through a swizzle of just the kind that you have written.
