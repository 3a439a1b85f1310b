# %% [markdown]
# # 10. Top-k: choosing without branching
#
# A mixture-of-experts layer scores 256 experts for each token and sends it to the best 8. A search
# keeps the best 128 of a thousand candidates. A sampler keeps the likeliest 50 of 131,072 words.
# All three are **top-k**: the `k` largest values of each row, and where they were.
#
# The output is small, so the limit is one read of the input. But this op has no FLOPs to count.
# Its work is comparing and moving, and the ways that you know to do that are the wrong shape. A
# heap or a quickselect looks at one comparison to decide what to do next, while a tile does the
# same thing at every position, whatever the data. So for once the bus is not what holds us back.
# This ladder is about doing fewer operations for each element.
#
# You need reductions (lesson 4), helpers (lesson 5) and scans (lesson 9).

# %%
import torch
import triton
import triton.language as tl

from grader import check, hint, roofline, run
from grader.figures import l10_topk as figures

torch.topk(torch.tensor([[0.5, 2.0, -1.0, 2.0, 1.5]]), k=3)

# %% [markdown]
# > **The rules for every top-k here.** `x` is 2-D, in float32, float16 or bfloat16, with any row
# > stride. It may hold ties, negative numbers and infinities, but no NaN. `k` is from 1 to 256, and
# > at most the width. Fill `values` (in the dtype of `x`) and `indices` (int64). Both are
# > contiguous, `rows × k`, largest first. The values must be exact. Among equal values any columns
# > will do, but no column twice.
#
# ## Rung 1: take the maximum, k times
#
# A reduction finds one winner. So hold the row in registers, find its maximum, strike that position
# out, and repeat.

# %%
figures.strike_out()

# %% [markdown]
# Two details decide whether this is right. You need the winner's *column*, and only one even when
# several tie: among the positions that hold the maximum, take the smallest column, which is a
# second reduction (`tl.min`).
#
# The other is how to strike out. Overwriting the winner with `-inf` is the obvious way. But a
# sampler sets forbidden words to `-inf`, and if fewer than `k` are left, a struck position ties
# with them and wins again. Keep a mask of the positions that are still `free`.
#
# ### Exercise: `topk_argmax`
#
# Rows are up to 2,048 wide. Fill in one round: set `best` and `col`, and update `free`.


# %%
@triton.jit
def argmax_kernel(x_ptr, values_ptr, indices_ptr, stride, width, k, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    free = cols < width
    x = tl.load(x_ptr + row * stride + cols, mask=free).to(tl.float32)
    for rank in range(k):
        ### BEGIN SOLUTION
        best = tl.max(tl.where(free, x, -float("inf")), axis=0)
        col = tl.min(tl.where(free & (x == best), cols, BLOCK), axis=0)
        free = free & (cols != col)
        ### END SOLUTION
        tl.store(values_ptr + row * k + rank, best)
        tl.store(indices_ptr + row * k + rank, col)


def topk_argmax(x, k, values, indices):
    rows, width = x.shape
    block = triton.next_power_of_2(width)
    warps = max(block // 1024, 1)
    argmax_kernel[(rows,)](x, values, indices, x.stride(0), width, k, BLOCK=block, num_warps=warps)


# %%
check(topk_argmax)

# %% [markdown]
# **Predict.** The two shapes below have the same number of elements, and each is read once. One
# wants 8 from each row, the other 128. How do their times compare?
#
# (With no FLOPs to count, the left panel counts useful bytes: those of the input and the outputs.)

# %%
roofline(topk_argmax, "experts")
roofline(topk_argmax, "search")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The second takes about twenty times as long: the time follows `k`, not the bytes. Every round
# does half a dozen operations on every element, to remove just one of them. For a handful of
# winners that is affordable, and this short kernel is far ahead of PyTorch's general one. For 128
# it is many hundreds of operations for each element, and the bus stands idle.
#
# The modelled bar knows only your traffic, so in this lesson it is a ceiling and no more. Go by the
# measured ones.
# </details>
#
# ## Interlude: one integer for value and column
#
# A round learns nothing from the round before it. To do better we will have to move values around,
# with each one's column in tow, and settle ties at every turn. It would be far easier to sort plain
# integers that are all different. So let us make some.
#
# A float32 is a sign bit, then an exponent, then a fraction: the most significant part comes first.
# `x.to(tl.uint32, bitcast=True)` reads those same 32 bits as an integer, at no cost.
#
# **Predict.** If you sort floats by that integer, which come out in the right order?

# %%
for value in (-float("inf"), -2.0, -1.0, -0.0, 0.0, 1.0, 1.5, 2.0, float("inf")):
    bits = torch.tensor(value).view(torch.uint32).item()
    print(f"{value:5}   {bits >> 31} {bits >> 23 & 255:08b} {bits & 0x7FFFFF:023b}   {bits:13,}")

# %%
figures.float_order()

# %% [markdown]
# The positive ones. The negative ones have the top bit set, so they land above all of those, and
# they run backwards. Both faults are easy to mend: lift the positive half to the top of the range,
# and turn the negative half over into the bottom.
#
# Then shift the result left, in an int64, and put the column in the space: 23 bits will number 8
# million columns. That is a **key**. Keys compare as their values do, no two in a row are equal,
# and `key & 0x7FFFFF` says where each came from. (Some libraries save the wider integer by writing
# the column over the float's lowest bits. They can then pick the wrong one of two close values.)
#
# ### Exercise: `topk_keys`
#
# `x` is 1-D and contiguous, with up to 2²³ elements, and holds what the rules above allow. Return
# int64 keys from 0 to 2⁵⁵ − 1, with the column in the low 23 bits. A larger value must get a larger
# key, however small the difference. Equal values, such as 0.0 and −0.0, may go either way.


# %%
@triton.jit
def make_keys(x, cols):
    bits = x.to(tl.float32).to(tl.uint32, bitcast=True).to(tl.int64)  # from 0 to 2**32 - 1
    ### BEGIN SOLUTION
    ordered = tl.where(bits < 2**31, bits + 2**31, 2**32 - 1 - bits)
    return (ordered << 23) | cols
    ### END SOLUTION


@triton.jit
def load_keys(row_ptr, cols, width):
    """Padding gets -1, which loses to every key."""
    return tl.where(cols < width, make_keys(tl.load(row_ptr + cols, mask=cols < width), cols), -1)


@triton.jit
def keys_kernel(x_ptr, keys_ptr, width, BLOCK: tl.constexpr):
    cols = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(keys_ptr + cols, load_keys(x_ptr, cols, width), mask=cols < width)


def topk_keys(x, keys):
    keys_kernel[(triton.cdiv(len(x), 1024),)](x, keys, len(x), BLOCK=1024)


# %%
check(topk_keys)

# %% [markdown]
# ## Rung 2: a sorting network
#
# A **sorting network** is a sort whose comparisons are fixed in advance. In each layer, every
# position meets one partner; one of the two keeps the larger key and the other the smaller. No
# branches, and all positions busy at once: just the shape of a tile.
#
# Ours rests on one fact. Call a run of keys **bitonic** if it falls and then rises, or is such a
# run rotated. Compare each key of its first half with the key at the same place in its second
# half. The winners are then *exactly the larger half of the run*. And winners and losers are each
# bitonic again.

# %%
figures.bitonic_split()

# %% [markdown]
# The picture is most of the proof: a falling line and a rising line cross only once. To one side of
# the crossing the first half wins, to the other side the second, and every winner is at least as
# high as the crossing.
#
# Do the same within each half, then each quarter, and a bitonic run of 8 is sorted in 3 layers,
# with partners 4, 2 and 1 apart. Where do bitonic runs come from? From a falling run next to a
# rising one. So sort runs of 2 in alternating directions, then runs of 4, and so on.
#
# For top-k, stop at runs of `K`, which is `k` rounded up to a power of two. Of two neighbouring
# runs, only the larger half can matter. Keep the winners, *drop the losers*, and sort the runs
# again. The tile halves each time, until one run is left.

# %%
figures.network()

# %% [markdown]
# ### Exercise: `topk_bitonic`
#
# Rows are up to 2,048 wide. Write the two kinds of layer. The check's first case is the row in the
# figure.
#
# - `exchange`: position `i` meets position `i ^ GAP`, whose key `partner` fetches for you. Runs are
#   `RUN` long. Runs 0, 2, 4, … are being sorted to fall, and the others to rise. For a power of two
#   `n`, `(i & n) == 0` says that `i` is in an even-numbered group of `n` positions.
# - `winners`: runs 0 and 1 give their `K` winners, then runs 2 and 3, and so on, in a 1-D tile of
#   half the size. `partner` shows how `tl.reshape` can put two runs on an axis of their own.
#
# `tl.static_range` is a loop that the compiler unrolls, so its counter is a constexpr and the tile
# may change size. **Budget:** for `k` = 128, at most 100 reductions for a row of 512. Each
# `partner` is one, and rung 1 makes 256.


# %%
@triton.jit
def partner(keys, GAP: tl.constexpr):
    """Position i gets keys[i ^ GAP]: the sum of its pair, less its own key."""
    pairs = tl.reshape(keys, (keys.shape[0] // (2 * GAP), 2, GAP))
    return tl.reshape(tl.sum(pairs, axis=1, keep_dims=True) - pairs, keys.shape)


@triton.jit
def exchange(keys, GAP: tl.constexpr, RUN: tl.constexpr):
    i, other = tl.arange(0, keys.shape[0]), partner(keys, GAP)
    ### BEGIN SOLUTION
    first, falling = (i & GAP) == 0, (i & RUN) == 0
    return tl.where((keys > other) == (first == falling), keys, other)
    ### END SOLUTION


@triton.jit
def winners(keys, K: tl.constexpr):
    ### BEGIN SOLUTION
    runs = tl.reshape(keys, (keys.shape[0] // (2 * K), 2, K))
    return tl.reshape(tl.max(runs, axis=1), (keys.shape[0] // 2,))
    ### END SOLUTION


@triton.jit
def sort_runs(keys, LOG_RUN: tl.constexpr):
    """Sorts bitonic runs of 2**LOG_RUN keys, to fall and rise in turn."""
    for level in tl.static_range(LOG_RUN - 1, -1, -1):
        keys = exchange(keys, 1 << level, 1 << LOG_RUN)
    return keys


@triton.jit
def largest(keys, LOG_K: tl.constexpr, LOG_BLOCK: tl.constexpr):
    """The largest 2**LOG_K of 2**LOG_BLOCK keys, falling."""
    for log_run in tl.static_range(1, LOG_K + 1):
        keys = sort_runs(keys, log_run)
    for _ in tl.static_range(LOG_BLOCK - LOG_K):
        keys = sort_runs(winners(keys, 1 << LOG_K), LOG_K)
    return keys


@triton.jit
def write_top(keys, row_ptr, values_ptr, indices_ptr, k):
    """A key knows its column, and the column leads back to the exact value."""
    row, ranks, cols = tl.program_id(0), tl.arange(0, keys.shape[0]), keys & 0x7FFFFF
    mask = (ranks < k) & (keys >= 0)
    tl.store(values_ptr + row * k + ranks, tl.load(row_ptr + cols, mask=mask), mask=ranks < k)
    tl.store(indices_ptr + row * k + ranks, cols, mask=ranks < k)


@triton.jit
def bitonic_kernel(
    x_ptr, values_ptr, indices_ptr, stride, width, k, LOG_K: tl.constexpr, LOG_BLOCK: tl.constexpr
):
    row_ptr = x_ptr + tl.program_id(0) * stride
    keys = load_keys(row_ptr, tl.arange(0, 1 << LOG_BLOCK), width)
    write_top(largest(keys, LOG_K, LOG_BLOCK), row_ptr, values_ptr, indices_ptr, k)


def log2_up(n):
    return (n - 1).bit_length()


def topk_bitonic(x, k, values, indices):
    rows, width = x.shape
    warps = max(triton.next_power_of_2(width) // 512, 1)
    bitonic_kernel[(rows,)](
        x, values, indices, x.stride(0), width, k, log2_up(k), log2_up(width), num_warps=warps
    )


# %%
check(topk_bitonic)

# %% [markdown]
# **Predict.** Sorting runs of 128 takes 1 + 2 + … + 7 = 28 layers, and the rest are on ever smaller
# tiles. Runs of 8 take 6. Set those against 128 rounds and 8 rounds. Does the network win on both
# shapes?

# %%
roofline(topk_bitonic, "experts")
roofline(topk_bitonic, "search")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# It is about seven times as fast where `k` is large: its work grows as (log `k`)², not as `k`. But
# a layer costs more than a round. The keys are 64 bits wide, and most partners are in another
# thread's registers. With only 8 winners there are too few rounds to save, and rung 1 stays ahead.
#
# Triton has this network built in, as `tl.sort` and `tl.topk`. They return no indices, and you know
# what to do about that.
# </details>
#
# ## Interlude: closing the gaps
#
# A vocabulary does not fit in a tile, and it would be a waste to sort it: nearly every word is
# hopeless. Suppose that someone told you a **bar**, a key that only a few hundred reach. You could
# walk along the row, copy those to a short list, and give the list to your network.
#
# In Python that is `kept.append(key)`. In a tile, all the survivors store at once, so each must
# work out its own slot: the number of survivors before it. That is a scan, and
# `tl.cumsum(tile, axis=0)` is the running total. The whole move is called **compaction**.

# %%
figures.compaction()

# %% [markdown]
# ### Exercise: `compact_keys`
#
# `keys` is 1-D and contiguous, of any length. Copy those that are at least `bar` to `kept`, in
# their order, and put their number in `count[0]`. `bar` is not negative, at least one key reaches
# it, and `kept` has just enough room. Write `append`, which is told how many slots are `filled`
# already and returns the new number. `.to(tl.int32)` turns a mask into ones and zeros.


# %%
@triton.jit
def append(kept_ptr, filled, keys, bar):
    ### BEGIN SOLUTION
    survives = keys >= bar
    slots = filled + tl.cumsum(survives.to(tl.int32), axis=0) - 1
    tl.store(kept_ptr + slots, keys, mask=survives)
    return filled + tl.sum(survives.to(tl.int32), axis=0)
    ### END SOLUTION


@triton.jit
def compact_kernel(keys_ptr, bar, kept_ptr, count_ptr, width, BLOCK: tl.constexpr):
    filled = 0
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        filled = append(kept_ptr, filled, tl.load(keys_ptr + cols, cols < width, other=-1), bar)
    tl.store(count_ptr, filled)


def compact_keys(keys, bar, kept, count):
    compact_kernel[(1,)](keys, bar, kept, count, len(keys), BLOCK=1024)


# %%
check(compact_keys)

# %% [markdown]
# ## Rung 3: find the bar by counting
#
# The bar must let through at least `k` keys, and no more than the list has room for. You can find
# one without comparing any two keys.
#
# Read a key's 55 bits as 11 **digits** of 5 bits, and count how many keys start with each of the
# 32 digits. Add up the counts from the top until you reach `k`. The `k`-th largest key starts with
# that digit. Keys with a higher one are certainly in, and keys with a lower one certainly out. If
# that leaves too many, look at the second digit of the undecided ones, and so on. This is **radix
# select**.

# %%
figures.radix_passes()

# %% [markdown]
# Each digit is one pass over the row, and the number of passes hardly depends on `k`. Ties need no
# thought at all. If a whole row holds one value, the search just carries on into the digits of the
# column, where all keys differ.
#
# ### Exercise: `topk_radix`
#
# Rows are up to 2²³ wide, and the list has `ROOM` for 512 keys. (A bar that is too low overfills
# it, which shows up as a bad store in `append`.) `find_bar` keeps three things: `prefix`, the
# digits chosen so far, as a number; `above`, how many keys are certainly in; and `undecided`, how
# many start with `prefix`. Fill in the counting, and then the choice of the next digit, which
# updates all three.
#
# `tl.histogram(tile, 32, mask=mask)` counts how often each of 0 to 31 occurs where the mask is
# true. Its tile must be **int32**. `tl.cumsum(..., reverse=True)` adds up from the far end.
#
# **Budget:** on a row of 40,000 normally distributed values with `k` = 32, tiles of at most 32,768
# elements, and at most 10 times the least bytes.


# %%
@triton.jit
def find_bar(row_ptr, width, k, ROOM: tl.constexpr, BLOCK: tl.constexpr):
    """A bar that at least k keys reach, and at most ROOM."""
    prefix, above, undecided = tl.full((), 0, tl.int64), 0, 2**23  # any number, until counted
    digits, shift = tl.arange(0, 32), 55
    while (above + undecided > ROOM) & (shift > 0):
        shift -= 5  # this pass's digit is the lowest five bits of `keys >> shift`
        counts = tl.zeros((32,), tl.int32)
        for start in range(0, width, BLOCK):
            keys = load_keys(row_ptr, start + tl.arange(0, BLOCK), width)
            ### BEGIN SOLUTION
            head = keys >> shift
            counts += tl.histogram((head & 31).to(tl.int32), 32, mask=(head >> 5) == prefix)
            ### END SOLUTION
        ### BEGIN SOLUTION
        reaching = above + tl.cumsum(counts, axis=0, reverse=True)
        digit = tl.max(tl.where(reaching >= k, digits, 0), axis=0)
        above += tl.sum(tl.where(digits > digit, counts, 0), axis=0)
        undecided = tl.sum(tl.where(digits == digit, counts, 0), axis=0)
        prefix = prefix * 32 + digit
        ### END SOLUTION
    return prefix << shift


@triton.jit
def shortlist_kernel(
    x_ptr, kept_ptr, count_ptr, stride, width, k, ROOM: tl.constexpr, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    bar = find_bar(x_ptr + row * stride, width, k, ROOM, BLOCK)
    filled = 0
    for start in range(0, width, BLOCK):
        keys = load_keys(x_ptr + row * stride, start + tl.arange(0, BLOCK), width)
        filled = append(kept_ptr + row * ROOM, filled, keys, bar)
    tl.store(count_ptr + row, filled)


@triton.jit
def final_kernel(
    x_ptr, kept_ptr, count_ptr, values_ptr, indices_ptr, stride, k,
    LOG_K: tl.constexpr, LOG_ROOM: tl.constexpr,
):  # fmt: skip
    row, slots = tl.program_id(0), tl.arange(0, 1 << LOG_ROOM)
    keys = tl.load(kept_ptr + (row << LOG_ROOM) + slots, slots < tl.load(count_ptr + row), other=-1)
    write_top(largest(keys, LOG_K, LOG_ROOM), x_ptr + row * stride, values_ptr, indices_ptr, k)


def topk_radix(x, k, values, indices):
    (rows, width), stride, room = x.shape, x.stride(0), 512
    kept = torch.empty(rows, room, dtype=torch.int64, device=x.device)
    count = torch.empty(rows, dtype=torch.int32, device=x.device)
    shortlist_kernel[(rows,)](x, kept, count, stride, width, k, room, BLOCK=4096, num_warps=8)
    final_kernel[(rows,)](x, kept, count, values, indices, stride, k, log2_up(k), log2_up(room))


# %%
check(topk_radix)

# %% [markdown]
# **Predict.** The figure shows how many passes scores like these need, and compaction adds one.
# What is the most that this kernel could reach?

# %%
roofline(topk_radix, "vocabulary")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Three trips where one is needed, so a third of the limit. It reaches only a third of that, which
# is enough to beat PyTorch. Once more the bus is not the trouble. In each pass, making a key and
# then counting it or finding its slot takes dozens of integer operations, and nearly all of them
# are spent on words that never had a chance.
# </details>
#
# ## The whole ladder

# %%
roofline(topk_radix)

# %% [markdown]
# Three methods, each with its own ground: rounds for a handful of winners, a network for many, and
# counting for rows too long to hold. What they share is that no position ever takes a path of its
# own. A choice became a `tl.where`, a tie became a few more bits, and `append` became a scan.
#
# `kernels_ref` reads a row only once, thanks to one more observation. Cut a large tile into `k` or
# more groups and note each group's maximum, which is a plain reduction. The `k`-th largest of those
# maxima is a bar that at least `k` scores reach, and seldom many more. So the search for a bar
# looks at a few maxima instead of the whole tile. Compaction leaves a short list. Later tiles add
# the few scores that pass the bar, and the list is sorted at the end. You have all of those parts.
#
# The reference is written in CuTe DSL, which begins in lesson 14. It is about three times as fast
# as your best on the experts, over four times on the search, and nearly eight on the vocabulary.
