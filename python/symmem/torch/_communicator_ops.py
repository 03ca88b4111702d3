"""A communicator's calls as `torch.ops.symmem` ops, for `torch.compile`, modes and autograd.

A traced graph names its communicator by a number.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._library.effects import EffectType

from symmem._core import _Communicator, _needs_dispatcher

CLOSED = _Communicator()
open_communicators: dict[int, _Communicator] = {}

_library = torch.library.Library("symmem", "FRAGMENT")


class _NoDerivative(torch.autograd.Function):  # type: ignore[misc]
    """A backward pass that reaches it fails. PyTorch's default for an op only warns."""

    @staticmethod
    def forward(ctx: Any, name: str, call: Callable[..., Any], *arguments: Any) -> Any:
        ctx.op_name = name
        return call(*arguments)

    @staticmethod
    def backward(ctx: Any, *_gradients: torch.Tensor) -> None:
        raise RuntimeError(f"derivative for symmem::{ctx.op_name} is not implemented")


def _define(name: str, signature: str, fake: Callable[..., Any]) -> Any:
    """The op for the member of `_Communicator` that has this name."""
    _library.define(name + signature, tags=[torch.Tag.pt2_compliant_tag])
    op, member = getattr(torch.ops.symmem, name).default, getattr(_Communicator, name)

    def run(*arguments: Any) -> Any:
        return member(open_communicators.get(arguments[-1], CLOSED), *arguments[:-1])

    def redispatch(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def run_with_autograd(keys: torch.DispatchKeySet, *arguments: Any) -> Any:
        if not _needs_dispatcher(*arguments):  # As in compiled code, which saves a second dispatch.
            return run(*arguments)
        forward_mode = torch.autograd.forward_ad._current_level >= 0
        if forward_mode or (torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)):
            return _NoDerivative.apply(name, partial(redispatch, keys), *arguments)
        return redispatch(keys, *arguments)

    _library.impl(op, run, "CompositeExplicitAutograd")
    _library.impl(op, run_with_autograd, "Autograd", with_keyset=True)
    torch.library.register_fake(op, fake, lib=_library)
    # Peers count on every call, in order, even one whose result this rank does not use.
    torch.library._register_effectful_op(op, EffectType.ORDERED, lib=_library)
    return op


def _fake_all_reduce(tensor: torch.Tensor, communicator: int) -> torch.Tensor:
    return tensor.new_empty(tensor.shape)


def _fake_all_reduce_rms_norm(
    tensor: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    epsilon: float,
    scale: torch.Tensor | None,
    communicator: int,
) -> tuple[torch.Tensor, torch.Tensor]:
    dtype = tensor.dtype if scale is None else torch.float8_e4m3fn
    return tensor.new_empty(tensor.shape), tensor.new_empty(tensor.shape, dtype=dtype)


def _fake_all_reduce_rms_norm_quantized(
    tensor: torch.Tensor,
    residual: torch.Tensor,
    weight: torch.Tensor,
    epsilon: float,
    scale: torch.Tensor | None,
    quantization: str,
    scale_layout: str,
    column_alignment: int,
    communicator: int,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    def round_up(value: int, multiple: int) -> int:
        return (value + multiple - 1) // multiple * multiple

    *leading, hidden = tensor.shape
    tokens = math.prod(leading)
    if quantization == "nvfp4":
        values = tensor.new_empty((*leading, hidden // 2), dtype=torch.float4_e2m1fn_x2)
        columns, dtype = hidden // 16, torch.float8_e4m3fn
    else:
        values = tensor.new_empty(tensor.shape, dtype=torch.float8_e4m3fn)
        columns = 1 if quantization == "fp8_per_token" else (hidden + 127) // 128
        dtype = torch.float32
    shape = {
        "row_major": (tokens, columns),
        "column_major": (columns, round_up(tokens, column_alignment)),
        "swizzled": (round_up(tokens, 128), round_up(columns, 4)),
    }[scale_layout]
    return tensor.new_empty(tensor.shape), values, tensor.new_empty(shape, dtype=dtype)


_NORM = "Tensor input, Tensor residual, Tensor weight, float epsilon, Tensor? scale"
all_reduce = _define("all_reduce", "(Tensor input, int communicator) -> Tensor", _fake_all_reduce)
all_reduce_rms_norm = _define(
    "all_reduce_rms_norm",
    f"({_NORM}, int communicator) -> (Tensor, Tensor)",
    _fake_all_reduce_rms_norm,
)
all_reduce_rms_norm_quantized = _define(
    "all_reduce_rms_norm_quantized",
    f"({_NORM}, str quantization, str scale_layout, int column_alignment, int communicator) "
    "-> (Tensor, Tensor, Tensor)",
    _fake_all_reduce_rms_norm_quantized,
)
