"""Puts symmem in front of the calls of each of SGLang's groups.

The arguments have SGLang's names, since callers use them as keywords. Under `torch.compile`,
gathers and scatters come through SGLang's ops, which run the methods whose names begin with `_`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from sglang.srt.distributed.parallel_state import GroupCoordinator
from sglang.srt.plugins.hook_registry import HookRegistry
from torch import Tensor

from symmem.engines import _ops as ops
from symmem.engines._collectives import Collectives
from symmem.engines._plugin import leave, take_over
from symmem.engines._sglang.hooks import around

GROUP = "distributed.parallel_state.GroupCoordinator"
# The others only send messages, or run beside these on a share of the GPU.
SERVED_GROUPS = {
    *("tp", "attention_tp", "attn_cp", "dcp", "lm_head_vp"),
    *("moe_dp", "moe_ep", "moe_tp", "shared_experts_tp"),
}

Original = Callable[..., Any]


def collectives_of(group: GroupCoordinator) -> Collectives | None:
    collectives: Collectives | None = getattr(group, "symmem", None)
    return collectives


def summing(group: GroupCoordinator, tensor: Tensor) -> Collectives | None:
    collectives = collectives_of(group)
    return collectives if collectives is not None and collectives.can_sum(tensor) else None


def moving(group: GroupCoordinator, *tensors: Tensor) -> Collectives | None:
    collectives = collectives_of(group)
    return collectives if collectives is not None and collectives.can_move(*tensors) else None


@around(f"{GROUP}.__init__")
def make_group(
    original: Original, group: GroupCoordinator, *arguments: Any, **options: Any
) -> None:
    original(group, *arguments, **options)
    name = group.unique_name
    if group.world_size == 1 or name.partition(":")[0] not in SERVED_GROUPS:
        return
    if "mooncake" in torch.distributed.get_backend(group.cpu_group):
        leave("SGLang", name, group.cpu_group, "its ranks may change")
    elif collectives := take_over("SGLang", name, group.cpu_group, group.device):
        group.symmem = collectives
        # These import much of SGLang, so their hooks have waited for a process that needs them.
        from symmem.engines._sglang import experts, norm  # noqa: F401

        HookRegistry.apply_hooks()


@around(f"{GROUP}.destroy")
def destroy(original: Original, group: GroupCoordinator) -> None:
    if collectives := collectives_of(group):
        collectives.close()
        group.symmem = None
    original(group)


@around(f"{GROUP}.graph_capture")
@contextmanager
def graph_capture(
    original: Original, group: GroupCoordinator, *arguments: Any, **options: Any
) -> Iterator[Any]:
    # A scope ends with a collective. SGLang has one there only for its custom all-reduce.
    collectives = collectives_of(group) if group.use_custom_allreduce else None
    with (
        collectives.capture() if collectives else nullcontext(),
        original(group, *arguments, **options) as context,
    ):
        yield context


@around(f"{GROUP}.all_reduce")
def all_reduce(original: Original, group: GroupCoordinator, input_: Tensor) -> Tensor:
    collectives = summing(group, input_)
    if collectives is None:
        return original(group, input_)
    if torch.compiler.is_dynamo_compiling():
        return ops.all_reduce(input_, group.unique_name)
    # Without a custom all-reduce SGLang always sums in place, and callers may count on that.
    return collectives.all_reduce(input_, input_ if input_.is_cpu or not group.ca_comm else None)


@around(f"{GROUP}.all_gather")
def all_gather(
    original: Original,
    group: GroupCoordinator,
    input_: Tensor,
    dim: int = -1,
    output_tensor_list: list[Tensor] | None = None,
) -> Tensor:
    collectives = moving(group, input_)
    if (
        collectives is None
        or output_tensor_list is not None
        or torch.compiler.is_dynamo_compiling()
    ):
        return original(group, input_, dim, output_tensor_list)
    return collectives.all_gather(input_, dim)


@around(f"{GROUP}._all_gather_into_tensor")
def all_gather_op(
    original: Original, group: GroupCoordinator, output: Tensor, input: Tensor
) -> None:
    collectives = moving(group, output, input)
    if collectives is None or torch.compiler.is_dynamo_compiling():
        original(group, output, input)
    else:
        collectives.gather_rows(input, out=output)


@around(f"{GROUP}._reduce_scatter_tensor")
def reduce_scatter_op(
    original: Original, group: GroupCoordinator, output: Tensor, input: Tensor
) -> Tensor:
    collectives = summing(group, input)
    if collectives is None or torch.compiler.is_dynamo_compiling():
        return original(group, output, input)
    return collectives.scatter_rows(input, out=output)


@around(f"{GROUP}.all_gatherv")
def all_gatherv(
    original: Original,
    group: GroupCoordinator,
    input_: Tensor | list[Tensor],
    sizes: list[int] | None = None,
    output: Tensor | None = None,
) -> list[Tensor]:
    tensors = [input_] if isinstance(input_, Tensor) else input_
    collectives = moving(group, *tensors)
    refused = output is not None and tensors is input_  # SGLang has the message for that.
    if collectives is None or refused or torch.compiler.is_dynamo_compiling():
        gathered: list[Tensor] = original(group, input_, sizes, output)
        return gathered
    return [collectives.gather_rows(tensor, sizes, output) for tensor in tensors]


@around(f"{GROUP}.reduce_scatterv")
def reduce_scatterv(
    original: Original,
    group: GroupCoordinator,
    input_: Tensor,
    output: Tensor | None = None,
    sizes: list[int] | None = None,
) -> Tensor:
    collectives = summing(group, input_)
    if collectives is None or torch.compiler.is_dynamo_compiling():
        return original(group, input_, output, sizes)
    return collectives.scatter_rows(input_, sizes, output)
