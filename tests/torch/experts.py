"""A seeded mixture-of-experts problem that every rank can make whole, and its dense solution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from samples import sample

EXPERTS, TOP_K, HIDDEN, MAX_TOKENS = 12, 4, 136, 10
SIZES: dict[str, Any] = {
    "experts": EXPERTS,
    "top_k": TOP_K,
    "hidden": HIDDEN,
    "max_tokens": MAX_TOKENS,
}


@dataclass
class Problem:
    """The tokens of all ranks, in rank order."""

    counts: Sequence[int]
    ids: Tensor
    tokens: Tensor
    weights: Tensor

    def mine(self, whole: Tensor, device: str = "cpu") -> Tensor:
        return whole.detach().split(list(self.counts))[dist.get_rank()].to(device, copy=True)

    def operands(self, device: str) -> list[Tensor]:
        return [self.mine(whole, device) for whole in (self.ids, self.tokens, self.weights)]

    def by_expert(self, experts: Sequence[int]) -> tuple[Tensor, Tensor, list[int]]:
        """The token and the choice of each row, and each expert's count."""
        pairs = [(self.ids == expert).nonzero() for expert in experts]
        return *torch.cat(pairs).unbind(1), [len(found) for found in pairs]

    def flat(self, experts: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The token of each row, and its local experts."""
        local = torch.full_like(self.ids, -1)
        for index, expert in enumerate(experts):
            local[self.ids == expert] = index
        tokens = (local >= 0).any(1).nonzero()[:, 0]
        return tokens, local[tokens]

    def combined(self, outputs: Tensor) -> Tensor:
        """Of every expert's output for every token: in top-k order, in fp32, and rounded once."""
        total = torch.zeros(outputs.shape[1:])
        for ids, weights in zip(self.ids.T, self.weights.T, strict=True):
            rows = outputs[ids, torch.arange(len(ids))].float()
            total = total + torch.where(ids[:, None] >= 0, weights[:, None] * rows, 0)
        return total.to(outputs.dtype)


def problem(
    seed: int = 0, dtype: torch.dtype = torch.float32, counts: Sequence[int] = (7, 0, 10)
) -> Problem:
    """Some choices name no expert."""
    total = sum(counts)
    ids = (sample(seed, (total, EXPERTS + 2)).argsort(1)[:, :TOP_K] - 2).clamp(min=-1)
    tokens, weights = sample(seed + 1, (total, HIDDEN), dtype), sample(seed + 2, (total, TOP_K))
    return Problem(counts, ids, tokens, weights)


def even_share() -> list[int]:
    return torch.arange(EXPERTS).chunk(dist.get_world_size())[dist.get_rank()].tolist()
