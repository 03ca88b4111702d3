"""Routes a token only to its experts' ranks, where vLLM's default sends it to all."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from vllm.config import get_current_vllm_config_or_none
from vllm.distributed import get_ep_group
from vllm.distributed.device_communicators.all2all import AgRsAll2AllManager
from vllm.model_executor.layers.fused_moe import all2all_utils
from vllm.model_executor.layers.fused_moe.config import FusedMoEConfig, FusedMoEQuantConfig
from vllm.model_executor.layers.fused_moe.prepare_finalize import (
    MoEPrepareAndFinalizeNaiveDPEPModular as GatherAndScatter,
)
from vllm.model_executor.layers.fused_moe.topk_weight_and_reduce import (
    TopKWeightAndReduceContiguous,
    TopKWeightAndReduceDelegate,
)

from symmem.engines._exchange import Exchange, exchange_for
from symmem.engines._vllm.groups import collectives_of
from symmem.engines._vllm.hooks import around
from symmem.torch import Route

# Of one rank. It bounds the router's scratch; larger batches are gathered and scattered.
MAX_TOKENS = 512


class Routed(GatherAndScatter):  # type: ignore[misc]
    """The experts get as many rows as a gather would give, so they are sized as before."""

    def __init__(self, replaced: GatherAndScatter, moe: FusedMoEConfig, exchange: Exchange) -> None:
        super().__init__(replaced.is_sequence_parallel, replaced.num_dispatchers())
        self._moe = moe
        self._exchange = exchange
        self._route: Route | None = None
        # Kernels look every id up in their map, so "none" is the next rank's first expert.
        self._no_expert = (moe.ep_rank + 1) * moe.num_local_experts % moe.num_experts

    def prepare(
        self,
        a1: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        num_experts: int,
        expert_map: Tensor | None,
        apply_router_weight_on_input: bool,
        quant_config: FusedMoEQuantConfig,
        defer_input_quant: bool = False,
    ) -> Any:
        group = get_ep_group()
        sizes = group.device_communicator.all2all_manager._get_sizes(len(a1), group)
        moe = self._moe
        if (
            max(sizes) > self._exchange.max_tokens
            or (quant_config.quant_dtype is not None and not defer_input_quant)
            or apply_router_weight_on_input
            or self._lora_context is not None
            or (a1.dtype, topk_ids.shape[1]) != (moe.in_dtype, moe.experts_per_token)
            or a1.shape[1] > moe.hidden_dim
        ):
            self._route = None
            return super().prepare(
                *(a1, topk_weights, topk_ids, num_experts, expert_map),
                *(apply_router_weight_on_input, quant_config, defer_input_quant),
            )
        self._route, rows, _, ids, weights = self._exchange.dispatch(
            a1, topk_ids, topk_weights, capacity=sum(sizes), no_expert=self._no_expert
        )
        return rows, None, None, ids.to(topk_ids.dtype), weights.to(topk_weights.dtype)

    def finalize(
        self,
        output: Tensor,
        fused_expert_output: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        apply_router_weight_on_input: bool,
        weight_and_reduce_impl: Any,
    ) -> None:
        route, self._route = self._route, None
        operands = fused_expert_output, topk_weights, topk_ids, apply_router_weight_on_input
        if route is None:
            super().finalize(output, *operands, weight_and_reduce_impl)
            return
        if isinstance(weight_and_reduce_impl, TopKWeightAndReduceDelegate):
            weight_and_reduce_impl = TopKWeightAndReduceContiguous()
        self._exchange.combine(route, weight_and_reduce_impl.apply(None, *operands), output)


def can_route(moe: FusedMoEConfig, chosen: Any) -> bool:
    config = get_current_vllm_config_or_none()
    if type(chosen) is not GatherAndScatter or not moe.use_ep or config is None:
        return False
    group = get_ep_group()
    manager = group.device_communicator.all2all_manager
    if not isinstance(manager, AgRsAll2AllManager):
        return False
    gathering = manager._get_comm_group(chosen.is_sequence_parallel)
    return bool(
        gathering.ranks == group.ranks  # Otherwise several ranks hold the same tokens.
        and moe.num_local_experts * group.world_size == moe.num_experts
        and config.parallel_config.expert_placement_strategy == "linear"
        and not config.parallel_config.use_ubatching
    )


@around(all2all_utils, "maybe_make_prepare_finalize")
def make_prepare_finalize(
    original: Callable[..., Any], moe: FusedMoEConfig, *arguments: Any, **options: Any
) -> Any:
    chosen = original(moe, *arguments, **options)
    if not can_route(moe, chosen) or not (collectives := collectives_of(get_ep_group())):
        return chosen
    exchange = exchange_for(
        collectives,
        experts=moe.num_experts,
        top_k=moe.experts_per_token,
        hidden=moe.hidden_dim,
        dtype=moe.in_dtype,
        max_tokens=MAX_TOKENS,
    )
    return Routed(chosen, moe, exchange) if exchange else chosen
