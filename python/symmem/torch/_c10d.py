"""Registers the back end "symmem" with torch.distributed."""

import atexit
import os
import sys
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from symmem.torch._loader import adapter


def setting(name: str, *choices: str) -> str:
    """An environment variable's value. The first choice is the default."""
    value = os.environ.get(name, "").strip().lower() or choices[0]
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(choices)}, not {os.environ[name]!r}")
    return value


def backend_of(group: dist.ProcessGroup | None) -> Any:
    """A process group's symmem back end, if it has one."""
    backends = [group._get_backend(device) for device in group._device_types] if group else []
    # With TORCH_DISTRIBUTED_DEBUG=DETAIL, PyTorch wraps it.
    backends = [getattr(backend, "wrapped_pg", backend) for backend in backends]
    return next(
        (one for one in backends if adapter.loaded and isinstance(one, adapter.Backend)), None
    )


def is_recorded() -> bool:
    """Whether PyTorch's flight recorder follows a back end that is not PyTorch's own."""
    size = os.environ.get("TORCH_FR_BUFFER_SIZE") or os.environ.get("TORCH_NCCL_TRACE_BUFFER_SIZE")
    return hasattr(dist.distributed_c10d, "FlightRecorderHook") and int(size or 1) > 0


def is_timed() -> bool:
    """As PyTorch reads the switch for NCCL."""
    value = os.environ.get("TORCH_NCCL_ENABLE_TIMING", "")
    return value.strip().lower() in ("1", "y", "yes", "t", "true")


def make_backend(group: Any, _options: object) -> Any:
    # PyTorch 2.11 passes no description, but the function that calls this one has it.
    description = getattr(group, "group_desc", None) or sys._getframe(1).f_locals.get("group_desc")
    return adapter.Backend(
        group.store,
        group.group_rank,
        group.group_size,
        group.group_id,
        "" if description in (None, "undefined") else description,
        max(1, group.timeout // timedelta(milliseconds=1)),
        backend_of(dist.group.WORLD),
        group.global_ranks_in_group,
        bool(os.environ.get("SYMMEM_DRAIN")),
        setting("SYMMEM_TORCH_NETWORK", "gloo", "nccl") == "nccl",
        is_recorded(),
        is_timed(),
    )


def make_engine(name: str, store: Any, rank: int, size: int, seconds: float) -> Any:
    """The adapter calls this for a group that spans machines."""
    timeout = timedelta(seconds=seconds)
    if name == "gloo":
        return dist.ProcessGroupGloo(store, rank, size, timeout)
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    options._timeout = timeout
    return dist.ProcessGroupNCCL(store, rank, size, options)


dist.Backend.register_backend("symmem", make_backend, extended_api=True, devices=["cpu", "cuda"])
atexit.register(lambda: adapter.loaded and adapter.settle())
