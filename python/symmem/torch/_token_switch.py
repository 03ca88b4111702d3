"""symmem as a back end of `torch.distributed._token_switch`, which PyTorch has from 2.16."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import symmem
from symmem.torch._errors import fail, for_pytorch, require_matrix
from symmem.torch._join import join, tensor_device

try:
    from torch.distributed import _token_switch
except ImportError as error:
    raise ImportError(f"TokenSwitch needs PyTorch 2.16, not {torch.__version__}") from error

LAYOUTS = {"flat": "flat", "expert_major": "by_expert"}


@contextmanager
def written_as(out: Tensor | None, dtype: torch.dtype) -> Iterator[Tensor | None]:
    """`out` itself if it has this type, and otherwise a copy that goes back into it."""
    stand_in = None if out is None else out.to(dtype).contiguous()
    yield stand_in
    if out is not None and stand_in is not out:
        out.copy_(stand_in)


class TokenSwitch(_token_switch.TokenSwitch):  # type: ignore[misc]
    """Making one is collective, as is the first routing of each layout, which makes its router."""

    def __init__(
        self,
        group: dist.ProcessGroup,
        device: int | str | torch.device,
        *,
        experts: int,
        top_k: int,
        hidden: int,
        max_tokens: int,
        dtype: torch.dtype = torch.bfloat16,
        timeout: float | timedelta | None = None,
    ) -> None:
        self.device = tensor_device(device)
        try:
            self.group = join(group, self.device, "token switch", timeout)
        except symmem.Error as error:
            raise for_pytorch(error) from error
        options = {"top_k": top_k, "hidden": hidden, "max_tokens": max_tokens, "dtype": dtype}
        self._new_router = partial(symmem.Router, self.group, experts=experts, **options)
        self._routers: dict[str, symmem.Router] = {}
        self._flat_rows = self.group.size * max_tokens
        self._top_k = top_k
        self._experts, self._local_experts = experts, -(-experts // self.group.size)

    @property
    def max_recv_tokens_per_rank(self) -> int:
        return self._flat_rows

    @property
    def max_expert_major_slots_per_rank(self) -> int:
        return self._flat_rows * min(self._top_k, self._local_experts)

    def create_routing(
        self, topk_idx: Tensor, per_expert_token_counts: Tensor | None = None, *, layout: str
    ) -> Any:
        with self._collective():
            if layout not in LAYOUTS:
                raise ValueError(f"layout must be 'flat' or 'expert_major', not {layout!r}")
            require_matrix(topk_idx, "topk_idx", None, self._top_k)
            if layout not in self._routers:
                self._routers[layout] = self._new_router(layout=LAYOUTS[layout])
            router = self._routers[layout]
            storage = topk_idx.new_empty(router.route_bytes(len(topk_idx)), dtype=torch.uint8)
            # The first dispatch reads the ids, and the caller may have reused them by then.
            ids = topk_idx.clone(memory_format=torch.contiguous_format)
            route = router.route(ids, storage)
            if per_expert_token_counts is not None:
                self._count(router, ids, per_expert_token_counts)
        return _token_switch.Routing((router, route), topk_idx, layout)

    def statistics(self) -> symmem.Statistics:
        """Those of its `symmem.Group`."""
        return self.group.statistics()

    def close(self) -> None:
        """Waits for the device and leaves the group."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        for router in self._routers.values():
            router.close()
        self.group.close()

    def _alloc_dispatch_outputs(
        self,
        routing: Any,
        tokens: Tensor,
        topk_weights: Tensor,
        max_recv_tokens: int,
        H: int,
        K: int,
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        if routing.layout == "flat":
            ids = tokens.new_full((max_recv_tokens, K), -1, dtype=torch.int64)
            return tokens.new_zeros(max_recv_tokens, H), topk_weights.new_zeros(ids.shape), ids
        rows = max(max_recv_tokens, self.max_expert_major_slots_per_rank)
        return tokens.new_zeros(rows, H), topk_weights.new_zeros(rows), None

    def _dispatch(
        self,
        routing: Any,
        tokens: Tensor,
        topk_weights: Tensor | None,
        out_tokens: Tensor,
        out_topk_weights: Tensor | None,
        out_topk_idx: Tensor | None,
    ) -> None:
        with (
            self._collective(),
            written_as(out_topk_weights, torch.float32) as row_weights,
            written_as(out_topk_idx, torch.int32) as row_experts,
        ):
            router, route = self._handle_of(routing)
            weights = None if row_weights is None else topk_weights
            router.dispatch(
                route,
                tokens.contiguous(),
                out_tokens,
                weights=None if weights is None else weights.float().contiguous(),
                row_weights=row_weights,
                row_experts=row_experts,
                row_length=tokens.shape[-1],
            )

    def _combine(
        self,
        routing: Any,
        expert_tokens: Tensor,
        out_tokens: Tensor,
        row_values: Tensor | None = None,
        out_values: Tensor | None = None,
    ) -> None:
        with self._collective(), written_as(out_values, torch.float32) as values:
            router, route = self._handle_of(routing)
            router.combine(
                route,
                expert_tokens.contiguous(),
                out_tokens,
                row_values=None if row_values is None else row_values.float(),
                values=values,
                row_length=expert_tokens.shape[-1],
            )

    def _combine_backward(
        self, routing: Any, grad_tokens: Tensor, out_expert_grads: Tensor
    ) -> None:
        self._dispatch(routing, grad_tokens, None, out_expert_grads, None, None)

    def _dispatch_backward(
        self,
        routing: Any,
        grad_recv_tokens: Tensor,
        grad_recv_topk_weights: Tensor,
        out_token_grads: Tensor,
        out_topk_weight_grads: Tensor,
    ) -> None:
        self._combine(
            routing,
            grad_recv_tokens,
            out_token_grads,
            grad_recv_topk_weights,
            out_topk_weight_grads,
        )

    @contextmanager
    def _collective(self) -> Iterator[None]:
        try:
            with torch.no_grad():
                yield
        except Exception as error:
            fail(self.group, error)

    def _handle_of(self, routing: Any) -> tuple[symmem.Router, symmem.Route]:
        handle = routing.handle
        if not isinstance(handle, tuple) or handle[0] is not self._routers.get(routing.layout):
            raise ValueError("routing must be one that this switch has made")
        return handle

    def _count(self, router: symmem.Router, ids: Tensor, counts: Tensor) -> None:
        """A flat route counts rows by source rank, so the ranks sum their ids' histograms."""
        mine = router.map[self.group.rank]
        if counts.shape != (len(mine),) or counts.dtype != torch.int32:
            raise ValueError(f"per_expert_token_counts must be {len(mine)} int32 elements")
        # No expert, and an unknown one, which the dispatch will report, have a bin at each end.
        bins = ids.flatten().long().clamp(-1, self._experts) + 1
        ones = torch.ones_like(bins, dtype=torch.int32)
        histogram = ones.new_zeros(self._experts + 2).scatter_add_(0, bins, ones)
        self.group.all_reduce(histogram)
        first = 1 + (mine[0] if mine else 0)
        counts.copy_(histogram[first : first + len(mine)])
