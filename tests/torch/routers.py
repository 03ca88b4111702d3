"""Routers for the problems of `experts`, and a layer whose result is exact."""

from functools import cache
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from experts import EXPERTS, SIZES, Problem

GAINS = 2.0 ** torch.arange(EXPERTS).remainder(5)  # Products with them are exact.


def make(device: str, group: Any = None, **options: Any) -> Any:
    import symmem.torch

    options = {"dtype": torch.float32, "timeout": None if group else 60} | options
    return symmem.torch.Router(group or dist.group.WORLD, device, **SIZES | options)


shared = cache(make)


def expert_of_rows(route: Any, rows: Tensor) -> Tensor:
    """Each row's local expert. Those past the last offset count as the last expert's."""
    return (torch.arange(len(rows), device=rows.device)[:, None] >= route.offsets[1:-1]).sum(1)


def scaling_layer(
    router: Any, ids: Tensor, tokens: Tensor, weights: Tensor, gains: Tensor, halves: bool = False
) -> Tensor:
    route = router.route(ids)
    rows = (
        router.send_dispatch(route, tokens).receive() if halves else router.dispatch(route, tokens)
    )
    rows = rows * gains[expert_of_rows(route, rows), None].to(rows.dtype)
    if halves:
        return router.send_combine(route, rows, weights).receive()
    return router.combine(route, rows, weights)


def scaled(case: Problem) -> Tensor:
    return case.mine(case.combined(GAINS[:, None, None].to(case.tokens.dtype) * case.tokens))
