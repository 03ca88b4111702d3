"""The router under Inductor and in CUDA graphs."""

from functools import partial

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from experts import EXPERTS, even_share, problem
from routers import GAINS, scaled, scaling_layer, shared
from samples import assert_same
from symmetric import captured, on_ranks


@on_ranks
def test_inductor_keeps_every_call_and_the_operands_of_a_half(device):
    """Only rank 0 uses the quantised rows, and Inductor would reuse what the send has read."""
    router, first = shared(device), dist.get_rank() == 0

    @torch.compile(fullgraph=True, dynamic=True)
    def layer(ids, tokens, weights):
        route = router.route(ids)
        transfer = router.send_dispatch(route, tokens * 2)
        other = tokens * 4
        rows = transfer.receive()
        quantized = router.dispatch(route, other, quantization="fp8_per_128")
        return router.combine(route, rows, weights), route.counts, quantized if first else None

    for seed, counts in enumerate([(7, 2, 10), (3, 9, 5)]):
        case = problem(seed, counts=counts)
        with torch.no_grad():
            result, found, _ = layer(*case.operands(device))
        assert found.tolist() == case.by_expert(even_share())[2]
        assert_same(result, case.mine(case.combined(2 * case.tokens.expand(EXPERTS, -1, -1))))


@on_ranks
@pytest.mark.gpu
@pytest.mark.parametrize("by", ["graph", "graph of halves", "torch.compile"])
def test_replays_follow_the_routing(by):
    router, gains = shared("cuda"), GAINS[even_share()].cuda()
    operands = problem(counts=(7, 2, 10), dtype=torch.bfloat16).operands("cuda")
    layer = partial(scaling_layer, router, gains=gains, halves=by == "graph of halves")
    with torch.no_grad():
        if by == "torch.compile":
            compiled = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
        else:
            with router.capture():
                graph, result = captured(lambda: layer(*operands))
        for seed in range(10, 14):
            case = problem(seed, torch.bfloat16, (7, 2, 10))
            if by == "torch.compile":
                result = compiled(*case.operands("cuda"))
            else:
                for operand, fresh in zip(operands, case.operands("cuda"), strict=True):
                    operand.copy_(fresh)
                graph.replay()
            assert_same(result, scaled(case))
    router.check()
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


@on_ranks
@pytest.mark.gpu
def test_a_graph_holds_a_training_step():
    """A capture also proves that no call waits for the device."""
    router, case = shared("cuda"), problem(15, counts=(7, 2, 10))
    ids, *leaves = problem(counts=case.counts).operands("cuda")
    gains = GAINS[even_share()].cuda()

    def step():
        inputs = [leaf.detach().requires_grad_() for leaf in leaves]
        return torch.autograd.grad(scaling_layer(router, ids, *inputs, gains).sum(), inputs)

    graph, (of_tokens, of_weights) = captured(step)
    for operand, fresh in zip((ids, *leaves), case.operands("cuda"), strict=True):
        operand.copy_(fresh)
    graph.replay()
    factors = (case.ids >= 0) * GAINS[case.ids]
    dense = (factors * case.weights).sum(1, keepdim=True).expand_as(case.tokens)
    assert_close(of_tokens.cpu(), case.mine(dense), rtol=1e-4, atol=1e-4)
    dense = factors * case.tokens.sum(1, keepdim=True)
    assert_close(of_weights.cpu(), case.mine(dense), rtol=1e-4, atol=1e-3)
