"""Under `SYMMEM_TORCH_DROP_IN=on`, process groups that ask for gloo or NCCL run on symmem.

They keep the name that they asked for, since programs choose their devices and calls by it.
"""

import functools
import inspect
import sys
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d

from symmem.torch._c10d import setting

REPLACED = {"gloo", "nccl"}

pytorchs_helper = distributed_c10d._new_process_group_helper


def replacement(asked: str) -> str | None:
    """The back end string to use instead of `asked`, if it names gloo or NCCL."""
    backends = distributed_c10d.BackendConfig(asked).get_device_backend_map()
    ours = {
        device: "symmem" if name in REPLACED and device in ("cpu", "cuda") else name
        for device, name in backends.items()
    }
    if ours == backends:
        return None
    if set(ours.values()) == {"symmem"}:
        return "symmem"
    return ",".join(f"{device}:{name}" for device, name in ours.items())


@functools.cache
def announce(asked: str) -> None:
    wish = "no back end" if asked == dist.Backend.UNDEFINED else f'"{asked}"'
    print(f"symmem: serving the process groups that ask for {wish}", file=sys.stderr, flush=True)


def new_process_group(*arguments: Any, **options: Any) -> Any:
    call = inspect.signature(pytorchs_helper).bind(*arguments, **options)
    asked = call.arguments["backend"]
    if not (ours := replacement(asked)):
        return pytorchs_helper(*arguments, **options)
    call.arguments["backend"] = ours
    group, store = pytorchs_helper(*call.args, **call.kwargs)
    if isinstance(group, dist.ProcessGroup):
        distributed_c10d._world.pg_map[group] = (asked, store)
        if call.arguments["group_rank"] == 0 and (not dist.is_initialized() or not dist.get_rank()):
            announce(asked)
    return group, store


if setting("SYMMEM_TORCH_DROP_IN", "off", "on") == "on":
    distributed_c10d._new_process_group_helper = new_process_group
