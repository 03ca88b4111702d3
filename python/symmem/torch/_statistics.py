"""Gives process groups a `statistics` method."""

from collections import defaultdict

import torch.distributed as dist

import symmem
from symmem.torch._c10d import backend_of


def statistics(group: dist.ProcessGroup) -> symmem.Statistics:
    """This rank's calls over symmem so far, and how long it has waited for each rank of the group.

    The totals cover collectives and messages, on the CPU and the GPU. `waited_for` is by group
    rank. It does not wait for queued work.
    """
    backend = backend_of(group)
    if backend is None:
        raise ValueError("statistics: this process group does not use the back end symmem")
    rows = defaultdict(list)
    waited_for: dict[int, float] = {}  # By global rank. The first group has all, in their order.
    for calls, waits in backend.group_statistics():
        for collective, kernel, *counts in calls:
            rows[collective, kernel].append(counts)
        for rank, seconds in waits:
            waited_for[rank] = waited_for.get(rank, 0) + seconds
    totals = [
        symmem.CallStatistics(*name, *map(sum, zip(*parts, strict=True)))
        for name, parts in sorted(rows.items())
    ]
    return symmem.Statistics(totals, list(waited_for.values()))


dist.ProcessGroup.statistics = statistics
