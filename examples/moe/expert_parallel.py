"""Spreads the experts of a Hugging Face Qwen3-MoE model over the ranks."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import grouped_mm

from symmem.torch import Router


class ParallelExperts(nn.Module):  # type: ignore[misc]
    """Takes the place of a layer's `Qwen3MoeExperts`, and keeps only this rank's weights."""

    def __init__(self, whole: Any, router: Router) -> None:
        super().__init__()
        self.router = router
        self.activation = whole.act_fn
        mine = router.map[router.group.rank]
        self.gate_up = nn.Parameter(whole.gate_up_proj.detach()[mine])
        self.down = nn.Parameter(whole.down_proj.detach()[mine])

    def forward(self, tokens: Tensor, expert_ids: Tensor, weights: Tensor) -> Tensor:
        route = self.router.route(expert_ids)
        rows = self.router.dispatch(route, tokens)
        ends = route.offsets[1 : 1 + len(self.down)]
        gate, up = grouped_mm(rows, self.gate_up.mT, offs=ends).chunk(2, dim=1)
        rows = grouped_mm(self.activation(gate) * up, self.down.mT, offs=ends)
        return self.router.combine(route, rows, weights)


def split_experts(model: Any, router: Router) -> None:
    """All layers share the router: each has a route of its own, which lasts until its backward."""
    for layer in model.model.layers:
        layer.mlp.experts = ParallelExperts(layer.mlp.experts, router)


@torch.no_grad()  # type: ignore[untyped-decorator]
def sum_shared_gradients(model: Any, router: Router) -> None:
    """An expert's gradient has every rank's tokens in it already. The others' have one rank's."""
    for module in model.modules():
        if not isinstance(module, ParallelExperts):
            for parameter in module.parameters(recurse=False):
                router.group.all_reduce(parameter.grad)
