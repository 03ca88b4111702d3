"""Fuses a tensor-parallel all-reduce with the residual add and RMSNorm that follow it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from vllm import envs
from vllm.compilation.passes.fusion.add_rms_fusion import AddRMSNormFusionPass
from vllm.compilation.passes.inductor_pass import InductorPass
from vllm.compilation.passes.pass_manager import PostGradPassManager
from vllm.compilation.passes.utility.noop_elimination import NoOpEliminationPass
from vllm.config import VllmConfig
from vllm.distributed import get_tp_group
from vllm.models.common.ops import fused_allreduce_rms_norm as eager_fusion

import symmem
from symmem.engines import _ops as ops
from symmem.engines._vllm.hooks import around

# vLLM keys its cache of compiled models by these, and a fused graph needs our op.
envs.environment_variables["SYMMEM_FUSED_NORM"] = lambda: symmem.__version__


class FuseNorms(InductorPass):  # type: ignore[misc]
    def __call__(self, graph: fx.Graph) -> None:
        norm_op = torch.ops.vllm_ir.fused_add_rms_norm.default
        for norm in graph.find_nodes(op="call_function", target=norm_op):
            self._fuse(graph, norm)

    @staticmethod
    def _fuse(graph: fx.Graph, norm: fx.Node) -> None:
        total, residual, weight, epsilon, variance_size = arguments_of(norm)
        if total.target is not torch.ops.vllm.all_reduce.default or len(total.users) > 1:
            return
        if weight is None or variance_size is not None or residual is total:
            return
        summand, group = arguments_of(total)
        collectives = ops.served_groups.get(group)
        operands = summand, residual, weight
        if not collectives or not collectives.can_normalise(*(o.meta["val"] for o in operands)):
            return
        if all(result.is_contiguous() for result in norm.meta["val"]):
            with graph.inserting_before(norm):
                fused = graph.call_function(ops.all_reduce_rms_norm, (*operands, epsilon, group))
            fused.meta["val"] = norm.meta["val"]
            norm.replace_all_uses_with(fused)
            graph.erase_node(norm)
            graph.erase_node(total)


def arguments_of(node: fx.Node) -> list[Any]:
    """In the order of the op's schema, with its defaults."""
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(a.name, a.default_value) for a in rest)]


@around(PostGradPassManager, "configure")
def configure(
    original: Callable[..., None], manager: PostGradPassManager, config: VllmConfig
) -> None:
    original(manager, config)
    if config.parallel_config.use_ubatching:  # Microbatches take turns at vLLM's all-reduce op.
        return
    # After the passes that expose the pattern, and before those that would take its norm.
    preparing = NoOpEliminationPass, AddRMSNormFusionPass
    ends = [i + 1 for i, step in enumerate(manager.passes) if isinstance(step, preparing)]
    manager.passes.insert(max(ends, default=0), FuseNorms())


@around(eager_fusion, "fused_allreduce_rms_norm")
def fuse_eagerly(
    original: Callable[..., tuple[Tensor, Tensor]],
    hidden_states: Tensor,
    residual: Tensor | None,
    norm: Any,
) -> tuple[Tensor, Tensor]:
    """The models that vLLM does not compile call this."""
    group = get_tp_group().unique_name
    collectives = ops.served_groups.get(group)
    if (
        collectives is None
        or residual is None
        or norm.variance_size_override is not None
        or not collectives.can_normalise(hidden_states, residual, norm.weight)
    ):
        return original(hidden_states, residual, norm)
    return collectives.all_reduce_rms_norm(
        hidden_states, residual, norm.weight, norm.variance_epsilon
    )
