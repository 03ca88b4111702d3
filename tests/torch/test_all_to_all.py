"""The all-to-all with split sizes, and that of lists, against slices that each rank cuts itself."""

import itertools
import random

import pytest
import torch
import torch.distributed as dist

from samples import LAYOUTS, assert_same, placed, poisoned, sample

pytestmark = pytest.mark.ranks


class Exchange:
    """This rank's part, where `rows[source][target]` rows of the shape `row` go between two."""

    def __init__(self, rows, row=(), dtype=torch.float32):
        rank = dist.get_rank()
        inputs = [sample(source, (sum(sent), *row), dtype) for source, sent in enumerate(rows)]
        pieces = [whole.split(sent)[rank] for whole, sent in zip(inputs, rows, strict=True)]
        self.input, self.sent = inputs[rank], rows[rank]
        self.expected, self.received = torch.cat(pieces), [sent[rank] for sent in rows]


def random_rows(choices, most):
    """About a third are zero."""
    ranks = range(dist.get_world_size())
    return [[max(0, choices.randint(-most // 2, most)) for _ in ranks] for _ in ranks]


def exchange_single(output, tensor, case):
    dist.all_to_all_single(output, tensor, case.received, case.sent)


def exchange_views(output, tensor, case):
    dist.all_to_all(list(output.split(case.received)), list(tensor.split(case.sent)))


def exchange_views_out_of_order(output, tensor, case):
    """In one storage, and so they look like those of `split`, but the last rank's comes first."""
    inputs = torch.cat(tensor.split(case.sent)[::-1]).split(case.sent[::-1])[::-1]
    outputs = output.clone().split(case.received[::-1])[::-1]
    dist.all_to_all(list(outputs), list(inputs))
    output.copy_(torch.cat(outputs))


def exchange_separate_tensors(output, tensor, case):
    outputs = [piece.clone() for piece in output.split(case.received)]
    dist.all_to_all(outputs, [piece.clone() for piece in tensor.split(case.sent)])
    output.copy_(torch.cat(outputs))


@pytest.mark.parametrize(
    "exchange",
    [exchange_single, exchange_views, exchange_views_out_of_order, exchange_separate_tensors],
)
def test_random_splits(device, exchange):
    choices = random.Random(14)
    own = random.Random(dist.get_rank())  # Ranks need not agree on their layouts.
    dtypes = [torch.float32, torch.bfloat16, torch.int16, torch.bool]
    sizes = [(0, (3,)), (2, ()), (9, (0,)), (40, (3, 5)), (3000, (101,))]
    for dtype, (most, row) in itertools.product(dtypes, sizes):
        case = Exchange(random_rows(choices, most), row, dtype)
        tensor = placed(case.input, device, own.choice(LAYOUTS))
        output = poisoned(case.expected, device, own.choice(LAYOUTS))
        exchange(output, tensor, case)
        assert_same(output, case.expected)
        assert_same(tensor, case.input)


def test_either_side_may_leave_its_equal_splits_out(device):
    size = dist.get_world_size()
    case = Exchange([[1 + source] * size for source in range(size)], (7,))
    output = poisoned(case.expected, device)
    dist.all_to_all_single(output, placed(case.input, device), output_split_sizes=case.received)
    assert_same(output, case.expected)


def test_some_ranks_may_leave_all_splits_out():
    """Rank 0 exchanges equal shares, and cannot know that the others do not."""
    case = Exchange([[2, 2, 2], [2, 0, 5], [2, 7, 1]], (3,))
    output = poisoned(case.expected, "cpu")
    splits = (case.received, case.sent) if dist.get_rank() else ()
    dist.all_to_all_single(output, case.input, *splits)
    assert_same(output, case.expected)


def test_input_and_output_may_overlap(device):
    case = Exchange(random_rows(random.Random(3), 100_000))
    for exchange, start in itertools.product([exchange_single, exchange_views], [0, 1001]):
        both = torch.zeros(start + len(case.input) + len(case.expected), device=device)
        tensor = both[: len(case.input)].copy_(case.input)
        output = both[start : start + len(case.expected)]
        exchange(output, tensor, case)
        assert_same(output, case.expected)


@pytest.mark.parametrize("exchange", [exchange_single, exchange_views])
def test_contiguous_tensors_are_not_copied(exchange):
    case = Exchange(random_rows(random.Random(5), 50), (4,))
    tensor, output = placed(case.input, "cpu", "offset"), poisoned(case.expected, "cpu")
    with torch.autograd.profiler.profile() as profile:
        exchange(output, tensor, case)
    names = {event.name for event in profile.function_events}
    assert any("alltoall" in name for name in names)
    assert "aten::copy_" not in names
    assert_same(output, case.expected)


@pytest.mark.gpu
def test_splits_replay_from_a_graph():
    case = Exchange(random_rows(random.Random(7), 5000), (3,))
    tensor, output = placed(case.input, "cuda"), poisoned(case.expected, "cuda")
    exchange_single(output, tensor, case)  # The ranks have now met on the GPU.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        exchange_single(output, tensor, case)
    for factor in (2, 4):
        tensor.copy_(case.input * factor)
        graph.replay()
        assert_same(output, case.expected * factor)
