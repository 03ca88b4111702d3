"""All-reduce for tensor-parallel inference, in the shape that vLLM and SGLang call."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.compiler import is_dynamo_compiling

import symmem
from symmem._core import _Communicator, _needs_dispatcher
from symmem.torch import _communicator_ops as ops
from symmem.torch._errors import pytorch_errors
from symmem.torch._join import join_through_store, require_process_group, tensor_device
from symmem.torch._router_calls import KNOWN_TYPES
from symmem.torch._segments import expandable_segments

_numbers = itertools.count(1)


class _Closed(Exception):
    """Abandons the capture scope of a communicator that was closed inside it."""


@dataclass
class CaptureReport:
    """What became of this rank's tensors in the larger calls that `capture` went around."""

    shared: int = 0  # Peers use these in place.
    staged: int = 0  # These are copied, as in an eager call.
    reason: str | None = None  # Why the first of those is.


class Communicator:
    """Sums ordinary tensors over the ranks of `group`, whose back end is not used.

    Making one is collective. Where the ranks cannot share memory it is `disabled`, and
    `disabled_reason` says why. It lives until `close`, since a captured graph may still use it.
    """

    def __init__(
        self,
        group: dist.ProcessGroup,
        device: int | str | torch.device,
        *,
        max_bytes: int | None = None,
        timeout: float | timedelta | None = None,
    ) -> None:
        """`max_bytes` bounds what `should_use` accepts. `timeout` bounds each wait, in seconds."""
        require_process_group(group)
        self.device = tensor_device(device)
        self.max_bytes = max_bytes
        self.disabled_reason: str | None = None
        self._number = next(_numbers)
        self._calls = ops.CLOSED
        try:
            with pytorch_errors():
                self._group = join_through_store(group, self.device, "communicator", timeout)
                self._calls = _Communicator(self._group, self.device)
            ops.open_communicators[self._number] = self._calls
        except NotImplementedError as error:
            self.disabled_reason = str(error)
        self.disabled: bool = self._calls is ops.CLOSED

    def should_use(self, tensor: torch.Tensor) -> bool:
        """Whether `all_reduce` takes this tensor. Neither its address nor its strides matter."""
        return (
            not self.disabled
            and tensor.device == self.device
            and tensor.dtype in KNOWN_TYPES
            and tensor.layout == torch.strided
            and (self.max_bytes is None or tensor.numel() * tensor.element_size() <= self.max_bytes)
        )

    def all_reduce(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over all ranks, as a new tensor with the same bits on each."""
        if is_dynamo_compiling() or _needs_dispatcher(tensor):
            return ops.all_reduce(tensor, self._number)
        return self._calls.all_reduce(tensor)

    def all_reduce_rms_norm(
        self,
        tensor: torch.Tensor,
        residual: torch.Tensor,
        weight: torch.Tensor,
        epsilon: float,
        scale: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """`all_reduce(tensor) + residual`, and its RMSNorm over the last dimension.

        With `scale`, one float32, the norm is divided by it and is `float8_e4m3fn`.
        """
        arguments = tensor, residual, weight, epsilon, scale
        results: tuple[torch.Tensor, torch.Tensor]
        if is_dynamo_compiling() or _needs_dispatcher(*arguments):
            results = ops.all_reduce_rms_norm(*arguments, self._number)
        else:
            results = self._calls.all_reduce_rms_norm(*arguments)
        return results

    def all_reduce_rms_norm_quantized(
        self,
        tensor: torch.Tensor,
        residual: torch.Tensor,
        weight: torch.Tensor,
        epsilon: float,
        quantization: str,
        *,
        scale_layout: str = "row_major",
        column_alignment: int = 1,
        scale: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The new residual, and its norm's quantised values and dynamic scales.

        The scales are a matrix with a row for each token. The stride of `"column_major"` ones is a
        multiple of `column_alignment`. `scale` is the global scale of `"nvfp4"`, which divides.
        """
        operands = tensor, residual, weight, epsilon, scale
        arguments = *operands, quantization, scale_layout, column_alignment
        if is_dynamo_compiling() or _needs_dispatcher(*operands):
            results = ops.all_reduce_rms_norm_quantized(*arguments, self._number)
        else:
            results = self._calls.all_reduce_rms_norm_quantized(*arguments)
        new_residual, values, scales = results
        if scale_layout == "column_major":
            scales = scales.t()[: math.prod(tensor.shape[:-1])]
        return new_residual, values, scales

    @contextmanager
    def capture(self) -> Iterator[CaptureReport]:
        """Goes around CUDA graph captures, whose calls then use their tensors in place.

        Leaving it is collective, waits for the device, and fills in the report.
        """
        report = CaptureReport()
        if self.disabled or (
            self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        ):
            yield report
            return
        with pytorch_errors(), suppress(_Closed), self._group.capture() as scope:
            yield report
            if self.disabled:
                raise _Closed
            for address, size in expandable_segments(self.device):
                scope.add_heap(address, size)
        report.shared, report.staged, report.reason = scope.shared, scope.staged, scope.reason

    @property
    def last_kernel(self) -> str | None:
        """The name of the kernel of this rank's last call, made or captured."""
        return self._open_group().last_kernel

    def statistics(self) -> symmem.Statistics:
        """This rank's calls so far, and how long it has waited for each rank."""
        with pytorch_errors():
            return self._open_group().statistics()

    def suspend(self) -> None:
        """Collective: gives its memory back, and refuses calls until `resume`."""
        with pytorch_errors():
            self._open_group().suspend()

    def resume(self) -> None:
        """Collective: takes that memory again, at the addresses that graphs have."""
        with pytorch_errors():
            self._open_group().resume()

    def memory_usage(self) -> symmem.MemoryUsage:
        """What this rank holds for the communicator."""
        with pytorch_errors():
            return self._open_group().memory_usage()

    def check(self) -> None:
        """Raises the group's fault, if it has one, as a graph's replay cannot. Never blocks."""
        self._calls.check()

    def close(self) -> None:
        """Waits for the device and leaves the group. Graphs that use it must not be replayed."""
        self.disabled = True
        self.disabled_reason = self.disabled_reason or "it is closed"
        if ops.open_communicators.pop(self._number, None) is None:
            return
        device = self._group.device
        with pytorch_errors():
            try:
                # symmem cannot see graph replays. Asking for a fault here would release the work
                # behind a failed call, with the program none the wiser.
                device.synchronize()
            finally:
                self._calls.close()
                self._group.close()
            device.synchronize()  # Closes the peers' memory that graphs had mapped by legacy IPC.

    def _open_group(self) -> symmem.Group:
        if self._number not in ops.open_communicators:
            raise ValueError("symmem: invalid_argument: this communicator is closed or disabled")
        return self._group
