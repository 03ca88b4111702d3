"""What the tests of symmetric memory and of the communicator share. It runs on the ranks."""

import gc
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

from samples import reduced, sample

on_ranks = pytest.mark.ranks(backend="gloo")
ops = torch.ops.symm_mem


def world(device: str) -> str:
    """Selects symmem, and names the group of all ranks."""
    import symmem.torch

    symmem.torch.use_for_symmetric_memory(device)
    return dist.group.WORLD.group_name


@contextmanager
def group_that_may_fail(device: str) -> Iterator[dist.ProcessGroup]:
    """Ranks may wait for the GPU before they hear of its fault."""
    group = dist.new_group()
    with patch.dict(os.environ, SYMMEM_DRAIN="at_once"):
        world(device)
        yield group
    dist.barrier()
    dist.destroy_process_group(group)


def keep_calling(call: Callable[[], object]) -> None:
    """A GPU reports a fault at a later call, once its host has heard of it."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        call()
        time.sleep(0.05)


def summands(
    shape: Sequence[int], dtype: torch.dtype = torch.float32, key: int = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """This rank's input, and the sum of all: in rank order, and rounded once."""
    inputs = [sample(100 * key + rank, shape, dtype) for rank in range(dist.get_world_size())]
    return inputs[dist.get_rank()], reduced(inputs)


def symmetric(tensor: torch.Tensor, device: str) -> torch.Tensor:
    return symm_mem.empty(tensor.shape, dtype=tensor.dtype, device=device).copy_(tensor)


def settle(device: str) -> None:
    """Returns once every rank's queued work is done."""
    if device == "cuda":
        torch.cuda.synchronize()
    dist.barrier()


def captured(work: Callable[[], Any]) -> tuple[torch.cuda.CUDAGraph, Any]:
    """A graph of `work`, which has first run eagerly, and what its replays write."""
    work()
    settle("cuda")
    gc.collect()  # Freeing symmetric memory waits for the GPU, which a capture forbids.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = work()
    return graph, results
