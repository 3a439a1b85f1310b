"""What every op promises, whatever it computes."""

from dataclasses import replace

import pytest
import torch
from compiles import no_compiles
from torch.utils._pytree import tree_leaves, tree_map_only

import kernels_ref
from benchmarks.kernels import passes
from benchmarks.kernels.arguments import arguments
from benchmarks.kernels.cases import Case
from benchmarks.kernels.results import Entry, Row
from kernels_ref.library import opaque

CASES = [
    Case("softmax", (600, 1001), passes="backward"),
    Case("logsumexp", (600, 1001), passes="backward"),
    Case("rms_norm", (600, 1024), passes="backward"),
    Case("layer_norm", (600, 1001), passes="backward"),
    Case("cross_entropy", (600, 1001), passes="both"),
    Case("linear_cross_entropy", (600, 128, 1000), passes="both"),
    Case("swiglu", (600, 1024), passes="backward"),
    Case("hgrn", (6, 700, 96), passes="backward"),
    Case("matmul", (600, 256, 512), passes="backward", option="gelu"),
    Case("attention", (6, 3, 300, 64), passes="backward"),
    Case("attention_int8", (6, 3, 300, 64)),
    Case("gram", (600, 256)),
    Case("grouped_matmul", (6, 600, 128, 256)),
    Case("transpose", (600, 1001)),
    Case("resize2x", (6, 3, 40, 56)),
    Case("mul_sum", (600, 1024), option=0),
    Case("topk", (600, 5000), option=20),
    Case("total_norm", (6, 1000, 90_000)),
    Case("lion_step", (6, 1000, 90_000)),
]
every_op = pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)


def directions(case):
    return {replace(case, passes="forward"), case}


def tensors(given):
    return [leaf for leaf in tree_leaves(given) if isinstance(leaf, torch.Tensor)]


def assert_right(case, given, results):
    want = passes.in_float64(case, given)
    eager = passes.bound(case, getattr(kernels_ref.spec, case.op), given)()
    entries = {
        name: Entry(microseconds=1, errors=passes.errors(passes.comparable(case, given, got), want))
        for name, got in {"ours": results, "eager": eager}.items()
    }
    assert Row(case=case, entries=entries).is_right(), (case, entries)
    assert [t.dtype for t in tensors(results)] == [t.dtype for t in tensors(eager)]


def test_every_op_has_a_case():
    assert sorted(case.op for case in CASES) == sorted(kernels_ref.OPS)


@opaque(lambda x, factor: torch.empty_like(x))
def _scale_in_numpy(x: torch.Tensor, factor: float) -> torch.Tensor:
    return torch.from_numpy(x.numpy() * factor)


def test_an_opaque_function_is_one_node_of_a_graph():
    graph, _ = torch._dynamo.export(lambda x: _scale_in_numpy(x, 2.0))(torch.ones(3))
    assert "kernels_ref.scale_in_numpy" in graph.code
    assert graph(torch.ones(3)).tolist() == [2, 2, 2]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@every_op
def test_error_is_at_most_twice_pytorchs(case, dtype):
    for each in directions(replace(case, dtype=dtype)):
        given = arguments(each)
        assert_right(each, given, passes.bound(each, getattr(kernels_ref, case.op), given)())


@pytest.mark.gpu
@every_op
def test_strided_inputs_are_right_and_unchanged(case):
    def spread(tensor):
        view = tensor.new_zeros(*tensor.shape[:-1], 2 * tensor.shape[-1] + 1)[..., 1::2]
        return view.copy_(tensor)

    case, given = replace(case, passes="forward"), arguments(case)
    views = tree_map_only(torch.Tensor, spread, given)
    results = getattr(kernels_ref, case.op)(*views)
    if case.op == "lion_step":
        assert_right(case, given, (views[0], views[2]))
        views, given = views[1], given[1]
    else:
        assert_right(case, given, results)
    assert all(map(torch.equal, tensors(views), tensors(given)))


@pytest.mark.gpu
@every_op
def test_compiles_to_one_graph(case):
    torch.compiler.reset()
    op = torch.compile(lambda *given: getattr(kernels_ref, case.op)(*given), fullgraph=True)
    # The second size makes Dynamo trace again, with a symbol for it.
    for each in [*directions(case), replace(case, shape=(case.shape[0] + 1, *case.shape[1:]))]:
        given = arguments(each)
        with torch._functorch.config.patch(donated_buffer=False):
            assert_right(each, given, passes.bound(each, op, given)())


@pytest.mark.gpu
@every_op
def test_a_cuda_graph_replays_on_new_values(case):
    """Capture runs on a side stream, and fails on any wait for the GPU."""
    given, own = arguments(case), []

    def op(*copies):
        own[:] = tensors(copies)
        return getattr(kernels_ref, case.op)(*copies)

    def prepare(scale):
        with torch.no_grad():
            for copy, tensor in zip(own, tensors(given), strict=True):
                copy.copy_(tensor * scale if tensor.is_floating_point() else tensor)

    case = replace(case, passes="forward" if case.passes == "backward" else case.passes)
    call, graph = passes.bound(case, op, given), torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(graph):
        results = call()
    for scale in (2, 1):
        prepare(scale)
        graph.replay()
    assert_right(case, given, results)


@pytest.mark.gpu
@every_op
def test_a_new_row_count_does_not_compile(case):
    def call(more):
        each = replace(case, shape=(case.shape[0] + more, *case.shape[1:]))
        passes.bound(each, getattr(kernels_ref, case.op), arguments(each))()

    call(0)
    with no_compiles():
        for more in (1, 8) if case.shape[0] > 100 else (1,):
            call(more)
