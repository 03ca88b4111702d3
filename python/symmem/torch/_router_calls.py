"""A `symmem.Router` as functions from tensors to new tensors, which graphs can hold.

A route is one tensor here: its expert ids until it is resolved, and then its storage.
"""

import itertools
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

import symmem
from symmem.torch._errors import fail, require_matrix

# All of a transfer, or one of its halves. Both halves are given the same operands.
Part = Literal["whole", "send", "receive"]

FP8_GROUP = 128
KNOWN_TYPES = frozenset(
    {
        *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
        *(torch.float8_e4m3fn, torch.float8_e5m2),
        *(torch.int8, torch.uint8, torch.int32, torch.uint32, torch.int64, torch.uint64),
    }
)

_numbers = itertools.count(1)


class DispatchResults(NamedTuple):
    rows: Tensor
    scales: Tensor | None
    weights: Tensor | None
    experts: Tensor | None
    storage: Tensor | None  # Of a route that this call has resolved.


class CombineResults(NamedTuple):
    tokens: Tensor
    values: Tensor | None


def movable(tensor: Tensor) -> Tensor:
    """A type that symmem lacks, such as UE8M0, travels as bytes."""
    return tensor if tensor.dtype in KNOWN_TYPES else tensor.view(torch.uint8)


def addresses(*operands: Tensor | None) -> list[int]:
    return [operand.data_ptr() for operand in operands if operand is not None]


class RouterCalls:
    def __init__(self, group: symmem.Group, router: symmem.Router) -> None:
        self.group = group
        self.router = router
        self.top_k = router.top_k
        self.flat = router.layout == "flat"
        self.route_words = router.route_bytes(router.max_tokens) // 4
        # Compiled graphs are cached by their ops' arguments, so the name has all that shapes them.
        self.name = f"{next(_numbers)}:{router.layout}:{self.top_k}:{self.route_words}"
        self._sent: tuple[list[int], Any] | None = None  # Its operands' addresses, and its results.

    def new_storage(self, like: Tensor) -> Tensor:
        return like.new_empty(self.route_words, dtype=torch.int32)

    def new_dispatch_results(
        self,
        tokens: Tensor,
        weights: Tensor | None,
        scales: Tensor | None,
        resolved: bool,
        quantization: str | None,
        capacity: int,
        zeroed: bool,
        rows: Tensor | None = None,
    ) -> DispatchResults:
        new = tokens.new_zeros if zeroed else tokens.new_empty
        length = tokens.shape[-1]
        row_scales = row_weights = row_experts = None
        if rows is None:
            rows = new(capacity, length, dtype=torch.float8_e4m3fn if quantization else None)
        if quantization:
            groups = 1 if quantization == "fp8_per_token" else (length + FP8_GROUP - 1) // FP8_GROUP
            row_scales = new(capacity, groups, dtype=torch.float32)
        elif scales is not None:
            bytes_a_row = scales.shape[-1] * scales.element_size()
            row_scales = new(capacity, bytes_a_row, dtype=torch.uint8).view(scales.dtype)
        if weights is not None:
            shape = (capacity, self.top_k) if self.flat else (capacity,)
            row_weights = new(shape, dtype=torch.float32)
        if self.flat:
            row_experts = tokens.new_empty(capacity, self.top_k, dtype=torch.int32)
            if zeroed:
                row_experts.fill_(-1)
        storage = None if resolved else self.new_storage(tokens)
        return DispatchResults(rows, row_scales, row_weights, row_experts, storage)

    def new_combine_results(
        self, rows: Tensor, row_values: Tensor | None, count: int, tokens: Tensor | None = None
    ) -> CombineResults:
        return CombineResults(
            rows.new_empty(count, rows.shape[-1]) if tokens is None else tokens,
            None if row_values is None else row_values.new_empty(count, self.top_k),
        )

    def resolve(self, expert_ids: Tensor) -> Tensor:
        try:
            storage = self.new_storage(expert_ids)
            self.router.resolve(self.router.route(expert_ids, storage))
        except Exception as error:
            fail(self.group, error)
        return storage

    def dispatch(
        self,
        tokens: Tensor,
        weights: Tensor | None,
        scales: Tensor | None,
        route: Tensor,
        count: int,
        resolved: bool,
        quantization: str | None,
        capacity: int,
        zeroed: bool,
        part: Part,
        out: Tensor | None = None,
    ) -> DispatchResults:
        try:
            if part == "receive":
                return DispatchResults(*self._receive(addresses(tokens, weights, scales, route)))
            require_matrix(tokens, "tokens", count, None)
            if weights is not None:
                require_matrix(weights, "weights", count, self.top_k)
            if scales is not None:
                require_matrix(scales, "scales", count, None)
            if out is not None:
                require_matrix(out, "out", None, tokens.shape[1])
            if capacity < 0:
                raise ValueError(f"capacity must not be negative, and is {capacity}")
            results = self.new_dispatch_results(
                tokens, weights, scales, resolved, quantization, capacity, zeroed, out
            )
            rows, row_scales, row_weights, row_experts, storage = results
            router, source = self.router, movable(tokens)
            factors = None if scales is None else movable(scales)
            (router.dispatch if part == "whole" else router.send_dispatch)(
                router.resolved_route(count, route) if resolved else router.route(route, storage),
                source,
                movable(rows),
                scales=factors,
                row_scales=None if row_scales is None else movable(row_scales),
                weights=weights,
                row_weights=row_weights,
                row_experts=row_experts,
                row_length=source.shape[1],
                scale_length=0 if factors is None else factors.shape[1],
                quantization=quantization,
            )
        except Exception as error:
            fail(self.group, error)
        if part == "send":
            self._sent = addresses(tokens, weights, scales, route), results
        return results

    def combine(
        self,
        rows: Tensor,
        weights: Tensor | None,
        row_values: Tensor | None,
        storage: Tensor,
        count: int,
        part: Part,
        out: Tensor | None = None,
    ) -> CombineResults:
        try:
            if part == "receive":
                return CombineResults(*self._receive(addresses(rows, weights, row_values, storage)))
            require_matrix(rows, "rows", None, None)
            if weights is not None:
                require_matrix(weights, "weights", count, self.top_k)
            if out is not None:
                require_matrix(out, "out", count, rows.shape[1])
            results = self.new_combine_results(rows, row_values, count, out)
            router = self.router
            (router.combine if part == "whole" else router.send_combine)(
                router.resolved_route(count, storage),
                rows,
                results.tokens,
                weights,
                row_values=row_values,
                values=results.values,
                row_length=rows.shape[1],
            )
        except Exception as error:
            fail(self.group, error)
        if part == "send":
            self._sent = addresses(rows, weights, row_values, storage), results
        return results

    def _receive(self, operands: list[int]) -> Any:
        """A compiler may reuse a tensor's memory after its last op, so this op takes it again."""
        if self._sent is None:
            raise ValueError("this transfer has been received already")
        sent, results = self._sent
        if operands != sent:
            raise ValueError("this is not the transfer that was sent, or its operands have moved")
        self.router.receive()
        self._sent = None
        return results
