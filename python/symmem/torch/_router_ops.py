"""A router's calls as `torch.ops.symmem` ops, for autograd and `torch.compile`.

A call through the dispatcher costs more than the call itself, so only tracing uses the ops.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._library.effects import EffectType

from symmem.torch._router_calls import CombineResults, DispatchResults, Part, RouterCalls

open_routers: dict[str, RouterCalls] = {}

_library = torch.library.Library("symmem", "FRAGMENT")
_library.define("resolve(Tensor expert_ids, str router) -> Tensor")
_library.define(
    "dispatch(Tensor tokens, Tensor? weights, Tensor? scales, Tensor route, SymInt count, "
    "bool resolved, str? quantization, SymInt capacity, bool zeroed, str part, str router) "
    "-> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)
_library.define(
    "combine(Tensor rows, Tensor? weights, Tensor? row_values, Tensor storage, SymInt count, "
    "str part, str router) -> (Tensor, Tensor)"
)
_resolve_op = torch.ops.symmem.resolve.default
_dispatch_op = torch.ops.symmem.dispatch.default
_combine_op = torch.ops.symmem.combine.default


def _is_traced() -> bool:
    return bool(torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack())


def _needs_gradient(*operands: Tensor | None) -> bool:
    return bool(torch.is_grad_enabled() and torch._C._any_requires_grad(*operands))


def resolve(calls: RouterCalls, expert_ids: Tensor) -> Tensor:
    return _resolve_op(expert_ids, calls.name) if _is_traced() else calls.resolve(expert_ids)


def dispatch(
    calls: RouterCalls,
    tokens: Tensor,
    weights: Tensor | None,
    scales: Tensor | None,
    route: Tensor,
    count: int,
    resolved: bool,
    quantization: str | None,
    capacity: int,
    zeroed: bool,
    part: Part = "whole",
    out: Tensor | None = None,
) -> DispatchResults:
    operands = tokens, weights, scales, route, count, resolved, quantization, capacity, zeroed
    traced = _is_traced()
    if not traced and not _needs_gradient(tokens, weights, scales):
        return calls.dispatch(*operands, part, out)
    op = _dispatch_op if traced else _Dispatch.apply
    rows, row_scales, row_weights, experts, storage = op(*operands, part, calls.name)
    return DispatchResults(
        rows if out is None else out.copy_(rows),
        None if scales is None and not quantization else row_scales,
        None if weights is None else row_weights,
        experts if calls.flat else None,
        None if resolved else storage,
    )


def combine(
    calls: RouterCalls,
    rows: Tensor,
    weights: Tensor | None,
    row_values: Tensor | None,
    storage: Tensor,
    count: int,
    part: Part = "whole",
    out: Tensor | None = None,
) -> CombineResults:
    traced = _is_traced()
    if not traced and not _needs_gradient(rows, weights, row_values):
        return calls.combine(rows, weights, row_values, storage, count, part, out)
    op = _combine_op if traced else _Combine.apply
    tokens, values = op(rows, weights, row_values, storage, count, part, calls.name)
    return CombineResults(
        tokens if out is None else out.copy_(tokens), None if row_values is None else values
    )


def _named(router: str) -> RouterCalls:
    if router not in open_routers:
        raise ValueError("the router is closed")
    return open_routers[router]


def _returned(results: Iterable[Tensor | None], like: Tensor, part: Part) -> tuple[Tensor, ...]:
    """An empty tensor stands for a result that is absent, or that the receive will return."""
    return tuple(
        like.new_empty(0, dtype=torch.uint8) if result is None or part == "send" else result
        for result in results
    )


def _run_resolve(expert_ids: Tensor, router: str) -> Tensor:
    return _named(router).resolve(expert_ids)


def _fake_resolve(expert_ids: Tensor, router: str) -> Tensor:
    return _named(router).new_storage(expert_ids)


def _run_dispatch(tokens: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *_, part, router = arguments
    return _returned(_named(router).dispatch(tokens, *arguments[:-1]), tokens, part)


def _fake_dispatch(tokens: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    weights, scales, _, _, resolved, quantization, capacity, zeroed, part, router = arguments
    results = _named(router).new_dispatch_results(
        tokens, weights, scales, resolved, quantization, capacity, zeroed
    )
    return _returned(results, tokens, part)


def _run_combine(rows: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    *_, part, router = arguments
    return _returned(_named(router).combine(rows, *arguments[:-1]), rows, part)


def _fake_combine(rows: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    _, row_values, _, count, part, router = arguments
    return _returned(_named(router).new_combine_results(rows, row_values, count), rows, part)


def _return_values(calls: RouterCalls, row_values: Tensor, storage: Tensor, count: int) -> Tensor:
    """Brings each row's value back to its token and choice, beside the shortest rows there are."""
    rows = row_values.new_zeros(row_values.shape[0], 1, dtype=torch.bfloat16)
    return combine(calls, rows, None, row_values.contiguous(), storage, count).values


def _prepare_dispatch(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    _, _, _, route, ctx.count, resolved, ctx.quantization, *_, ctx.router = inputs
    rows, row_scales, row_weights, _, storage = output
    ctx.save_for_backward(route if resolved else storage)
    results = rows, row_weights, row_scales  # In the order of their operands.
    needed = ctx.needs_input_grad
    ctx.mark_non_differentiable(*(result for i, result in enumerate(results) if not needed[i]))


def _dispatch_backward(
    ctx: Any, of_rows: Tensor, _of_scales: Tensor, of_row_weights: Tensor, *_: Tensor
) -> tuple[Tensor | None, ...]:
    """A combine. It reads no row past the last count, whatever gradient lies there."""
    for_tokens, for_weights, for_scales, *others = ctx.needs_input_grad
    if for_scales or (for_tokens and ctx.quantization):
        raise RuntimeError("symmem::dispatch has no derivative for scales or a quantization")
    calls, (storage,) = _named(ctx.router), ctx.saved_tensors
    if for_tokens:
        values = of_row_weights.contiguous() if for_weights else None
        of_tokens, of_weights = combine(
            calls, of_rows.contiguous(), None, values, storage, ctx.count
        )
    else:
        of_tokens, of_weights = None, _return_values(calls, of_row_weights, storage, ctx.count)
    return of_tokens, of_weights, None, *[None] * len(others)


def _prepare_combine(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    rows, weights, _, storage, ctx.count, _, ctx.router = inputs
    ctx.capacity = rows.shape[0]
    ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weights, storage)


def _combine_backward(ctx: Any, of_tokens: Tensor, of_values: Tensor) -> tuple[Tensor | None, ...]:
    """A dispatch, which leaves zeros past the last count. Values never come beside weights."""
    _, for_weights, for_values, *others = ctx.needs_input_grad
    calls, (rows, weights, storage) = _named(ctx.router), ctx.saved_tensors
    of_rows, _, row_weights, *_ = dispatch(
        calls,
        of_tokens.contiguous(),
        of_values.contiguous() if for_values else weights,
        scales=None,
        route=storage,
        count=ctx.count,
        resolved=True,
        quantization=None,
        capacity=ctx.capacity,
        zeroed=True,
    )
    of_weights = None
    if weights is not None:
        assert row_weights is not None
        wide = of_rows.float()
        of_rows = (wide * row_weights.unsqueeze(1)).to(of_rows.dtype)
        if for_weights:
            of_weights = _return_values(calls, (wide * rows).sum(1), storage, ctx.count)
    return of_rows, of_weights, row_weights if for_values else None, *[None] * len(others)


class _Dispatch(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        output = _run_dispatch(*inputs)
        _prepare_dispatch(ctx, inputs, output)
        return output

    backward = staticmethod(_dispatch_backward)


class _Combine(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, ...]:
        output = _run_combine(*inputs)
        _prepare_combine(ctx, inputs, output)
        return output

    backward = staticmethod(_combine_backward)


for _op, _run, _fake in (
    (_resolve_op, _run_resolve, _fake_resolve),
    (_dispatch_op, _run_dispatch, _fake_dispatch),
    (_combine_op, _run_combine, _fake_combine),
):
    _library.impl(_op, _run, "CompositeExplicitAutograd")
    torch.library.register_fake(_op, _fake, lib=_library)
    # Peers count on every call, in order, even one whose result this rank does not use.
    torch.library._register_effectful_op(_op, EffectType.ORDERED, lib=_library)
for _op, _backward, _prepare in (
    (_dispatch_op, _dispatch_backward, _prepare_dispatch),
    (_combine_op, _combine_backward, _prepare_combine),
):
    torch.library.register_autograd(_op, _backward, setup_context=_prepare, lib=_library)
