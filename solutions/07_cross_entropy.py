# %% [markdown]
# # 7. Cross-entropy: the tensor that need not exist
#
# A language model ends by scoring every word of its vocabulary, for every token of the batch.
# Those scores are the **logits**, and in code the words are `classes`. Take 16,384 tokens and
# 128,000 words: in bfloat16 that is 4 GB, thirty times the size of the hidden states that it is
# computed from. The loss boils it down to one number, and on the way PyTorch makes several more
# tensors of that size. When training runs out of memory, this is very often the line in the
# traceback.
#
# So this lesson has two limits. The first you know: the op is memory-bound, it reads the logits
# and writes their gradient, and so **loss and gradient together should take as long as one
# copy.** The second is new. It is not how many bytes move, but how many exist at the same moment.
#
# You need lesson 5's online pair, and lesson 6's idea of what a backward pass keeps.

# %%
import torch
import triton
import triton.language as tl

from grader import check, hint, roofline, run
from grader.figures import l07_cross_entropy as figures

# %% [markdown]
# ## The loss, and a remarkable gradient
#
# Each row of logits $x$ comes with a **target** $t$, the number of the word that really came
# next. The loss is how surprised the model was: minus the logarithm of the probability that its
# softmax $p$ gave to that word.
#
# $$\mathrm{loss} = -\log p_t = \mathrm{logsumexp}(x) - x_t$$
#
# Differentiate each term by $x_j$. The first gives $e^{x_j} / \sum_k e^{x_k}$, which is $p_j$
# again. The second gives 1 at the target and 0 elsewhere, a row $y$ that is called **one-hot**.
#
# $$\frac{\partial\, \mathrm{loss}}{\partial x_j} = p_j - y_j$$

# %%
figures.prediction_minus_truth()

# %% [markdown]
# The gradient is what the model said, minus what happened. Notice what is *not* in it. RMSNorm's
# backward pass had to wait for a gradient from the layer above. A loss has no layer above, so its
# gradient can be worked out during the forward pass, while the row is at hand.
#
# Some rows should not count: the filler after a short text, or the prompt in a chat. Their target
# is set to a value that no word has. PyTorch calls it `ignore_index`, and its default is −100. **An
# ignored row has a loss of 0 and a gradient of 0.**
#
# ## An address that comes from data
#
# Start with $y$. Until now, every address in your kernels followed from the program's number.
# Here one has to be loaded first. Storing through addresses that come from data is a **scatter**,
# and loading through them is lesson 3's gather. Neither needs anything new in Triton: a tile of
# pointers never had to be consecutive.

# %%
figures.scatter()

# %% [markdown]
# What is new is that the data can now steer you out of bounds. Treat −100 as a column and you
# write into some other row, or in front of the tensor.
#
# ### Exercise: `one_hot_scatter`
#
# `target` is a contiguous vector of int64, of any length. Each entry is a column of `out`, or
# −100. `out` is contiguous, a row of `classes` for each target, in float32, float16 or bfloat16. Give
# each row a 1 at its target and 0 elsewhere. An ignored row is all 0.
#
# The first launch clears `out`. Write the second, in which a program takes `BLOCK` *rows*. A
# kernel can read a global only if it is a `tl.constexpr`, as `IGNORE` is.

# %%
IGNORE = tl.constexpr(-100)


@triton.jit
def clear_kernel(out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + offsets, 0.0, mask=offsets < n)


@triton.jit
def scatter_ones_kernel(target_ptr, out_ptr, n_rows, classes, BLOCK: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    ### BEGIN SOLUTION
    targets = tl.load(target_ptr + rows, mask=rows < n_rows, other=IGNORE)
    tl.store(out_ptr + rows * classes + targets, 1.0, mask=targets != IGNORE)
    ### END SOLUTION


def one_hot_scatter(target, classes, out):
    rows = len(target)
    clear_kernel[(triton.cdiv(out.numel(), 4096),)](out, out.numel(), BLOCK=4096)
    scatter_ones_kernel[(triton.cdiv(rows, 128),)](target, out, rows, classes, BLOCK=128)


# %%
check(one_hot_scatter)

# %%
y = torch.ones(4, 6)
run(one_hot_scatter, torch.tensor([2, 5, -100, 0]), 6, y)
y

# %% [markdown]
# A scatter is as uncoalesced as an access can be: each 1 has a sector to itself. Here that does
# no harm, since there is only one to a row. It is the zeros that cost.
#
# ## Rung 1: as the textbook writes it
#
# With $y$ in memory, both formulas are arithmetic on tiles. One pass over the row finds its
# logsumexp. A second forms $\log p = x - \mathrm{logsumexp}(x)$, adds up
# $\mathrm{loss} = -\sum_j y_j \log p_j$, and writes $p - y$.
#
# > **The rules for rungs 1 and 2.** `logits` is rows × classes, of any size and any row stride,
# > in float32, float16 or bfloat16. Values may be large, very negative or `-inf` (a forbidden
# > word), but a target's own logit is finite. `target` is as above, and any or all of its
# > entries may be −100. Fill `loss`, a float32 for each row, and `grad`, which is contiguous with
# > the shape and dtype of `logits`. Compute in float32.
#
# `grad` is the gradient of the *sum* of the losses. For the usual mean, divide by the number of
# rows that are not ignored.
#
# ### Exercise: `cross_entropy_one_hot`
#
# The first pass is your online pair from lesson 5. In the second, update `loss` and set `grad`
# for one tile. `lse` is the row's logsumexp, and `counts` is false for an ignored row. Before you
# multiply anything by `y`, ask what $0 \times -\infty$ is.


# %%
@triton.jit
def row_logsumexp(row_ptr, classes, BLOCK: tl.constexpr):
    top, total = -float("inf"), 0.0
    for start in range(0, classes, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        x = tl.load(row_ptr + cols, mask=cols < classes, other=-float("inf")).to(tl.float32)
        new_top = tl.maximum(top, tl.max(x, axis=0))
        shift = tl.where(new_top == -float("inf"), 0.0, new_top)
        total = total * tl.exp(top - shift) + tl.sum(tl.exp(x - shift), axis=0)
        top = new_top
    return top + tl.log(total)


@triton.jit
def textbook_kernel(
    logits_ptr, y_ptr, target_ptr, loss_ptr, grad_ptr, stride, classes, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    counts = tl.load(target_ptr + row) != IGNORE
    lse = row_logsumexp(logits_ptr + row * stride, classes, BLOCK)
    loss = 0.0
    for start in range(0, classes, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        mask = cols < classes
        x = tl.load(logits_ptr + row * stride + cols, mask=mask, other=0.0).to(tl.float32)
        y = tl.load(y_ptr + row * classes + cols, mask=mask, other=0.0).to(tl.float32)
        ### BEGIN SOLUTION
        log_p = x - lse
        loss -= tl.sum(tl.where(y > 0, log_p, 0.0), axis=0)  # y * log_p is NaN at a -inf
        grad = tl.where(counts, tl.exp(log_p) - y, 0.0)
        ### END SOLUTION
        tl.store(grad_ptr + row * classes + cols, grad, mask=mask)
    tl.store(loss_ptr + row, loss)


def cross_entropy_one_hot(logits, target, loss, grad):
    rows, classes = logits.shape
    y = torch.empty_like(grad)
    one_hot_scatter(target, classes, y)
    textbook_kernel[(rows,)](
        logits, y, target, loss, grad, logits.stride(0), classes, BLOCK=8192, num_warps=16
    )


# %%
check(cross_entropy_one_hot)

# %% [markdown]
# **Predict.** The limit is two trips. Count yours, and remember the launch that clears `y`.
# PyTorch's bar is `F.cross_entropy` followed by its backward pass. Is it ahead of you?

# %%
roofline(cross_entropy_one_hot, "32k")

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# You write `y`, read the logits twice, read `y` and write the gradient. Five trips where two
# would do is 40% of the limit.
#
# PyTorch is well behind that, and it too builds a one-hot matrix. Its loss is two ops,
# `log_softmax` and then a gather. The backward pass of a gather is a scatter into a matrix of
# zeros, which the backward pass of `log_softmax` then reads. Each op is reasonable alone. The
# waste is in the tensor that they use to talk to each other.
# </details>
#
# ## Rung 2: one kernel
#
# A row of `y` is tens of kilobytes that say what one integer says. You use it for two things, and
# the integer can do both. The loss needs a single logit, which is a gather. The gradient needs to
# know which position of a tile is the target, and a tile knows its own columns.

# %%
figures.compare_not_load()

# %% [markdown]
# A comparison for every element, to find one element, sounds wasteful. But lesson 1 showed that
# an SM has time for dozens of operations while a float crosses the bus. **What you can compute
# from an index, never load.**
#
# ### Exercise: `cross_entropy_fused`
#
# Gather the target's logit into `picked`, store the row's loss, and set `grad` for each tile. An
# ignored row has no logit to gather. A mask works on a single pointer just as on a tile.
#
# The given accesses carry `"evict_first"`. It tells the cache that this is the last use
# of the data, which leaves more room for rows that still await their second read.
#
# **Budget:** one launch, at most 1.55 times the least bytes, and tiles of at most 32,768
# elements. Keep them in the thousands: some rows are too long for the check to walk in tiny
# tiles.


# %%
@triton.jit
def loss_and_grad_kernel(
    logits_ptr, target_ptr, loss_ptr, grad_ptr, stride, classes, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    row_ptr = logits_ptr + row * stride
    target = tl.load(target_ptr + row)
    counts = target != IGNORE
    ### BEGIN SOLUTION
    picked = tl.load(row_ptr + target, mask=counts).to(tl.float32)
    ### END SOLUTION
    lse = row_logsumexp(row_ptr, classes, BLOCK)
    ### BEGIN SOLUTION
    tl.store(loss_ptr + row, tl.where(counts, lse - picked, 0.0))
    ### END SOLUTION
    for start in range(0, classes, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        mask = cols < classes
        x = tl.load(row_ptr + cols, mask=mask, eviction_policy="evict_first").to(tl.float32)
        ### BEGIN SOLUTION
        p = tl.exp(x - lse)
        grad = tl.where(counts, tl.where(cols == target, p - 1, p), 0.0)
        ### END SOLUTION
        tl.store(grad_ptr + row * classes + cols, grad, mask=mask, eviction_policy="evict_first")


def cross_entropy_fused(logits, target, loss, grad):
    rows, classes = logits.shape
    loss_and_grad_kernel[(rows,)](
        logits, target, loss, grad, logits.stride(0), classes, BLOCK=16384, num_warps=16
    )


# %%
check(cross_entropy_fused)

# %% [markdown]
# **Predict.** Two reads and a write would give two thirds of the limit. Below are the
# vocabularies of Llama 2 and Llama 3, whose rows take 64 KB and 250 KB. On which does your kernel
# beat two thirds, and why?

# %%
roofline(cross_entropy_fused)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# The smaller. A few hundred rows are under way at once. At 64 KB each they stay in L2 until their
# programs come back for them, and at 250 KB most of each is gone.
#
# This is the real gain from computing the gradient early. Leave it to the backward pass, as
# lesson 6 had to, and the second read happens in another launch, when the row is long gone from
# the cache. Two thirds would then be the best that you could do at any size.
#
# The reference's bar is for a whole autograd op. It also checks the targets, sums the losses and
# runs a backward pass. Its kernel keeps the row in registers, as yours will in lesson 18.
# </details>
#
# ## Peak memory
#
# Now widen the view by one layer. The logits come from the hidden states `x` (tokens × hidden)
# and the last layer's `weight` (classes × hidden). Their gradient is wanted only to make the
# gradients of those two:
#
# ```python
# logits = x @ weight.T       # tokens × classes
# grad = ...                  # tokens × classes: your kernel
# dx = grad @ weight          # tokens × hidden
# dw = grad.T @ x             # classes × hidden
# ```
#
# Nothing of size tokens × classes goes in, and nothing of that size comes out. It is all scratch.
#
# Traffic adds up over time, but memory does not: what decides whether a model fits is **peak
# memory**, the most that is allocated at any one moment. And the loss comes at the worst moment,
# between the forward and backward passes, when every layer's saved tensors are alive as well.

# %%
figures.lifetimes()

# %% [markdown]
# ## Rung 3: overwrite the logits
#
# Look at the first panel. The logits die just as their gradient is born, and the two have the
# same shape. Your kernel reads each tile for the last time right before it stores that tile's
# gradient, and no other program touches the row. So hand it one tensor for both.
#
# One load could still go wrong, and it is why the gather stands at the top of the kernel. After
# the loop, it would fetch a gradient. Just before the loop looks safe, and on a GPU it is not: a
# program's warps do not run in step, so one could overwrite the target's logit before another has
# read it. A reduction makes all of the warps wait for each other. Gather before that.
#
# > **The rules for rungs 3 and 4.** `x`, `weight`, `dx` and `dw` are contiguous, of any size, and
# > all float32 or all float16. `target` and `loss` are as before. `dx` and `dw` are gradients of
# > the sum of the losses, and start as garbage. Errors of 1% are allowed, since the logits are
# > rounded to the dtype on the way.
# >
# > Matrix products are lesson 11, so here they are PyTorch's. You may use `@`, `torch.mm`,
# > `torch.addmm`, `.addmm_`, `+=` and assignment to a slice. `torch.mm(a, b, out=c)` writes into
# > `c` and allocates nothing. `.T` and slices are views, which cost nothing either.
#
# ### Exercise: `linear_loss_in_place`
#
# Fill `loss`, `dx` and `dw`, which are the caller's tensors: `dx = ...` would only move the name.
# **Budget:** peak scratch memory of at most 1.5 times one matrix of logits.


# %%
def linear_loss_in_place(x, weight, target, loss, dx, dw):
    logits = x @ weight.T
    ### BEGIN SOLUTION
    cross_entropy_fused(logits, target, loss, grad=logits)
    torch.mm(logits, weight, out=dx)
    torch.mm(logits.T, x, out=dw)
    ### END SOLUTION


# %%
check(linear_loss_in_place)

# %% [markdown]
# ## Rung 4: a chunk at a time
#
# That halved the peak, but it still grows with the batch. Does the whole matrix have to exist at
# once? A token's loss depends on its own row of logits and no other. So does its row of `dx`.
# Only `dw` mixes tokens, and it mixes them by adding:
#
# $$dw = \mathrm{grad}^\top x = \sum_{\mathrm{chunks}\ c} \mathrm{grad}_c^\top\, x_c$$
#
# So take a chunk of tokens all the way, from hidden states to gradients, and then use the same
# scratch for the next.

# %%
figures.one_chunk()

# %% [markdown]
# This works only because the gradient is made in the forward pass. Otherwise each chunk's logits
# would have to be kept for later, or computed a second time.
#
# Why not go down to one token, and need no memory at all? Because every chunk reads all of
# `weight` twice, and reads and writes all of `dw`, however few tokens it has. It is lesson 1's
# matrix product again: with few rows, it is memory-bound.

# %%
figures.chunk_size()

# %% [markdown]
# Between the two slopes is a wide valley. A handy choice inside it is as many tokens as `x` has
# columns, which makes the scratch exactly as large as `weight`.
#
# ### Exercise: `linear_loss_chunked`
#
# Write the body of the loop. The last chunk may be short. `c.addmm_(a, b)` adds `a @ b` to `c`
# with no tensor in between.
#
# **Budget:** on 80 tokens with `hidden` = 16, peak scratch memory of at most 1.25 times the size
# of `weight`, and at most 10 launches of your kernels. Mind that `logits = a @ b` in a loop
# makes the new tensor before it lets go of the old one.


# %%
def linear_loss_chunked(x, weight, target, loss, dx, dw):
    tokens, hidden = x.shape
    chunk = min(hidden, tokens)
    scratch = x.new_empty(chunk, len(weight))
    dw.zero_()
    for start in range(0, tokens, chunk):
        rows = slice(start, start + chunk)
        ### BEGIN SOLUTION
        logits = scratch[: len(x[rows])]
        torch.mm(x[rows], weight.T, out=logits)
        cross_entropy_fused(logits, target[rows], loss[rows], grad=logits)
        torch.mm(logits, weight, out=dx[rows])
        dw.addmm_(logits.T, x[rows])
        ### END SOLUTION


# %%
check(linear_loss_chunked)

# %% [markdown]
# **Predict.** On 8,192 tokens with `hidden` = 1,024, the scratch falls from 524 MB to 66 MB. What
# does that cost in time: a fifth more, or several times as much?
#
# The check cannot see inside PyTorch's products, so this ladder has no modelled bars, and every
# dot is drawn at the op's least bytes.

# %%
roofline(linear_loss_chunked)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# Nearly a fifth. The three products do the same FLOPs in chunks as they do whole, and FLOPs are
# the limit here: these dots are under the flat part of the roof. The curve above therefore says
# that chunks are free. They are not quite, because the extra trips never hide perfectly behind
# the arithmetic, and a smaller product has a harder time keeping every SM busy.
#
# So this rung is *slower* than the one below, and you would still choose it. It stays ahead of
# PyTorch, and the memory that it frees buys a larger batch or a longer context.
# </details>
#
# ## What is left
#
# **Rounding.** Your `dw` is rounded to 16 bits after every chunk. In float16, with a few chunks,
# that is harmless. bfloat16 has three bits fewer, and over many chunks the small contributions
# vanish into the total. `kernels_ref.linear_cross_entropy` keeps `dw` in float32. That takes more
# memory, but its bar is level with yours, because its product adds each tile straight to `dw`.
#
# **Autograd.** A loss is not always quite the last step: it may be divided by the number of
# batches in an update, say. So the reference ops make the gradient early, as you did, and their
# `backward` corrects it by whatever factor arrives.
#
# **The second read.** For the large vocabulary, it still reaches the bus. Lesson 18 removes it,
# by having several SMs hold one row between them.
#
# Two habits carry over. When a large tensor says little, look for the small one that it was made
# from. And when a large tensor is made only to be reduced, make it a piece at a time. Lesson 13
# does that to the attention matrix, with pieces so small that they never leave the SM.
