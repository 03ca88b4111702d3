"""The calls that engines make, on PyTorch's tensors and without the compiled adapter.

Whether a call is served depends only on devices and types, so all ranks decide alike.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import symmem
from symmem.engines._notices import say
from symmem.torch import Router
from symmem.torch._errors import fail, for_pytorch
from symmem.torch._join import ProcessGroupNetwork, identity, tensor_device
from symmem.torch._router_calls import KNOWN_TYPES
from symmem.torch._segments import expandable_segments

ACTIVATION_TYPES = frozenset({torch.float32, torch.float16, torch.bfloat16})
MAX_NORM_ROW_BYTES = 128 << 10


def as_bytes(tensor: Tensor) -> Tensor:
    # The unsqueeze gives the last dimension the stride of 1 that a view of another type needs.
    return tensor.unsqueeze(-1).view(torch.uint8)


def is_capturing(stream: torch.cuda.Stream) -> bool:
    with torch.cuda.stream(stream):
        return bool(torch.cuda.is_current_stream_capturing())


class Collectives:
    """Making one is collective. It raises `NotImplementedError` if ranks cannot share memory."""

    def __init__(
        self, group: dist.ProcessGroup, device: torch.device, engine: str, name: str
    ) -> None:
        self.device = tensor_device(device)
        network = ProcessGroupNetwork(group, self.device)
        self.rank, self.size = network.rank, network.size
        try:
            self.group = symmem.Group.from_all_gather(
                self.device,
                self.rank,
                self.size,
                network.all_gather,
                name=name,
                calls="collectives",
                **identity(group),
            )
        except symmem.Error as error:
            raise for_pytorch(error) from error
        self._last_stream: torch.cuda.Stream | None = None
        self._engine = engine
        self._description = f"group {name}, on ranks {dist.get_process_group_ranks(group)}"
        self.routers: dict[Hashable, Router] = {}  # They use this group, and close with it.

    def announce(self, calls: str) -> None:
        if self.rank == 0:
            say(f"serving {self._engine}'s {calls} for {self._description}")

    def can_move(self, *tensors: Tensor) -> bool:
        return all(t.device == self.device and t.layout == torch.strided for t in tensors)

    def can_sum(self, tensor: Tensor) -> bool:
        return self.can_move(tensor) and tensor.dtype in KNOWN_TYPES

    def can_normalise(self, tensor: Tensor, residual: Tensor, weight: Tensor) -> bool:
        return (
            self.can_move(tensor, residual, weight)
            and tensor.dtype == residual.dtype == weight.dtype
            and tensor.dtype in ACTIVATION_TYPES
            and residual.shape == tensor.shape
            and weight.shape == tensor.shape[-1:]
            and 0 < weight.numel() * weight.element_size() <= MAX_NORM_ROW_BYTES
        )

    def all_reduce(self, tensor: Tensor, out: Tensor | None = None) -> Tensor:
        """`out` may be `tensor`."""
        out = tensor.new_empty(tensor.shape) if out is None else out
        return self._fill(out, lambda packed: self.group.all_reduce(tensor.contiguous(), packed))

    def all_reduce_rms_norm(
        self, tensor: Tensor, residual: Tensor, weight: Tensor, epsilon: float
    ) -> tuple[Tensor, Tensor]:
        """The norm and then the new residual, which is the order of both engines."""
        self.announce("fused norm")
        new_residual = tensor.new_empty(tensor.shape)
        operands = tensor.contiguous(), residual.contiguous(), weight.detach().contiguous()
        norm = self._fill(
            tensor.new_empty(tensor.shape),
            lambda packed: self.group.all_reduce_rms_norm(
                *operands, packed, residual_out=new_residual, epsilon=epsilon
            ),
        )
        return norm, new_residual

    def all_gather(self, tensor: Tensor, dim: int) -> Tensor:
        """All ranks' tensors, joined along `dim`."""
        dim %= tensor.dim()
        stacked = self.gather_rows(tensor, out=tensor.new_empty(self.size, *tensor.shape))
        return stacked.movedim(0, dim).flatten(dim, dim + 1).contiguous()

    def reduce_scatter(self, tensor: Tensor, dim: int) -> Tensor:
        """This rank's share of the sum, which is split along `dim`."""
        shape = list(tensor.shape)
        dim %= len(shape)
        shape[dim] = self._even_share(shape[dim])
        rows = max(math.prod(shape[:dim]), 1)
        return self._fill(
            tensor.new_empty(shape),
            lambda packed: self.group.reduce_scatter(tensor.contiguous(), packed, rows=rows),
        )

    def gather_rows(
        self, tensor: Tensor, sizes: Sequence[int] | None = None, out: Tensor | None = None
    ) -> Tensor:
        """All ranks' rows, of any type. `sizes` says how many each has, if they may differ."""
        if out is None:
            rows = self.size * len(tensor) if sizes is None else sum(sizes)
            out = tensor.new_empty(rows, *tensor.shape[1:])
        counts = self._counts(sizes, math.prod(tensor.shape[1:]) * tensor.element_size())
        return self._fill(
            out,
            lambda packed: self.group.all_gather(
                as_bytes(tensor.contiguous()), as_bytes(packed), counts=counts
            ),
        )

    def scatter_rows(
        self, tensor: Tensor, sizes: Sequence[int] | None = None, out: Tensor | None = None
    ) -> Tensor:
        """This rank's rows of the sum. `sizes` says how many each gets, if they may differ."""
        if out is None:
            rows = self._even_share(len(tensor)) if sizes is None else sizes[self.rank]
            out = tensor.new_empty(rows, *tensor.shape[1:])
        counts = self._counts(sizes, math.prod(tensor.shape[1:]))
        return self._fill(
            out,
            lambda packed: self.group.reduce_scatter(tensor.contiguous(), packed, counts=counts),
        )

    @contextmanager
    def capture(self) -> Iterator[None]:
        """Goes around CUDA graph captures, which then use their tensors in place. Collective."""
        if self.device.type != "cuda" or torch.cuda.is_current_stream_capturing():
            yield
            return
        with self.group.capture() as scope:
            yield
            for address, size in expandable_segments(self.device):
                scope.add_heap(address, size)

    def follow_last_call(self) -> None:
        """A group's calls may not overlap, and engines make them on several streams.

        CUDA allows no dependency into or out of a capture. A replay follows its own stream.
        """
        if self.device.type != "cuda":
            return
        stream, last = torch.cuda.current_stream(self.device), self._last_stream
        if last is not None and last != stream and is_capturing(last) == is_capturing(stream):
            stream.wait_stream(last)
        self._last_stream = stream

    def set_suspended(self, suspended: bool) -> None:
        """Collective. Engines may ask twice, and go on if the memory cannot be given back."""
        if self.group.memory_usage().suspended == suspended:
            return
        try:
            if suspended:
                self.group.suspend()
            else:
                self.group.resume()
        except symmem.Error as error:
            if error.code != "unsupported":
                raise for_pytorch(error) from error
            if self.rank == 0:
                say(f"keeping the memory of {self._description}: {error}")

    def close(self) -> None:
        """Waits for the device, since graph replays may still use the group, and leaves it."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        for router in self.routers.values():
            router.close()
        self.group.close()

    def _fill(self, out: Tensor, call: Callable[[Tensor], Any]) -> Tensor:
        """Makes a call that writes to `out`, or to a contiguous stand-in for it."""
        try:
            self.follow_last_call()
            packed = out if out.is_contiguous() else out.new_empty(out.shape)
            call(packed)
            return out if packed is out else out.copy_(packed)
        except Exception as error:
            fail(self.group, error)

    def _even_share(self, length: int) -> int:
        if length % self.size:
            fail(self.group, ValueError(f"{self.size} ranks cannot split a length of {length}"))
        return length // self.size

    def _counts(self, sizes: Sequence[int] | None, row: int) -> list[int] | None:
        if sizes is None or list(sizes) == [sizes[0]] * self.size:
            return None
        return [size * row for size in sizes]
