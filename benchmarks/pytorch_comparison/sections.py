"""Who competes in each section, on which memory, and what the right answer is."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from comparison.sizes import BF16_BYTES, size_label
from pytorch_comparison.contenders import Calls, Contender, Point
from pytorch_comparison.workspace import Workspace

HIDDEN = 8192
NORM_BYTES_PER_TOKEN = HIDDEN * BF16_BYTES
EPSILON = 1e-6
CALL_TIMEOUT_SECONDS = 5

operators = torch.ops.symm_mem


def count_different(actual: Tensor, expected: Tensor, atol: float = 0, rtol: float = 0) -> int:
    return int(actual.numel() - torch.isclose(actual, expected, rtol=rtol, atol=atol).sum())


def count_decayed(values: Tensor) -> int:
    """Values that overflowed, or all of them if most have become zero."""
    if 2 * torch.count_nonzero(values) < values.numel():
        return int(values.numel())
    return int(values.numel() - torch.isfinite(values).sum())


def call_options(space: Workspace, algorithm: str = "automatic") -> dict[str, Any]:
    return {"algorithm": algorithm, "stream": space.stream, "timeout": CALL_TIMEOUT_SECONDS}


class Sum:
    """The contenders for one size of a sum, of which this rank gets `expected`."""

    def __init__(self, space: Workspace, size: int, scatter: bool = False) -> None:
        self.space = space
        self.size = size
        self.count = size // BF16_BYTES
        share = self.count // space.ranks if scatter else self.count
        first = space.rank * share if scatter else 0
        self.expected = space.expected[first : first + share]
        self.contenders: list[Contender] = []

    def ours(
        self, name: str, method: str, source: Tensor, target: Tensor, algorithm: str = "automatic"
    ) -> None:
        call = partial(getattr(self.space.group, method), **call_options(self.space, algorithm))
        self.contenders.append(Contender(name, True, lambda: self._bind(call, source, target, 0)))

    def theirs(
        self,
        name: str,
        call: Callable[[Tensor, Tensor, Tensor], object],
        source: Tensor | None = None,
        target: Tensor | None = None,
        spoils_source: bool = False,
    ) -> None:
        """Adds `call(symmetric, source, target)`. An operand left out is the symmetric memory."""
        ranks = self.space.ranks
        # PyTorch may round to bf16 after each addition. No partial sum passes 7 deviations.
        tolerance = ranks * 2**-8 * 7 * math.sqrt(ranks) * self.space.scale

        def bind() -> Calls:
            memory = self.space.torch_symmetric
            read, written = (memory if tensor is None else tensor for tensor in (source, target))
            bound = partial(call, memory[: self.count])
            return self._bind(bound, read, written, tolerance, spoils_source)

        self.contenders.append(Contender(name, False, bind))

    def point(self) -> Point:
        calls = self.space.calls_per_graph(self.size)
        return Point(size_label(self.size), self.size, calls, self.contenders)

    def _bind(
        self,
        call: Callable[..., object],
        source: Tensor,
        target: Tensor,
        tolerance: float,
        spoils_source: bool = False,
    ) -> Calls:
        feeds_on_itself = spoils_source or source is target
        source, target = source[: self.count], target[: self.expected.numel()]

        def refill() -> None:
            target.fill_(math.nan)
            source.copy_(self.space.source[: self.count])

        check = partial(count_different, target, self.expected, tolerance)
        check_replay = partial(count_decayed, target) if feeds_on_itself else check
        return Calls(refill, partial(call, source, target), check, check_replay)


def our_all_reduce(
    space: Workspace, size: int, forced: bool, source: Tensor, target: Tensor
) -> Sum:
    race = Sum(space, size)
    race.ours("in place", "all_reduce", source, source)
    race.ours("out of place", "all_reduce", source, target)
    for algorithm in ("one_shot", "two_shot") if forced else ():
        race.ours(f"{algorithm} in place", "all_reduce", source, source, algorithm)
        race.ours(f"{algorithm} out", "all_reduce", source, target, algorithm)
    return race


def symmetric(space: Workspace, size: int, forced: bool) -> Point:
    race = our_all_reduce(space, size, forced, space.symmetric_input, space.symmetric_output)
    how = ("sum", space.torch_group)
    race.theirs(
        "one_shot_out",
        lambda memory, _, out: operators.one_shot_all_reduce_out(memory, *how, out),
        target=space.ordinary_output,
    )
    race.theirs("two_shot_", lambda memory, *_: operators.two_shot_all_reduce_(memory, *how))
    race.theirs(
        "two_shot_out",
        lambda memory, _, out: operators.two_shot_all_reduce_out(memory, *how, out),
        target=space.ordinary_output,
        spoils_source=True,  # It leaves its slice of the sum in the input.
    )
    return race.point()


def ordinary(space: Workspace, size: int, forced: bool) -> Point:
    operands = (space.ordinary_input, space.ordinary_output)
    race = our_all_reduce(space, size, forced, *operands)
    how = ("sum", space.torch_group)

    def one_shot_copy(memory: Tensor, source: Tensor, out: Tensor) -> None:
        operators.one_shot_all_reduce_copy_out(memory, source, *how, out)

    def copy_two_shot(memory: Tensor, source: Tensor, out: Tensor) -> None:
        operators.two_shot_all_reduce_out(memory.copy_(source), *how, out)

    def copy_two_shot_copy(memory: Tensor, source: Tensor, out: Tensor) -> None:
        out.copy_(operators.two_shot_all_reduce_(memory.copy_(source), *how))

    race.theirs("one_shot_copy_out", one_shot_copy, *operands)
    race.theirs("copy+two_shot_out", copy_two_shot, *operands)
    race.theirs("copy+two_shot_+copy", copy_two_shot_copy, *operands)
    return race.point()


def reduce_scatter(space: Workspace, size: int, _forced: bool) -> Point:
    race = Sum(space, size, scatter=True)
    race.ours("reduce_scatter", "reduce_scatter", space.symmetric_input, space.ordinary_output)
    race.theirs(
        "reduce_scatter_out",
        lambda memory, _, out: operators.reduce_scatter_out(memory, space.torch_group, False, out),
        target=space.ordinary_output,
    )
    return race.point()


class Norm:
    """The operands of a fused norm. No result overwrites an input, so replays see the same data."""

    def __init__(self, space: Workspace, tokens: int) -> None:
        self.space = space
        self.count = tokens * HIDDEN
        self.source, total = space.summands(self.count, 1.0)
        self.input = space.symmetric_input[: self.count]
        self.residual = space.random(self.count, space.ranks)
        self.weight = space.random(HIDDEN, space.ranks + 1)

        self.expected_residual = total + self.residual
        rows = self.expected_residual.double().view(tokens, HIDDEN)
        inverse = (rows.square().mean(dim=1, keepdim=True) + EPSILON).rsqrt()
        self.expected = (rows * inverse * self.weight.double()).view(-1)

    def fused(self, memory: Tensor, algorithm: str) -> Calls:
        results = self._halves(memory)
        call = partial(
            self.space.group.all_reduce_rms_norm,
            *(self.input, self.residual, self.weight, results[1]),
            residual_out=results[0],
            epsilon=EPSILON,
            **call_options(self.space, algorithm),
        )
        return self._calls(call, results)

    def separate(self) -> Calls:
        total = self.space.symmetric_output[: self.count]
        results = self._halves(self.space.ordinary_output)
        captured = False

        def call() -> str:
            algorithm = self.space.group.all_reduce(self.input, total, **call_options(self.space))
            rows = torch.add(total, self.residual, out=results[0]).view(-1, HIDDEN)
            normalised = torch.nn.functional.rms_norm(rows, (HIDDEN,), self.weight, EPSILON)
            # rms_norm allocates its result. Once there is a graph, the graph's is the one to check.
            nonlocal captured
            capturing = torch.cuda.is_current_stream_capturing()
            if capturing or not captured:
                results[1], captured = normalised, capturing
            return algorithm

        return self._calls(call, results)

    def _halves(self, memory: Tensor) -> list[Tensor]:
        return list(memory[: 2 * self.count].split(self.count))

    def _calls(self, call: Callable[[], object], results: list[Tensor]) -> Calls:
        def refill() -> None:
            self.input.copy_(self.source)
            for result in results:
                result.fill_(math.nan)

        def check() -> int:
            normalised = results[1].double().view(-1)
            return count_different(results[0], self.expected_residual) + count_different(
                normalised, self.expected, rtol=2**-6
            )

        return Calls(refill, call, check, check)


def norm(space: Workspace, tokens: int, forced: bool) -> Point:
    operands = Norm(space, tokens)
    variants = [
        ("symmetric results", space.symmetric_output, "automatic"),
        ("ordinary results", space.ordinary_output, "automatic"),
        *((name, space.symmetric_output, name) for name in ("one_shot", "two_shot") if forced),
    ]
    contenders = [
        Contender(name, True, partial(operands.fused, memory, algorithm))
        for name, memory, algorithm in variants
    ]
    contenders.append(Contender("all_reduce+add+rms_norm", False, operands.separate))
    size = tokens * NORM_BYTES_PER_TOKEN
    return Point(f"{tokens} x {HIDDEN}", size, space.calls_per_graph(size), contenders)


SECTIONS: dict[str, Callable[[Workspace, int, bool], Point]] = {
    "symmetric": symmetric,
    "ordinary": ordinary,
    "reduce-scatter": reduce_scatter,
    "norm": norm,
}
