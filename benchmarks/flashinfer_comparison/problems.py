"""What is computed at a point: its operands, its right answer, and its calls for any contender."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from comparison.sizes import BF16_BYTES
from pytorch_comparison.contenders import Calls
from pytorch_comparison.sections import EPSILON, count_different
from pytorch_comparison.workspace import Workspace

# The residual, if there is one, and the result. A kernel's name follows.
Outcome = tuple[Sequence[Tensor], str]


@dataclass
class Reducer:
    """A contender's all-reduce or fused norm, bound to its operands."""

    input: Tensor
    call: Callable[[], Outcome]
    capture: Callable[[], AbstractContextManager[object]] = nullcontext
    check_health: Callable[[], object] = lambda: None
    running_residual: Tensor | None = None  # Where each call adds to the residual in place.


def summand(space: Workspace, count: int, key: int) -> Tensor:
    """Random odd multiples of 1/16, below 2. bf16 holds any sum of 8, so every contender must get
    the same bits, whatever the order and precision of its additions."""
    generator = torch.Generator(space.torch_device).manual_seed(space.seed * 1000 + key)
    halves = torch.randint(-16, 16, (count,), generator=generator, device=space.torch_device)
    return ((2 * halves + 1) / 16).bfloat16()


@cache
def summands(space: Workspace, count: int) -> tuple[Tensor, Tensor]:
    """This rank's, and the sum of all ranks'."""
    each = [summand(space, count, rank) for rank in range(space.ranks)]
    return each[space.rank], torch.stack(each).sum(dim=0, dtype=torch.float32).bfloat16()


class Sum:
    residual: Tensor | None = None
    weight: Tensor | None = None

    def __init__(self, space: Workspace, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.count = math.prod(shape)
        self.bytes = self.count * BF16_BYTES
        self.source, self.total = map(self.shaped, summands(space, space.count))

    def shaped(self, memory: Tensor, index: int = 0) -> Tensor:
        return memory[index * self.count : (index + 1) * self.count].view(self.shape)

    def calls(self, reducer: Reducer, calls_per_graph: int) -> Calls:
        """A contender may allocate its results. Once there is a graph, the graph's are checked."""
        results: Sequence[Tensor] = ()
        captured = False

        def call() -> str:
            nonlocal results, captured
            latest, kernel = self.step(reducer)
            capturing = torch.cuda.is_current_stream_capturing()
            if capturing or not captured:
                results, captured = latest, capturing
            return kernel

        def refill() -> None:
            for result in results:
                result.fill_(math.nan)
            self.refill(reducer.input)
            if reducer.running_residual is not None:
                reducer.running_residual.copy_(self.residual)

        def check(calls: int) -> int:
            reducer.check_health()
            return self.count_wrong(results, 1 if reducer.running_residual is None else calls)

        return Calls(
            refill, call, lambda: check(1), lambda: check(calls_per_graph), reducer.capture
        )

    def refill(self, source: Tensor) -> None:
        source.copy_(self.source)

    def step(self, reducer: Reducer) -> Outcome:
        return reducer.call()

    def count_wrong(self, results: Sequence[Tensor], additions: int) -> int:
        return int((results[0] != self.total).sum())


class Norm(Sum):
    residual: Tensor
    weight: Tensor

    def __init__(self, space: Workspace, tokens: int, hidden: int) -> None:
        super().__init__(space, (tokens, hidden))
        self.residual = self.shaped(space.random(self.count, space.ranks))
        self.weight = space.random(hidden, space.ranks + 1)
        self._expected: dict[int, tuple[Tensor, Tensor]] = {}

    def count_wrong(self, results: Sequence[Tensor], additions: int) -> int:
        if additions not in self._expected:
            self._expected[additions] = self._reference(additions)
        residual, norm = self._expected[additions]
        wrong = int((results[0] != residual).sum())
        return wrong + count_different(results[1].float(), norm, rtol=2**-6)

    def _reference(self, additions: int) -> tuple[Tensor, Tensor]:
        residual = self.residual
        for _ in range(additions):
            residual = residual + self.total
        rows = residual.float()
        inverse = (rows.square().mean(dim=1, keepdim=True) + EPSILON).rsqrt()
        return residual, rows * inverse * self.weight.float()


class Chain(Norm):
    """A product into the fused norm, and one out of it. Each token's activations pick one row of
    the first weight, which costs what any others would and keeps the sums exact."""

    def __init__(self, space: Workspace, tokens: int, hidden: int, inner: int) -> None:
        super().__init__(space, tokens, hidden)
        own, total = (rows.view(inner, hidden) for rows in summands(space, inner * hidden))
        picks = torch.arange(tokens, device=space.torch_device) % inner
        self.total = total[picks]
        self.activations = torch.nn.functional.one_hot(picks, inner).bfloat16()
        # Both lie in memory as the weights of torch.nn.Linear do.
        self.weight_in = own.t().contiguous().t()
        self.weight_out = space.random(inner * hidden, space.ranks + 2, hidden**-0.5)
        self.weight_out = self.weight_out.view(inner, hidden).t()
        self.product = torch.empty_like(self.activations)

    def refill(self, source: Tensor) -> None:
        source.fill_(math.nan)
        self.product.fill_(math.nan)

    def step(self, reducer: Reducer) -> Outcome:
        torch.mm(self.activations, self.weight_in, out=reducer.input)
        results, kernel = reducer.call()
        torch.mm(results[1], self.weight_out, out=self.product)
        return results, kernel

    def count_wrong(self, results: Sequence[Tensor], additions: int) -> int:
        wrong = count_different(self.product, results[1] @ self.weight_out, atol=2**-6, rtol=2**-6)
        return wrong + super().count_wrong(results, additions)
