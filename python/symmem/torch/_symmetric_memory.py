"""symmem as the back end of `torch.distributed._symmetric_memory`."""

import torch

from symmem.torch._loader import load_adapter


def use_for_symmetric_memory(device: str | torch.device) -> None:
    """Has symmem serve `symm_mem.empty`, `rendezvous` and `torch.ops.symm_mem` on "cpu" or "cuda".

    Call it before the first use of symmetric memory on any device. The choice is for good.
    """
    kind = str(device).strip().lower().partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise ValueError(f'symmem has symmetric memory on "cpu" and "cuda", not on {device!r}')
    load_adapter()
    torch.ops.symmem._use_for_symmetric_memory(torch.device(kind))
