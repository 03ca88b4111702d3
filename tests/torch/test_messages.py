"""send and recv."""

import time

import pytest
import torch
import torch.distributed as dist

from samples import LAYOUTS, assert_all_same, assert_same, placed, poisoned, sample, samples

pytestmark = pytest.mark.ranks

LARGE = (1000, 1001)  # More than a peer buffers, so that a send waits for its receive.


def neighbours():
    rank, size = dist.get_rank(), dist.get_world_size()
    return (rank - 1) % size, rank, (rank + 1) % size


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.bool, torch.complex64])
def test_pipeline(device, dtype):
    _, rank, following = neighbours()
    for shape, layout in [((0, 2), "plain"), (LARGE, "plain"), *(((3, 5), x) for x in LAYOUTS)]:
        values = sample(1, shape, dtype)
        tensor = (poisoned if rank else placed)(values, device, layout)
        if rank:
            assert dist.recv(tensor, rank - 1) == rank - 1
        if following:
            dist.send(tensor, following)
        assert_same(tensor, values)


def test_batch_round_a_ring(device):
    previous, rank, following = neighbours()
    lists = [samples(LARGE), samples((3,), torch.int64)]
    outputs = [poisoned(parts[0], device) for parts in lists]
    batch = [dist.P2POp(dist.isend, placed(parts[rank], device), following) for parts in lists]
    batch += [dist.P2POp(dist.irecv, output, previous) for output in outputs]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert_all_same(outputs, [parts[previous] for parts in lists])


def test_open_receive_holds_up_no_collective_and_no_send(device):
    previous, rank, following = neighbours()
    parts = samples(LARGE)
    mine, output = placed(parts[rank], device), poisoned(parts[0], device)
    ranks = torch.full((len(parts),), rank, device=device)
    dist.all_reduce(ranks.clone())  # The ranks have now met on the device.
    work = dist.irecv(output, previous)
    dist.all_to_all_single(ranks, ranks, *[[1] * len(parts)] * 2)
    dist.send(mine, following)
    work.wait()
    assert_all_same([output, ranks], [parts[previous], torch.arange(len(parts))])


def test_strided_receive_may_come_before_the_send(device):
    previous, rank, following = neighbours()
    parts = samples((5, 3), torch.int16)
    mine, output = placed(parts[rank], device), poisoned(parts[0], device, "transposed")
    dist.all_reduce(torch.ones(1, device=device))  # The ranks have now met on the device.
    for work in [dist.irecv(output, previous), dist.isend(mine, following)]:
        work.wait()
    assert_same(output, parts[previous])


def test_two_ranks_do_not_wait_for_the_rest(device):
    group, rank, values = dist.new_group(), dist.get_rank(), sample(1, (9,))
    for _ in range(2):  # Before the group's first collective, and after it.
        if rank == 2:
            dist.send(placed(values, device), 0, group)
        if rank == 0:
            output = poisoned(values, device)
            dist.recv(output, 2, group)
            assert_same(output, values)
        dist.barrier()
        dist.all_reduce(torch.ones(1, device=device), group=group)
    dist.destroy_process_group(group)


def test_tags_match_out_of_order():
    previous, rank, following = neighbours()
    tags = [5, 7, 5, 0]

    def message(source, index):
        return sample(10 * source + index, (100_000 * index + 1,))

    sends = [dist.isend(message(rank, i), following, tag=tag) for i, tag in enumerate(tags)]
    for index in (3, 0, 2, 1):
        output = poisoned(message(previous, index), "cpu")
        dist.recv(output, previous, tag=tags[index])
        assert_same(output, message(previous, index))
    for work in sends:
        work.wait()


def test_receive_ends_while_an_earlier_one_is_open():
    previous, _, following = neighbours()
    late, early = torch.zeros(1), torch.zeros(1)
    work = dist.irecv(late, previous, tag=1)
    dist.send(torch.tensor([2.0]), following, tag=2)
    dist.recv(early, previous, tag=2)
    assert not work.is_completed()
    dist.barrier()
    dist.send(torch.tensor([1.0]), following, tag=1)
    work.wait()
    assert (late.item(), early.item()) == (1, 2)


def test_receives_from_any_source_keep_each_senders_order():
    rank, size, rounds = dist.get_rank(), dist.get_world_size(), 40
    if rank != 0:
        for index in range(rounds):
            dist.send(sample(100 * rank + index, (50_000,)), 0, tag=3)
        dist.send(torch.tensor([rank]), 0, tag=4)
        return
    seen = [0] * size
    for _ in range(rounds * (size - 1) // 2):
        outputs = [poisoned(torch.empty(50_000), "cpu", layout) for layout in LAYOUTS[1:3]]
        work = dist.irecv(outputs[0], tag=3)
        second = dist.recv(outputs[1], tag=3)
        work.wait()
        for source, output in zip([work._source_rank(), second], outputs, strict=True):
            assert_same(output, sample(100 * source + seen[source], (50_000,)))
            seen[source] += 1
    for source in range(1, size):
        output = torch.tensor([-1])
        dist.recv(output, source, tag=4)
        assert output.item() == source


def test_receive_from_any_source_outlives_all_peers_but_the_last():
    group, rank, tensor = dist.new_group(), dist.get_rank(), torch.zeros(1)
    dist.barrier()
    if rank == 1:
        dist.destroy_process_group(group)
    dist.barrier()
    if rank == 2:
        time.sleep(0.3)
        dist.send(torch.ones(1), 0, group)
    if rank == 0:
        assert (dist.recv(tensor, group=group), tensor.item()) == (2, 1)
        with pytest.raises(dist.DistBackendError, match="peer_lost"):
            dist.recv(tensor, group=group)
    if rank != 1:
        dist.destroy_process_group(group)


def test_bad_message_leaves_the_group_usable(device):
    tensor = torch.ones(1, device=device)
    dist.all_reduce(tensor)
    with pytest.raises(ValueError, match="peer 99 is not a rank"):
        dist.group.WORLD.send([tensor], 99, 0)
    if device == "cuda":
        with pytest.raises(NotImplementedError, match="must name its source"):
            dist.recv(tensor)
    dist.all_reduce(tensor)
    assert tensor.item() == dist.get_world_size() ** 2
