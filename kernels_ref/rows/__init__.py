"""One row reduction in CuTe DSL, and the kernels built on it.

Read in this order: `plan` (who takes which part of a row), `tile` (loads and stores), `reduce`
(warp, block, cluster), `online` (the pair behind softmax), then `softmax` and `logsumexp`.
`host` checks PyTorch's tensors and compiles.
"""
