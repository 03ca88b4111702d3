"""The expert exchange as both engines want it: a row for each token that has an expert here."""

from typing import NamedTuple

import torch
from torch import Tensor

from symmem.engines._collectives import ACTIVATION_TYPES, Collectives
from symmem.torch import Dispatched, Route, Router

MAX_TOP_K = 32
MAX_EXPERTS = 16384


class Received(NamedTuple):
    route: Route
    rows: Tensor
    scales: Tensor | None
    expert_ids: Tensor  # Among all ranks' experts.
    weights: Tensor


class Exchange:
    """Each rank has an equal run of the experts. Making one is collective."""

    def __init__(self, collectives: Collectives, router: Router) -> None:
        self._collectives = collectives
        self._router = router
        self._first_expert = collectives.rank * router.local_experts
        self.max_tokens = router.max_tokens

    def dispatch(
        self,
        tokens: Tensor,
        expert_ids: Tensor,
        weights: Tensor,
        *,
        capacity: int,
        no_expert: int,
        scales: Tensor | None = None,
    ) -> Received:
        """`no_expert` stands for other ranks' experts, and fills the rows that no token takes."""
        self._collectives.announce("expert exchange")
        self._collectives.follow_last_call()
        route = self._router.route(expert_ids.int())
        # That has the router zero those rows, which a kernel may scan for its dynamic scale.
        with torch.enable_grad():
            got = self._router.dispatch(
                route, tokens, weights=weights, scales=scales, capacity=capacity
            )
        assert isinstance(got, Dispatched)
        assert got.experts is not None
        assert got.weights is not None
        ids = torch.where(got.experts < 0, no_expert, got.experts + self._first_expert)
        return Received(route, got.rows, got.scales, ids, got.weights)

    def combine(self, route: Route, rows: Tensor, out: Tensor | None = None) -> Tensor:
        """Sums each token's rows, in which the experts have applied the weights."""
        self._collectives.follow_last_call()
        if out is None or out.is_contiguous():
            return self._router.combine(route, rows, out=out)
        return out.copy_(self._router.combine(route, rows))


def exchange_for(
    collectives: Collectives,
    *,
    experts: int,
    top_k: int,
    hidden: int,
    dtype: torch.dtype,
    max_tokens: int,
) -> Exchange | None:
    """Collective. Layers of one shape share a router, and so its scratch."""
    if experts % collectives.size or experts > MAX_EXPERTS:
        return None
    if top_k > MAX_TOP_K or dtype not in ACTIVATION_TYPES:
        return None
    shape = experts, top_k, hidden, dtype, max_tokens
    if shape not in collectives.routers:
        collectives.routers[shape] = Router(
            collectives.group,
            collectives.device,
            experts=experts,
            top_k=top_k,
            hidden=hidden,
            dtype=dtype,
            max_tokens=max_tokens,
            layout="flat",
        )
    return Exchange(collectives, collectives.routers[shape])
