# %% [markdown]
# # 17. Cluster reduce: one row, many SMs
#
# For every token, a language model takes a softmax over its vocabulary: 128,000 scores for some
# models, and 262,000 for others. The limit is the one from lesson 5, **a read and a write, as fast
# as a copy**, and no kernel of yours has come near it at that width. The online kernel reads the
# row twice. The block kernel tries to hold it, and spills.

# %%
from functools import reduce
from math import inf
from operator import add

import cutlass
import numpy as np
import torch
from cutlass import Constexpr, Float32, Int32, cute

from grader import check, hint, roofline, run
from grader.figures import l17_cluster_reduce as figures
from grader.kit.rows import load_share, store_share, sum_share
from grader.kit.rows_reduce import block_reduce, reduce_slots
from grader.kit.rows_team import blocks_for, exp, shared_floats, shared_mbarrier
from grader.kit.threads import launch

roofline("softmax_block", "wide")
roofline("softmax_block", "widest")

# %% [markdown]
# The first picture has rows of 131,072. The second has rows twice as long: more of each is spilled,
# and the block kernel falls from a fifth of the limit to an eighth.
#
# Yet a row of 131,072 is not large. The GPU has registers enough for sixty of them. It is only too
# large for *one SM*.

# %%
figures.where_a_row_fits()

# %% [markdown]
# So let several blocks hold a part each. Lesson 5 said why they could not: programs cannot wait for
# each other, because the one that you wait for may not start until you have finished.
#
# The H100 added an exception. Launch with `cluster=[8, 1, 1]`, and each group of 8 blocks is a
# **cluster**, with two guarantees. Its blocks run at the same time, so waiting is safe. And they sit
# on neighbouring SMs with a network between them, so a thread can read and write the shared memory of
# another block, a **peer**. This is called **distributed shared memory**. A block's number in its
# cluster is its **rank**. A cluster has up to 8 blocks, or 16 on a data-centre GPU.
#
# You need lesson 16. Its work is imported above, finished. `block_reduce(value, op, threads)` gives
# every thread its block's result, and `reduce_slots(slots, op)` is its last step alone: it merges the
# rows of a small tensor in shared memory. Neither needs a neutral value.
#
# > **The rules for every CuTe DSL exercise here.** `x` is 2-D and contiguous, in float32, float16 or
# > bfloat16, with fewer than 2³¹ elements. Compute in float32. Running these kernels takes an H100 or a
# > later GPU (compute capability 9.0 or higher). Without one, `check` compiles them and reads the PTX,
# > where it can see most of the ways to get an exchange wrong.
#
# ## Rung 1: go and look
#
# As before, each exchange is worked out on the thread model first. The pattern is the block's, one
# level up: everybody leaves a result in a slot, waits, and merges the slots.
#
# | On the model | It is |
# |---|---|
# | `me.rank`, `me.ranks` | This block's rank, and the number of blocks in the cluster. |
# | `array.of(rank)` | The same shared array in that peer. |
# | `me.cluster_barrier()` | A barrier for every thread of the cluster. `me.barrier()` knows nothing of peers. |
#
# ### Exercise: `cluster_pull`
#
# All the threads of a block pass the same `value`, their block's result. Give every thread the merge
# of all the blocks' values: let each block put its own in `mine`, and read the others'.
# `reduce(op, items)` merges a list. In every exercise on the model here, a cluster has 2 to 16 blocks
# of one or more warps, and `op` is a sum, a maximum or a minimum.
#
# **Predict.** `block_merge` needed one barrier. Is one enough here? Try it, and read what the check
# has to say.


# %%
def cluster_pull(me, value, op):
    mine = me.shared("mine", 1)
    ### BEGIN SOLUTION
    if me.thread == 0:
        mine[0] = value
    me.cluster_barrier()  # every peer has started, and has written
    merged = reduce(op, [mine.of(rank)[0] for rank in range(me.ranks)])
    me.cluster_barrier()  # nobody ends while a peer is still reading
    return merged
    ### END SOLUTION


# %%
check(cluster_pull)


# %%
def pull_tens(me):
    return cluster_pull(me, 10 * (me.rank + 1), add)


def watch_pull():
    return launch(pull_tens, threads=32, blocks=4, cluster=4).results[0]


run(watch_pull)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# A block's shared memory is gone when the block ends. Within a block that never mattered, since the
# reader was itself keeping the block alive. Here a quick block can read, return and take its slot
# with it, while a slow peer has yet to look. So it takes a second barrier just to leave.
# </details>
#
# ## Rung 2: a mailbox in every block
#
# Pulling crosses the network again and again: to meet, to ask, to be answered, and to meet once more.
# Turn it round. Each block *sends* its result to every block, itself included, and then each merges
# its own copy. Nobody has to ask for anything, so a result crosses the network once.

# %%
figures.all_to_all()

# %% [markdown]
# A send does not wait for its delivery, so the receiver has to know when its mail is in. No barrier
# so far can tell it: they count threads. A **transaction barrier** is a small object in shared memory
# that can also count *bytes*. It opens when all the arrivals that it expects have happened and all
# the bytes that it expects have landed.
#
# | On the model | Who calls it | What it does |
# |---|---|---|
# | `mail.setup(1)` | one thread | Expect one arrival. |
# | `mail.arrive(expect_bytes=n)` | the same thread | Be that arrival, and expect `n` bytes. |
# | `me.send(value, to=rank, into=slots, at=index, barrier=mail)` | a sender | Write to `slots[index]` in that peer, and count the bytes on that peer's `mail`. |
# | `mail.wait(0)` | every reader | Wait until it opens. Openings are called **phases**, and the first is phase 0. |
#
# Here one thread posts two numbers to its own block.
#
# **Predict.** What goes wrong if it expects 16 bytes? And 2, because there are two numbers? Then give
# it the right count, and try waiting for phase 1.


# %%
def post_to_self(me):
    inbox, bell = me.shared("inbox", 2), me.transaction_barrier("bell")
    if me.rank == 0 and me.thread == 0:
        bell.setup(1)
        bell.arrive(expect_bytes=16)
        me.send((10, 20), to=0, into=inbox, at=0, barrier=bell)
        bell.wait(0)
        print(inbox[0] + inbox[1])


def watch_post():
    launch(post_to_self, blocks=2, cluster=2)


run(watch_post)

# %% [markdown]
# Expect too much and it is a deadlock. Expect too little and the barrier opens early or never.
#
# ### Exercise: `cluster_push`
#
# The same task as `cluster_pull`, by post. In `set_up_mailbox`, prepare the barrier for a message of
# `floats` numbers from every block. In `cluster_push`, send this block's value to every block, wait
# for the mail and merge it. `slots` has two dimensions here, so an index is a pair, as in `at=(2, 0)`.
# Use one thread for each peer, and mind that a quick block could send to a peer whose mailbox is not
# ready. Wait for that in `cluster_push`, so that `set_up_mailbox` waits for nobody.
#
# **Budget:** one cluster barrier, no read of a peer, and one message from each block to each.


# %%
def set_up_mailbox(me, floats):
    """A row of slots for each sender, and the barrier that counts what lands in them."""
    slots, mail = me.shared("slots", me.ranks, floats), me.transaction_barrier("mail")
    ### BEGIN SOLUTION
    if me.thread == 0:
        mail.setup(1)
        mail.arrive(expect_bytes=4 * floats * me.ranks)
    ### END SOLUTION
    return slots, mail


def cluster_push(me, value, op):
    slots, mail = set_up_mailbox(me, 1)
    ### BEGIN SOLUTION
    me.cluster_barrier()  # every mailbox is ready
    if me.thread < me.ranks:
        me.send(value, to=me.thread, into=slots, at=(me.rank, 0), barrier=mail)
    mail.wait(0)
    return reduce(op, [slots[rank, 0] for rank in range(me.ranks)])
    ### END SOLUTION


# %%
check(cluster_push)


# %%
def push_tens(me):
    return cluster_push(me, 10 * (me.rank + 1), add)


def watch_push():
    return launch(push_tens, threads=32, blocks=4, cluster=4).results[0]


run(watch_push)

# %% [markdown]
# **Predict.** `cluster_pull` needed a barrier before it could end. Why does this need none?
#
# <details><summary><b>The answer</b></summary>
#
# Each block waits for a message from every peer before it can end, and after those nobody has anything
# more to send it. Nobody reads its memory but itself.
# </details>
#
# The one cluster barrier that is left does not depend on the data, so the real kernel hides it. The
# barrier comes in two halves. `cluster_arrive_relaxed()` says "my mailbox is ready", and
# `cluster_wait()` waits until everybody has said so. Put the loads between the two, and the wait is
# over before you get to it.

# %%
figures.timeline()

# %% [markdown]
# ### Exercise: `row_sum_cluster`
#
# NVIDIA's name for a transaction barrier is **mbarrier**.
#
# | On the model | In `cute.arch` |
# |---|---|
# | `mail.setup(1)` | `mbarrier_init(barrier, 1)` |
# | `mail.arrive(expect_bytes=n)` | `mbarrier_arrive_and_expect_tx(barrier, n)` |
# | `me.send(...)` | `store_async_dsmem(pointer, bits, barrier, peer)` |
# | `mail.wait(0)` | `mbarrier_wait(barrier, 0)` |
#
# All blocks lay out their shared memory alike. So you pass pointers to your *own* slot and barrier,
# and the store goes to the same places in the peer. A GPU does not explain a deadlock, but `check`
# stops the kernel at its time limit, and your notebook carries on.
#
# Rows have any width, and `out` is float32 with one element for each row. Fill in two blanks.
#
# In `open_mailbox`, tell the barrier to expect a message of `floats` floats from every block.
#
# In `cluster_reduce`, send this block's value to every block, wait for the mail and merge it. Use
# one thread for each peer. `slots[n, None].iterator` is a pointer to row `n` of the slots. The store
# takes integers, and `value.bitcast(Int32)` relabels a float's bits without changing them.
#
# **The check looks for** stores to peers, a barrier that expects as many bytes as its slots hold,
# and a wait that holds back every thread until they are in.


# %%
@cute.jit
def open_mailbox(blocks, floats):
    """A row of slots for each sender, and the mbarrier that counts what lands in them."""
    slots, barrier = shared_floats(blocks, floats), shared_mbarrier()
    first = cute.arch.thread_idx()[0] == 0
    if first:
        cute.arch.mbarrier_init(barrier, 1)
    cute.arch.sync_warp()  # the set-up is one instruction for the whole warp: see it finished
    if first:
        ### BEGIN SOLUTION
        cute.arch.mbarrier_arrive_and_expect_tx(barrier, 4 * floats * blocks)
        ### END SOLUTION
    cute.arch.mbarrier_init_fence()  # whoever hears that we are ready also sees the barrier
    return slots, barrier


@cute.jit
def cluster_reduce(value, op, mailbox):
    """Every thread passes its block's value, and gets the whole cluster's merged."""
    slots, barrier = mailbox
    thread, rank = cute.arch.thread_idx()[0], cute.arch.block_idx_in_cluster()
    blocks = slots.shape[0]
    ### BEGIN SOLUTION
    if thread < blocks:  # thread p writes to block p, in the row that belongs to this sender
        cute.arch.store_async_dsmem(
            slots[rank, None].iterator, value.bitcast(Int32), barrier, thread
        )
    cute.arch.mbarrier_wait(barrier, 0)
    return reduce_slots(slots, op)
    ### END SOLUTION


def place_in_team(blocks, threads):
    """A cluster takes a row. Returns the row, this thread's number in the team, and its size."""
    member = cute.arch.block_idx_in_cluster() * threads + cute.arch.thread_idx()[0]
    return cute.arch.cluster_idx()[0], member, blocks * threads


@cute.kernel
def row_sum_cluster_kernel(x, out, blocks: Constexpr, threads: Constexpr):
    row, member, team = place_in_team(blocks, threads)
    mailbox = open_mailbox(blocks, 1)
    cute.arch.cluster_arrive_relaxed()
    total = block_reduce(sum_share(x, row, member, team), add, threads)
    cute.arch.cluster_wait()  # from here on, every peer's mailbox is ready
    total = cluster_reduce(total, add, mailbox)
    if member == 0:
        out[row] = total


@cute.jit
def row_sum_cluster(x, out):
    blocks, threads = 8, 1024
    row_sum_cluster_kernel(x, out, blocks, threads).launch(
        grid=[x.shape[0] * blocks], block=[threads], cluster=[blocks, 1, 1]
    )


# %%
check(row_sum_cluster)

# %% [markdown]
# **Predict.** There are 8 rows of 16 million. `row_sum_block` runs them on 8 of the 132 SMs, and
# this kernel has eight times the blocks. Is it eight times as fast?

# %%
roofline(row_sum_cluster, "fewest")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# About three times, because then it meets the roof. One SM, with 1,024 threads that each have
# several 16-byte loads under way, can take about 4% of what the bus carries. Eight SMs are
# far too few, and 64 are enough.
#
# Lesson 5 cured the same trouble with scratch memory and a second launch. Here the partial sums
# never leave the chip, and there is one launch. For a sum that is a convenience. For a softmax it is
# everything, because registers last only as long as the kernel.
# </details>
#
# ## Rung 3: softmax across a cluster
#
# Now take `softmax_block` and make the team larger. A row of 131,072 goes to 8 blocks of 256
# threads, with 64 elements for each thread. Nothing spills, and the blocks are small enough to share
# an SM with blocks of other rows, which load while these wait for their mail.

# %%
figures.exchanges(2)

# %% [markdown]
# ### Exercise: `softmax_cluster`
#
# `out` has the shape and dtype of `x`. Rows have any width up to 262,144. Values may be huge, very
# negative or `-inf`, but each row has a finite one. The share is loaded and the cluster has met.
# Write the rest.
#
# There are two mailboxes, for the reason that lesson 16 had two sets of slots: a quick block's sum
# must not land on a maximum that a slow block has yet to read. **The check looks for** both values
# crossing the cluster, each behind a wait of its own, and no second read of `x`.


# %%
MAX, ADD = cute.ReductionOp.MAX, cute.ReductionOp.ADD


@cute.kernel
def softmax_cluster_kernel(x, out, blocks: Constexpr, threads: Constexpr):
    row, member, team = place_in_team(blocks, threads)
    max_mailbox, sum_mailbox = open_mailbox(blocks, 1), open_mailbox(blocks, 1)
    cute.arch.cluster_arrive_relaxed()
    share = load_share(x, row, member, team, -inf)
    cute.arch.cluster_wait()
    ### BEGIN SOLUTION
    block_max = block_reduce(share.reduce(MAX, -inf, 0), cute.arch.fmax, threads)
    row_max = cluster_reduce(block_max, cute.arch.fmax, max_mailbox)
    terms = exp(share - row_max)
    block_sum = block_reduce(terms.reduce(ADD, 0.0, 0), add, threads)
    row_sum = cluster_reduce(block_sum, add, sum_mailbox)
    store_share(out, row, member, team, terms * (1.0 / row_sum))
    ### END SOLUTION


@cute.jit
def softmax_cluster(x, out):
    blocks, threads = blocks_for(x.shape[1], each=256 * 64), 256
    softmax_cluster_kernel(x, out, blocks, threads).launch(
        grid=[x.shape[0] * blocks], block=[threads], cluster=[blocks, 1, 1]
    )


# %%
check(softmax_cluster)

# %% [markdown]
# **Predict.** Two trips, where `softmax_online` makes three. But eight SMs now stop twice in every
# row to wait for the slowest of them. Is it worth it?

# %%
roofline(softmax_cluster, "wide")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Easily. It is 1.5 times as fast as `softmax_online` and five times as fast as one block, and it
# is over 90% of the limit. **A softmax over 131,072 scores now takes about as long as copying them.**
#
# A third trip is 256 KB over the bus for each row, and the two exchanges are 512 bytes over a
# network on the chip. What they do cost is time: a block that is waiting holds its registers and has
# no loads under way. That is the last thing left to trim.
# </details>
#
# ## Rung 4: one exchange
#
# The sum waits for the maximum only because its terms have the maximum in them. You have met this
# before. In lesson 5 a program used the maximum *so far*, and repaired its sum afterwards. Now let
# each thread use the maximum *of its own share*. It can then work out its exponentials and its pair
# (maximum, sum) without a word to anyone, and two pairs merge by the same repair:
#
# $$m = \max(m_a, m_b) \qquad s = s_a\,e^{m_a - m} + s_b\,e^{m_b - m}$$
#
# Order does not matter to this merge, so it is an `op` like any other. It can go through the
# butterfly, the block's slots and the cluster's mailbox, and the pair travels as one 8-byte message.

# %%
figures.exchanges(1)

# %% [markdown]
# At the end, a thread holds terms that were taken against its own maximum. It need not compute them
# again: one factor repairs them all.
#
# **Predict.** A thread is dealt nothing but masked scores, all `-inf`. What is its pair, and what does
# that do to the row?
#
# <details><summary><b>The answer</b></summary>
#
# Its maximum is `-inf`, so its terms are `exp(-inf - -inf)`, which is NaN, and the merges spread that
# to every thread. In lesson 5 it took a whole tile of `-inf` to cause this. Now one thread's share is
# enough, and padding alone will do it on any short row. The cheapest cure is a maximum that starts
# from `LOWEST`, the lowest finite float32. It needs no test, and such a thread's pair has a sum of 0
# and changes nothing.
# </details>
#
# ### Exercise: `cluster_push_pairs`
#
# A whole softmax on the model. `share` is this thread's scores, as a NumPy array. Return their
# probabilities in the cluster's row. Scores may be huge, very negative or `-inf`, but the row has a
# finite one. `merge_in_block(me, value, op)` is your `block_merge`, able to carry pairs, and `me.send`
# takes a pair as one message. Use `np.exp` here: the plain `exp` is for CuTe DSL.
#
# **Budget:** that of `cluster_push`, and a single wait for mail.


# %%
from grader.kit.threads_reduce import merge_in_block

LOWEST = torch.finfo(torch.float32).min


def join_pairs(a, b):
    (max_a, sum_a), (max_b, sum_b) = a, b
    ### BEGIN SOLUTION
    new_max = max(max_a, max_b)
    return new_max, sum_a * np.exp(max_a - new_max) + sum_b * np.exp(max_b - new_max)
    ### END SOLUTION


def cluster_push_pairs(me, share):
    slots, mail = set_up_mailbox(me, 2)
    me.cluster_barrier()
    ### BEGIN SOLUTION
    own_max = max(share.max(), LOWEST)
    terms = np.exp(share - own_max)
    pair = merge_in_block(me, (own_max, terms.sum()), join_pairs)
    if me.thread < me.ranks:
        me.send(pair, to=me.thread, into=slots, at=(me.rank, 0), barrier=mail)
    mail.wait(0)
    pairs = [(slots[rank, 0], slots[rank, 1]) for rank in range(me.ranks)]
    row_max, row_sum = reduce(join_pairs, pairs)
    return terms * (np.exp(own_max - row_max) / row_sum)
    ### END SOLUTION


# %%
check(cluster_push_pairs)

# %% [markdown]
# **Predict.** Every thread of rank 0 has the single score 0, and every thread of rank 1 has a 5. Which
# two pairs cross the network?


# %%
def score_by_rank(me):
    return cluster_push_pairs(me, np.array([5.0 * me.rank]))


def watch_pairs():
    return launch(score_by_rank, threads=32, blocks=2, cluster=2).results[::32]


run(watch_pairs)

# %% [markdown]
# ### Exercise: `softmax_cluster_online`
#
# The same in CuTe DSL, on the inputs of `softmax_cluster`. Fill in three blanks: the merge, the
# exchange and the kernel. `block_reduce` and `reduce_slots` work on pairs as they stand.
# `store_async_dsmem` sends a tuple of two `Int32` as one message. NumPy cannot work on a GPU's
# values, so go back to `exp`.
#
# **The check looks for** one 8-byte message and a single wait, besides all that it looked for before.


# %%
@cute.jit
def merge_pairs(a, b):
    (max_a, sum_a), (max_b, sum_b) = a, b
    ### BEGIN SOLUTION
    new_max = cute.arch.fmax(max_a, max_b)
    return new_max, sum_a * exp(max_a - new_max) + sum_b * exp(max_b - new_max)
    ### END SOLUTION


@cute.jit
def cluster_merge(pair, mailbox):
    """Every thread passes its block's pair, and gets the row's."""
    slots, barrier = mailbox
    thread, rank = cute.arch.thread_idx()[0], cute.arch.block_idx_in_cluster()
    blocks = slots.shape[0]
    ### BEGIN SOLUTION
    message = pair[0].bitcast(Int32), pair[1].bitcast(Int32)
    if thread < blocks:
        cute.arch.store_async_dsmem(slots[rank, None].iterator, message, barrier, thread)
    cute.arch.mbarrier_wait(barrier, 0)
    return reduce_slots(slots, merge_pairs)
    ### END SOLUTION


@cute.kernel
def softmax_cluster_online_kernel(x, out, blocks: Constexpr, threads: Constexpr):
    row, member, team = place_in_team(blocks, threads)
    mailbox = open_mailbox(blocks, 2)
    cute.arch.cluster_arrive_relaxed()
    share = load_share(x, row, member, team, -inf)
    cute.arch.cluster_wait()
    ### BEGIN SOLUTION
    own_max = share.reduce(MAX, LOWEST, 0)
    terms = exp(share - own_max)
    pair = block_reduce((own_max, terms.reduce(ADD, 0.0, 0)), merge_pairs, threads)
    row_max, row_sum = cluster_merge(pair, mailbox)
    store_share(out, row, member, team, terms * (exp(own_max - row_max) / row_sum))
    ### END SOLUTION


@cute.jit
def softmax_cluster_online(x, out):
    blocks, threads = blocks_for(x.shape[1], each=256 * 64), 256
    softmax_cluster_online_kernel(x, out, blocks, threads).launch(
        grid=[x.shape[0] * blocks], block=[threads], cluster=[blocks, 1, 1]
    )


# %%
check(softmax_cluster_online)

# %% [markdown]
# Here is your whole kernel, as the GPU sees it. Find the three levels: which shuffles belong to the
# warp, which to the block and which to the cluster? Why do they number 10, 6 and 6?

# %%
scores = torch.randn(2, 131_072, dtype=torch.bfloat16)
run(softmax_cluster_online, scores, torch.zeros_like(scores))

# %% [markdown]
# <details><summary><b>The answer</b></summary>
#
# A pair takes two shuffles a step. The warp has 32 lanes, so five steps. The block has 8 warps and
# the cluster has 8 blocks, so three steps each. In all, 2,048 threads on 8 SMs agree on a maximum
# and a sum in eleven steps, one barrier and one message from each block to each.
# </details>
#
# **Predict.** The same bytes as the last rung, a few more exponentials, and half of the waits. How
# much is left to win?

# %%
roofline(softmax_cluster_online, "wide")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# About one point, which brings you level with `kernels_ref`. There was no more to win: three blocks
# fit on an SM, and while one waits the other two keep the bus busy. A wait costs only what other work
# fails to hide.
#
# If you have a GPU, take some of that cover away. With 512 threads in a block only two blocks fit,
# and the gap between the two kernels grows to several points. One exchange is the version that stays
# near the roof when the launch is not ideal.
# </details>
#
# ## The whole ladder

# %%
roofline("softmax")

# %% [markdown]
# Every rung has answered one question: where does the row wait while its sum is being
# found? In main memory, in the L2 cache, in one SM's registers, and at last in those of eight,
# or of sixteen for the rows of 262,144.
#
# Here is the heart of `kernels_ref.softmax`. You can read every line of it now.

# %%
from grader.kit.reference import reference_source

reference_source("rows.reduce", "cluster_reduce")

# %% [markdown]
# It sends a tuple of any length, a float at a time, behind one wait. `scratch` holds its mailbox,
# and `turn` counts the exchanges of a kernel that takes row after row. What really separates it
# from yours is the shapes that it copes with:
#
# - **It picks the team by the shape**: a few lanes for a tiny row, then a warp, a block, a cluster.
#   Four rows of 4 million are too long for any cluster's registers, which is why your last rungs
#   are missing from the last panel. There the reference's blocks swap their pairs through main
#   memory, and each tile waits in shared memory while the next row's is loaded.
# - **It keeps its 16-byte loads on odd widths.** With 50,257 columns most rows start at an awkward
#   address, and `load_share` drops to one element at a time. The reference loads only the two ends
#   of a row that way.
# - **It takes strided rows**, and is seldom compiled again for a new width.
#
# Nothing in your exchange is about softmax. Change the `op` and the last line, and the same kernel
# is RMSNorm, LayerNorm or cross-entropy, as lesson 18 shows. The short path ends here: if you came
# by it, go back to lesson 2 for the rest of the course.
