"""What the tests of the engines' plug-ins share."""

import contextlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from samples import reduced, sample

EXPERTS, TOP_K, HIDDEN = 6, 2, 32

# Each rank's rows: even, uneven, one rank's alone, and none.
SIZES = [[3, 3], [5, 2], [0, 4], [0, 0]]


def notices(action: Callable[[], Any]) -> list[str]:
    """What symmem says on this rank meanwhile."""
    with contextlib.redirect_stderr(io.StringIO()) as stream:
        action()
    return [line for line in stream.getvalue().splitlines() if line.startswith("symmem: ")]


@contextlib.contextmanager
def served(*groups: Any, by: str = "symmem") -> Iterator[None]:
    """Checks whether the calls within stay away from the engine's gloo."""

    def calls() -> list[int]:
        return [group.device_group._get_sequence_number_for_group() for group in groups]

    before = calls()
    with torch.inference_mode():
        yield
    assert ("symmem" if calls() == before else "the engine") == by


def shares(sizes: Sequence[int], dtype: torch.dtype) -> list[Tensor]:
    return [sample(rank, (size, 6), dtype) for rank, size in enumerate(sizes)]


def scattered(sizes: Sequence[int], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """This rank's summand, and its rows of the sum."""
    parts = [sample(rank, (sum(sizes), 6), dtype) for rank in range(len(sizes))]
    return parts[dist.get_rank()], reduced(parts).split(list(sizes))[dist.get_rank()]


class Layer:
    """A mixture of experts that each scale a token's columns, and a batch for each rank."""

    def __init__(self, sizes: Sequence[int]) -> None:
        rank, random = dist.get_rank(), torch.Generator().manual_seed(dist.get_rank())
        self.experts = sample(7, (EXPERTS, HIDDEN))
        self.tokens = sample(rank, (sizes[rank], HIDDEN), torch.bfloat16)
        scores = torch.rand(sizes[rank], EXPERTS, generator=random)
        self.weights, self.ids = scores.topk(TOP_K)

    def run_experts(self, rows: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        """As an engine's kernel: the weighted sum of this rank's experts alone."""
        assert rows.isfinite().all()
        mine = ids.div(EXPERTS // 2, rounding_mode="floor") == dist.get_rank()
        factors = self.experts[ids * mine] * (weights * mine).unsqueeze(2)
        return (rows * factors.sum(1)).to(rows.dtype)

    def check(self, combined: Tensor) -> None:
        terms = self.tokens.unsqueeze(1).double() * self.experts[self.ids] * self.weights[..., None]
        assert (combined.shape, combined.dtype) == (self.tokens.shape, torch.bfloat16)
        # Each rank's part is rounded, and then their sum.
        assert ((combined - terms.sum(1)).abs() <= terms.abs().sum(1) / 128).all()
