"""Watch for a kernel being compiled, or fetched from a disk cache."""

from contextlib import contextmanager

import triton

from kernels_ref.compiling import compiled


@contextmanager
def no_compiles():
    by_triton, by_cute = [], compiled.cache_info().misses
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.jit_cache_hook = lambda **about: by_triton.append(about["repr"])
        yield
    assert not by_triton and compiled.cache_info().misses == by_cute
