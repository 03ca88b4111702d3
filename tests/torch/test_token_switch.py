"""The back end of `TokenSwitch`, against the contract that PyTorch's class states."""

from functools import cache

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from experts import SIZES, even_share, problem
from samples import assert_same
from symmetric import on_ranks

interface = pytest.importorskip("torch.distributed._token_switch", reason="needs PyTorch 2.16")
pytestmark = on_ranks

LAYOUTS = ["flat", "expert_major"]


@cache
def switch_on(device):
    import symmem.torch

    return symmem.torch.TokenSwitch(dist.group.WORLD, device, dtype=torch.float32, **SIZES)


def slots(case, layout):
    """Each receive slot's token, weights and local experts."""
    if layout == "flat":
        origins, local = case.flat(even_share())
        return origins, torch.where(local >= 0, case.weights[origins], 0), local
    origins, choices, _ = case.by_expert(even_share())
    return origins, case.weights[origins, choices], None


def slots_of_each_token(case, layout):
    if layout == "flat":
        return sum((case.ids // 4 == rank).any(1) for rank in range(dist.get_world_size()))
    return (case.ids >= 0).sum(1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_routings_interleave_and_keep_their_slots(device, layout):
    switch, cases = switch_on(device), [problem(1), problem(2, counts=(0, 10, 3))]
    assert isinstance(switch, interface.TokenSwitch)
    routings, outputs = [], []
    for case in cases:
        ids, tokens, weights = case.operands(device)
        counts = torch.full((4,), -7, dtype=torch.int32, device=device)
        routings.append(switch.create_routing(ids, counts, layout=layout))
        assert counts.tolist() == case.by_expert(even_share())[2]
        ids.fill_(0)
        outputs.append(
            switch.dispatch(routings[-1], tokens, weights, switch.max_recv_tokens_per_rank)
        )

    for case, routing, out in zip(cases, routings, outputs, strict=True):
        _, tokens, weights = case.operands(device)
        origins, row_weights, local = slots(case, layout)
        for factor in (1, 2):
            assert_same(out[0][: len(origins)], factor * case.tokens[origins])
            assert_same(out[1][: len(origins)], row_weights)
            assert (
                out[2] is None
                if local is None
                else torch.equal(out[2][: len(origins)].cpu(), local)
            )
            assert switch.dispatch(routing, 2 * tokens, weights, out=out) is out
        expected = 2 * case.tokens * slots_of_each_token(case, layout)[:, None]
        assert_close(switch.combine(routing, out[0]).cpu(), case.mine(expected))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_gradients_of_tokens_and_weights(device, layout):
    switch, case = switch_on(device), problem(3)
    ids, tokens, weights = case.operands(device)
    routing = switch.create_routing(ids, layout=layout)
    rows, row_weights, _ = switch.dispatch(
        routing, tokens.requires_grad_(), weights.requires_grad_(), switch.max_recv_tokens_per_rank
    )
    factors = row_weights.sum(1) if layout == "flat" else row_weights
    switch.combine(routing, rows.sin() * factors[:, None]).square().sum().backward()

    leaves = case.tokens.requires_grad_(), case.weights.requires_grad_()
    dense = case.tokens.sin() * (case.weights * (case.ids >= 0)).sum(1, keepdim=True)
    expected = torch.autograd.grad(dense.square().sum(), leaves)
    for leaf, gradient in zip((tokens, weights), expected, strict=True):
        assert_close(leaf.grad.cpu(), case.mine(gradient), rtol=1e-4, atol=1e-3)
