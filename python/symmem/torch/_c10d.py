"""Registers the back end "symmem" with torch.distributed."""

import atexit
import os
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


def world_backend() -> Any:
    """The default process group's symmem back end, if it has one."""
    world = dist.group.WORLD
    backends = [world._get_backend(device) for device in world._device_types] if world else []
    return next((backend for backend in backends if isinstance(backend, adapter.Backend)), None)


def make_backend(group: Any, _options: object) -> Any:
    return adapter.Backend(
        group.store,
        group.group_rank,
        group.group_size,
        group.group_id,
        max(1, group.timeout // timedelta(milliseconds=1)),
        world_backend(),
        group.global_ranks_in_group,
        bool(os.environ.get("SYMMEM_DRAIN")),
        setting("SYMMEM_TORCH_NETWORK", "gloo", "nccl") == "nccl",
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
