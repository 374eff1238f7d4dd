"""A stand-in for the recording of a CUDA graph, on a CPU."""

from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from imgcls.training import cuda_graph
from imgcls.training.graphs import recording, replay


class Tape(TorchDispatchMode):
    """Like a CUDA graph, it repeats the operations that it saw on the same memory, and skips all Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("a capture cannot wait for a value")
        results = function(*arguments, **(keywords or {}))
        self.operations.append(
            (function, *tree_map_only(torch.Tensor, lambda each: each.data, (arguments, keywords or {}, results)))
        )
        return results

    def replay(self):
        for function, arguments, keywords, results in self.operations:
            for fixed, new in zip(tree_leaves(results), tree_leaves(function(*arguments, **keywords)), strict=True):
                if isinstance(fixed, torch.Tensor) and fixed.data_ptr() != new.data_ptr():
                    fixed.copy_(new)


def taped(work, after=None):
    with Tape() as tape:
        return tape, work()


def stand_in_for_the_gpu(patch=setattr):
    patch(cuda_graph, "has_graphs", lambda _: True)
    patch(replay, "rehearsal", lambda _: nullcontext())
    patch(recording, "capture", taped)
