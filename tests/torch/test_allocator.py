"""The symmetric tensors that the back end gives FSDP and DDP."""

import gc
import os
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.profiler import ProfilerActivity
from torch.utils._python_dispatch import TorchDispatchMode

import test_training as training
from samples import assert_same, reduced, samples
from test_backend_faults import doomed_group

pytestmark = pytest.mark.ranks

COUNT = 1 << 20  # Too many for the kernels that copy whatever the memory.


def allocate(group, device, count=COUNT):
    backend = group._get_backend(torch.device(device))
    return backend.allocate_tensor(count, dtype=torch.float32, device=torch.device(device))


def usage(group):
    statistics = group._get_backend(torch.device("cpu")).memory_stats()
    return statistics["pool_in_use"], statistics["pool_reserved"]


def test_collectives_on_allocated_tensors(device):
    group, rank, parts = dist.new_group(), dist.get_rank(), samples((3 * COUNT,))
    for asynchronous in (False, True, False):
        whole, part = allocate(group, device, 3 * COUNT).copy_(parts[rank]), allocate(group, device)
        if work := dist.reduce_scatter_tensor(part, whole, group=group, async_op=asynchronous):
            work.wait()
        dist.all_gather_into_tensor(whole, part, group)
        assert_same(whole, reduced(parts))
        del whole, part, work
    assert allocate(group, device, 0).shape == (0,)
    kept = allocate(group, device).fill_(2)
    dist.destroy_process_group(group)
    assert kept.sum().item() == 2 * COUNT


@pytest.mark.gpu
@pytest.mark.parametrize("access", ["off", "pcie"])
def test_over_pcie_tensors_stay_in_the_gpus_own_memory(access):
    with mock.patch.dict(os.environ, SYMMEM_PEER_ACCESS=access):
        group, parts = dist.new_group(), samples((COUNT,))
        tensor = allocate(group, "cuda").copy_(parts[dist.get_rank()])
        dist.all_reduce(tensor, group=group)
    assert_same(tensor, reduced(parts))
    assert usage(group) == (0, 0)
    dist.destroy_process_group(group)


def memory_files():
    """The inode of the shared memory that each range of addresses maps."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    return {
        range(*(int(end, 16) for end in row[0].split("-"))): int(row[4])
        for row in rows
        if row[1].endswith("s")
    }


def test_every_rank_maps_a_tensor():
    tensor, files = allocate(dist.group.WORLD, "cpu"), memory_files()
    (mine,) = (inode for addresses, inode in files.items() if tensor.data_ptr() in addresses)
    everyones = [None] * dist.get_world_size()
    dist.all_gather_object(everyones, mine)
    assert set(everyones) <= set(files.values())


def test_buffer_is_reused_once_all_ranks_have_dropped_it(device):
    group, size = dist.new_group(), 4 * COUNT
    first = allocate(group, device).fill_(1)
    address = first.data_ptr()
    if dist.get_rank() != 1:
        del first
    second = allocate(group, device).fill_(2)
    assert second.data_ptr() != address
    assert usage(group) == (2 * size if dist.get_rank() == 1 else size, 2 * size)
    if dist.get_rank() == 1:
        assert first.sum().item() == COUNT
        del first
    assert allocate(group, device, COUNT - 5).data_ptr() == address
    assert usage(group) == (size, 2 * size)
    del second
    dist.destroy_process_group(group)


def test_sizes_that_differ():
    with doomed_group("cpu") as group:
        with pytest.raises(ValueError, match="cannot have -1 elements"):
            allocate(group, "cpu", -1)
        with pytest.raises(dist.DistBackendError, match="different sizes"):
            allocate(group, "cpu", COUNT << dist.get_rank() // 2)


@pytest.mark.gpu
def test_next_tensor_waits_for_the_last_ones_stream():
    group, other = dist.new_group(), torch.cuda.Stream()
    tensor = allocate(group, "cuda").fill_(1)
    address = tensor.data_ptr()
    assert tensor.sum().item() == COUNT  # Loads the kernels, which would wait for the GPU.
    torch.cuda._sleep(200_000_000)
    total = tensor.sum()
    del tensor
    with torch.cuda.stream(other):
        tensor = allocate(group, "cuda").fill_(2)
    assert (tensor.data_ptr(), total.item()) == (address, COUNT)
    torch.cuda.synchronize()
    dist.destroy_process_group(group)


def fully_sharded_in_the_pool(model, group, device):
    model = training.fully_sharded(model, group, device)
    model.set_allocate_memory_from_process_group_for_comm(True)
    return model


@pytest.mark.parametrize("parallelize", [fully_sharded_in_the_pool, training.data_parallel])
def test_training_in_the_pool_matches_gloo(device, parallelize):
    group, gloo = dist.new_group(), dist.new_group(backend="gloo")
    with mock.patch.dict(os.environ, DDP_DISABLE_COMM_MEM="0"):
        ours = training.train(parallelize, group, device)
    assert 0 < usage(group)[1] <= 16 * 16384  # A step's tensors are those of the steps before.
    assert ours == pytest.approx(training.train(parallelize, gloo, "cpu"), 1e-9)
    dist.destroy_process_group(group)
    dist.destroy_process_group(gloo)


class Operands(TorchDispatchMode):
    """Notes the storages that PyTorch hands to its back end."""

    def __init__(self):
        super().__init__()
        self.ops = set()
        self.addresses = defaultdict(set)  # By size.

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        if op.namespace == "c10d":
            self.ops.add(op)
            for storage in (t.untyped_storage() for t in arguments if isinstance(t, torch.Tensor)):
                self.addresses[storage.nbytes()].add(storage.data_ptr())
        return op(*arguments, **(options or {}))


def free_buffers(group, device, size):
    """The addresses of the pool's. It takes them all, up to the first that the pool has to make."""
    _, reserved = usage(group)
    taken = []
    while usage(group)[1] == reserved:
        taken.append(allocate(group, device, size // 4))
    return [tensor.data_ptr() for tensor in taken[:-1]]


@pytest.mark.parametrize("asked", [True, False])
def test_fsdp_communicates_in_symmetric_memory_alone(device, asked):
    """Peers use such operands in place. The adapter must not copy them either."""
    group = dist.new_group()
    layer = torch.nn.Linear(1024, 3 * 1024, bias=False, device=device)
    model = training.fully_sharded(layer, group, device)
    model.set_allocate_memory_from_process_group_for_comm(asked)
    with torch.profiler.profile(activities=[ProfilerActivity.CPU]) as profile:
        model(torch.ones(1024, device=device)).sum().backward()
    with Operands() as operands:
        model(torch.ones(1024, device=device)).sum().backward()
    assert model.weight.grad.to_local().eq(2).all()

    calls = [event for event in profile.events() if event.name.startswith("c10d::")]
    assert len(calls) >= 2
    assert not [c.name for call in calls for c in call.cpu_children if c.name.startswith("aten::")]
    assert len(operands.ops) == 2, "an all-gather and a reduce-scatter"
    del model, layer
    gc.collect()
    for size, addresses in sorted(operands.addresses.items()):
        buffers = free_buffers(group, device, size)
        used = [index for index, address in enumerate(buffers) if address in addresses]
        assert len(used) == (len(addresses) if asked else 0)
        everyones = [None] * dist.get_world_size()
        dist.all_gather_object(everyones, used)
        assert everyones == [used] * len(everyones), "a kernel stages what is in different buffers"
    dist.destroy_process_group(group)
