"""All-reduce for tensor-parallel inference, in the shape that vLLM and SGLang call."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch._library.effects import EffectType

from symmem.torch._loader import load_adapter
from symmem.torch._segments import expandable_segments

load_adapter()

SUMMABLE = frozenset(
    {
        *(torch.float64, torch.float32, torch.float16, torch.bfloat16),
        *(torch.float8_e4m3fn, torch.float8_e5m2),
        *(torch.int8, torch.uint8, torch.int32, torch.uint32, torch.int64, torch.uint64),
    }
)
CLOSED = 0

_all_reduce = torch.ops.symmem.all_reduce.default
_all_reduce_rms_norm = torch.ops.symmem.all_reduce_rms_norm.default
_all_reduce_rms_norm_quantized = torch.ops.symmem.all_reduce_rms_norm_quantized.default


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
        if not isinstance(group, dist.ProcessGroup):
            raise TypeError(f"group must be a process group that has this rank, not {group!r}")
        named = torch.device("cuda", device) if isinstance(device, int) else device
        self.device = torch.empty(0, device=named).device  # As tensors name it: with its index.
        self.max_bytes = max_bytes
        self.disabled_reason: str | None = None
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        try:
            self._number = torch.ops.symmem._open_communicator(group.boxed(), self.device, seconds)
        except NotImplementedError as error:
            self._number = CLOSED
            self.disabled_reason = str(error)
        self.disabled: bool = self._number == CLOSED

    def should_use(self, tensor: torch.Tensor) -> bool:
        """Whether `all_reduce` takes this tensor. Neither its address nor its strides matter."""
        return (
            not self.disabled
            and tensor.device == self.device
            and tensor.dtype in SUMMABLE
            and tensor.layout == torch.strided
            and (self.max_bytes is None or tensor.numel() * tensor.element_size() <= self.max_bytes)
        )

    def all_reduce(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over all ranks, as a new tensor with the same bits on each."""
        return _all_reduce(tensor, self._number)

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
        results: tuple[torch.Tensor, torch.Tensor]
        results = _all_reduce_rms_norm(tensor, residual, weight, epsilon, scale, self._number)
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
        new_residual, values, scales = _all_reduce_rms_norm_quantized(
            tensor,
            residual,
            weight,
            epsilon,
            scale,
            quantization,
            scale_layout,
            column_alignment,
            self._number,
        )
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
        scope = torch.ops.symmem._enter_capture(self._number)
        try:
            yield report
            if not self.disabled:
                for address, size in expandable_segments(self.device):
                    torch.ops.symmem._add_capture_heap(scope, address, size)
                report.shared, report.staged, reason = torch.ops.symmem._end_capture(scope)
                report.reason = reason or None
        finally:
            torch.ops.symmem._drop_capture(scope)

    @property
    def last_kernel(self) -> str | None:
        """The name of the kernel of this rank's last call, made or captured."""
        return torch.ops.symmem._last_kernel(self._number) or None

    def check(self) -> None:
        """Raises the group's fault, if it has one, as a graph's replay cannot. Never blocks."""
        torch.ops.symmem._check_communicator(self._number)

    def close(self) -> None:
        """Waits for the device and leaves the group. Graphs that use it must not be replayed."""
        torch.ops.symmem._close_communicator(self._number)
        self._number = CLOSED
        self.disabled = True
        self.disabled_reason = self.disabled_reason or "it is closed"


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


_library = torch.library.Library("symmem", "FRAGMENT")
for _op, _fake in (
    (_all_reduce, _fake_all_reduce),
    (_all_reduce_rms_norm, _fake_all_reduce_rms_norm),
    (_all_reduce_rms_norm_quantized, _fake_all_reduce_rms_norm_quantized),
):
    torch.library.register_fake(_op, _fake, lib=_library)
    # Peers count on every call, in order, even one whose result this rank does not use.
    torch.library._register_effectful_op(_op, EffectType.ORDERED, lib=_library)
