import math
import operator

import cutlass
from cutlass import Constexpr, Float32, Int32, Int64, cute

from grader.kit.keys import in_order, load_run, runs_for, shuffled, store_run
from grader.kit.rows import load_share, store_share
from grader.kit.rows_body import Body, columns_with_edge, load_with_edge, store_body
from grader.kit.rows_cluster import LOWEST, cluster_reduce, merge_pairs, open_mailbox
from grader.kit.rows_columns import in_row, load_weights, share_columns
from grader.kit.rows_packed import load_packed, load_packed_weights, store_formula, unpack
from grader.kit.rows_reduce import block_reduce
from grader.kit.rows_team import exp
from grader.kit.teams import Team, launch_teams, place, team_for, team_in_block


def total(v):
    return v.reduce(cute.ReductionOp.ADD, 0.0, 0)


def everywhere(parts, op, team, box):
    """On tuples, with a butterfly of its own, and the cluster's wait first."""
    if box is not None:
        cute.arch.cluster_wait()
    if team.threads > 32:
        parts = block_reduce(parts, op, team.threads)
    else:
        for hop in (1, 2, 4, 8, 16):
            if hop < team.threads:
                parts = op(parts, tuple(cute.arch.shuffle_sync_bfly(p, hop) for p in parts))
    return parts if box is None else cluster_reduce(parts, op, box)


def add_both(a, b):
    return tuple(map(operator.add, a, b))


@cute.kernel
def counted(x, w, eps, y, team: Constexpr):
    """The weights come first, and the width is counted."""
    r, t = place(team, x.shape[0])
    box, ws = open_mailbox(team, 2), load_weights(w, x, t, team.size)
    v = load_share(x, r, t, team.size, 0.0)
    squares, n = everywhere((total(v * v), total(in_row(x, t, team.size))), add_both, team, box)
    store_share(y, r, t, team.size, v * ws / cute.math.sqrt(squares / n + eps))


@cute.jit
def rms_norm_team(x, w, eps, y):
    team = team_in_block(x.shape[1], least=16)
    launch_teams(counted(x, w, eps, y, team), x.shape[0], team)


@cute.kernel
def by_vector(x, w, eps, y, team: Constexpr):
    r, t = place(team, x.shape[0])
    ws, v = load_packed_weights(w, x, t, team.size), load_packed(x, r, t, team.size)
    box, floats = open_mailbox(team, 2), unpack(v)
    squares, n = everywhere((total(floats * floats), Float32(1)), add_both, team, box)
    root = cute.math.sqrt(squares * team.size / (n * x.shape[1]) + eps)
    store_formula(y, r, t, team.size, lambda a, b: a * b / root, v, ws)


@cute.jit
def rms_norm_cluster(x, w, eps, y):
    team = team_for(x.shape[1])
    launch_teams(by_vector(x, w, eps, y, team), x.shape[0], team)


@cute.kernel
def shifted(x, w, b, eps, y, team: Constexpr):
    """Plain sums, of differences from the mean of the row's first elements."""
    r, t = place(team, x.shape[0])
    box, n, pivot = open_mailbox(team, 2), x.shape[1], Float32(0)
    for col in cutlass.range_constexpr(min(n, 4)):
        pivot += x[r, col].to(Float32) / min(n, 4)
    v = (load_share(x, r, t, team.size, 0.0) - pivot) * in_row(x, t, team.size)
    first, second = everywhere((total(v), total(v * v)), add_both, team, box)
    mean = first / n
    normed = (v - mean) * cute.math.rsqrt(second / n - mean * mean + eps)
    ws, bs = load_weights(w, x, t, team.size), load_weights(b, x, t, team.size)
    store_share(y, r, t, team.size, normed * ws + bs)


@cute.jit
def layer_norm_cluster(x, w, b, eps, y):
    team = team_for(x.shape[1])
    launch_teams(shifted(x, w, b, eps, y, team), x.shape[0], team)


@cute.jit
def finish(v, cols, line, word, loss, r, t, team: Constexpr, box):
    """The loss comes before the gradient, and an ignored row fetches its first logit."""
    top = v.reduce(cute.ReductionOp.MAX, LOWEST, 0)
    terms = exp(v - top)
    peak, mass = everywhere((top, total(terms)), merge_pairs, team, box)
    if t == team.size - 1:
        surprise = cute.math.log(mass) - (line[cutlass.max(word, 0)].to(Float32) - peak)
        loss[r] = Float32(0) if word == -100 else surprise
    scale = Float32(0) if word == -100 else exp(top - peak) * cute.arch.rcp_approx(mass)
    return terms * scale - cute.where(cols == word, cute.full_like(v, 1.0), cute.full_like(v, 0.0))


@cute.kernel
def whole_vectors(x, target, loss, dx, team: Constexpr):
    r, t = place(team, x.shape[0])
    box, v = open_mailbox(team, 2), load_share(x, r, t, team.size, -math.inf)
    cols = share_columns(x, t, team.size)
    result = finish(v, cols, x[r, None], Int32(target[r]), loss, r, t, team, box)
    store_share(dx, r, t, team.size, result)


@cute.jit
def cross_entropy_held(x, target, loss, dx):
    team = team_for(x.shape[1])
    launch_teams(whole_vectors(x, target, loss, dx, team), x.shape[0], team)


cross_entropy_fast = cross_entropy_held


@cute.kernel
def tail_first(x, target, loss, dx, team: Constexpr):
    """Members 0 to 7 take the tail and 8 to 15 the head. Pointers, and a cut from 32 low bits."""
    r, t = place(team, x.shape[0])
    box, n, per = open_mailbox(team, 2), x.shape[1], 128 // x.element_type.width
    line = cute.make_tensor(x.iterator + Int64(r) * x.stride[0], cute.make_layout(n))
    out = cute.make_tensor(dx.iterator + Int64(r) * n, cute.make_layout(n))
    head = cutlass.min((per - (r & 7) * (n % per)) & (per - 1), n)
    body = Body(head, (n - head) // per, t, team.size)
    col = Int32(n)
    if t < 8:
        col = head + body.vectors * per + t
    elif t - 8 < head:
        col = t - 8
    seen = line[cutlass.min(col, n - 1)].to(Float32)
    v = load_with_edge(line, body, seen if col < n else Float32(-math.inf), -math.inf)
    cols = columns_with_edge(line, body, col)
    result = finish(v, cols, line, Int32(target[r]), loss, r, t, team, box)
    if col < n:
        out[col] = result[0].to(x.element_type)
    store_body(out, body, result)


@cute.jit
def cross_entropy_edges(x, target, loss, dx):
    team = team_for(x.shape[1], least=16)
    launch_teams(tail_first(x, target, loss, dx, team), x.shape[0], team)


cross_entropy_huge = cross_entropy_edges


def odd_even_sort(keys, order):
    """Batcher's other network, in 19 comparisons."""
    keys = list(keys)
    pairs = "01 23 45 67 02 13 46 57 12 56 04 15 26 37 24 35 12 34 56"
    for pair in pairs.split():
        i, j = map(int, pair)
        keys[i], keys[j] = order(keys[i], keys[j])
    return tuple(keys)


def join(a, b, order):
    keys = [order(a[i], b[7 - i])[0] for i in range(8)]
    for gap in (4, 2, 1):
        for i in range(8):
            if not i & gap:
                keys[i], keys[i + gap] = order(keys[i], keys[i + gap])
    return tuple(keys)


def topk_network(best, fresh, order):
    return join(best, odd_even_sort(fresh, order), order)


@cute.kernel
def two_lanes(x, values, indices):
    r, t = place(Team(2), x.shape[0])
    last = runs_for(x, 2) - 1
    top = odd_even_sort(load_run(x, r, t, 2, last), in_order)
    for turn in range(last):
        top = topk_network(top, load_run(x, r, t, 2, turn), in_order)
    top = join(shuffled(top, 1), top, in_order)
    if t == 1:
        store_run(values, indices, r, top)


@cute.jit
def topk_registers(x, k, values, indices):
    launch_teams(two_lanes(x, values, indices), x.shape[0], Team(2))
