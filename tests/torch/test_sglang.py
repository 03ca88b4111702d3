"""SGLang's own classes, from its wheel, through the plug-in."""

import functools
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist

import symmem.torch
from communicators import EPSILON, assert_rounded, norm_case
from engines import (
    EXPERTS,
    HIDDEN,
    SIZES,
    TOP_K,
    Layer,
    check_graph,
    notices,
    scattered,
    served,
    shares,
)
from samples import assert_all_same, assert_same, placed, poisoned, reduced, samples

pytestmark = pytest.mark.ranks(size=2, backend="gloo", engine="sglang")


@functools.cache
def started():
    """Starts as a scheduler does, and returns the notices."""
    device = torch.empty(0, device="cuda" if torch.cuda.is_available() else "cpu").device

    def start():
        from sglang.srt.plugins import load_plugins

        load_plugins()
        from sglang.srt import distributed, runtime_context
        from sglang.srt.server_args import ServerArgs

        rank = dist.get_rank()
        arguments = ServerArgs(model_path="dummy", device="cpu", tp_size=2, ep_size=2)
        runtime_context.publish(arguments, role="scheduler", ranks=runtime_context.SpawnRanks(rank))
        distributed.parallel_state._group_coordinator_device = lambda _rank: device
        distributed.init_distributed_environment(2, rank, local_rank=rank, backend="gloo")
        distributed.initialize_model_parallel()
        for name in ("reg_all_gather_into_tensor", "reg_reduce_scatter_tensor"):
            run_on_the_cpu(f"sglang::{name}")

    # If SGLang saw a GPU it would import its kernels, which are not installed.
    with patch.object(torch.cuda, "is_available", lambda: False):
        return notices(start)


def run_on_the_cpu(op):
    """SGLang registers its ops for GPUs alone, though these are plain Python."""
    kernel = torch.library.get_kernel(op, "CUDA")
    keys = torch.DispatchKeySet(torch.DispatchKey.CUDA)
    torch.library.impl(op, "CPU", functools.partial(kernel.call_boxed, keys))


def tp():
    started()
    from sglang.srt.runtime_context import get_parallel

    return get_parallel().tp_group


def test_the_first_rank_says_what_was_taken_over():
    said = [line for line in started() if "group tp" in line]
    wanted = "serving SGLang's all-reduce, gathers and scatters for group tp:0, on ranks [0, 1]"
    assert said == ([f"symmem: {wanted}"] if dist.get_rank() == 0 else [])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize("shape", [(0, 8), (3, 5), (300, 1024)])
def test_all_reduce_is_in_place_as_sglangs_is(device, shape, dtype):
    started()
    from sglang.srt.distributed import tensor_model_parallel_all_reduce

    parts = samples(shape, dtype)
    mine = placed(parts[dist.get_rank()], device, ["plain", "transposed"][dist.get_rank()])
    with served(tp()):
        total = tensor_model_parallel_all_reduce(mine)
    assert total is mine or (mine.is_cuda and tp().ca_comm)  # A custom all-reduce is not in place.
    assert_same(total, reduced(parts))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_all_gather(device, dim, dtype):
    started()
    from sglang.srt.distributed import tensor_model_parallel_all_gather

    parts = samples((2, 3, 5), dtype)
    with served(tp()):
        gathered = tensor_model_parallel_all_gather(parts[dist.get_rank()].to(device), dim)
    assert_same(gathered, torch.cat(parts, dim))


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_reduce_scatter(device, dim):
    parts = samples((4, 2, 6), torch.bfloat16)
    with served(tp()):
        mine = tp().reduce_scatter_along_dim(parts[dist.get_rank()].to(device), dim)
    assert_same(mine, reduced(parts).chunk(2, dim)[dist.get_rank()])


@pytest.mark.parametrize("in_place", [False, True])
def test_into_tensors(in_place):
    """Data-parallel attention passes a rank's own part of the larger tensor."""
    rank, parts = dist.get_rank(), samples((8, 5), torch.bfloat16)
    whole, total = parts[rank].clone(), reduced(parts)
    part = whole.chunk(2)[rank] if in_place else poisoned(whole[:4], "cpu")
    with served(tp()):
        tp().reduce_scatter_tensor(part, whole)
        assert_same(part, total.chunk(2)[rank])
        tp().all_gather_into_tensor(whole, part)
    assert_same(whole, total)


@pytest.mark.parametrize("sizes", SIZES)
def test_uneven_shares(sizes):
    rank = dist.get_rank()
    floats, ids = shares(sizes, torch.bfloat16), shares(sizes, torch.int32)
    summand, wanted = scattered(sizes, torch.float16)
    gathered, out = poisoned(torch.cat(floats), "cpu"), poisoned(wanted, "cpu")
    with served(tp()):
        both = tp().all_gatherv([floats[rank], ids[rank]], sizes=sizes)
        assert tp().all_gatherv(floats[rank], sizes, output=gathered)[0] is gathered
        assert_same(tp().reduce_scatterv(summand, sizes=sizes), wanted)
        assert tp().reduce_scatterv(summand, output=out, sizes=sizes) is out
    assert_all_same(both, [torch.cat(floats), torch.cat(ids)])
    assert_all_same([gathered, out], [torch.cat(floats), wanted])


@pytest.mark.gpu
def test_captured():
    check_graph(tp())


def test_compiled(device):
    def layer(tensor):
        gathered, part = tensor.new_empty(8, 3), tensor.new_empty(4, 3)
        group.all_gather_into_tensor(gathered, group.all_reduce(tensor) * 2)
        group.reduce_scatter_tensor(part, gathered)
        return part

    group, parts = tp(), samples((4, 3))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    with served(group):
        mine = compiled(parts[dist.get_rank()].to(device))
    assert_same(mine, reduced(parts) * 4)


def test_a_type_that_symmem_cannot_sum_is_left_to_sglang():
    parts = samples((7,), torch.complex64)
    with served(tp(), by="the engine"):
        assert_same(tp().all_reduce(parts[dist.get_rank()].clone()), parts[0] + parts[1])


def test_calls_within_graph_capture():
    parts, stream = samples((7,)), torch.cpu.current_stream()
    with (
        served(tp()),
        patch.object(torch, "get_device_module", lambda: torch.cpu),  # Otherwise it is CUDA's.
        tp().graph_capture(stream=stream) as context,
    ):
        assert context.stream is stream
        assert_same(tp().all_reduce(parts[dist.get_rank()].clone()), reduced(parts))


def test_destroying_a_group_closes_symmems():
    from sglang.srt.distributed import init_model_parallel_group

    started()
    group = init_model_parallel_group([[0, 1]], dist.get_rank(), "gloo", group_name="moe_tp")
    ours = group.symmem.group
    assert not ours.closed
    group.destroy()
    assert ours.closed


@pytest.mark.parametrize("how", ["after attention", "after experts", "with more", "compiled"])
def test_fused_norm(device, how):
    group = tp()
    from sglang.srt.layers.layernorm import RMSNorm

    (tensor, residual, weight), new_residual, norm = norm_case((5, 64), torch.bfloat16, device)
    module = RMSNorm(64, EPSILON).to(device, torch.bfloat16)
    module.weight.data.copy_(weight)
    forward, original = module.forward_with_allreduce_fusion, residual.clone()
    if how == "compiled":
        forward = torch.compile(forward, fullgraph=True, backend="aot_eager")
    operands = (tensor, residual / 2, residual / 2) if how == "with more" else (tensor, residual)
    with served(group):
        results = forward(*operands, use_attn_tp_group=how != "after experts")
    assert_rounded(results[0], norm)
    assert_all_same([results[1], residual], [new_residual, original])


@pytest.mark.parametrize("sizes", [*SIZES, [40, 300]])
@pytest.mark.parametrize("phase", ["decode", "prefill"])
def test_experts(device, phase, sizes):
    """SGLang's dispatcher routes when it decodes, and otherwise gathers and scatters."""
    group = tp()
    from sglang.srt.layers import dp_attention
    from sglang.srt.layers.moe import token_dispatcher
    from sglang.srt.layers.moe.moe_runner.base import MoeRunnerConfig
    from sglang.srt.layers.moe.token_dispatcher.flashinfer import FlashinferCombineInput
    from sglang.srt.layers.moe.topk import StandardTopKOutput
    from sglang.srt.layers.moe.utils import MoeRunnerBackend
    from sglang.srt.runtime_context import get_parallel

    shape = {"num_experts": EXPERTS, "num_local_experts": EXPERTS // 2, "hidden_size": HIDDEN}
    runner = MoeRunnerConfig(
        **shape,
        top_k=TOP_K,
        num_fused_shared_experts=0,
        runner_backend=MoeRunnerBackend.FLASHINFER_CUTLASS,
    )
    dispatcher = token_dispatcher.FlashinferDispatcher(
        group=group.device_group, router_topk=TOP_K, moe_runner_config=runner, **shape
    )
    dispatcher.set_quant_config({})
    layer = Layer(sizes, device)
    dp_attention.set_dp_buffer_len(sum(sizes), sizes[dist.get_rank()], False, sizes)
    dp_attention.set_is_extend_in_batch(phase == "prefill")
    own_batches = {"attn_tp_size": 1, "attn_tp_rank": 0, "attn_tp_group": None}
    own_batches |= {"attn_dp_size": 2, "attn_dp_rank": dist.get_rank()}
    with served(group), get_parallel().override(**own_batches):
        got = dispatcher.dispatch(layer.tokens, StandardTopKOutput(layer.weights, layer.ids, None))
        weights, ids, _ = got.topk_output
        results = layer.run_experts(got.hidden_states, ids, weights)
        wrap = (
            FlashinferCombineInput if phase == "decode" else token_dispatcher.StandardCombineInput
        )
        layer.check(dispatcher.combine(wrap(results)))
    assert len(results) == (2 * max(sizes) if phase == "decode" else sum(sizes))


def test_no_compiler_is_needed():
    assert not symmem.torch._loader.adapter.loaded
