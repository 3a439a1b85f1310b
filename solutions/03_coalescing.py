# %% [markdown]
# # 3. Coalescing: the order of your bytes
#
# Models are forever rearranging tensors. Attention swaps the axes for heads and tokens, a backward
# pass wants a matrix on its side, an image decoder doubles its pictures again and again. There is
# little or no arithmetic in any of it. The limit is one read and one write: **a perfect transpose
# takes as long as a copy.**
#
# After lesson 2 you would count two trips and call it done. Yet the obvious transpose makes exactly
# those two trips, and is many times slower than a copy. The memory system cares not only how many
# bytes you ask for, but which ones you ask for *together*.
#
# You need lessons 1 and 2: sectors, 2-D tiles and trips.

# %%
import torch
import triton
import triton.language as tl

from grader import check, hint, roofline, run
from grader.figures import l03_coalescing as figures

# %% [markdown]
# ## A tensor is a recipe for addresses
#
# So far, `x[r, c]` has been at offset `r * width + c`. The general rule has a **stride** for each
# dimension: how many elements to skip in memory for one step along it.
#
# `offset = r * x.stride(0) + c * x.stride(1)`
#
# With that, PyTorch can slice, transpose and repeat a tensor without touching its data. It hands
# you a **view**: the same memory, with another shape, first element and strides.
#
# **Predict.** `base` is 4 × 6, so its strides are `(6, 1)`. What are the strides of each view?

# %%
base = torch.arange(24.0).reshape(4, 6)
print("base[:, :3]          ", base[:, :3].stride())
print("base[:, ::2]         ", base[:, ::2].stride())
print("base.T               ", base.T.stride())
print("base[0].expand(4, 6) ", base[0].expand(4, 6).stride())

# %%
figures.views()

# %% [markdown]
# A kernel sees none of this. It gets a pointer to the view's first element, and unless you pass the
# strides too, it will read the wrong numbers without complaint.
#
# ### Exercise: `copy_view`
#
# Write your own `x.contiguous()`: copy the view `x` into the contiguous `out` of the same shape.
# `x` may have any two strides, 0 included.
#
# Rows may now be too long for one tile, so a program needs two coordinates: which row, and which
# run of that row. A **2-D grid** gives it both. Launch with `(height, runs)` and there is a program
# for every pair, which reads its coordinates from `tl.program_id(0)` and `tl.program_id(1)`.
#
# > **The rules for every exercise here.** No dimension of `x` is empty or longer than 30,000, and every
# > offset fits in 32 bits. `x` and `out` share a dtype: float32, float16 or bfloat16. `out` is
# > contiguous. Python may launch your kernels, but not compute or copy.


# %%
@triton.jit
def copy_view_kernel(x_ptr, out_ptr, width, row_stride, col_stride, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    ### BEGIN SOLUTION
    values = tl.load(x_ptr + row * row_stride + cols * col_stride, mask=cols < width)
    tl.store(out_ptr + row * width + cols, values, mask=cols < width)
    ### END SOLUTION


def copy_view(x, out):
    height, width = x.shape
    grid = (height, triton.cdiv(width, 1024))
    copy_view_kernel[grid](x, out, width, x.stride(0), x.stride(1), BLOCK=1024)


# %%
check(copy_view)

# %% [markdown]
# **Predict.** Each call below copies 2 × 32 floats, which is 256 bytes. So the stores touch 8
# sectors. How many do the loads add, for each of the three views? The tables show the total.

# %%
base = torch.randn(64, 64)
for view in (base[:2, :32], base[:2, ::2], base.T[:2, :32]):
    run(copy_view, view, torch.zeros(2, 32))

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# 8, 16 and 64. The bytes loaded are the same each time, but not the sectors that they are
# in. Skipping from row to row is harmless, because each load stays within one row. Taking every
# other column wastes half of each sector. In the transposed view, neighbours in the tile are a
# whole row apart in memory, and each 4-byte float costs a 32-byte sector of its own.
# </details>
#
# ## Who does the loading
#
# To see where those counts come from, look one level below the tile. A program is run by
# a team of **threads**, 128 unless you ask otherwise, and the compiler deals the positions of a
# tile out among them. Threads come in groups of 32, called **warps**. The threads of a warp
# execute each instruction together, so a load is 32 addresses handed over at once.
#
# The hardware sorts those addresses into sectors, and fetches each sector once. When neighbouring
# threads want neighbouring addresses, their 32 requests merge into a few. That is **coalescing**.

# %%
figures.one_warp()

# %% [markdown]
# Stores work in the same way. You never number the threads in Triton: the compiler looks for the
# direction in which your addresses are consecutive, and lines the threads up along it. Your part
# is to see that there is such a direction, in every load and every store.
#
# ## Transpose, the obvious way
#
# `x.T` is free, but it only puts the work off until a kernel has to read it. To transpose for real,
# the elements have to move: `out[c, r] = x[r, c]`. You have seen that reading down a column is
# bad. So read along a row, and put each element where it belongs.

# %%
figures.row_to_column()

# %% [markdown]
# ### Exercise: `transpose_naive`
#
# `x` is contiguous and `height × width`, and `out` is `width × height`. Each program loads a run
# of one row of `x`, and stores it. Write the kernel's body and the launch.


# %%
@triton.jit
def transpose_naive_kernel(x_ptr, out_ptr, height, width, BLOCK: tl.constexpr):
    ### BEGIN SOLUTION
    row = tl.program_id(0)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x_ptr + row * width + cols, mask=cols < width)
    tl.store(out_ptr + cols * height + row, values, mask=cols < width)
    ### END SOLUTION


def transpose_naive(x, out):
    height, width = x.shape
    ### BEGIN SOLUTION
    grid = (height, triton.cdiv(width, 1024))
    transpose_naive_kernel[grid](x, out, height, width, BLOCK=1024)
    ### END SOLUTION


# %%
check(transpose_naive)

# %% [markdown]
# **Predict.** The matrix below is bfloat16, so a sector holds 16 elements. For every 16 elements,
# how many sectors do your loads touch, and how many do your stores? A copy touches two. What
# share of the limit does that suggest? (A transpose has no FLOPs, so the left panel counts useful
# bytes in their place.)

# %%
roofline(transpose_naive, "square")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# One sector for the loads and sixteen for the stores: 17 against 2, which suggests about 12%. The
# measurement is worse still.
#
# The extra sectors need not even cross the bus. Other programs soon fill in the rest of each one,
# and L2 puts the pieces together. But L2 can serve only so many requests a second, however little
# each one carries. So the blue dot sits far *below* the roof: the bus is idle, waiting for the cache.
#
# Without a GPU, your own bar is a wide range. It is modelled on the bus and knows nothing of that
# queue, so it can only say what would happen if the wasted sectors cost everything, or nothing.
# </details>
#
# ## Transpose, a square at a time
#
# Read a row and you must write a column. Write a row and you must read a column. With a 1-D tile
# there is no way out.
#
# But a square has both. Load a square patch of `x` and you read a short run from each of its rows.
# Its place in `out` is a square too, so you write a short run to each row there. A run needs only
# to fill its sectors. The turning happens in between, on the chip.

# %%
figures.through_a_tile()

# %% [markdown]
# `tl.trans(tile)` swaps a tile's two axes. There is a puzzle in that. For the load, the threads
# were lined up along the rows of `x`, and for the store they must be lined up along its columns.
# So nearly every value is in the wrong thread's registers.
#
# Each SM has a small, fast **shared memory** that all the threads of a program can reach. They
# write the tile there, wait for each other, and read it back the other way round. Triton writes
# that code for you whenever a tile has to change hands. In lesson 15 you will write it yourself.
#
# ### Exercise: `transpose_tiled`
#
# The same tensors as in `transpose_naive`. Tiles can hang over both edges, and `x` need not be
# square, so think about which mask goes with which shape. **Budget:** on 128 × 192 in bfloat16, at
# least 90% of each sector used, and at most 1.05 times the least bytes.


# %%
@triton.jit
def transpose_tiled_kernel(x_ptr, out_ptr, height, width, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)  # of x, and so columns of out
    cols = tl.program_id(1) * TILE + tl.arange(0, TILE)  # of x, and so rows of out
    ### BEGIN SOLUTION
    in_x = (rows[:, None] < height) & (cols[None, :] < width)
    tile = tl.load(x_ptr + rows[:, None] * width + cols[None, :], mask=in_x)
    in_out = (cols[:, None] < width) & (rows[None, :] < height)
    tl.store(out_ptr + cols[:, None] * height + rows[None, :], tl.trans(tile), mask=in_out)
    ### END SOLUTION


def transpose_tiled(x, out):
    height, width = x.shape
    grid = (triton.cdiv(height, 64), triton.cdiv(width, 64))
    transpose_tiled_kernel[grid](x, out, height, width, TILE=64)


# %%
check(transpose_tiled)

# %% [markdown]
# See which program handles which patch. Find program 1 in both pictures.

# %%
run(transpose_tiled, torch.randn(128, 192), torch.zeros(192, 128))

# %% [markdown]
# **Predict.** Every element now makes a detour through shared memory. How much of the limit does
# that cost? And the second matrix below has one row fewer and one column more. Can that matter?

# %%
roofline(transpose_tiled)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The detour costs almost nothing. Shared memory is on the SM, and far faster than the bus.
#
# The odd shape does matter, though only a measured bar can show it: a hatched one scales up the
# check's tidy 128 × 192. The odd shape's rows start anywhere within a sector, so a run has a
# part-used sector at each end. And a thread can move 16 bytes with one instruction only if their
# address is a multiple of 16. Here the compiler cannot promise that, and moves one element at a
# time. This is one reason why the sizes in a model are nearly always multiples of 64.
# `kernels_ref` wins back nearly all of the loss. It starts each run at the aligned address just
# before it, and moves the elements to their places in shared memory.
#
# The PyTorch bar is `x.T.contiguous()`. It goes through a general copy that follows the strides, as
# your `copy_view` does, and pays for it in the same way.
# </details>
#
# ## Doubling an image
#
# Now an op whose input and output do not match one to one. Image decoders and segmentation
# networks double their feature maps by **bilinear** interpolation. Take one row first. Each pixel
# splits into two halves, and each half is a blend: ¾ of the pixel that it lies in, the *near* one,
# and ¼ of the neighbour on its own side, the *far* one.

# %%
figures.near_and_far()

# %% [markdown]
# At the edge there is no neighbour, and the near pixel stands in for it. Masks will not do that for
# you. Instead, **clamp** the index: `tl.maximum(i, 0)` and `tl.minimum(i, width - 1)` keep it inside.
#
# In two dimensions, apply the rule along the rows and then down the columns. An output pixel has a
# near and a far row, and a near and a far column, so it blends four pixels of `x`.
#
# Should a program own a patch of the input or of the output? When in doubt, **own the output**.
# Then each element is written exactly once, in tidy runs, and the irregular part is left to the
# loads, where a cache can help. A load may use any tile of addresses, repeats included. That is
# called a **gather**.
#
# ### Exercise: `resize2x_gather`
#
# `x` is contiguous and `batch × channels × height × width`. That is just a stack of up to 30,000
# images, so the grid gets a third dimension to choose one. `out` has twice the height and width.
# Compute in float32.
#
# Each program makes a run of one row of `out`, at `row` and `cols`. Leave the finished tile in
# `blend`.


# %%
@triton.jit
def resize2x_gather_kernel(x_ptr, out_ptr, height, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x_ptr += tl.program_id(2) * height * width
    out_ptr += tl.program_id(2) * 4 * height * width
    mask = cols < 2 * width
    ### BEGIN SOLUTION
    near_row, near_col = row // 2, cols // 2
    far_row = tl.minimum(tl.maximum(near_row + tl.where(row % 2 == 0, -1, 1), 0), height - 1)
    far_col = tl.minimum(tl.maximum(near_col + tl.where(cols % 2 == 0, -1, 1), 0), width - 1)
    blend = 9 / 16 * tl.load(x_ptr + near_row * width + near_col, mask=mask).to(tl.float32)
    blend += 3 / 16 * tl.load(x_ptr + near_row * width + far_col, mask=mask).to(tl.float32)
    blend += 3 / 16 * tl.load(x_ptr + far_row * width + near_col, mask=mask).to(tl.float32)
    blend += 1 / 16 * tl.load(x_ptr + far_row * width + far_col, mask=mask).to(tl.float32)
    ### END SOLUTION
    tl.store(out_ptr + row * (2 * width) + cols, blend, mask=mask)


def resize2x_gather(x, out):
    batch, channels, height, width = x.shape
    grid = (2 * height, triton.cdiv(2 * width, 1024), batch * channels)
    resize2x_gather_kernel[grid](x, out, height, width, BLOCK=1024)


# %%
check(resize2x_gather)

# %% [markdown]
# **Predict.** Four loads for each output pixel is sixteen for each pixel of `x`. If all of those
# crossed the bus, you would make 16 + 4 trips of the size of `x` where 1 + 4 are needed, and reach
# 25% of the limit. If repeats were free, you would reach the roof. Which is it?

# %%
roofline(resize2x_gather)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# In between. The repeats come close together, so a cache serves them and `x` crosses the bus once.
# But a load that hits the cache is still an instruction, with an address to work out and a value to
# convert. Four of those for every 2 bytes stored is more than the SMs can hide.
#
# Why a run of one row, and not a square? The compiler cannot see a consecutive direction in
# `cols // 2`. Given a 2-D tile of such addresses it may line the threads up down the columns, and
# with 16 rows to a tile this kernel is about three times slower. The check would not notice,
# because it counts the sectors of whole tiles. A 1-D tile leaves the compiler no wrong way to choose.
# </details>
#
# ## Nine loads in place of sixteen
#
# The four output pixels that lie inside one input pixel draw on the same 3 × 3 neighbourhood. Let
# one position of the tile make all four, and nine loads do the work of sixteen.
#
# That brings this lesson's problem back. Along a row you now hold two tiles, the left halves and
# the right halves, which belong in the even and the odd columns of `out`. Store them one after the
# other, and each store has a stride of 2. The cure is the same as for the transpose: rearrange on
# the chip, then store a run. `tl.interleave(even, odd)` zips two tiles into one of twice the width.

# %%
figures.interleaving()

# %% [markdown]
# ### Exercise: `resize2x_interleaved`
#
# The same tensors as before, but `row` and `cols` now index `x`. The kernel applies the rule for
# one row three times: to `row`, and to the rows above and below it. So that step is a **helper**,
# a `triton.jit` function that a kernel calls. Finish `widened`, then blend its three results into
# `upper` and `lower`, the two rows of `out` that lie in `row`.
#
# **Budget:** on a 16 × 512 image, at most 10 elements loaded for each pixel of `x`, and stores
# that use at least 90% of each sector.


# %%
@triton.jit
def widened(row_ptr, cols, width):
    """Columns `cols` of the row at `row_ptr`, in float32, as a tile of twice the length."""
    mask = cols < width
    ### BEGIN SOLUTION
    left = tl.load(row_ptr + tl.maximum(cols - 1, 0), mask=mask).to(tl.float32)
    centre = tl.load(row_ptr + cols, mask=mask).to(tl.float32)
    right = tl.load(row_ptr + tl.minimum(cols + 1, width - 1), mask=mask).to(tl.float32)
    return tl.interleave(0.75 * centre + 0.25 * left, 0.75 * centre + 0.25 * right)
    ### END SOLUTION


@triton.jit
def resize2x_interleaved_kernel(x_ptr, out_ptr, height, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x_ptr += tl.program_id(2) * height * width
    out_ptr += tl.program_id(2) * 4 * height * width
    ### BEGIN SOLUTION
    above = widened(x_ptr + tl.maximum(row - 1, 0) * width, cols, width)
    here = widened(x_ptr + row * width, cols, width)
    below = widened(x_ptr + tl.minimum(row + 1, height - 1) * width, cols, width)
    upper, lower = 0.75 * here + 0.25 * above, 0.75 * here + 0.25 * below
    ### END SOLUTION
    out_cols = tl.program_id(1) * 2 * BLOCK + tl.arange(0, 2 * BLOCK)
    tl.store(out_ptr + (2 * row) * (2 * width) + out_cols, upper, mask=out_cols < 2 * width)
    tl.store(out_ptr + (2 * row + 1) * (2 * width) + out_cols, lower, mask=out_cols < 2 * width)


def resize2x_interleaved(x, out):
    batch, channels, height, width = x.shape
    grid = (height, triton.cdiv(width, 512), batch * channels)
    resize2x_interleaved_kernel[grid](x, out, height, width, BLOCK=512)


# %%
check(resize2x_interleaved)

# %% [markdown]
# **Predict.** The bytes that cross the bus have not changed at all. Will the time?

# %%
roofline("resize2x")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Yes, by more than a quarter. The dot moves straight up: with fewer loads to issue, the SMs nearly
# keep up with the bus again. (A modelled bar misses this gain. It counts sectors, not instructions.)
#
# What is left between you and `kernels_ref` is more of the same. Your loads of the left and right
# neighbours mostly fetch values that the middle load already holds. The reference loads four
# neighbours in one instruction and fetches only the two beyond their ends, so it needs 4½
# elements for each pixel where you need 9. It also fetches its input in bursts, because main memory
# loses time whenever it changes between reading and writing.
# </details>
#
# ## What you can do now
#
# - Read any view through its strides.
# - Look at a load or a store, and ask which way its addresses are consecutive. If the answer is
#   "no way", count its sectors.
# - When the input and the output disagree about that direction, take a 2-D tile and rearrange it on
#   the chip.
#
# In the next lesson one output depends on a whole row or a whole column, and you can already
# guess which of the two will be the awkward one.
