"""The calls that `torch.compile` must see as ops. A graph names its group as the engine does."""

from weakref import WeakValueDictionary

import torch
from torch import Tensor

from symmem.engines._collectives import Collectives

served_groups: WeakValueDictionary[str, Collectives] = WeakValueDictionary()

_library = torch.library.Library("symmem", "FRAGMENT")
_library.define("engine_all_reduce(Tensor input, str group) -> Tensor")
_library.define(
    "engine_all_reduce_rms_norm(Tensor input, Tensor residual, Tensor weight, float epsilon, "
    "str group) -> (Tensor, Tensor)"
)
all_reduce = torch.ops.symmem.engine_all_reduce.default
all_reduce_rms_norm = torch.ops.symmem.engine_all_reduce_rms_norm.default


def _run_all_reduce(tensor: Tensor, group: str) -> Tensor:
    return served_groups[group].all_reduce(tensor)


def _fake_all_reduce(tensor: Tensor, _group: str) -> Tensor:
    return tensor.new_empty(tensor.shape)


def _run_norm(
    tensor: Tensor, residual: Tensor, weight: Tensor, epsilon: float, group: str
) -> tuple[Tensor, Tensor]:
    return served_groups[group].all_reduce_rms_norm(tensor, residual, weight, epsilon)


def _fake_norm(tensor: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return tensor.new_empty(tensor.shape), tensor.new_empty(tensor.shape)


for _op, _run, _fake in (
    (all_reduce, _run_all_reduce, _fake_all_reduce),
    (all_reduce_rms_norm, _run_norm, _fake_norm),
):
    _library.impl(_op, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(_op, _fake, lib=_library)
