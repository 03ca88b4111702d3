"""Mistakes and lost ranks are errors that name their cause."""

import os
import signal
import sys
import threading
import time
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from torchrun import Job


@contextmanager
def doomed_group(device):
    """A group that is going to fail. The world must outlive it."""
    group = dist.new_group()
    dist.all_reduce(torch.ones(1, device=device), group=group)
    if device == "cuda":
        torch.cuda.synchronize()
    dist.barrier()
    yield group
    dist.barrier()
    dist.destroy_process_group(group)
    tensor = torch.ones(1, device=device)
    dist.all_reduce(tensor)
    assert tensor.item() == dist.get_world_size()


def outcome(work, device):
    """Waits on the host. A GPU's fault is raised only once the host has heard of it."""
    work.wait(timedelta(seconds=100))
    for _ in range(1000 if device == "cuda" else 0):
        time.sleep(0.01)
        work.wait()


def all_reduce(tensor, group, **how):
    outcome(dist.all_reduce(tensor, group=group, async_op=True, **how), tensor.device.type)


@pytest.mark.ranks
@pytest.mark.parametrize(
    ("odd", "shown"),
    [({"size": (5,)}, "5 x float32"), ({"size": (4,), "dtype": torch.int32}, "int32")],
)
def test_ranks_that_disagree(device, odd, shown):
    with doomed_group(device) as group:
        tensor = torch.ones(**(odd if dist.get_rank() == 1 else {"size": (4,)}), device=device)
        with pytest.raises(dist.DistBackendError, match=f"mismatch.*{shown}"):
            all_reduce(tensor, group)
        with pytest.raises(dist.DistBackendError, match="mismatch"):
            dist.broadcast(tensor, 0, group)


MISTAKES = {
    "must be dense": lambda t, g: dist.all_reduce(t.to_sparse(), dist.ReduceOp.MAX, g),
    "no average": lambda t, g: dist.all_reduce(t.bool(), dist.ReduceOp.AVG, g),
    "bit_and": lambda t, g: dist.all_reduce(t, dist.ReduceOp.BAND, g),
    "list has 1 tensors": lambda t, g: dist.all_gather([t], t, g),
    "do not add up": lambda t, g: dist.all_to_all_single(t, t, [1, 1, 1], [1, 1, 1], g),
    "not be negative": lambda t, g: dist.all_to_all_single(t, t, [5, -1, 0], [4, 0, 0], g),
    "2 split sizes for 3": lambda t, g: dist.all_to_all_single(t, t, [2, 2], [2, 2], g),
    "one type": lambda t, g: dist.all_gather_into_tensor(t.repeat(3).int(), t, g),
}


@pytest.mark.ranks
@pytest.mark.parametrize("cause", MISTAKES)
def test_one_ranks_mistake_reaches_all(device, cause):
    with doomed_group(device) as group:
        tensor = torch.ones(4, device=device)
        if dist.get_rank() == 2:
            with pytest.raises(ValueError, match=cause):
                MISTAKES[cause](tensor, group)
        else:
            with pytest.raises(dist.DistBackendError, match=f"aborted.*{cause}"):
                all_reduce(tensor, group)


@pytest.mark.ranks
def test_late_rank_is_named(device):
    with doomed_group(device) as group:
        group.set_timeout(timedelta(seconds=1))
        if dist.get_rank() != 1:
            with pytest.raises(dist.DistBackendError, match=r"timeout.*absent:.* 1"):
                all_reduce(torch.ones(4, device=device), group)


@pytest.mark.ranks
def test_abort_from_another_thread_ends_every_wait(device):
    with doomed_group(device) as group:
        if dist.get_rank() == 2:
            threading.Timer(0.1, group.abort).start()
        if dist.get_rank() == 0:
            dist.barrier()  # So the others wait in vain, and this rank comes after the abort.
        with pytest.raises(dist.DistBackendError, match="rank 2 aborted"):
            all_reduce(torch.ones(4, device=device), group)
        if dist.get_rank() != 0:
            dist.barrier()


@pytest.mark.ranks
def test_future_carries_the_fault():
    with doomed_group("cpu") as group:
        work = dist.all_reduce(torch.ones(dist.get_rank()), group=group, async_op=True)
        with pytest.raises(RuntimeError, match="mismatch"):
            work.get_future().wait()


@pytest.mark.ranks
def test_receive_of_another_size(device):
    with doomed_group(device) as group:
        if dist.get_rank() == 0:
            dist.isend(torch.ones(3, device=device), 1, group)
        if dist.get_rank() == 1:
            with pytest.raises(dist.DistBackendError, match="mismatch"):
                outcome(dist.irecv(torch.ones(4, device=device), 0, group), device)


@pytest.mark.ranks
def test_splits_that_disagree(device):
    with doomed_group(device) as group:
        sent = [2, 1, 1] if dist.get_rank() == 1 else [1, 1, 1]
        output, tensor = torch.ones(3, device=device), torch.ones(sum(sent), device=device)

        def exchange_twice():  # A rank whose own pieces fit may finish the first.
            for _ in range(2):
                work = dist.all_to_all_single(output, tensor, [1, 1, 1], sent, group, True)
                outcome(work, device)

        with pytest.raises(dist.DistBackendError, match=r"expected 1 x float32, but rank 1 sent 2"):
            exchange_twice()


@pytest.mark.ranks
def test_malformed_setting_is_named():
    with (
        mock.patch.dict(os.environ, SYMMEM_TORCH_NETWORK="maybe"),
        pytest.raises(ValueError, match="SYMMEM_TORCH_NETWORK must be gloo or nccl"),
    ):
        dist.new_group()


def lose_rank_1():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # torchrun's answer to the death.
    dist.barrier()
    if dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        dist.all_reduce(torch.ones(1))
    except dist.DistBackendError as error:
        print("caught", error, flush=True)
    sys.exit()


def test_killed_rank_is_named():
    _, output = Job(2, "symmem", "cpu").run_to_the_end(lose_rank_1)
    (report,) = (line for line in output.splitlines() if line.startswith("caught"))
    assert "peer_lost" in report
    assert "rank 1" in report
