"""The router's results under PyTorch, against every expert applied to every token."""

import os
import subprocess
import sys
from contextlib import closing

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from experts import EXPERTS, HIDDEN, SIZES, TOP_K, even_share, problem
from routers import GAINS, make, scaled, scaling_layer, shared
from samples import assert_same, placed, sample
from symmetric import on_ranks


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
