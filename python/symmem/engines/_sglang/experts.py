"""Puts a router in the place of FlashInfer's one-sided all-to-all, under SGLang's dispatcher."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from sglang.srt.layers.moe.token_dispatcher import flashinfer as sglangs
from sglang.srt.runtime_context import get_parallel
from torch import Tensor

from symmem.engines._exchange import Exchange, exchange_for
from symmem.engines._sglang.groups import collectives_of
from symmem.engines._sglang.hooks import around
from symmem.torch import Route


class Payload(NamedTuple):
    hidden_states: Tensor
    hidden_states_scale: Tensor | None
    topk_ids: Tensor
    topk_weights: Tensor


class AllToAll:
    """What the dispatcher calls of FlashInfer's `NVLinkOneSidedAlltoAll`."""

    def __init__(self, exchange: Exchange, ranks: int, no_expert: int) -> None:
        self._exchange = exchange
        self._ranks = ranks
        self._no_expert = no_expert
        self._route: Route | None = None

    def dispatch(
        self,
        tokens: Tensor,
        expert_ids: Tensor,
        weights: Tensor,
        *,
        hidden_states_scale: Tensor | None,
        runtime_max_tokens_per_rank: int,
    ) -> Payload:
        self._route, *payload = self._exchange.dispatch(
            tokens,
            expert_ids,
            weights,
            scales=hidden_states_scale,
            capacity=self._ranks * runtime_max_tokens_per_rank,
            no_expert=self._no_expert,
        )
        return Payload(*payload)

    def combine(self, rows: Tensor) -> Tensor:
        route, self._route = self._route, None
        assert route is not None  # The dispatcher has checked that.
        return self._exchange.combine(route, rows)


@around("layers.moe.token_dispatcher.flashinfer.FlashinferDispatcher.__init__")
def make_dispatcher(
    original: Callable[..., None], dispatcher: Any, *arguments: Any, **options: Any
) -> None:
    if not set_up(dispatcher, *arguments, **options):
        original(dispatcher, *arguments, **options)


def set_up(
    dispatcher: Any,
    group: dist.ProcessGroup,
    router_topk: int,
    num_experts: int,
    num_local_experts: int,
    hidden_size: int,
    params_dtype: torch.dtype | None = None,
    moe_runner_config: Any = None,
    enable_sp_prefill_a2a: bool = False,
) -> bool:
    """Does the constructor's work without FlashInfer's workspace, if a router can serve."""
    ranks = get_parallel().tp_group
    collectives = collectives_of(ranks)
    if collectives is None or group is not ranks.device_group or moe_runner_config is None:
        return False
    if num_local_experts * collectives.size != num_experts:
        return False
    exchange = exchange_for(
        collectives,
        experts=num_experts,
        top_k=router_topk,
        hidden=hidden_size,
        dtype=torch.bfloat16,  # SGLang sizes its own for these, which bound the quantised rows.
        max_tokens=sglangs.flashinfer_a2a_max_dispatch_tokens_per_rank(
            sglangs.max_prefill_buffer_tokens()
        ),
    )
    if exchange is None:
        return False

    runner = moe_runner_config.runner_backend
    skips_negative_ids = runner is not None and (
        runner.is_deep_gemm()
        or runner.is_flashinfer_trtllm()
        or runner.is_flashinfer_trtllm_routed()
    )
    no_expert = -1 if skips_negative_ids else num_experts
    all_to_all = AllToAll(exchange, collectives.size, no_expert)
    sglangs.BaseDispatcher.__init__(dispatcher)
    vars(dispatcher).update(
        runner_backend=runner,
        ep_size=collectives.size,
        ep_rank=collectives.rank,
        router_topk=router_topk,
        hidden_size=hidden_size,
        num_experts=num_experts,
        num_local_experts=num_local_experts,
        invalid_token_expert_id=no_expert,
        payload_in_workspace=False,
        dispatch_type=sglangs.get_flashinfer_a2a_dispatch_type(),
        prefill_dispatcher=sglangs.StandardDispatcher(moe_runner_config),
        max_num_tokens=exchange.max_tokens,
        decode_a2a_namespace=sglangs._WorkspaceNamespace.DECODE,
        moe_a2a=all_to_all,
        sp_prefill_moe_a2a=all_to_all if enable_sp_prefill_a2a else None,
    )
    return True
