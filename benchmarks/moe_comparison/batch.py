"""One rank's tokens and routing, and what must come back from experts that change nothing."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from pytorch_comparison.contenders import Calls
from pytorch_comparison.workspace import Workspace

EXPERTS = 256
TOP_K = 8
HIDDEN = 7168

# Of a sum that is rounded to bf16 at each step, as a fraction of the right value.
LOOSE = 2.0**-5


class Batch:
    """Each token takes `TOP_K` different experts, uniformly at random."""

    def __init__(self, space: Workspace, tokens: int) -> None:
        self.space = space
        self.tokens = tokens
        self.local_experts = EXPERTS // space.ranks
        self.input = space.random(tokens * HIDDEN, space.rank).view(tokens, HIDDEN)
        self.output = torch.empty_like(self.input)
        all_ids = [self._ids_of(rank) for rank in range(space.ranks)]
        self.ids = all_ids[space.rank]
        self.weights = space.random(tokens * TOP_K, 200 + space.rank).float().abs().view(-1, TOP_K)
        self.expert_rows = int((torch.cat(all_ids) // self.local_experts == space.rank).sum())

    def flat_sum(self) -> Tensor:
        """A token comes back once from each of its ranks. The fp32 sum of those is exact."""
        ranks = (self.ids // self.local_experts).sort().values
        copies = 1 + (ranks.diff() != 0).sum(1, keepdim=True)
        return (self.input.float() * copies).bfloat16()

    def weighted_sum(self) -> Tensor:
        """In fp32 and in the order of the choices."""
        total = torch.zeros_like(self.input, dtype=torch.float32)
        for weight in self.weights.unbind(1):
            total += weight[:, None] * self.input.float()
        return total.bfloat16()

    def calls(
        self,
        call: Callable[[], object],
        expected: Tensor,
        rows: Tensor,
        tolerance: float = 0,
        around_capture: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> Calls:
        """`call` sends the tokens through `rows`, and leaves their sums in `output`."""

        def refill() -> None:
            # FlashInfer's peers may store to this rank's rows before its call, and read them after.
            self.space.group.barrier(stream=self.space.stream)
            self.output.fill_(torch.nan)
            rows.fill_(torch.nan)
            self.space.group.barrier(stream=self.space.stream)

        def count_wrong() -> int:
            return int((~torch.isclose(self.output, expected, rtol=tolerance, atol=0)).sum())

        return Calls(refill, call, count_wrong, count_wrong, around_capture)

    def _ids_of(self, rank: int) -> Tensor:
        device = self.space.torch_device
        generator = torch.Generator(device).manual_seed(self.space.seed * 1000 + 100 + rank)
        scores = torch.rand(self.tokens, EXPERTS, generator=generator, device=device)
        return scores.topk(TOP_K).indices.int()
