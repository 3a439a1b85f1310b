# %% [markdown]
# # 22. Capstone: a transformer on your own kernels
#
# Every kernel so far has run alone, on tensors that a check laid out for it. Today they go to
# work together. You will fetch them from your own notebooks, join them into a small language
# model, and train it. Then you will race it against PyTorch, eager and compiled.
#
# A training step has three limits, and you have met each. Its products cannot beat the tensor
# cores. Everything between them cannot beat the bus. And the host must queue a few hundred launches
# faster than the GPU can finish them. What is new is the **joints**: what one kernel keeps for
# another, in which layout, and who waits for whom. Ten fast kernels can still make a slow model.
#
# You will get the most from this after lessons 2, 6, 7, 8, 12 and 13. But you can start with any
# of them undone, and no GPU is needed.

# %%
import torch

from grader import check, copy_answers, hint, run
from grader.figures import l22_capstone as figures
from grader.figures import l22_results as results
from grader.kit import stand_ins, transformer

NOTEBOOKS = "."  # the folder with your other lessons; ".." if each has a folder of its own

figures.the_model()

# %% [markdown]
# A token's vector travels along the line in the middle, the **residual stream**. Each
# **transformer block** (no relation to a block of threads) has two branches, which read the stream
# through a norm and add their result back to it. At the end, one more product turns the vector
# into logits for the next token.
#
# ## Fetch your kernels
#
# Save your other notebooks, and run the cell below **twice**. The first time, it reads those
# notebooks and writes your answers into itself, with every helper that they use. The second time
# defines them. From then on this notebook stands alone, and you can hand it in by itself. The cell
# takes no typing, and it gets long: click the bar on its left to fold it.
#
# - Each answer arrives inside a function of its own, so it does not matter if you called three
#   different things `kernel`.
# - If a rung is blank, or failed its last check, you get your highest rung below it.
# - If there is none, you get a **stand-in**: PyTorch doing the same job under the same name. That
#   costs no points here. Finish the exercise some day, run this cell again, and yours takes over.
# - To change an answer, change it in its lesson, save, and run this cell twice again. The new copy
#   goes below the old one, and takes over.
# - To go back to a stand-in, add a cell below with a line such as
#   `swiglu_fused = stand_ins.swiglu_fused`.

# %%
from grader.kit.stand_ins import (
    attention_causal,
    linear_loss_chunked,
    lion_balanced,
    matmul_epilogue,
    rms_norm_autograd,
    swiglu_backward,
    swiglu_fused,
    total_grad_norm,
)

copy_answers(
    "matmul_epilogue", "swiglu_fused", "swiglu_backward", "rms_norm_autograd", "attention_causal",
    "linear_loss_chunked", "total_grad_norm", "lion_balanced",
    folder=NOTEBOOKS,
)  # fmt: skip

# %% [markdown]
# It may be a while since you wrote them. Each keeps the promises of its own lesson and no others,
# and most of today's mistakes are a broken promise, not a broken formula.
#
# | Call | Fills | Wants |
# |---|---|---|
# | `swiglu_fused(a, b, out)` | `out` | contiguous tensors |
# | `swiglu_backward(grad, a, b, grad_a, grad_b)` | the last two | contiguous tensors |
# | `rms_norm_autograd(x, weight, eps)` | (returns its result) | nothing more: autograd knows it already |
# | `linear_loss_chunked(x, weight, target, loss, dx, dw)` | the last three | contiguous tensors, and a float32 `loss` for each row |
# | `total_grad_norm(grads, out)` | `out`, one float32 | a list of contiguous tensors |
# | `lion_balanced(params, grads, moments, lr, beta1, beta2, decay)` | `params`, `moments` | lists of contiguous float32 tensors |
# | `attention_causal(q, k, v, causal, out)` | `out` | contiguous `(heads, length, d)` |
# | `matmul_epilogue(a, b, bias, out, activation)` | `out` | matrices that are contiguous, or transposes of such |
#
# Your matmul comes first, since everything leans on it. Here it is as a layer, with lesson 12's
# rule for the gradients of a product.


# %%
def product(a, b):
    torch.cuda.set_device(a.get_device())  # descriptors need this in autograd's own thread
    out = a.new_empty(len(a), b.shape[1])
    matmul_epilogue(a, b, a.new_zeros(b.shape[1]), out, None)
    return out


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return product(x, w)

    @staticmethod
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        dy = dy.contiguous()  # it comes from the next op, in whatever layout suited that one
        return product(dy, w.T), product(x.T, dy)


def linear(x, w):
    return Linear.apply(x, w)


# %% [markdown]
# > **The rules for this lesson.** Arguments are contiguous and bfloat16 unless the exercise says
# > otherwise. The sides of a matrix are multiples of 8, and a head has `d` = 64. Python may now do
# > the work of a joint: it may copy (`.contiguous()`, `.to`, `torch.cat`) and add. Products, norms,
# > activations and the loss belong to your kernels. A layer is checked forwards and then backwards,
# > and may be called again in between.
#
# ## What to keep
#
# The MLP of this model is three products around your SwiGLU:
#
# ```python
# a, b = x @ w_gate, x @ w_up     # tokens × hidden, about three times the size of x
# h = silu(a) * b                 # tokens × hidden
# y = h @ w_down
# ```
#
# The obvious way is to wrap SwiGLU in a `Function` of its own and put `linear` on either side.
# Each of those saves what its own backward pass needs, and none knows what the others saved.

# %%
figures.what_is_kept()

# %% [markdown]
# A saved tensor lives from its layer's forward pass until its backward pass, so at the loss
# those of all layers are alive at once. They are a large part of peak memory. And `h` says nothing
# new: it is one launch away from `a` and `b`, which are kept anyway. Lesson 20 told the compiler so
# with a checkpoint. By hand, it takes a `Function` that owns both SwiGLU and the product after it.
#
# **Predict.** Making `h` again is three trips. The MLP's nine products, forward and backward, do
# 18 × `width` FLOPs for each element of `h`. With `width` = 1,024, what share of the MLP's time do
# you pay, to keep a third less?
#
# <details><summary><b>The sum</b></summary>
#
# 18,432 FLOPs at 800 TFLOP/s take 23 picoseconds. Six bytes at 3 TB/s take 2. So it is under a
# tenth, and less in a wider model. Making `a` and `b` again too would keep nothing at all, for two
# more products. That is a checkpoint round the whole MLP, and people do it when memory leaves them
# no choice.
# </details>
#
# ### Exercise: `gated_mlp`
#
# `x` is a matrix. Return `y`, so that PyTorch can differentiate it with respect to all four
# arguments. `dy` may have any strides. Results may be off by 10% of a tensor's typical size.
#
# **Budget:** between the two passes, keep at most 2.25 matrices of tokens × hidden. The arguments
# and the result do not count.


# %%
class GatedMlp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w_gate, w_up, w_down):
        ### BEGIN SOLUTION
        a, b = product(x, w_gate), product(x, w_up)
        h = torch.empty_like(a)
        swiglu_fused(a, b, h)
        ctx.save_for_backward(x, w_gate, w_up, w_down, a, b)
        return product(h, w_down)
        ### END SOLUTION

    @staticmethod
    def backward(ctx, dy):
        ### BEGIN SOLUTION
        x, w_gate, w_up, w_down, a, b = ctx.saved_tensors
        dy = dy.contiguous()
        h, da, db = (torch.empty_like(a) for _ in range(3))
        swiglu_fused(a, b, h)
        swiglu_backward(product(dy, w_down.T), a, b, da, db)
        dx = product(da, w_gate.T) + product(db, w_up.T)
        return dx, product(x.T, da), product(x.T, db), product(h.T, dy)
        ### END SOLUTION


def gated_mlp(x, w_gate, w_up, w_down):
    return GatedMlp.apply(x, w_gate, w_up, w_down)


# %%
check(gated_mlp)

# %% [markdown]
# ## A backward pass with nothing left to do
#
# The loss turns that idea on its head. The MLP put work off until the backward pass, to keep less.
# Your chunked loss does the backward pass's work *early*, for the same reason: once a chunk's
# gradients exist, its logits can go. Autograd does not mind when a gradient is computed, as long
# as it is handed over at the right moment.

# %%
figures.early_gradients()

# %% [markdown]
# Two numbers are still missing from those gradients. Lesson 7 differentiated the *sum* of the
# losses, and training wants their mean over the tokens that count. And `backward` is handed a
# gradient of its own, which is 1 only if nothing more is done with the loss.
#
# The count holds lesson 20's trap. It depends on `target`, which is on the GPU. Ask for it as a
# Python number, and the host must **wait** until the GPU has emptied its queue. Leave the count in
# a tensor and nobody waits.
#
# ### Exercise: `next_token_loss`
#
# `x` is tokens × width and `w_logits` is classes × width, of any sizes, both float32 or
# both bfloat16. `target` is as in lesson 7, and at least one entry is not −100. Return the mean loss of
# the tokens that count, as a float32 tensor, with gradients for `x` and `w_logits`. Results may be off
# by 5% of a tensor's typical size. Here Python may also compare, sum, multiply and divide.
#
# (Lesson 7 kept bfloat16 out, because `dw` is rounded after every chunk. The race below has 16
# chunks, and its loss curve will show whether that matters.)
#
# **Budget:** the host never waits.


# %%
class NextTokenLoss(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w_logits, target):
        ### BEGIN SOLUTION
        losses = x.new_empty(len(x), dtype=torch.float32)
        dx, dw = torch.empty_like(x), torch.empty_like(w_logits)
        linear_loss_chunked(x, w_logits, target, losses, dx, dw)
        count = (target != -100).sum()
        ctx.save_for_backward(dx, dw, count)
        return losses.sum() / count
        ### END SOLUTION

    @staticmethod
    def backward(ctx, dloss):
        ### BEGIN SOLUTION
        dx, dw, count = ctx.saved_tensors
        factor = dloss / count
        return dx * factor, dw * factor, None
        ### END SOLUTION


def next_token_loss(x, w_logits, target):
    return NextTokenLoss.apply(x, w_logits, target)


# %%
check(next_token_loss)

# %% [markdown]
# ## The one kernel that you lack
#
# Lesson 13 went only forwards. So here is the last kernel of the course, and it uses most of what
# you know.
#
# Write $s$ for the scaled scores and $p$ for the weights, so that $\mathrm{out} = p\,v$. The rule
# for products takes you from `dout` back to the weights, and from the scores back to `q` and `k`:
#
# $$dv = p^\top dout \qquad dp = dout\; v^\top \qquad dq = \frac{ds\; k}{\sqrt d} \qquad dk = \frac{ds^\top q}{\sqrt d}$$
#
# Between $dp$ and $ds$ lies the softmax. A query's weights add up to 1, so raising one score takes
# weight from all the others. It pays only as far as that key's $dp$ is above the weighted mean:
#
# $$ds = p\,(dp - \delta) \qquad \delta = \sum_j p_j\, dp_j$$
#
# That looks like a pass over all the keys before anything else can start. But put in what $dp$ is,
# and $\sum_j p_j v_j$ appears, which you have already. **$\delta$ is the dot product of the
# query's `dout` with its `out`.** As in lesson 6, try it against autograd first:

# %%
q, k, v, dout = torch.randn(4, 5, 64, dtype=torch.float64)
s = (q @ k.T / 8).requires_grad_()
p = s.softmax(dim=1)
(p @ v).backward(dout)

delta = (dout * (p @ v)).sum(dim=1, keepdim=True)
torch.allclose(s.grad, p * (dout @ v.T - delta))

# %% [markdown]
# $p$, $dp$ and $ds$ are all `length × length`, so none of them may be stored. Each tile is made
# again from `q` and `k`, used, and forgotten. And you have lesson 6's puzzle back: `dq` is a sum
# along the rows of $ds$, and `dk` a sum down its columns. So walk the triangle twice.

# %%
figures.two_walks()

# %% [markdown]
# The first walk has no $p$, since your forward pass saved neither maximum nor sum. It needs none.
# `dq` is a weighted mean just as `out` was, of $(dp - \delta)\,k$ in place of $v$. So the online
# pair works again, with the same repair, and the division waits until the end.
#
# By then the program knows each query's logsumexp, `lse`, and saves it beside $\delta$. With that
# one statistic, the second walk gets a finished weight straight from a score: $p = 2^{s - \mathrm{lse}}$.
# (As in lesson 13, `scale` has $\log_2 e$ folded in, so use `tl.exp2`.)
#
# ### Exercise: `attention_gradients`
#
# All tensors are `(heads, length, 64)`, with any `length` from 2 up, and attention is causal.
# `out` is the forward pass's result. Scores may lie hundreds from zero, hidden ones too. Fill `dq`,
# `dk` and `dv`, to within 8% of a tensor's typical size. The walks are given, and so is the last
# $1/\sqrt d$. Write what each does with one tile. `sees` is true where a query sees a key.
#
# - In `absorb_keys`, tiles of scores have a row for each *query*. Update the online pair, and
#   `total`, the sum that becomes `dq`.
# - In `absorb_queries`, they have a row for each *key*, so you get $p^\top$ and $ds^\top$ without
#   transposing either. Add this tile's terms to `dk` and `dv`.
#
# **Budget:** scratch of at most a tenth of the arguments' size, and 16-bit operands in every
# `tl.dot`. This is a kernel, not a joint, so Python only allocates and launches.

# %%
import triton
import triton.language as tl


@triton.jit
def absorb_keys(q, k, v, dout, delta, sees, scale, row_max, row_sum, total):
    """`delta`, `row_max` and `row_sum` have a number for each query."""
    ### BEGIN SOLUTION
    scores = tl.where(sees, tl.dot(q, tl.trans(k)) * scale, -float("inf"))
    new_max = tl.maximum(row_max, tl.max(scores, axis=1))
    repair, terms = tl.exp2(row_max - new_max), tl.exp2(scores - new_max[:, None])
    ds = terms * (tl.dot(dout, tl.trans(v)) - delta[:, None])
    total = tl.dot(ds.to(k.dtype), k, total * repair[:, None])
    row_max, row_sum = new_max, row_sum * repair + tl.sum(terms, axis=1)
    ### END SOLUTION
    return row_max, row_sum, total


@triton.jit
def absorb_queries(q, k, v, dout, delta, lse, sees, scale, dk, dv):
    """`delta` and `lse` have a number for each query."""
    ### BEGIN SOLUTION
    p = tl.where(sees, tl.exp2(tl.dot(k, tl.trans(q)) * scale - lse[None, :]), 0.0)
    ds = p * (tl.dot(v, tl.trans(dout)) - delta[None, :])
    dv = tl.dot(p.to(dout.dtype), dout, dv)
    dk = tl.dot(ds.to(q.dtype), q, dk)
    ### END SOLUTION
    return dk, dv


@triton.jit
def tile_at(rows, length):
    """The offsets and the mask of some rows of this program's head."""
    offsets = (tl.program_id(0) * length + rows[:, None]) * 64 + tl.arange(0, 64)[None, :]
    return offsets, rows[:, None] < length


@triton.jit
def along_rows_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr, dout_ptr, dq_ptr, delta_ptr, lse_ptr, length, scale,
    OWN: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    first = (tl.num_programs(1) - 1 - tl.program_id(1)) * OWN  # the longest walks start first
    queries = first + tl.arange(0, OWN)
    mine, real = tile_at(queries, length)
    q, dout = tl.load(q_ptr + mine, real, 0), tl.load(dout_ptr + mine, real, 0)
    delta = tl.sum(dout.to(tl.float32) * tl.load(out_ptr + mine, real, 0), axis=1)
    row_sum, total = tl.zeros((OWN,), tl.float32), tl.zeros((OWN, 64), tl.float32)
    row_max = row_sum - float("inf")
    for start in range(0, tl.minimum(first + OWN, length), STEP):
        keys = start + tl.arange(0, STEP)
        theirs, inside = tile_at(keys, length)
        k, v = tl.load(k_ptr + theirs, inside, 0), tl.load(v_ptr + theirs, inside, 0)
        sees = keys[None, :] <= queries[:, None]
        row_max, row_sum, total = absorb_keys(
            q, k, v, dout, delta, sees, scale, row_max, row_sum, total
        )
    tl.store(dq_ptr + mine, total / row_sum[:, None] / 8, real)
    slots = tl.program_id(0) * length + queries
    tl.store(delta_ptr + slots, delta, queries < length)
    tl.store(lse_ptr + slots, row_max + tl.log2(row_sum), queries < length)


@triton.jit
def down_columns_kernel(
    q_ptr, k_ptr, v_ptr, dout_ptr, dk_ptr, dv_ptr, delta_ptr, lse_ptr, length, scale,
    OWN: tl.constexpr, STEP: tl.constexpr,
):  # fmt: skip
    first = tl.program_id(1) * OWN
    keys = first + tl.arange(0, OWN)
    mine, real = tile_at(keys, length)
    k, v = tl.load(k_ptr + mine, real, 0), tl.load(v_ptr + mine, real, 0)
    dk, dv = tl.zeros((OWN, 64), tl.float32), tl.zeros((OWN, 64), tl.float32)
    for start in range(first, length, STEP):
        queries = start + tl.arange(0, STEP)  # those past the end have a dout of 0, and add nothing
        theirs, inside = tile_at(queries, length)
        q, dout = tl.load(q_ptr + theirs, inside, 0), tl.load(dout_ptr + theirs, inside, 0)
        slots = tl.program_id(0) * length + queries
        delta = tl.load(delta_ptr + slots, queries < length, 0)
        lse = tl.load(lse_ptr + slots, queries < length, 0)
        sees = keys[:, None] <= queries[None, :]
        dk, dv = absorb_queries(q, k, v, dout, delta, lse, sees, scale, dk, dv)
    tl.store(dk_ptr + mine, dk / 8, real)
    tl.store(dv_ptr + mine, dv, real)


def attention_gradients(q, k, v, out, dout, dq, dk, dv):
    heads, length, _ = q.shape
    delta, lse = (q.new_empty(heads, length, dtype=torch.float32) for _ in range(2))
    grid, shared = (heads, triton.cdiv(length, 64)), (delta, lse, length, 1.442695 / 8)
    along_rows_kernel[grid](q, k, v, out, dout, dq, *shared, OWN=64, STEP=32)
    down_columns_kernel[grid](q, k, v, dout, dk, dv, *shared, OWN=64, STEP=32)


# %%
check(attention_gradients)

# %% [markdown]
# Now attention can be a layer too. If you would rather come back to that exercise later, call
# `stand_ins.attention_gradients` in `backward`, and go on.

# %%
D = 64


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v):
        out = q.new_empty(q.shape)
        attention_causal(q, k, v, True, out)
        ctx.save_for_backward(q, k, v, out)
        return out

    @staticmethod
    def backward(ctx, dout):
        grads = tuple(dout.new_empty(dout.shape) for _ in range(3))
        attention_gradients(*ctx.saved_tensors, dout.contiguous(), *grads)
        return grads


def attention(q, k, v):
    """Each is contiguous, of shape (batch * heads, length, D)."""
    return Attention.apply(q, k, v)


# %% [markdown]
# ## A block
#
# Every layer is ready, and from here on autograd writes the backward pass for you. This is the
# block that you have to match, as PyTorch would have it:

# %%
figures.source(transformer.block)

# %% [markdown]
# It is nearly a matter of changing the names. But look at what comes out of the first product.
# Each row is one token: its queries for every head, then its keys, then its values. Your attention
# wants all the tokens of one head together.

# %%
figures.heads_and_tokens()

# %% [markdown]
# PyTorch's attention takes strides, so `transpose` is all that it needs. Yours was promised
# contiguous tensors. Hand it a view and it will raise no error: it will read the memory as it
# lies, and mix tokens with heads. Such a model may even seem to learn. That is why this lesson
# checks gradients before it looks at a loss curve.
#
# ### Exercise: `transformer_block`
#
# `x` is `(batch, length, width)`. `width` is a multiple of `D`, `batch * length` is a multiple of
# 8, and `batch` may be 1. Return what `transformer.block` does, using `rms_norm_autograd`,
# `linear`, `attention` and `gated_mlp`. Rounding adds up through so many layers: the worst element
# may be off by 15% of its tensor's typical size.

# %%
EPS = 1e-6


def transformer_block(x, norm1, w_qkv, w_out, norm2, w_gate, w_up, w_down):
    batch, length, width = x.shape
    heads = width // D
    x = x.view(batch * length, width)
    ### BEGIN SOLUTION
    qkv = linear(rms_norm_autograd(x, norm1, EPS), w_qkv)
    by_head = qkv.view(batch, length, 3, heads, D).permute(2, 0, 3, 1, 4).contiguous()
    mixed = attention(*by_head.view(3, batch * heads, length, D))
    by_token = mixed.view(batch, heads, length, D).transpose(1, 2).contiguous()
    x = x + linear(by_token.view(x.shape), w_out)
    x = x + gated_mlp(rms_norm_autograd(x, norm2, EPS), w_gate, w_up, w_down)
    ### END SOLUTION
    return x.view(batch, length, width)


# %%
check(transformer_block)

# %% [markdown]
# The whole model is now a few lines. It looks up a vector for each word and for each position,
# which we leave to PyTorch, and the rest is yours.


# %%
def model_loss(weights, tokens, targets):
    words, positions, *blocks, norm, w_logits = weights
    x = torch.embedding(words, tokens) + positions[: tokens.shape[1]]
    for first in range(0, len(blocks), 7):
        x = transformer_block(x, *blocks[first : first + 7])
    x = rms_norm_autograd(x, norm, EPS)
    return next_token_loss(x.flatten(0, 1), w_logits, targets.flatten())


# %% [markdown]
# ## A step
#
# One joint is left. Your products want bfloat16 weights, and your Lion wants float32. It would be
# simpler to have Lion work in bfloat16 too.
#
# **Predict.** A norm's weight starts at 1. The optimiser moves it up by 0.001, a hundred times. In
# bfloat16, where does it end? And a weight that starts at 0.02?

# %%
figures.lost_steps()

# %% [markdown]
# It never moves. The next bfloat16 after 1 is 1.0078, so every step rounds back to where it began.
# Smaller weights do move, which hides the fault: the loss still falls.
#
# So a model has two sets of weights. The float32 **parameters** add up the steps. At the start of
# each step they are rounded to a bfloat16 copy, which does the arithmetic and is then thrown away.
# This is **mixed precision**, and it is lesson 2's habit on a larger scale: narrow where the bytes
# move, wide where the sums pile up.
#
# ### Exercise: `training_step`
#
# `params` and `moments` are lists of float32 tensors. `tokens` and `targets` are int64, of shape
# `(batch, length)`. The rest are positive Python floats. Take one step, and return its loss as a
# tensor.
#
# 1. Make the bfloat16 copy, and get `model_loss` and its gradients.
# 2. Clip them: if their total norm is over `limit`, scale them all so that it equals `limit`.
# 3. Update `params` and `moments` in place with Lion, whose betas are 0.9 and 0.99.
#
# Python may also multiply, divide and `clamp`. `torch._foreach_mul_(tensors, factor)` scales a whole
# list in a launch or two, if `factor` is a tensor with no dimensions.
#
# The check takes a step or two beside PyTorch in float64. Losses must agree to 1%. A sign can flip
# on a rounding error, so each tensor is judged as a whole: a moment to 15%, and a parameter's
# change to 25%. **Budget:** the host never waits.


# %%
def training_step(params, moments, tokens, targets, lr, decay, limit):
    ### BEGIN SOLUTION
    weights = [p.to(torch.bfloat16).requires_grad_() for p in params]
    loss = model_loss(weights, tokens, targets)
    grads = [grad.float() for grad in torch.autograd.grad(loss, weights)]
    norm = grads[0].new_empty(1)
    total_grad_norm(grads, norm)
    torch._foreach_mul_(grads, (limit / norm[0]).clamp(max=1))
    lion_balanced(params, grads, moments, lr, 0.9, 0.99, decay)
    return loss.detach()
    ### END SOLUTION


# %%
check(training_step)

# %% [markdown]
# ## Teach it something
#
# Start with a model that fits in the interpreter: one block, one head, and one sentence to learn by
# heart, a letter at a time. PyTorch trains the same model from the same start.
#
# **Predict.** The two round differently in every layer, and Lion turns the smallest difference in
# a gradient's sign into a whole step. Do the curves stay together?


# %%
def learn(step, letters):
    params = transformer.new_params(classes=128, length=24, width=64, hidden=64, layers=1)
    moments = [torch.zeros_like(p) for p in params]
    tokens, targets = letters[None, :-1], letters[None, 1:]
    losses = [step(params, moments, tokens, targets, 0.002, 0.1, 1.0) for _ in range(8)]
    return torch.stack(losses), *params


def learn_on_my_kernels(letters):
    return learn(training_step, letters)


letters = torch.tensor(list(b"Fewer bytes, fewer trips."))
mine = run(learn_on_my_kernels, letters)
results.small_curves(mine, learn(transformer.pytorch_step, letters))

# %% [markdown]
# They do. A sign flips only where a gradient is nearly 0, and that is where the loss cares least
# which way the parameter goes. Now give the weights that your kernels trained one letter, and let
# them go on:

# %%
if mine:
    print(bytes(transformer.continued(mine[1:], b"F", 25)).decode())

# %% [markdown]
# ## The race
#
# The same code, at a size that a GPU notices: four blocks of width 1,024, a vocabulary of 32,768,
# and 16 sequences of 1,024 tokens in each step. The text is made up, with a few common words and
# many rare ones. There are two rivals. One is the eager PyTorch that you have been matching. The
# other is the same with its block, its loss and its update under `torch.compile`.
#
# With a GPU, the next cell trains all three, which takes about half a minute on an H100. (A small
# GPU gets 4 sequences in a step.) With no GPU, you see our solutions as recorded on an H100.

# %%
race = results.race()
results.large_curves(race)

# %% [markdown]
# For a dozen steps the three cannot be told apart. Then training magnifies their rounding, and they
# jitter around one another. Is that your fault? Look at the dotted line: PyTorch strays about as far
# from *itself* once it is compiled. That is the fair test for a kernel in a long run. You cannot ask for
# the same digits, only for no drift, and a gap like that between two ways that you trust.
#
# **Predict.** Lesson by lesson, your kernels matched or beat eager PyTorch's. So is your step the
# fastest of the three? And which has the lowest peak memory?

# %%
results.time_and_memory(race)

# %% [markdown]
# <details><summary><b>Why it came out so</b></summary>
#
# On an H100 you beat eager PyTorch by about a seventh, you need the least memory of the three, and
# **the compiler beats you** by about a fifth. (Stand-ins, lower rungs, another GPU or another host
# will move all of these.)
#
# **Eager** loses in "everything else", and most of that is one line. Its loss makes float32 logits
# of 2 GB, and then several more tensors of that size. The compiler fuses those away, but it still
# keeps the whole matrix of logits in bfloat16, and `h` in every layer. You keep neither. That took
# knowing what the model is for, and it is your clearest win.
#
# **Attention** is close to a tie, and the rival is cuDNN, which was written for this chip.
#
# **Everything else** is where you lose most, and no kernel of yours is slow. It is the joints:
#
# - Heads are copied into place and back, in both directions. That takes nearly as long as
#   attention itself, and PyTorch needs next to none of it.
# - Each residual addition is a kernel of its own. The compiler folds most of them into a norm.
# - You widen every gradient, scale it, and read it again for Lion. The compiler makes one pass.
# - You make `h` twice, which you chose to do.
#
# **The products** are about a sixth slower than cuBLAS's, though you drew level in lesson 11. The
# three in your loss *are* cuBLAS's, and lose a little by going in chunks. The largest part is the weights' gradients, which the
# next figure explains.
#
# **The host** takes about as long to queue your step as the step lasts, so it is a limit too. The
# GPU waits for about a tenth of the step. Each of your launches goes through Python, and a faster
# kernel does nothing to shorten that.
# </details>
#
# ## A shape that you never tuned for
#
# A weight's gradient is a small matrix with a very long sum. Your matmul was tuned on large
# squares, and cuts it into the same tiles as ever:

# %%
figures.too_few_tiles()

# %% [markdown]
# It is lesson 4's problem of too few programs, in a place where you did not look for it. On an H100,
# this product takes you nearly three times as long as it takes cuBLAS, which has a kernel with smaller
# tiles for the purpose. A library's strength is less any one kernel than having one for every shape.
#
# ## What is left
#
# Every one of those losses is something that you know how to mend. The copies in this notebook are
# yours to edit, the checks above will tell you if you break anything, and running the race again
# will tell you what you gained. In order of what they cost:
#
# 1. **Give attention strides** (lesson 3), so that it reads q, k and v where the product left them.
# 2. **Pick the matmul's tile from the shape** (lesson 11), or split the long sum between programs
#    (lesson 4).
# 3. **Let Lion read bfloat16 gradients**, and load the clipping factor itself (lessons 2 and 8).
# 4. **Add the residual in the product's epilogue** (lesson 12).
#
# All but the second also save launches, and so the host's time.
#
# Or keep what you do better, and hand the joints to the compiler. As custom ops (lesson 20), your
# loss and your MLP can sit inside a compiled model. That is how most real training code is built:
# a compiler for the many ordinary ops, libraries for the products, and a few kernels by hand where
# somebody knew something that neither of those could.
#
# You began by adding two vectors, and asking how long that ought to take. It is still the question.
# Count the bytes and the FLOPs, find the limit, and measure how far from it you are. The hardware
# will change, and the tools sooner. That habit will not.
