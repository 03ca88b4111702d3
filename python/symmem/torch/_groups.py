"""Amends what PyTorch assumes of a process group whose back end is not its own."""

from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d
from torch.nn.parallel import DistributedDataParallel

from symmem.torch._loader import adapter

pytorchs_shrunk_group = distributed_c10d._create_shrunk_process_group
pytorchs_logging_data = DistributedDataParallel._get_ddp_logging_data


def shrunk_group(backend: Any, *arguments: Any, **options: Any) -> Any:
    """PyTorch registers a shrunk back end for one device, as gloo or NCCL. DDP would cast it so."""
    group = pytorchs_shrunk_group(backend, *arguments, **options)
    if adapter.loaded and isinstance(backend, adapter.Backend):
        custom = dist.ProcessGroup.BackendType.CUSTOM
        for device in ("cpu", "cuda"):
            group._register_backend(torch.device(device), custom, backend)
        group._set_default_backend(custom)
    return group


def logging_data(model: Any) -> Any:
    """DDP calls every back end that is not PyTorch's "custom"."""
    data = pytorchs_logging_data(model)
    group, device = model.process_group, torch.device(model.device_type)
    if data.get("backend_name") == "custom" and device in group._device_types:
        backend = group._get_backend(device)
        if adapter.loaded and isinstance(backend, adapter.Backend):
            data["backend_name"] = "symmem"
    return data


distributed_c10d._create_shrunk_process_group = shrunk_group
DistributedDataParallel._get_ddp_logging_data = logging_data
