"""A process group gives its GPU memory back, and takes it again."""

import pytest
import torch
import torch.distributed as dist

from test_groups import sum_of_ranks

MIB = 1 << 20


def backend_of(group, device):
    return group._get_backend(torch.device(device))


def pass_round(group, device):
    rank, size = dist.get_rank(), dist.get_world_size()
    sent, received = torch.full((99,), rank, device=device), torch.full((99,), -1, device=device)
    ring = [(dist.isend, sent, (rank + 1) % size), (dist.irecv, received, (rank - 1) % size)]
    for work in dist.batch_isend_irecv([dist.P2POp(*message, group) for message in ring]):
        work.wait()
    assert received.tolist() == [(rank - 1) % size] * 99


@pytest.mark.ranks
def test_only_gpu_calls_are_refused_meanwhile(device):
    group = dist.new_group()
    backend = backend_of(group, device)
    pass_round(group, device)  # On a GPU, these are groups of two.
    for _ in range(2):
        total = torch.tensor([10 ** dist.get_rank()], device=device)
        work = dist.all_reduce(total, group=group, async_op=True)
        with pytest.raises(RuntimeError, match="not suspended"):
            backend.resume()
        backend.suspend()
        with pytest.raises(RuntimeError, match="suspended already"):
            backend.suspend()
        statistics = backend.memory_stats()
        assert statistics["suspended"] == 1
        assert statistics["total"] == statistics["suspend"] + statistics["persist"]
        assert statistics["suspend"] == (56 * MIB if device == "cuda" else 0)
        work.wait()
        assert total.item() == sum_of_ranks("cpu", group) == 111
        if device == "cuda":
            for call in (sum_of_ranks, lambda device, group: pass_round(group, device)):
                with pytest.raises(RuntimeError, match="is suspended"):
                    call(device, group)

        backend.resume()
        assert backend.memory_stats()["suspended"] == 0
        pass_round(group, device)
    backend.suspend()
    dist.destroy_process_group(group)


@pytest.mark.gpu
@pytest.mark.ranks
def test_a_graph_survives():
    group = dist.new_group()
    backend, values = backend_of(group, "cuda"), torch.zeros(MIB, device="cuda")
    dist.all_reduce(values, group=group)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(values, group=group)
    for cycle in range(3):
        backend.suspend()
        backend.resume()
        values.copy_(torch.arange(MIB) % 1000 * (dist.get_rank() + cycle))
        graph.replay()
        assert torch.equal(values.cpu(), torch.arange(MIB) % 1000 * (3.0 + 3 * cycle))
    del graph
    dist.destroy_process_group(group)
