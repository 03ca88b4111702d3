"""A report names the group's description, and the global rank, process and host to blame."""

import os
import re
import socket
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

import symmem.torch
from observed import eventually, meet, warm_group

pytestmark = pytest.mark.ranks(size=4)
RANKS = [0, 2, 3]
SOON = timedelta(milliseconds=200)


def assert_names_rank_3(report):
    """Collective. `report` is None on the ranks that have none."""
    processes = [None] * 4
    dist.all_gather_object(processes, f"process {os.getpid()} on {socket.gethostname()}")
    if report is None:
        return
    rank = dist.get_rank()
    place = f'("tensor parallel"), rank {RANKS.index(rank)} of 3 (global rank {rank}): '
    assert place in report
    assert f"[global rank 3 is {processes[3]}; this is {processes[rank]}]" in report
    assert not re.search(r"(?<!global )rank \d", report.partition(place)[2])


def report_of(call, cause):
    with pytest.raises(RuntimeError, match=cause) as raised:
        eventually(lambda: call() and False)  # A GPU call raises the fault of an earlier one.
    return str(raised.value)


def test_a_rank_that_is_late_for_a_collective(device):
    tensor, report = torch.ones(1, device=device), None
    with warm_group(device, RANKS, group_desc="tensor parallel") as group:
        if dist.get_rank() in (0, 2):
            group.set_timeout(timedelta(seconds=1))
            work = dist.all_reduce(tensor, group=group, async_op=True)
            assert work.get_future_result().wait() == 1  # WorkResult.TIMEOUT
            report = report_of(work.wait, "timeout.* for global rank 3; absent: global rank 3")
        assert_names_rank_3(report)


def test_a_rank_that_is_late_for_a_message(device):
    tensor, report = torch.ones(1, device=device), None
    with warm_group(device, RANKS, group_desc="tensor parallel") as group:
        if dist.get_rank() == 0:
            group.set_timeout(SOON)
            report = report_of(dist.irecv(tensor, 3, group).wait, "timeout.* for global rank 3")
        assert_names_rank_3(report)


def test_a_rank_that_aborts(device):
    tensor, report = torch.ones(1, device=device), None
    with warm_group(device, RANKS, group_desc="tensor parallel") as group:
        if dist.get_rank() == 3:
            group.abort()
        meet()
        if dist.get_rank() in (0, 2):
            report = report_of(lambda: dist.all_reduce(tensor, group=group), "3 aborted")
        assert_names_rank_3(report)


@pytest.mark.gpu
def test_a_rank_that_is_late_for_the_first_call_on_the_gpu():
    tensor, report = torch.ones(1, device="cuda"), None
    with warm_group("cpu", RANKS, group_desc="tensor parallel") as group:
        if dist.get_rank() == 0:
            group.set_timeout(SOON)
            report = report_of(lambda: dist.send(tensor, 3, group), "set-up.* for global rank 3")
        assert_names_rank_3(report)


def test_a_rank_that_is_late_with_a_signal():
    symmem.torch.use_for_symmetric_memory("cpu")
    report = None
    with warm_group("cpu", RANKS, group_desc="tensor parallel") as group:
        if group:
            handle = symm_mem.rendezvous(symm_mem.empty(4, device="cpu"), group)
        if dist.get_rank() == 0:
            report = report_of(lambda: handle.wait_signal(2, timeout_ms=50), "for global rank 3")
        assert_names_rank_3(report)


def test_a_routers_group():
    with warm_group("cpu", RANKS, group_desc="experts") as group:
        if group:
            joined = symmem.torch._join.join(group, torch.device("cpu"), "router", None)
            assert (joined.description, joined.global_ranks) == ("experts", RANKS)
