"""Tensors that gloo takes: sparse, expanded, and sharing memory with one another."""

from contextlib import suppress

import pytest
import torch
import torch.distributed as dist
from torch import nn

from samples import assert_all_same, assert_same, placed, reduced, sample, samples
from test_backend_faults import doomed_group

pytestmark = pytest.mark.ranks


def sparse_sample(rank, sparse_dimensions, row, dtype):
    """With repeated indices. Rank 1 has no entries."""
    entries = 0 if rank == 1 else 30 + rank
    indices = sample(rank, (sparse_dimensions, entries), torch.int64) % 6
    values = (sample(rank, (entries, *row), torch.int64) % 100).to(dtype)
    sizes = (6,) * sparse_dimensions + row
    return torch.sparse_coo_tensor(indices, values, sizes, check_invariants=True)


@pytest.mark.parametrize(
    ("sparse_dimensions", "row", "dtype"),
    [(1, (), torch.float64), (2, (3,), torch.float32), (3, (2, 2), torch.int16)],
)
def test_sparse_sum(sparse_dimensions, row, dtype):
    ranks = range(dist.get_world_size())
    parts = [sparse_sample(rank, sparse_dimensions, row, dtype) for rank in ranks]
    for asynchronous in (False, True):
        tensor = parts[dist.get_rank()].clone()
        if work := dist.all_reduce(tensor, async_op=asynchronous):
            work.wait()
        assert tensor.is_coalesced()
        assert_same(tensor.to_dense(), reduced([part.to_dense() for part in parts]))


def test_sparse_tensors_of_different_sizes():
    with doomed_group("cpu") as group:
        tensor = torch.ones(4 + dist.get_rank() // 2).to_sparse()
        with pytest.raises(dist.DistBackendError, match="sparse tensor is not like this rank's"):
            dist.all_reduce(tensor, group=group)


def test_sparse_gradients_match_gloos():
    def gradient(group):
        torch.manual_seed(0)
        table = nn.Embedding(20, 4, sparse=True)
        model = nn.parallel.DistributedDataParallel(table, process_group=group)
        model(sample(dist.get_rank(), (9,), torch.int64) % 20).square().sum().backward()
        return table.weight.grad.to_dense()

    gloo = dist.new_group(backend="gloo")
    torch.testing.assert_close(gradient(None), gradient(gloo))
    dist.destroy_process_group(gloo)


def test_expanded_tensors():
    parts = samples((2, 1, 3))
    tensor = parts[dist.get_rank()].clone().expand(2, 5, 3)
    dist.all_reduce(tensor)
    assert_same(tensor, reduced(parts).expand(2, 5, 3))
    tensor = parts[dist.get_rank()].clone().expand(2, 5, 3)
    dist.broadcast(tensor, 1)
    assert_same(tensor, parts[1].expand(2, 5, 3))


def test_expanded_tensor_that_cannot_hold_the_result():
    with doomed_group("cpu") as group:
        if dist.get_rank() == 1:
            with pytest.raises(ValueError, match="does not fit an expanded tensor"):
                dist.broadcast(torch.zeros(1).expand(4), 0, group)
        else:
            with suppress(dist.DistBackendError):  # It may hear of the mistake before it is done.
                dist.broadcast(torch.arange(4.0), 0, group)


@pytest.mark.parametrize("start", [0, 3, 1000])
def test_operands_that_overlap_anywhere(device, start):
    rank, parts = dist.get_rank(), samples((3000,))
    part = slice(start, start + 1000)
    whole = placed(parts[rank], device)
    dist.all_gather_into_tensor(whole, whole[part])
    assert_same(whole, torch.cat([values[part] for values in parts]))

    whole = placed(parts[rank], device)
    dist.reduce_scatter_tensor(whole[part], whole)
    assert_same(whole[part], reduced(parts).chunk(3)[rank])

    whole = placed(parts[rank], device)
    dist.all_to_all_single(whole[start : start + 1500], whole[:1500])
    expected = torch.cat([values[:1500].chunk(3)[rank] for values in parts])
    assert_same(whole[start : start + 1500], expected)


def test_lists_that_hold_a_ranks_own_tensor(device):
    rank, parts = dist.get_rank(), samples((100,))
    tensors = [placed(parts[rank], device) for _ in parts]
    dist.all_gather(tensors, tensors[0])
    assert_all_same(tensors, parts)

    tensor = placed(parts[rank], device)
    dist.reduce_scatter(tensor, [tensor] * 3)
    assert_same(tensor, reduced(parts))

    tensor = placed(parts[rank], device)
    dist.group.WORLD.allreduce_coalesced([tensor, tensor[10:20], tensor]).wait()
    assert_same(tensor, reduced(parts))
