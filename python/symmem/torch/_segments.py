"""The virtual memory of PyTorch's allocator, which a capture scope may share."""

import torch


def expandable_segments(device: torch.device) -> list[tuple[int, int]]:
    """Their addresses and sizes. PyTorch never unmaps what a tensor or a graph's pool holds."""
    if device.type != "cuda" or torch.cuda.get_allocator_backend() != "native":
        return []
    return [
        (segment["address"], segment["total_size"])
        for segment in torch.cuda.memory_snapshot()
        if segment["is_expandable"]
    ]
