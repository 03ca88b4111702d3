"""The part of the plug-ins that needs no engine, and so also runs on a GPU that has none."""

import importlib.metadata
import os
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
import torch
import torch.distributed as dist

import _symmem_entry_points
from communicators import EPSILON, assert_rounded, norm_case
from engines import EXPERTS, HIDDEN, TOP_K, Layer, notices
from samples import assert_same, sample
from symmem.engines._exchange import exchange_for
from symmem.engines._plugin import take_over
from symmetric import captured, summands

on_two_ranks = pytest.mark.ranks(size=2, backend="gloo")


@pytest.mark.parametrize("value", [None, "off"])
def test_switched_off_they_import_nothing(value):
    program = """if True:
        import sys, _symmem_entry_points as entries
        entries.vllm(), entries.sglang()
        assert not {"symmem", "torch"} & set(sys.modules)
    """
    environment = {name: text for name, text in os.environ.items() if name != "SYMMEM_ENGINES"}
    environment |= {"SYMMEM_ENGINES": value} if value else {}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=60)


@pytest.mark.parametrize(
    ("engine", "known", "found"),
    [("vLLM", "0.36", "0.37.0"), ("vLLM", "0.36", "0.361.0"), ("SGLang", "1.0", "0.5.9")],
)
def test_an_unknown_release_ends_the_process(engine, known, found, monkeypatch):
    monkeypatch.setenv("SYMMEM_ENGINES", "on")
    monkeypatch.setattr(importlib.metadata, "version", {engine.lower(): found}.get)
    with pytest.raises(SystemExit, match=f"for {engine} {known}, and this is {found}; install"):
        getattr(_symmem_entry_points, engine.lower())()


def test_so_does_a_bad_setting(monkeypatch):
    monkeypatch.setenv("SYMMEM_ENGINES", "1")
    with pytest.raises(SystemExit, match="SYMMEM_ENGINES must be off or on, not '1'"):
        _symmem_entry_points.sglang()


@pytest.mark.ranks(machines="1,2")
def test_a_group_on_several_machines_is_left_to_the_engine():
    taken = []
    said = notices(
        lambda: taken.append(take_over("X", "tp:0", dist.group.WORLD, torch.device("cpu")))
    )
    assert taken == [None]
    assert len(said) == (dist.get_rank() == 0)
    assert all("leaving group tp:0 to X" in line and "one machine" in line for line in said)


@contextmanager
def served_world(device):
    with closing(take_over("X", "tp:0", dist.group.WORLD, torch.device(device))) as collectives:
        yield collectives


def exchange_on(collectives, **shape):
    usual = {"experts": EXPERTS, "top_k": TOP_K, "hidden": HIDDEN, "dtype": torch.bfloat16}
    return exchange_for(collectives, max_tokens=64, **usual | shape)


@on_two_ranks
@pytest.mark.parametrize("rows", [4, 1024])
def test_calls(device, rows):
    """On a GPU they alternate between streams, eagerly and then in a graph."""

    def calls():
        results = []
        for call in (
            lambda: collectives.all_reduce_rms_norm(*operands, EPSILON),
            lambda: collectives.all_reduce(operands[0]),
            lambda: collectives.all_gather(operands[0], -1),
            lambda: collectives.reduce_scatter(operands[0], -1),
            lambda: collectives.scatter_rows(operands[0], sizes),
            lambda: collectives.gather_rows(operands[1].split(sizes)[rank], sizes),
        ):
            if not results:
                side.wait_stream(module.current_stream())
            with module.stream(side if len(results) % 2 else module.current_stream()):
                results.append(call())
        module.current_stream().wait_stream(side)
        return results

    def check(results, key):
        (_, residual, _), new_residual, norm = norm_case(shape, torch.bfloat16, "cpu", key)
        total = summands(shape, torch.bfloat16, key)[1]
        parts = [sample(100 * key + peer, shape, torch.bfloat16) for peer in range(2)]
        assert_rounded(results[0][0], norm)
        assert_same(results[0][1], new_residual)
        assert_same(results[1], total)
        assert_same(results[2], torch.cat(parts, -1))
        assert_same(results[3], total.chunk(2, -1)[rank])
        assert_same(results[4], total.split(sizes)[rank])
        assert_same(results[5], residual)

    rank, shape, sizes = dist.get_rank(), (rows, 1024), [1, rows - 1]
    module = torch.get_device_module(device)
    side, operands = module.Stream(), norm_case(shape, torch.bfloat16, device)[0]
    with served_world(device) as collectives, torch.inference_mode():
        check(calls(), key=0)
        if device == "cuda":
            with collectives.capture():
                graph, results = captured(calls)
            torch._foreach_copy_(operands, norm_case(shape, torch.bfloat16, device, key=1)[0])
            graph.replay()
            check(results, key=1)


@on_two_ranks
def test_an_exchange_carries_scales_and_zeroes_the_spare_rows(device):
    layer = Layer([9, 20])
    tokens, ids, weights = (t.to(device) for t in (layer.tokens, layer.ids, layer.weights))
    with served_world(device) as collectives, torch.inference_mode():
        exchange = exchange_on(collectives)
        scales = tokens[:, :2].contiguous().view(torch.uint8)
        half = HIDDEN // 2  # A quantised row is shorter, which leaves room for its scales.
        got = exchange.dispatch(
            tokens[:, :half], ids, weights, scales=scales, capacity=64, no_expert=EXPERTS
        )
        assert_same(got.scales, got.rows[:, :2].contiguous().view(torch.uint8).cpu())

        got = exchange.dispatch(tokens, ids, weights, capacity=64, no_expert=EXPERTS)
        spare = (got.expert_ids == EXPERTS).all(1)
        assert spare[29:].all()
        assert not got.rows[spare].any()
        assert not got.weights[spare].any()
        results = layer.run_experts(got.rows.cpu(), got.expert_ids.cpu(), got.weights.cpu())
        layer.check(exchange.combine(got.route, results.to(device)).cpu())


@on_two_ranks
def test_layers_share_a_router_unless_it_cannot_serve_them():
    with served_world("cpu") as collectives:
        assert exchange_on(collectives)
        assert exchange_on(collectives)
        assert exchange_on(collectives, experts=7) is None
        assert exchange_on(collectives, experts=64, top_k=33) is None
        assert exchange_on(collectives, dtype=torch.float64) is None
        assert len(collectives.routers) == 1
