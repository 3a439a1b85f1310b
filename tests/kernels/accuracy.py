import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from grader.judge.compare import wrong_elements


def assert_like_spec(got, spec, *inputs, tolerance=0, scale="row"):
    """By the grader's own rule, against `spec` in float64."""

    def evaluate(dtype):
        def cast(tensor):
            return tensor.detach().to(dtype if tensor.is_floating_point() else None, copy=True)

        return tree_leaves(spec(*tree_map_only(torch.Tensor, cast, inputs)))

    references = evaluate(torch.float64), evaluate(torch.float32)
    for ours, want, pytorch in zip(tree_leaves(got), *references, strict=True):
        assert ours.shape == want.shape
        wrong = wrong_elements(ours.detach(), want.detach(), pytorch.detach(), tolerance, scale)
        assert not wrong.any(), f"{int(wrong.sum())} of {wrong.numel()} elements are wrong"
