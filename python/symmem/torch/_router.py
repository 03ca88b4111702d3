"""Dispatch and combine for a mixture of experts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Generic, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

import symmem
from symmem.torch import _router_ops as ops
from symmem.torch._errors import fail, for_pytorch
from symmem.torch._join import join, tensor_device
from symmem.torch._router_calls import DispatchResults, RouterCalls
from symmem.torch._segments import expandable_segments

Result = TypeVar("Result")


class Route:
    """Where one batch of tokens goes. Its first dispatch resolves it, as does `Router.resolve`."""

    def __init__(self, expert_ids: Tensor, router: str, bins: int) -> None:
        self._tensor = expert_ids  # Its storage, once it is resolved.
        self._router = router
        self._bins = bins
        self.tokens: int = expert_ids.shape[0]
        self.resolved = False

    @property
    def counts(self) -> Tensor:
        """The rows of each local expert, or in the flat layout of each source rank."""
        return self._storage()[: self._bins]

    @property
    def offsets(self) -> Tensor:
        """Where each one's rows begin, and then where they all end."""
        return self._storage()[self._bins : 2 * self._bins + 1]

    def _storage(self) -> Tensor:
        if not self.resolved:
            raise ValueError("the route is not resolved; dispatch it first")
        return self._tensor


class Dispatched(NamedTuple):
    """Rows, and what has come with them."""

    rows: Tensor
    scales: Tensor | None
    weights: Tensor | None
    experts: Tensor | None


class Transfer(Generic[Result]):
    """A dispatch or a combine that has been sent. Its operands belong to the router meanwhile."""

    def __init__(self, second_half: Callable[[], Result]) -> None:
        self._second_half = second_half

    def receive(self) -> Result:
        """Collective: what the whole call would have returned."""
        return self._second_half()


def _finish_dispatch(route: Route, results: DispatchResults) -> Tensor | Dispatched:
    rows, scales, weights, experts, storage = results
    if storage is not None:
        route._tensor, route.resolved = storage, True
    if scales is None and weights is None and experts is None:
        return rows
    return Dispatched(rows, scales, weights, experts)


def _as_weights(weights: Tensor | None) -> Tensor | None:
    return None if weights is None else weights.float().contiguous()


class Router:
    """Sends tokens to the ranks of their experts, and brings the results back.

    Making one is collective. It lives until `close`, since a captured graph may still use it.
    """

    def __init__(
        self,
        group: dist.ProcessGroup | symmem.Group,
        device: int | str | torch.device,
        *,
        experts: int,
        top_k: int,
        hidden: int,
        max_tokens: int,
        dtype: torch.dtype = torch.bfloat16,
        layout: str = "by_expert",
        alignment: int = 1,
        local_experts: int | None = None,
        scale_bytes: int = 0,
        timeout: float | timedelta | None = None,
    ) -> None:
        """With a process group it makes a `symmem.Group`, whose waits `timeout` bounds."""
        self.device = tensor_device(device)
        if isinstance(group, symmem.Group) and timeout is not None:
            raise ValueError("a symmem.Group has its timeout already")
        if isinstance(group, symmem.Group) and str(group.device) != str(self.device):
            raise ValueError(f"the group is on {group.device}, and not on {self.device}")
        self._owns_group = not isinstance(group, symmem.Group)
        try:
            self.group: symmem.Group = (
                join(group, self.device, "router", timeout) if self._owns_group else group
            )
            router = symmem.Router(
                self.group,
                experts=experts,
                top_k=top_k,
                hidden=hidden,
                max_tokens=max_tokens,
                dtype=dtype,
                layout=layout,
                alignment=alignment,
                local_experts=local_experts,
                scale_bytes=scale_bytes,
            )
        except symmem.Error as error:
            raise for_pytorch(error) from error
        self.top_k, self.max_tokens = router.top_k, router.max_tokens
        self.local_experts, self.max_rows = router.local_experts, router.max_rows
        self.layout, self.scratch_bytes = router.layout, router.scratch_bytes
        self._calls = RouterCalls(self.group, router)
        self._bins = self.group.size if self._calls.flat else self.local_experts
        ops.open_routers[self._calls.name] = self._calls

    def route(self, expert_ids: Tensor) -> Route:
        """Local. `expert_ids` is tokens x top_k, with -1 for no expert."""
        shape = expert_ids.shape
        if len(shape) != 2 or shape[1] != self.top_k:
            raise ValueError(f"expert_ids must have sizes [any, {self.top_k}], not {list(shape)}")
        if shape[0] > self.max_tokens:
            raise ValueError(
                f"too many tokens: {shape[0]} are past the router's max_tokens of {self.max_tokens}"
            )
        return Route(expert_ids.contiguous(), self._calls.name, self._bins)

    def resolve(self, route: Route) -> None:
        """Finds the route's counts and offsets before any row moves."""
        self._require_own(route)
        if not route.resolved:
            route._tensor, route.resolved = ops.resolve(self._calls, route._tensor), True

    def dispatch(
        self,
        route: Route,
        tokens: Tensor,
        *,
        weights: Tensor | None = None,
        scales: Tensor | None = None,
        quantization: str | None = None,
        capacity: int | None = None,
        out: Tensor | None = None,
    ) -> Tensor | Dispatched:
        """This rank's rows, or a `Dispatched` if anything comes with them.

        There is room for `capacity` rows: by default `max_rows`, or those of `out`. While
        gradients are enabled, new rows past the last offset are zeros.
        """
        if capacity is None and out is not None:
            capacity = len(out)
        operands = self._dispatch_operands(route, tokens, weights, scales, quantization, capacity)
        return _finish_dispatch(route, ops.dispatch(self._calls, *operands, "whole", out))

    def combine(
        self,
        route: Route,
        rows: Tensor,
        weights: Tensor | None = None,
        *,
        out: Tensor | None = None,
    ) -> Tensor:
        """For each of this rank's tokens, the sum of its rows, each times its weight."""
        operands = self._combine_operands(route, rows, weights)
        return ops.combine(self._calls, *operands, "whole", out).tokens

    def send_dispatch(
        self,
        route: Route,
        tokens: Tensor,
        *,
        weights: Tensor | None = None,
        scales: Tensor | None = None,
        quantization: str | None = None,
        capacity: int | None = None,
    ) -> Transfer[Tensor | Dispatched]:
        """The first half of `dispatch`. A router has one transfer at a time."""
        operands = self._dispatch_operands(route, tokens, weights, scales, quantization, capacity)
        ops.dispatch(self._calls, *operands, "send")
        return Transfer(
            lambda: _finish_dispatch(route, ops.dispatch(self._calls, *operands, "receive"))
        )

    def send_combine(
        self, route: Route, rows: Tensor, weights: Tensor | None = None
    ) -> Transfer[Tensor]:
        """The first half of `combine`."""
        operands = self._combine_operands(route, rows, weights)
        ops.combine(self._calls, *operands, "send")
        return Transfer(lambda: ops.combine(self._calls, *operands, "receive").tokens)

    @property
    def map(self) -> list[list[int]]:
        """Each rank's experts, in the order of their rows."""
        return self._calls.router.map

    def set_map(self, placement: Iterable[Iterable[int]]) -> None:
        """Collective. Routes that are resolved from now on follow it, also in graphs."""
        try:
            self._calls.router.set_map(placement)
        except symmem.Error as error:
            fail(self.group, error)

    @contextmanager
    def capture(self) -> Iterator[symmem.CaptureScope]:
        """Goes around CUDA graph captures, whose calls may then use their rows in place.

        Leaving it is collective, and waits for the device.
        """
        try:
            with self.group.capture() as scope:
                yield scope
                for address, size in expandable_segments(self.device):
                    scope.add_heap(address, size)
        except symmem.Error as error:
            raise for_pytorch(error) from error

    def check(self) -> None:
        """Raises the group's fault, if it has one, as a graph's replay cannot. Never blocks."""
        if not self.group.closed and (fault := self.group.status()):
            raise for_pytorch(fault) from fault

    def statistics(self) -> symmem.Statistics:
        """Those of its `symmem.Group`."""
        return self.group.statistics()

    def close(self) -> None:
        """Waits for the device and frees the router. Graphs that use it must not be replayed."""
        if ops.open_routers.pop(self._calls.name, None) is None:
            return
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        self._calls.router.close()
        if self._owns_group:
            self.group.close()

    def _require_own(self, route: Route) -> None:
        if not isinstance(route, Route) or route._router != self._calls.name:
            fail(self.group, ValueError("route must be one that this router has made"))

    def _dispatch_operands(
        self,
        route: Route,
        tokens: Tensor,
        weights: Tensor | None,
        scales: Tensor | None,
        quantization: str | None,
        capacity: int | None,
    ) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor, int, bool, str | None, int, bool]:
        self._require_own(route)
        return (
            tokens.contiguous(),
            _as_weights(weights),
            None if scales is None else scales.contiguous(),
            route._tensor,
            route.tokens,
            route.resolved,
            quantization,
            self.max_rows if capacity is None else capacity,
            # An expert's weight gradient multiplies every row that it was given, used or not.
            torch.is_grad_enabled(),
        )

    def _combine_operands(
        self, route: Route, rows: Tensor, weights: Tensor | None
    ) -> tuple[Tensor, Tensor | None, None, Tensor, int]:
        self._require_own(route)
        if not route.resolved:
            fail(self.group, ValueError("the route is not resolved; dispatch it first"))
        return rows.contiguous(), _as_weights(weights), None, route._tensor, route.tokens
