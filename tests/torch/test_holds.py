"""The work behind a failed GPU call does not run until the program has been given the exception."""

import os
import sys
import time
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem

from symmetric import world
from test_backend_faults import doomed_group
from test_overlap import eventually
from torchrun import Job

pytestmark = pytest.mark.gpu


def tensor_that_will_mismatch():
    """The GPU is then busy for a while, so that all ranks queue their calls before one fails."""
    tensor = torch.ones(4 + dist.get_rank(), device="cuda")
    torch.cuda._sleep(1)  # Loads the kernel.
    dist.barrier()
    torch.cuda._sleep(1_000_000_000)
    return tensor


def fail_on_the_gpu(*groups):
    """Queues a mismatch on each group, and returns an event behind them all."""
    tensor, behind = tensor_that_will_mismatch(), torch.cuda.Event()
    for group in groups:
        dist.all_reduce(tensor, group=group)
    behind.record()
    return behind


def call_again(group):
    with pytest.raises(dist.DistBackendError, match="mismatch"):
        dist.all_reduce(torch.empty(1, device="cuda"), group=group)


def make_a_mistake(group):
    with pytest.raises(dist.DistBackendError, match="mismatch"):
        dist.all_reduce(torch.empty(1, device="cuda"), dist.ReduceOp.BAND, group)


def send(group):
    with pytest.raises(dist.DistBackendError):
        dist.isend(torch.empty(1, device="cuda"), (dist.get_rank() + 1) % 3, group)


def barrier(group):
    with pytest.raises(dist.DistBackendError):
        dist.barrier(group)


def shut_down(group):
    with pytest.raises(dist.DistBackendError, match="mismatch"):
        group.shutdown()


def abort(group):
    group.abort()


@pytest.mark.ranks
@pytest.mark.parametrize("learn", [call_again, make_a_mistake, send, barrier, shut_down, abort])
def test_stream_is_held_until_the_program_is_told(learn):
    with doomed_group("cuda") as group:
        behind = fail_on_the_gpu(group)
        time.sleep(1.5)
        assert not behind.query()
        learn(group)
        eventually(behind.query)


@pytest.mark.ranks
def test_polls_release_nothing_and_wait_does():
    with doomed_group("cuda") as group:
        work = dist.all_reduce(tensor_that_will_mismatch(), group=group, async_op=True)
        for _ in range(15):
            time.sleep(0.1)
            assert not work.is_completed()
        with pytest.raises(dist.DistBackendError, match="mismatch"):
            work.wait(timedelta(seconds=10))
        eventually(work.is_completed)


@pytest.mark.ranks
def test_program_that_knows_of_one_fault_is_not_held_by_the_next():
    with doomed_group("cuda") as first, doomed_group("cuda") as second:
        behind = fail_on_the_gpu(first, second)
        time.sleep(1.5)
        call_again(first)
        eventually(behind.query)
        call_again(second)


def fail_a_process_group(group):
    """Returns what queues a call that fails on the GPU, and what is then told of it."""
    tensor = torch.ones(4 + dist.get_rank(), device="cuda")
    return lambda: dist.all_reduce(tensor, group=group), lambda: call_again(group)


def fail_symmetric_memory(group):
    world("cuda")
    handle = symm_mem.rendezvous(symm_mem.empty(1, device="cuda"), group)

    def learn():
        with pytest.raises(dist.DistBackendError, match="waited"):
            handle.barrier()

    return lambda: handle.wait_signal((handle.rank + 1) % 3, timeout_ms=100), learn


def fail_a_communicator(group):
    from symmem.torch import Communicator

    communicator = Communicator(group, "cuda")
    tensor = torch.ones(4 + dist.get_rank(), device="cuda")

    def learn():
        with pytest.raises(dist.DistBackendError, match="mismatch"):
            communicator.check()

    return lambda: communicator.all_reduce(tensor), learn


@pytest.mark.ranks
@pytest.mark.parametrize(
    "kinds",
    [
        (fail_a_process_group, fail_symmetric_memory),
        (fail_symmetric_memory, fail_a_process_group),
        (fail_symmetric_memory, fail_symmetric_memory),
        (fail_a_process_group, fail_a_communicator),
        (fail_a_communicator, fail_a_process_group),
    ],
)
def test_one_fault_is_enough_for_every_kind_of_group(kinds):
    with doomed_group("cuda") as first, doomed_group("cuda") as second:
        (fail, learn), (fail_next, learn_next) = kinds[0](first), kinds[1](second)
        behind = torch.cuda.Event()
        tensor_that_will_mismatch()
        fail()
        fail_next()
        behind.record()
        time.sleep(1.5)
        assert not behind.query()
        learn()
        eventually(behind.query)
        learn_next()


@pytest.mark.ranks
def test_drain_setting_is_honoured():
    with mock.patch.dict(os.environ, SYMMEM_DRAIN="at_once"), doomed_group("cuda") as group:
        eventually(fail_on_the_gpu(group).query)
        call_again(group)


@pytest.mark.ranks
def test_leaving_gives_up_an_open_receive_but_not_an_awaited_one():
    rank, tensor = dist.get_rank(), torch.zeros(1, device="cuda")
    for awaited in (True, False):
        group = dist.new_group()
        dist.all_reduce(tensor.fill_(1), group=group)
        dist.barrier()
        if rank == 1:
            work = dist.irecv(tensor, 0, group)
            if awaited:
                work.wait()
            dist.destroy_process_group(group)
            assert tensor.item() == (7 if awaited else 3)
        if rank == 0 and awaited:
            time.sleep(1.5)
            dist.send(tensor.fill_(7), 1, group)
        dist.barrier()
        if rank != 1:
            dist.destroy_process_group(group)


def read_a_failed_sum():
    tensor = torch.ones(1 + dist.get_rank(), device="cuda")
    dist.all_reduce(tensor)
    print("went on with", tensor[0].item(), flush=True)
    sys.exit()


def test_process_ends_if_nobody_is_told(tmp_path):
    # A process that ends while its kernel runs can take the MPS server with it.
    with mock.patch.dict(
        os.environ, SYMMEM_HOLD_TIMEOUT="1", CUDA_MPS_PIPE_DIRECTORY=str(tmp_path)
    ):
        job = Job(2, "symmem", "cuda")
    status, output = job.run_to_the_end(read_a_failed_sum)
    assert status != 0
    assert "mismatch" in output
    assert "went on" not in output
