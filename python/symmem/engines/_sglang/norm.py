"""Runs the fused all-reduce, residual add and RMSNorm wherever SGLang has chosen to fuse them."""

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.flashinfer_comm_fusion import resolve_fusion_group
from torch import Tensor

from symmem.engines import _ops as ops
from symmem.engines._sglang.groups import collectives_of
from symmem.engines._sglang.hooks import around


@around("layers.layernorm._forward_with_allreduce_fusion")
def fuse(
    original: Callable[..., Any],
    norm_module: Any,
    x: Tensor,
    residual: Tensor | None,
    post_residual_addition: Tensor | None,
    weight: Tensor,
    use_attn_tp_group: bool = True,
) -> Any:
    *_, group = resolve_fusion_group(use_attn_tp_group=use_attn_tp_group)
    collectives = collectives_of(group)
    if collectives is not None and residual is not None:
        added = residual if post_residual_addition is None else residual + post_residual_addition
        if collectives.can_normalise(x, added, weight):
            operands = x, added, weight, norm_module.variance_epsilon
            if torch.compiler.is_dynamo_compiling():
                return ops.all_reduce_rms_norm(*operands, group.unique_name)
            return collectives.all_reduce_rms_norm(*operands)
    return original(norm_module, x, residual, post_residual_addition, weight, use_attn_tp_group)
