"""What the tests of the engines' plug-ins share."""

import contextlib
import io
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from samples import assert_same, reduced, sample
from symmetric import summands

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


def local_rank() -> int:
    """Engines take it for the number of a rank's GPU."""
    return torch.cuda.current_device() if torch.cuda.is_initialized() else dist.get_rank()


def check_graph(group: Any) -> None:
    """Captures calls as an engine does, and replays them on other data."""
    tensor = torch.zeros(256, 4096, dtype=torch.bfloat16, device="cuda")
    graph = torch.cuda.CUDAGraph()

    def layer() -> Tensor:
        return group.all_gather(group.all_reduce(tensor.clone()), 1)

    with served(group), group.graph_capture() as context:
        layer()
        with torch.cuda.graph(graph, stream=context.stream):
            result = layer()
    for key in (1, 2):
        mine, total = summands(tensor.shape, tensor.dtype, key)
        tensor.copy_(mine)
        graph.replay()
        assert_same(result, total.repeat(1, 2))


def shares(sizes: Sequence[int], dtype: torch.dtype) -> list[Tensor]:
    return [sample(rank, (size, 6), dtype) for rank, size in enumerate(sizes)]


def scattered(sizes: Sequence[int], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """This rank's summand, and its rows of the sum."""
    parts = [sample(rank, (sum(sizes), 6), dtype) for rank in range(len(sizes))]
    return parts[dist.get_rank()], reduced(parts).split(list(sizes))[dist.get_rank()]


class Layer:
    """A mixture of experts that each scale a token's columns, and a batch for each rank."""

    def __init__(self, sizes: Sequence[int], device: str = "cpu") -> None:
        rank, random = dist.get_rank(), torch.Generator().manual_seed(dist.get_rank())
        self.experts = sample(7, (EXPERTS, HIDDEN)).to(device)
        self.tokens = sample(rank, (sizes[rank], HIDDEN), torch.bfloat16).to(device)
        scores = torch.rand(sizes[rank], EXPERTS, generator=random)
        self.weights, self.ids = scores.to(device).topk(TOP_K)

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
