"""The router under PyTorch, against every expert applied to every token."""

import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from functools import cache, partial
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from experts import EXPERTS, HIDDEN, MAX_TOKENS, SIZES, TOP_K, even_share, problem
from samples import assert_same, placed, sample
from symmetric import captured, on_ranks

LAYOUTS = ["by_expert", "flat"]
GAINS = 2.0 ** torch.arange(EXPERTS).remainder(5)  # Products with them are exact.


def make(device, group=None, **options):
    import symmem.torch

    options = {"dtype": torch.float32, "timeout": None if group else 60} | options
    return symmem.torch.Router(group or dist.group.WORLD, device, **SIZES | options)


shared = cache(make)


def expert_of_rows(route, rows):
    """Each row's local expert. Those past the last offset count as the last expert's."""
    return (torch.arange(len(rows), device=rows.device)[:, None] >= route.offsets[1:-1]).sum(1)


def scaling_layer(router, ids, tokens, weights, gains, halves=False):
    route = router.route(ids)
    rows = (
        router.send_dispatch(route, tokens).receive() if halves else router.dispatch(route, tokens)
    )
    rows = rows * gains[expert_of_rows(route, rows), None].to(rows.dtype)
    if halves:
        return router.send_combine(route, rows, weights).receive()
    return router.combine(route, rows, weights)


def scaled(case):
    return case.mine(case.combined(GAINS[:, None, None].to(case.tokens.dtype) * case.tokens))


@on_ranks
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("halves", [False, True])
def test_by_expert(device, dtype, halves):
    router, case = shared(device), problem(dtype=dtype)
    ids, tokens, weights = case.operands(device)
    with torch.inference_mode():
        route = router.route(ids)
        rows = router.dispatch(route, placed(tokens, device, "transposed"))
        gains = GAINS[even_share()].to(device)
        result = scaling_layer(router, ids, tokens, weights, gains, halves)

    origins, _, counts = case.by_expert(even_share())
    assert route.counts.tolist() == counts
    assert route.offsets.tolist() == [sum(counts[:expert]) for expert in range(len(counts) + 1)]
    assert len(rows) == router.max_rows
    assert_same(rows[: len(origins)], case.tokens[origins])
    assert_same(result, scaled(case))


@on_ranks
def test_flat(device):
    router, case = shared(device, layout="flat"), problem(1)
    ids, tokens, weights = case.operands(device)
    route = router.route(ids.int())
    rows, _, row_weights, experts = router.dispatch(route, tokens, weights=weights)

    origins, local = case.flat(even_share())
    count = len(origins)
    assert route.offsets[-1] == count
    assert_same(rows[:count], case.tokens[origins])
    assert_same(experts[:count], local.int())
    assert_same(row_weights[:count], torch.where(local >= 0, case.weights[origins], 0))
    assert (experts[count:] == -1).all()
    owners = [len({expert // 4 for expert in row if expert >= 0}) for row in ids.tolist()]
    assert_close(router.combine(route, rows), tokens * tokens.new_tensor(owners)[:, None])


@on_ranks
def test_exact_room_given_outputs_and_alignment(device):
    router, case = shared(device, alignment=8), problem(2)
    ids, tokens, weights = case.operands(device)
    route = router.route(ids)
    router.resolve(route)
    offsets = route.offsets.tolist()
    rows = tokens.new_full((offsets[-1], HIDDEN), torch.nan)
    result = torch.full_like(tokens, torch.nan)
    assert router.dispatch(route, tokens, out=rows) is rows
    assert router.combine(route, rows, weights, out=result) is result

    expected = torch.zeros(rows.shape)
    for expert, offset in zip(even_share(), offsets, strict=False):
        origins, *_ = case.by_expert([expert])
        expected[offset : offset + len(origins)] = case.tokens[origins]
        assert offset % 8 == 0
    assert_same(rows, expected)
    assert_same(result, case.mine(case.combined(case.tokens.expand(EXPERTS, -1, -1))))


@on_ranks
def test_scales_of_any_type_travel_with_their_rows(device):
    router, case = shared(device), problem(3, torch.float8_e5m2)
    scales = sample(9, (len(case.ids), 5), torch.uint8)
    ids, tokens, _ = case.operands(device)
    mine = case.mine(scales, device).view(torch.float8_e8m0fnu)
    rows, row_scales, *_ = router.dispatch(router.route(ids), tokens, scales=mine)
    origins, *_ = case.by_expert(even_share())
    assert_same(rows[: len(origins)], case.tokens[origins])
    assert_same(row_scales[: len(origins)], scales[origins].view(torch.float8_e8m0fnu))


@on_ranks
@pytest.mark.parametrize(("name", "group"), [("fp8_per_token", HIDDEN), ("fp8_per_128", 128)])
def test_fp8_on_the_way(device, name, group):
    router, case = shared(device), problem(4, torch.bfloat16)
    ids, tokens, _ = case.operands(device)
    rows, scales, *_ = router.dispatch(router.route(ids), tokens, quantization=name)
    expected = case.tokens[case.by_expert(even_share())[0]].float()
    scales = scales[: len(expected)].cpu()
    assert rows.dtype == torch.float8_e4m3fn
    assert_close(scales, torch.stack([x.abs().amax(1) / 448 for x in expected.split(group, 1)], 1))
    restored = rows[: len(expected)].cpu().float() * scales.repeat_interleave(group, 1)[:, :HIDDEN]
    assert_close(restored, expected, rtol=2**-4, atol=1e-4)


@on_ranks
def test_a_new_map_keeps_the_bits_and_old_routes_keep_their_rows(device):
    case = problem(5)
    ids, tokens, weights = case.operands(device)
    placement = [[11, 0, 5, 6, 7], [1, 2, 3, 0, 4], [8, 9, 10, 0, 1]]
    with closing(make(device, local_experts=5)) as router:
        old = router.route(ids)
        rows = router.dispatch(old, tokens)
        router.set_map(placement)
        assert router.map == placement
        gains = GAINS[placement[dist.get_rank()]].to(device)
        assert_same(scaling_layer(router, ids, tokens, weights, gains), scaled(case))
        unscaled = case.combined(case.tokens.expand(EXPERTS, -1, -1))
        assert_same(router.combine(old, rows, weights), case.mine(unscaled))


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


FAULTS = {
    "unknown expert": lambda r, ids, x: r.dispatch(r.route(torch.full_like(ids, EXPERTS)), x),
    "rows": lambda r, ids, x: r.dispatch(r.route(ids), x, capacity=1),
    r"tokens must have sizes \[7, any\]": lambda r, ids, x: r.dispatch(r.route(ids), x[1:]),
    "must be int32 or int64": lambda r, ids, x: r.dispatch(r.route(ids.float()), x),
    "not resolved": lambda r, ids, x: r.combine(r.route(ids), x),
}


@on_ranks
@pytest.mark.parametrize("cause", FAULTS)
def test_one_ranks_mistake_is_named_on_all(device, cause):
    ids, tokens, _ = problem().operands(device)
    with patch.dict(os.environ, SYMMEM_DRAIN="at_once"):
        router = make(device)

    def call():
        if dist.get_rank() == 0:
            FAULTS[cause](router, ids, tokens)
        else:
            router.dispatch(router.route(ids), tokens)
        router.resolve(router.route(ids))  # A peer may have finished the call before.
        if device == "cuda":
            torch.cuda.synchronize()
            router.check()

    with closing(router):
        dist.barrier()
        with pytest.raises((ValueError, dist.DistBackendError), match=cause):
            call()
        dist.barrier()


@on_ranks
def test_local_refusals_and_close(device):
    router = make(device)
    ids, tokens, _ = problem().operands(device)
    with pytest.raises(ValueError, match="too many tokens"):
        router.route(ids.new_zeros(MAX_TOKENS + 1, TOP_K))
    with pytest.raises(ValueError, match="expert_ids must have sizes"):
        router.route(ids.flatten())
    with pytest.raises(ValueError, match="not resolved"):
        _ = router.route(ids).counts
    router.dispatch(router.route(ids), tokens)
    router.check()
    router.close()
    router.close()
    with pytest.raises(ValueError, match="closed"):
        router.dispatch(router.route(ids), tokens)
    with pytest.raises(ValueError, match="top_k is 0"):
        make(device, top_k=0)


@on_ranks
def test_carries_on_in_a_shrunk_group(device):
    case, rank = problem(16, counts=(7, 10, 0)), dist.get_rank()
    with closing(make(device)) as failed:
        dist.barrier()
        failed.group.abort("rank 2 is leaving")
        survivors = None if rank == 2 else failed.group.shrink()
    if survivors:
        with survivors, closing(make(device, survivors)) as router:
            gains = GAINS[router.map[rank]].to(device)
            assert_same(scaling_layer(router, *case.operands(device), gains), scaled(case))
    dist.barrier()


@pytest.mark.ranks(machines="1,2")
def test_two_machines_give_the_same_bits(device):
    case = problem(17, torch.bfloat16)
    with closing(make(device)) as router:
        assert len(router.group.island) < router.group.size
        gains = GAINS[even_share()].to(device)
        assert_same(scaling_layer(router, *case.operands(device), gains), scaled(case))
        dist.barrier()
        if dist.get_rank() == 2:
            router.group.abort("on purpose")
        start = time.monotonic()
        with pytest.raises(dist.DistBackendError):
            scaling_layer(router, *case.operands(device), gains)
        assert time.monotonic() - start < 30, "the other machine heard only at its deadline"


def test_needs_no_compiler(tmp_path):
    program = f"""if True:
        import torch, torch.distributed as dist, symmem.torch
        dist.init_process_group("gloo", init_method="file://{tmp_path}/store", rank=0, world_size=1)
        router = symmem.torch.Router(dist.group.WORLD, "cpu", **{SIZES})
        route = router.route(torch.arange({TOP_K})[None])
        rows = router.dispatch(route, torch.ones(1, {HIDDEN}, dtype=torch.bfloat16))
        print(router.combine(route, rows).mean().item())
    """
    settings = {"CXX": "false", "TORCH_EXTENSIONS_DIR": str(tmp_path), "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-c", program]
    run = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=120
    )
    assert (run.returncode, run.stdout) == (0, f"{TOP_K}.0\n"), run.stderr
    assert not (tmp_path / "symmem").exists()
