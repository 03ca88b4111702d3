"""The time to get a new buffer that every rank has mapped, by the host's clock."""

from collections.abc import Callable
from functools import partial

import torch
import torch.distributed._symmetric_memory as torch_symmetric

from comparison.sizes import ALLOCATION_SIZE, size_label
from comparison.timing import of_slowest_rank, take_turns, time_calls
from pytorch_comparison.contenders import Result
from pytorch_comparison.report import Row
from pytorch_comparison.workspace import Workspace


def measure(space: Workspace, repeats: int) -> Row:
    """symmem allocates and maps. PyTorch only maps: its `empty` is off the clock."""
    held: list[object] = []  # Memory that was dropped could come back already mapped.

    def timed(call: Callable[[], object]) -> float:
        space.stream.synchronize()
        microseconds, memory = time_calls(call)
        held.append(memory)
        return microseconds

    def allocate() -> float:
        return timed(partial(space.group.allocate, ALLOCATION_SIZE))

    def rendezvous() -> float:
        tensor = torch_symmetric.empty(
            ALLOCATION_SIZE, dtype=torch.uint8, device=space.torch_device
        )
        held.append(tensor)
        return timed(partial(torch_symmetric.rendezvous, tensor, space.torch_group))

    times = of_slowest_rank(take_turns({"allocate": allocate, "rendezvous": rendezvous}, repeats))
    results = [Result(name, ours=name == "allocate", samples_us=times[name]) for name in times]
    return Row("allocate", size_label(ALLOCATION_SIZE), ALLOCATION_SIZE, 1, results)
