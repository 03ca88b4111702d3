"""Gives `batch_isend_irecv` a batch that belongs to its thread, and that always ends.

PyTorch's own `_coalescing_manager` marks the whole process group as coalescing, and leaves it so if
an exception interrupts the batch. While the mark stands, `all_reduce` and its like return without
running, in every thread, and no back end sees them. So symmem's groups do without the mark.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.distributed import distributed_c10d

from symmem.torch._loader import adapter

pytorchs_manager = distributed_c10d._coalescing_manager


@contextmanager
def batch(group: Any, device: torch.device, async_ops: bool) -> Iterator[Any]:
    manager = distributed_c10d._CoalescingManager()
    group._start_coalescing(device)
    try:
        yield manager
    except BaseException:
        group._get_backend(device).drop_batch()
        raise
    manager.append(group._end_coalescing(device))
    if not async_ops:
        manager.wait()


def coalescing_manager(
    group: Any = None, device: torch.device | None = None, async_ops: bool = False
) -> Any:
    group = group or distributed_c10d._get_default_group()
    if device and adapter.loaded and isinstance(group._get_backend(device), adapter.Backend):
        return batch(group, device, async_ops)
    return pytorchs_manager(group, device, async_ops)


distributed_c10d._coalescing_manager = coalescing_manager
