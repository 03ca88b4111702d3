"""The router's gradients, eager and compiled, against the dense model's."""

from contextlib import contextmanager
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from experts import EXPERTS, HIDDEN, even_share, problem
from routers import expert_of_rows, shared
from samples import sample
from symmetric import on_ranks

LAYOUTS = ["by_expert", "flat"]


def dense_layer(router, ids, tokens, weights, matrices, halves=False):
    """Every local expert multiplies every row, so one that is not zero past the end would show."""
    route = router.route(ids)
    flat = router.layout == "flat"
    options = {"weights": weights} if flat else {}
    if halves:
        transfer = router.send_dispatch(route, tokens * 2, **options)
        matrices = matrices / 2
        arrived = transfer.receive()
    else:
        arrived = router.dispatch(route, tokens, **options)
    rows = arrived.rows if flat else arrived
    outputs = torch.tanh(rows @ matrices)
    local = torch.arange(len(matrices), device=rows.device)[:, None]
    if flat:
        factors = ((arrived.experts == local[..., None]) * arrived.weights).sum(2)
    else:
        factors = expert_of_rows(route, rows) == local
    rows = (outputs * factors[..., None]).sum(0)
    if halves:
        return router.send_combine(route, rows, None if flat else weights).receive()
    return router.combine(route, rows, None if flat else weights)


def check_gradients(layer, case, device, wanted=(True, True, True), order=1):
    """`layer` gives the dense model's result, and its gradients for tokens, weights and experts."""
    matrices = sample(7, (EXPERTS, HIDDEN, HIDDEN)) / HIDDEN**0.5
    ids, *leaves = *case.operands(device), matrices[even_share()].to(device)
    whole = case.tokens, case.weights, matrices
    shares = case.mine, case.mine, lambda gradient: gradient[even_share()]

    def gradients(result, inputs):
        for step in range(order, 0, -1):
            found = torch.autograd.grad(result.square().sum(), inputs, create_graph=step > 1)
            result = found[0]
        return found

    ours, theirs, shares = (
        [item for item, want in zip(items, wanted, strict=True) if want]
        for items in (leaves, whole, shares)
    )
    for leaf in (*ours, *theirs):
        leaf.requires_grad_()
    with nan_in_new_tensors():
        result = layer(ids, *leaves)
        actual = gradients(result, ours)
    expected = case.combined(torch.tanh(case.tokens @ matrices))
    assert_close(result.cpu(), case.mine(expected), rtol=1e-4, atol=1e-4)
    for found, dense, share in zip(actual, gradients(expected, theirs), shares, strict=True):
        assert_close(found.cpu(), share(dense), rtol=1e-4, atol=1e-5 * dense.abs().max().item())


@contextmanager
def nan_in_new_tensors():
    """PyTorch's deterministic mode fills what `empty` returns."""
    torch._C._set_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(False)


@on_ranks
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("wanted", ["tokens weights experts", "tokens", "weights", "experts"])
def test_gradients(device, layout, wanted):
    layer = partial(dense_layer, shared(device, layout=layout))
    check_gradients(
        layer, problem(6), device, [x in wanted for x in ("tokens", "weights", "experts")]
    )


@on_ranks
@pytest.mark.parametrize("layout", LAYOUTS)
def test_second_derivatives_and_the_halves(device, layout):
    layer = partial(dense_layer, shared(device, layout=layout), halves=True)
    check_gradients(layer, problem(7), device, order=2)


@on_ranks
def test_rows_past_the_end_reach_no_gradient(device):
    router, case = shared(device), problem(8)
    ids, tokens, weights = case.operands(device)
    route = router.route(ids)
    rows = router.dispatch(route, tokens.requires_grad_())
    count = route.offsets[-1].item()
    poison = torch.ones_like(rows)
    poison[count:] = torch.nan
    outputs = rows * poison
    outputs.retain_grad()
    router.combine(route, outputs, weights.requires_grad_()).sum().backward()
    assert not outputs.grad[count:].any()
    assert_close(weights.grad, (ids >= 0) * tokens.sum(1, keepdim=True), rtol=1e-4, atol=1e-4)
    assert_close(tokens.grad, (weights * (ids >= 0)).sum(1, keepdim=True).expand_as(tokens))


@on_ranks
def test_quantization_has_no_derivative(device):
    router = shared(device)
    ids, tokens, _ = problem().operands(device)
    rows, *_ = router.dispatch(
        router.route(ids), tokens.requires_grad_(), quantization="fp8_per_token"
    )
    with pytest.raises(RuntimeError, match="no derivative"):
        rows.float().sum().backward()


@on_ranks
@pytest.mark.parametrize(("layout", "halves"), [("by_expert", False), ("flat", True)])
def test_compiled_training(device, layout, halves):
    layer = partial(dense_layer, shared(device, layout=layout), halves=halves)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for seed, counts in enumerate([(7, 2, 10), (3, 9, 5)]):
        with torch._dynamo.config.patch(error_on_recompile=seed > 0):
            check_gradients(compiled, problem(seed, counts=counts), device)
