"""Groups to watch through PyTorch's tools, and ways to meet that those tools do not see."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist

meetings = itertools.count()


def meet() -> None:
    """A barrier of all ranks, through the store."""
    store = dist.PrefixStore(f"meeting/{next(meetings)}", dist.group.WORLD.get_group_store())
    store.set(str(dist.get_rank()), "here")
    store.wait([str(rank) for rank in range(dist.get_world_size())])


def finish(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def warm_group(device: str, ranks: list[int] | None = None, **options: Any) -> Iterator[Any]:
    """A new group that has made one call on the device. It is None on the other ranks."""
    meet()
    group = dist.new_group(ranks, **options)
    if group == dist.GroupMember.NON_GROUP_MEMBER:
        group = None
    else:
        dist.all_reduce(torch.ones(1, device=device), group=group)
        finish(device)
    meet()
    yield group
    meet()
    if group is not None:
        dist.destroy_process_group(group)
