"""vLLM's own classes, from its wheel, through the plug-in."""

import functools
import os
from contextlib import contextmanager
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
    local_rank,
    notices,
    scattered,
    served,
    shares,
)
from samples import assert_all_same, assert_same, placed, poisoned, reduced, samples

pytestmark = pytest.mark.ranks(size=2, backend="gloo", engine="vllm")

LAYOUTS = {
    "tensors": {"tensor_parallel_size": 2},
    "experts": {"data_parallel_size": 2, "enable_expert_parallel": True},
}


def configured(**parallel):
    from vllm.config import VllmConfig, set_current_vllm_config

    config = VllmConfig()
    vars(config.parallel_config).update(parallel)  # After the checks, which want GPUs for these.
    return set_current_vllm_config(config)


@functools.lru_cache(maxsize=1)
def started(ranks_share="tensors"):
    """Makes the groups as a worker does, in the place of any others, and returns the notices."""
    from vllm import distributed
    from vllm.plugins import load_general_plugins

    def start():
        load_general_plugins()
        distributed.set_custom_all_reduce(False)  # It needs a GPU for each rank.
        distributed.destroy_model_parallel()
        with configured():
            distributed.init_distributed_environment(
                2, dist.get_rank(), local_rank=local_rank(), backend="gloo"
            )
        with configured(**LAYOUTS[ranks_share]):
            distributed.initialize_model_parallel(2 if ranks_share == "tensors" else 1)

    return notices(start)


def tp():
    from vllm.distributed import get_tp_group

    started()
    return get_tp_group()


@contextmanager
def new_group(name, **parallel):
    from vllm.distributed import init_model_parallel_group

    started()
    made = []
    with configured(**parallel):
        said = notices(
            lambda: made.append(init_model_parallel_group([[0, 1]], 0, "gloo", group_name=name))
        )
    yield made[0], said
    made[0].destroy()


def test_the_first_rank_says_what_was_taken_over():
    said = [line for line in started() if "group tp" in line]
    wanted = (
        "symmem: serving vLLM's all-reduce, gathers and scatters for group tp:0, on ranks [0, 1]"
    )
    assert said == ([wanted] if dist.get_rank() == 0 else [])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize("shape", [(), (0, 8), (3, 5), (300, 1024)])
def test_all_reduce(device, shape, dtype):
    from vllm.distributed import tensor_model_parallel_all_reduce

    parts = samples(shape, dtype)
    mine = placed(parts[dist.get_rank()], device, ["plain", "transposed"][dist.get_rank()])
    with served(tp()):
        assert_same(tensor_model_parallel_all_reduce(mine), reduced(parts))
    assert_same(mine, parts[dist.get_rank()])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.int16])
@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("shape", [(2, 3, 5), (0, 3, 1), (1, 1, 1)])
def test_all_gather(device, shape, dim, dtype):
    from vllm.distributed import tensor_model_parallel_all_gather

    parts = samples(shape, dtype)
    mine = placed(parts[dist.get_rank()], device, "strided")
    with served(tp()):
        assert_same(tensor_model_parallel_all_gather(mine, dim), torch.cat(parts, dim))


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("shape", [(4, 2, 6), (0, 2, 2)])
def test_reduce_scatter(device, shape, dim):
    from vllm.distributed import tensor_model_parallel_reduce_scatter

    parts = samples(shape, torch.bfloat16)
    with served(tp()):
        mine = tensor_model_parallel_reduce_scatter(parts[dist.get_rank()].to(device), dim)
    assert_same(mine, reduced(parts).tensor_split(2, dim)[dist.get_rank()])


@pytest.mark.parametrize("sizes", SIZES)
def test_uneven_shares(sizes):
    rank = dist.get_rank()
    floats, ids = shares(sizes, torch.bfloat16), shares(sizes, torch.int32)
    summand, wanted = scattered(sizes, torch.float16)
    out = poisoned(wanted, "cpu", "strided")
    with served(tp()):
        assert_same(tp().all_gatherv(floats[rank], sizes=sizes), torch.cat(floats))
        both = tp().all_gatherv([floats[rank], ids[rank]], dim=0, sizes=sizes)
        assert_same(tp().reduce_scatterv(summand, dim=0, sizes=sizes), wanted)
        assert tp().reduce_scatterv_into_output(summand, out, dim=0, sizes=sizes) is out
    assert_all_same([*both, out], [torch.cat(floats), torch.cat(ids), wanted])


@pytest.mark.gpu
def test_captured():
    check_graph(tp())


def test_compiled(device):
    def layer(tensor):
        return group.reduce_scatter(group.all_gather(group.all_reduce(tensor) * 2, 0), 1)

    group, parts = tp(), samples((3, 4))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    with served(group):
        mine = compiled(parts[dist.get_rank()].to(device))
    assert_same(mine, (reduced(parts) * 4).repeat(2, 1).chunk(2, 1)[dist.get_rank()])


def test_a_type_that_symmem_cannot_sum_is_left_to_vllm():
    parts = samples((7,), torch.complex64)
    with served(tp(), by="the engine"):
        assert_same(tp().all_reduce(parts[dist.get_rank()]), parts[0] + parts[1])


@pytest.mark.parametrize("setting", ["enable_elastic_ep", "enable_fault_tolerance"])
def test_a_group_whose_ranks_may_change_is_left_to_vllm(setting):
    parts = samples((7,))
    with new_group("dp", **{setting: True}) as (group, said), served(group, by="the engine"):
        assert_same(group.all_reduce(parts[dist.get_rank()].clone()), reduced(parts))
    assert dist.get_rank() or "to vLLM: its ranks may change" in said[0]


def test_the_gpus_communicator_is_served_too():
    """It is made on the CPU here, without NCCL, and its stream is the CPU's."""
    from vllm.distributed.parallel_state import GraphCaptureContext
    from vllm.platforms import current_platform

    name = "vllm.distributed.device_communicators.cuda_communicator.CudaCommunicator"
    context, parts = GraphCaptureContext(torch.cpu.current_stream()), samples((4, 3))
    with (
        patch.dict(os.environ, VLLM_DISABLE_PYNCCL="1"),
        patch.object(type(current_platform), "get_device_communicator_cls", lambda _: name),
        patch.multiple(
            torch.cuda, stream=torch.cpu.stream, current_stream=torch.cpu.current_stream
        ),
        new_group("dp") as (group, _),
        served(group),
        group.graph_capture(context) as entered,
    ):
        assert entered is context
        assert type(group.device_communicator).__name__ == "SymmemCudaCommunicator"
        assert_same(group.all_reduce(parts[dist.get_rank()]), reduced(parts))
        assert_same(group.all_gatherv(parts[dist.get_rank()]), torch.cat(parts))


def test_sleep_suspends_symmems_group_too():
    from vllm.distributed.parallel_state import resume_device_comms, suspend_device_comms

    ours, parts = tp().device_communicator.symmem.group, samples((7,))
    suspend_device_comms()
    assert ours.memory_usage().suspended
    with pytest.raises(ValueError, match="suspended"):
        tp().all_reduce(parts[dist.get_rank()])
    resume_device_comms()
    resume_device_comms()  # A worker wakes its weights and its cache in two calls.
    with served(tp()):
        assert_same(tp().all_reduce(parts[dist.get_rank()]), reduced(parts))


def test_destroying_a_group_closes_symmems():
    with new_group("dp") as (group, _):
        ours = group.device_communicator.symmem.group
        assert not ours.closed
    assert ours.closed


def test_a_bad_call_fails_all_ranks():
    error, text = [
        (ValueError, "cannot split a length of 3"),
        (dist.DistBackendError, "length of 3"),
    ][dist.get_rank()]
    with new_group("dp") as (group, _), pytest.raises(error, match=text):
        group.reduce_scatter(torch.ones(3 + dist.get_rank()), 0)


def through_vllms_passes(function, operands):
    """The results from Inductor, and the ops that vLLM's passes have left in its graph."""
    from vllm.compilation.passes.inductor_pass import CallableInductorPass, pass_context
    from vllm.compilation.passes.pass_manager import PostGradPassManager
    from vllm.config import get_current_vllm_config
    from vllm.config.utils import Range
    from vllm.ir import enable_torch_wrap

    targets, manager = [], PostGradPassManager()
    with configured(tensor_parallel_size=2), enable_torch_wrap(True), pass_context(Range(1, 64)):
        manager.configure(get_current_vllm_config())
        manager.fix_functionalization = CallableInductorPass(lambda _: None, "it needs kernels")
        manager.add(
            CallableInductorPass(lambda g: targets.extend(n.target for n in g.nodes), "ops")
        )
        options = {"post_grad_custom_post_pass": manager, "force_disable_caches": True}
        compiled = torch.compile(function, fullgraph=True, dynamic=True, options=options)
        return compiled(*operands), [str(target) for target in targets]


def test_the_compiler_fuses_the_norm():
    from vllm import envs, ir

    def layer(tensor, residual, weight):
        return ir.ops.fused_add_rms_norm(group.all_reduce(tensor), residual, weight, EPSILON)

    group = tp()
    operands, new_residual, norm = norm_case((5, 64), torch.bfloat16, "cpu")
    with served(group):
        results, targets = through_vllms_passes(layer, operands)
    assert "symmem.engine_all_reduce_rms_norm.default" in targets
    assert "vllm.all_reduce.default" not in targets
    assert_rounded(results[0], norm)
    assert_same(results[1], new_residual)
    assert "SYMMEM_FUSED_NORM" in envs.compile_factors()


@pytest.mark.parametrize(
    "obstacle", ["another reader", "wider weight", "no weight", "some columns"]
)
def test_the_pass_leaves_other_norms_alone(obstacle):
    from torch.fx.experimental.proxy_tensor import make_fx

    name = tp().unique_name
    from symmem.engines._vllm.norm import FuseNorms

    def layer(tensor, residual, weight):
        total = torch.ops.vllm.all_reduce(tensor, name)
        weight = {"wider weight": weight.float(), "no weight": None}.get(obstacle, weight)
        columns = 32 if obstacle == "some columns" else None
        results = torch.ops.vllm_ir.fused_add_rms_norm(total, residual, weight, EPSILON, columns)
        return (*results, total) if obstacle == "another reader" else results

    operands, *_ = norm_case((5, 64), torch.bfloat16, "cpu")
    graph = make_fx(layer, tracing_mode="fake")(*operands).graph
    before = str(graph)
    FuseNorms()(graph)
    assert "fused_add_rms_norm" in before
    assert str(graph) == before


def test_models_that_are_not_compiled_fuse_the_norm(device):
    from vllm.model_executor.layers.layernorm import RMSNorm

    group = tp()
    from vllm.models.common.ops.fused_allreduce_rms_norm import fused_allreduce_rms_norm

    (tensor, residual, weight), new_residual, norm = norm_case((5, 64), torch.bfloat16, device)
    with configured():
        module = RMSNorm(64, EPSILON, dtype=torch.bfloat16).to(device)
    module.weight.data.copy_(weight)
    with served(group):
        results = fused_allreduce_rms_norm(tensor, residual, module)
    # vLLM's own norm rounds twice, which this would not pass.
    assert_rounded(results[0], norm)
    assert_same(results[1], new_residual)


def prepare_and_finalize(device, **parallel):
    """What vLLM chooses for a layer whose experts are spread over data-parallel ranks."""
    from vllm.model_executor.layers.fused_moe import config
    from vllm.model_executor.layers.fused_moe.activation import MoEActivation

    started("experts")
    from vllm.model_executor.layers.fused_moe.oracle.base import maybe_make_prepare_finalize

    with configured(**LAYOUTS["experts"], **parallel):
        from vllm.config import get_current_vllm_config

        ranks = config.FusedMoEParallelConfig.make(
            1, 1, 2, 1, get_current_vllm_config().parallel_config
        )
        moe = config.FusedMoEConfig(
            num_experts=EXPERTS,
            experts_per_token=TOP_K,
            hidden_dim=HIDDEN,
            intermediate_size=HIDDEN,
            num_local_experts=EXPERTS // 2,
            num_logical_experts=EXPERTS,
            activation=MoEActivation.SILU,
            device=device,
            routing_method=config.RoutingMethodType.Default,
            moe_parallel_config=ranks,
            in_dtype=torch.bfloat16,
        )
        return maybe_make_prepare_finalize(moe, None, allow_new_interface=True)


@pytest.mark.parametrize("sizes", [*SIZES, [40, 512], [40, 513]])
@pytest.mark.parametrize("placement", ["linear", "round_robin"])
def test_experts(device, placement, sizes):
    """Rows that no token takes are zeros, which tells a router from vLLM's gather."""
    from vllm import forward_context
    from vllm.distributed import get_dp_group, get_ep_group
    from vllm.model_executor.layers.fused_moe.config import FUSED_MOE_UNQUANTIZED_CONFIG
    from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import TopKWeightAndReduceNoOP

    exchange = prepare_and_finalize(device, expert_placement_strategy=placement)
    layer = Layer(sizes, device)
    metadata = forward_context.DPMetadata(torch.tensor(sizes))
    context = forward_context.ForwardContext({}, {}, {}, dp_metadata=metadata)
    output = poisoned(layer.tokens, device)
    with (
        served(get_dp_group(), get_ep_group()),
        forward_context.override_forward_context(context),
        metadata.sp_local_sizes(1),
    ):
        rows, _, _, ids, weights = exchange.prepare(
            layer.tokens,
            layer.weights,
            layer.ids,
            EXPERTS,
            None,
            False,
            FUSED_MOE_UNQUANTIZED_CONFIG,
        )
        results = layer.run_experts(rows, ids, weights)
        exchange.finalize(output, results, weights, ids, False, TopKWeightAndReduceNoOP())
    layer.check(output)
    assert len(rows) == sum(sizes)
    assert ((ids >= 0) & (ids < EXPERTS)).all()
    if max(sizes) > 100:
        assert rows[-1].any() == (placement != "linear" or max(sizes) > 512)


def test_no_compiler_is_needed():
    assert not symmem.torch._loader.adapter.loaded
