"""The team that takes a row, from a few lanes to a cluster: its size, its launch, its members."""

from dataclasses import dataclass
from typing import Any

import cutlass
from cutlass import Int32, cute

from grader.kit.rows_team import blocks_for, threads_for

WARP = 32
SMALL_BLOCK, USUAL_BLOCK = 128, 256
USUAL_SHARE, LARGE_SHARE = 32, 64  # elements
SHARED_PERCENT = 10  # of an SM's fast memory, ample for slots; the rest stays L1 cache


@dataclass(frozen=True)
class Team:
    threads: int  # in one block; a power of two
    blocks: int = 1

    @property
    def size(self) -> int:
        return self.threads * self.blocks

    @property
    def in_a_block(self) -> int:
        """How many teams share a block. Only those that need no barrier can."""
        return SMALL_BLOCK // self.threads if self.threads <= WARP else 1


def team_in_block(width: int, least: int = 4) -> Team:
    """The smallest team of `least` or more with short shares, or else the largest block."""
    threads = least
    while threads < WARP and threads * USUAL_SHARE < width:
        threads *= 2
    return Team(threads if threads < WARP else threads_for(width, USUAL_SHARE))


def team_for(width: int, least: int = 4) -> Team:
    """As `team_in_block`, but blocks stay small: the shares grow, and then the number of blocks."""
    if width <= USUAL_BLOCK * LARGE_SHARE:
        return Team(min(team_in_block(width, least).threads, USUAL_BLOCK))
    return Team(USUAL_BLOCK, blocks_for(width, USUAL_BLOCK * LARGE_SHARE))


def launch_teams(kernel: Any, rows: Int32, team: Team, blocks_per_sm: int = 0) -> None:
    """`blocks_per_sm` has the compiler use few enough registers for that many to share an SM."""
    kernel.launch(
        grid=[cute.ceil_div(rows, team.in_a_block) * team.blocks],
        block=[team.threads * team.in_a_block],
        cluster=[team.blocks, 1, 1] if team.blocks > 1 else None,
        min_blocks_per_mp=blocks_per_sm,
        # Left unset beside a minimum, this is worked out by asking a GPU, and there may be none.
        preferred_smem_carveout=SHARED_PERCENT if blocks_per_sm else None,
    )


def place(team: Team, rows: Int32) -> tuple[Int32, Int32]:
    """This thread's row, and its number in that row's team.

    A team with no row left repeats the last one, because a shuffle needs the whole warp.
    """
    block, thread = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    if team.blocks > 1:
        return cute.arch.cluster_idx()[0], cute.arch.block_idx_in_cluster() * team.threads + thread
    if team.in_a_block == 1:
        return block, thread
    row = block * team.in_a_block + thread // team.threads
    return cutlass.min(row, rows - 1), thread & (team.threads - 1)
