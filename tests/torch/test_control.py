"""What a program does to a process group: watches it, shrinks it, and changes its patience."""

import copy
import os
import signal
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch import nn

from test_backend_faults import doomed_group
from test_groups import sum_of_ranks
from torchrun import GROUP_TIMEOUT, Job

newer_pytorch = pytest.mark.skipif(torch.__version__ < (2, 16), reason="PyTorch lacks the call")


def backend_of(group):
    return group._get_backend(torch.device("cpu"))


@pytest.mark.ranks
def test_monitored_barrier_holds_every_rank():
    group = dist.group.WORLD
    for late in range(group.size()):
        time.sleep(0.1 if group.rank() == late else 0)
        times = torch.tensor([time.monotonic(), 0], dtype=torch.float64)
        group.monitored_barrier(timedelta(seconds=100))
        times[1] = -time.monotonic()
        dist.all_reduce(times, dist.ReduceOp.MAX)
        assert times[0] <= -times[1]  # The last to arrive came before the first left.


@pytest.mark.ranks
def test_monitored_barrier_names_the_late_rank():
    with doomed_group("cpu") as group:
        if dist.get_rank() != 1:
            with pytest.raises(dist.DistBackendError, match=r"monitored_barrier.*absent: rank 1"):
                group.monitored_barrier(timedelta(seconds=1))


@pytest.mark.ranks
def test_monitored_barrier_does_not_wait_for_a_rank_that_has_left():
    group, start = dist.new_group(), time.monotonic()
    dist.barrier()
    if dist.get_rank() != 2:
        with pytest.raises(dist.DistBackendError, match="rank 2"):
            group.monitored_barrier(timedelta(seconds=100))
    dist.destroy_process_group(group)
    assert time.monotonic() - start < 50


@pytest.mark.ranks
def test_options_tell_the_timeout():
    assert backend_of(dist.group.WORLD).options._timeout == GROUP_TIMEOUT
    group = dist.new_group()
    group.set_timeout(timedelta(seconds=77))
    assert copy.deepcopy(backend_of(group).options)._timeout == timedelta(seconds=77)
    dist.destroy_process_group(group)


@newer_pytorch
@pytest.mark.ranks
def test_ephemeral_timeout_lasts_for_one_collective():
    with doomed_group("cpu") as group:
        group.set_timeout(timedelta(seconds=0.3))
        group._add_ephemeral_timeout(timedelta(seconds=100))
        time.sleep(1 if dist.get_rank() == 1 else 0)
        assert sum_of_ranks("cpu", group) == 111
        if dist.get_rank() != 1:
            with pytest.raises(dist.DistBackendError, match=r"waited (0\.3 s|300 ms)"):
                sum_of_ranks("cpu", group)


@newer_pytorch
@pytest.mark.ranks
def test_abort_hooks_run_once_for_their_own_group():
    calls = []
    backend_of(dist.group.WORLD).register_abort_hook(1, lambda: calls.append("world"))
    with doomed_group("cpu") as group:
        backend = backend_of(group)
        backend.register_abort_hook(1, lambda: 1 / 0)
        backend.register_abort_hook(2, lambda: calls.append("kept"))
        backend.register_abort_hook(3, lambda: calls.append("removed"))
        backend.unregister_abort_hook(3)
        for _ in range(2):
            with pytest.raises(dist.DistBackendError):
                dist.all_reduce(torch.ones(1 + dist.get_rank()), group=group)
            assert calls == ["kept"]
    backend_of(dist.group.WORLD).unregister_abort_hook(1)


def sum_without_rank_1(device):
    group = dist.new_group()
    assert sum_of_ranks(device, group) == 111
    dist.barrier()
    if dist.get_rank() == 1:
        return None
    group = dist.shrink_group([1], group)
    return group.rank(), sum_of_ranks(device, group)


def test_shrunk_group_serves_the_ranks_that_stay(device):
    job = Job(3, "symmem", device)  # Its own: afterwards PyTorch's ranks name new groups apart.
    assert job.run(sum_without_rank_1, device=device) == [(0, 101), None, (1, 101)]
    job.close()


def train_on_without_rank_1():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # torchrun's answer to the death.
    rank = dist.get_rank()
    dist.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        dist.barrier()
    dist.shrink_group([1], shrink_flags=dist.distributed_c10d.SHRINK_ABORT)
    model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1))
    model(torch.tensor([10.0 * rank])).backward()
    name = model._get_ddp_logging_data()["backend_name"]
    os.write(1, f"{name} of {dist.get_world_size()}: {model.module.weight.grad.item()}\n".encode())
    sys.exit()


def test_world_shrinks_after_a_death():
    _, output = Job(3, "symmem", "cpu").run_to_the_end(train_on_without_rank_1)
    assert output.count("symmem of 2: 10.0") == 2, output
