"""`symm_mem.all_to_all_vdev` and its two-dimensional forms, against lists of pieces."""

from itertools import accumulate

import pytest
import torch
import torch.distributed as dist

from samples import assert_same, sample
from symmetric import (
    captured,
    group_that_may_fail,
    keep_calling,
    on_ranks,
    ops,
    settle,
    symmetric,
    world,
)

pytestmark = on_ranks

ROOM = 160
CASES = [((), torch.float32), ((3, 5), torch.bfloat16), ((7,), torch.float8_e4m3fn)]


def pieces_of(rank, experts, row, dtype, seed=0):
    """What a rank sends to each expert of each rank. Nobody sends to the second expert."""
    count = dist.get_world_size() * experts
    sizes = torch.randint(7, (count,), generator=torch.Generator().manual_seed(seed + rank))
    sizes[1] = 0
    return [sample(1000 * rank + i + seed, (size, *row), dtype) for i, size in enumerate(sizes)]


def laid_out(pieces, offsets=None):
    """The pieces on a background of other values, and their splits and offsets."""
    splits = [len(piece) for piece in pieces]
    offsets = offsets or [0, *accumulate(splits[:-1])]
    tensor = background(pieces[0])
    for piece, offset in zip(pieces, offsets, strict=True):
        tensor[offset : offset + len(piece)] = piece
    return tensor, torch.tensor([splits, offsets])


def background(piece):
    return sample(999, (ROOM, *piece.shape[1:]), piece.dtype)


def by_expert(experts, row, dtype, alignment, seed=0):
    """This rank's pieces, and the layout of those that come to it."""
    size, rank = dist.get_world_size(), dist.get_rank()
    everyones = [pieces_of(source, experts, row, dtype, seed) for source in range(size)]
    arrived, offsets, start = [], [], 0
    for expert in range(rank * experts, (rank + 1) * experts):
        end = start
        for sent in everyones:
            arrived.append(sent[expert])
            offsets.append(end)
            end += len(sent[expert])
        start += max(-(-(end - start) // alignment), 1) * alignment
    return everyones[rank], laid_out(arrived, offsets)


def operands(pieces, device):
    """The input, the output, the input's splits, and room for the output's splits and offsets."""
    data, layout = laid_out(pieces)
    tensors = data, background(pieces[0]), layout[0], torch.full_like(layout, -7)
    return [symmetric(tensor, device) for tensor in tensors]


@pytest.mark.parametrize(("row", "dtype"), CASES)
def test_vdev(device, row, dtype):
    group, rank = world(device), dist.get_rank()
    everyones = [pieces_of(source, 1, row, dtype) for source in range(dist.get_world_size())]
    expected, layout = laid_out([sent[rank] for sent in everyones])
    data, out, splits, report = operands(everyones[rank], device)
    ops.all_to_all_vdev(data, out, splits, report, group)
    assert_same(report, layout)
    assert_same(out, expected)
    assert out._version > data._version


@pytest.mark.parametrize(("row", "dtype"), CASES)
@pytest.mark.parametrize("alignment", [None, 8])
def test_2d_and_its_reverse(device, row, dtype, alignment):
    group = world(device)
    pieces, (expected, layout) = by_expert(4, row, dtype, alignment or 1)
    data, out, splits, report = operands(pieces, device)
    ops.all_to_all_vdev_2d(data, out, splits, report, group, major_align=alignment)
    assert_same(report, layout)
    assert_same(out, expected)

    _, back, _, back_report = operands(pieces, device)
    ops.all_to_all_vdev_2d_offset(out, back, report, back_report, group)
    assert_same(back_report, laid_out(pieces)[1])
    assert_same(back, laid_out(pieces)[0])


@pytest.mark.gpu
def test_a_graph_follows_the_splits():
    group = world("cuda")
    pieces, _ = by_expert(4, (16,), torch.bfloat16, 8)
    data, out, splits, report = operands(pieces, "cuda")
    _, back, _, back_report = operands(pieces, "cuda")

    def there_and_back():
        ops.all_to_all_vdev_2d(data, out, splits, report, group, 8)
        ops.all_to_all_vdev_2d_offset(out, back, report, back_report, group)

    graph, _ = captured(there_and_back)
    pieces, (expected, layout) = by_expert(4, (16,), torch.bfloat16, 8, seed=50)
    sent, sent_layout = laid_out(pieces)
    data.copy_(sent)
    splits.copy_(sent_layout[0])
    for tensor in (out, back):
        tensor.copy_(background(sent))
    graph.replay()
    assert_same(report, layout)
    assert_same(out, expected)
    assert_same(back, sent)


@pytest.mark.parametrize("fault", ["negative split", "padding past the end", "offset past the end"])
def test_splits_that_do_not_fit_fail_the_group(device, fault):
    size = dist.get_world_size()
    data, out = torch.zeros(2, 4 * size, 2, device=device)
    layout = torch.tensor([[1] * 2 * size, list(range(2 * size))], device=device)
    report, alignment = torch.empty_like(layout), 4 * size if fault.startswith("padding") else 1
    if dist.get_rank() == 1:
        layout[0, 1] = -1 if fault.startswith("negative") else 1
        layout[1, 1] = len(data)

    def call():
        if fault.startswith("offset"):
            ops.all_to_all_vdev_2d_offset(data, out, layout, report, group.group_name)
        else:
            ops.all_to_all_vdev_2d(data, out, layout[0], report, group.group_name, alignment)

    with (
        group_that_may_fail(device) as group,
        pytest.raises((ValueError, dist.DistBackendError), match="ends past the input's"),
    ):
        keep_calling(call)
    settle(device)
