"""How much of a GPU a process group and a communicator take."""

import pytest
import torch
import torch.distributed as dist

from torchrun import Job

RANKS = 3
MIB = 1 << 20


def mebibytes_taken(make):
    """For each rank, by what `make` returns. Ranks that share a GPU all see their total."""

    def free_bytes():
        torch.cuda.synchronize()
        dist.barrier()
        free, _ = torch.cuda.mem_get_info()
        dist.barrier()
        return free

    _first = make()  # Loads the kernels, and fills PyTorch's cache.
    before = free_bytes()
    _second = make()
    sharers = len(range(torch.cuda.current_device(), RANKS, torch.cuda.device_count()))
    return (before - free_bytes()) / sharers / MIB


def used_process_group():
    group, rank = dist.new_group(), dist.get_rank()
    sent, received = torch.ones(RANKS, device="cuda"), torch.zeros(RANKS, device="cuda")
    dist.all_reduce(sent, group=group)
    dist.all_to_all_single(received, sent, [1] * RANKS, [1] * RANKS, group)
    ring = [(dist.isend, sent, (rank + 1) % RANKS), (dist.irecv, received, (rank - 1) % RANKS)]
    for work in dist.batch_isend_irecv([dist.P2POp(*message, group) for message in ring]):
        work.wait()
    assert received.tolist() == [RANKS] * RANKS
    return group


def used_communicator():
    import symmem.torch

    communicator = symmem.torch.Communicator(dist.group.WORLD, torch.device("cuda"))
    assert communicator.all_reduce(torch.ones(1, device="cuda")).item() == RANKS
    return communicator


@pytest.mark.gpu
@pytest.mark.parametrize(("make", "limit"), [(used_process_group, 32), (used_communicator, 22)])
def test_gpu_memory_of_a_second(make, limit):
    job = Job(RANKS, "symmem", "cuda")  # Its own, in which no earlier group is being released.
    taken = job.run(mebibytes_taken, make=make)
    job.close()
    assert all(1 <= each <= limit for each in taken), taken
