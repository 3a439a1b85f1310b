"""Lesson 15's tile in shared memory."""

from cutlass import Numeric, cute

from grader.kit.banks import PASSES_NOTE
from grader.kit.layouts import size
from grader.kit.layouts_host import plain
from grader.kit.threads.trace import WARP, WarpAccess


def shared_tile(dtype: type[Numeric], layout: cute.Layout, plan: cute.TiledCopy) -> cute.Tensor:
    """A new square tile, which starts as garbage.

    PTX does not show bank conflicts. So this works out how many passes a warp needs to read the
    tile turned, by `plan`, and leaves the number in a comment there for `check` to find.
    """
    offsets, deal = plain(layout), plain(plan.layout_tv_tiled)
    side, threads = size(offsets.shape[0]), size(deal.shape[0])
    places = [divmod(deal.at(lane), deal.size // side) for lane in range(min(WARP, threads))]
    words = [offsets.at(row + side * col) * dtype.width // 32 for row, col in places]
    passes = WarpAccess("tile", True, "reads", (), dict(enumerate(words))).passes
    cute.arch.inline_ptx(f"// {PASSES_NOTE} {passes}")
    return cute.make_tensor(cute.arch.alloc_smem(dtype, cute.cosize(layout), 16), layout)
