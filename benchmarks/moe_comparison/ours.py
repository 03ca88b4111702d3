"""symmem's contenders. Every call resolves a new route, as every step of a model does."""

import os
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor

import symmem
from comparison.sizes import BF16_BYTES
from moe_comparison.batch import EXPERTS, HIDDEN, TOP_K, Batch
from pytorch_comparison.contenders import Calls, Contender
from pytorch_comparison.workspace import Workspace

# Where the rows lie, by contender. The tokens are always ordinary tensors.
OURS = "symmem"
IN_SCOPE = "capture scope"
ORDINARY = "ordinary"


def make_group(space: Workspace, dependent_launch: str) -> symmem.Group:
    """Collective. A group reads its settings when it is made."""
    os.environ["SYMMEM_DEPENDENT_LAUNCH"] = dependent_launch
    return symmem.Group.from_environment(space.device, timeout=10)


class Ours:
    """Making one is collective."""

    def __init__(self, group: symmem.Group, batch: Batch, layout: str) -> None:
        self.group = group
        self.batch = batch
        self.flat = layout == "flat"
        self.router = symmem.Router(
            group,
            experts=EXPERTS,
            top_k=TOP_K,
            hidden=HIDDEN,
            max_tokens=batch.tokens,
            layout=layout,
        )
        # The worst case by expert is `TOP_K` times the flat one, and far from this routing's.
        self.capacity = self.router.max_rows if self.flat else 2 * TOP_K * batch.tokens + 64
        self.buffer = group.allocate(self.capacity * HIDDEN * BF16_BYTES)
        self.storage = self._empty(self.router.route_bytes(batch.tokens), torch.uint8)

    def contenders(self) -> list[Contender]:
        symmetric = torch.from_dlpack(self.buffer.local("bfloat16"))
        ordinary = torch.empty_like(symmetric)
        memories = {OURS: symmetric, IN_SCOPE: ordinary, ORDINARY: ordinary}
        return [
            Contender(name, True, partial(self._bind, rows, name == IN_SCOPE))
            for name, rows in memories.items()
        ]

    def _empty(self, count: int, dtype: torch.dtype) -> Tensor:
        return torch.empty(count, dtype=dtype, device=self.batch.space.torch_device)

    def _bind(self, rows: Tensor, in_scope: bool) -> Calls:
        batch, router, stream = self.batch, self.router, self.batch.space.stream
        experts = self._empty(self.capacity * TOP_K, torch.int32) if self.flat else None
        weights = None if self.flat else batch.weights

        def call() -> str:
            route = router.route(batch.ids, self.storage)
            router.dispatch(route, batch.input, rows, row_experts=experts, stream=stream)
            router.combine(route, rows, batch.output, weights, stream=stream)
            return router.layout

        expected = batch.flat_sum() if self.flat else batch.weighted_sum()
        scope = self.group.capture if in_scope else nullcontext
        return batch.calls(call, expected, rows, around_capture=scope)
