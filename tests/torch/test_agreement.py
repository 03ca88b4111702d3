"""Ranks that differ in what the back end converts, packs or loops over get a mismatch."""

import pytest
import torch
import torch.distributed as dist

from samples import assert_same, placed, reduced, samples
from test_backend_faults import doomed_group, outcome

pytestmark = pytest.mark.ranks


class Calls:
    """Each starts a call in which the `odd` rank differs, though symmem's operands do not."""

    def __init__(self, device, group, odd):
        self.device, self.group, self.odd = device, group, odd
        self.how = {"group": group, "async_op": True}

    def either(self, usual, odd):
        return odd if self.odd else usual

    def tensor(self, count, usual=torch.float32, odd=None):
        return torch.ones(count, device=self.device).to(self.either(usual, odd or usual))

    def as_bytes(self, count):
        return self.tensor(count, torch.uint8, torch.bool)

    def three(self):
        return [self.as_bytes(2) for _ in range(3)]

    def on_root(self, value):
        return value if dist.get_rank() == 0 else None

    def widened(self):
        return dist.all_reduce(self.tensor(2, torch.int32, torch.int16), **self.how)

    def unsigned(self):
        return dist.reduce(self.tensor(2, torch.int16, torch.uint16), 0, **self.how)

    def truths(self):
        parts = self.as_bytes(2), self.as_bytes(6)
        return dist.reduce_scatter_tensor(*parts, dist.ReduceOp.MAX, **self.how)

    def truths_in_a_list(self):
        return dist.reduce_scatter(self.as_bytes(2), self.three(), dist.ReduceOp.MAX, **self.how)

    def complex(self):
        tensor = self.tensor(self.either(4, 2), torch.float32, torch.complex64)
        return self.group.allreduce([tensor])

    def premultiplied(self):
        op = self.either(dist.ReduceOp.SUM, dist._make_nccl_premul_sum(2.0))
        return dist.all_reduce(self.tensor(2), op, **self.how)

    def broadcast(self):
        return dist.broadcast(self.as_bytes(2), 0, **self.how)

    def all_gather(self):
        return dist.all_gather_into_tensor(self.as_bytes(6), self.as_bytes(2), **self.how)

    def all_gather_list(self):
        return dist.all_gather(self.three(), self.as_bytes(2), **self.how)

    def gather(self):
        return dist.gather(self.as_bytes(2), self.on_root(self.three()), 0, **self.how)

    def scatter(self):
        return dist.scatter(self.as_bytes(2), self.on_root(self.three()), 0, **self.how)

    def all_to_all(self):
        return dist.all_to_all_single(self.as_bytes(6), self.as_bytes(6), **self.how)

    def uneven(self):
        return dist.all_to_all(self.three(), self.three(), **self.how)

    def splits(self):
        tensors = (self.tensor(3, torch.float32, torch.int32) for _ in range(2))
        return dist.all_to_all_single(*tensors, [1, 1, 1], [1, 1, 1], **self.how)

    def splits_as_bytes(self):
        return dist.all_to_all_single(self.as_bytes(3), self.as_bytes(3), [1] * 3, **self.how)

    def longer_list(self):
        tensors = [self.tensor(2) for _ in range(self.either(2, 3))]
        return self.group.allreduce_coalesced(tensors)

    def packed_list(self):
        inputs = [self.tensor(count) for count in self.either((1, 3), (3, 1))]
        outputs = [[tensor.clone() for tensor in inputs] for _ in range(3)]
        return self.group.allgather_coalesced(outputs, inputs)

    def message(self):
        rank = dist.get_rank()
        ring = [(dist.isend, (rank + 1) % 3), (dist.irecv, (rank - 1) % 3)]
        batch = [dist.P2POp(op, self.as_bytes(2), peer, self.group) for op, peer in ring]
        (work,) = dist.batch_isend_irecv(batch)
        return work


DIFFERENCES = {
    "widened": (Calls.widened, "stands for int16"),
    "unsigned": (Calls.unsigned, "stands for uint16"),
    "truths": (Calls.truths, "stands for bool"),
    "truths in a list": (Calls.truths_in_a_list, "stands for bool"),
    "complex": (Calls.complex, "stands for complex64"),
    "premultiplied": (Calls.premultiplied, "stands for PREMUL_SUM"),
    "broadcast": (Calls.broadcast, "stands for bool"),
    "all-gather": (Calls.all_gather, "stands for bool"),
    "all-gather list": (Calls.all_gather_list, "stands for bool"),
    "gather": (Calls.gather, "stands for bool"),
    "scatter": (Calls.scatter, "stands for bool"),
    "all-to-all": (Calls.all_to_all, "stands for bool"),
    "uneven all-to-all": (Calls.uneven, "bool"),
    "splits": (Calls.splits, "int32"),
    "splits as bytes": (Calls.splits_as_bytes, "stands for bool"),
    "longer list": (Calls.longer_list, "a list of tensors"),
    "packed list": (Calls.packed_list, "a list of tensors"),
    "message": (Calls.message, "bool"),
}


@pytest.mark.parametrize("name", DIFFERENCES)
def test_difference_is_a_mismatch(device, name):
    call, shown = DIFFERENCES[name]
    with doomed_group(device) as group:

        def call_and_meet():  # A rank whose own messages fit may finish the call.
            outcome(call(Calls(device, group, odd=dist.get_rank() == 1)), device)
            if name == "message":
                dist.recv(torch.ones(1, device=device), 1 - dist.get_rank() % 2, group)

        # A peer on another machine passes on the report without its legend.
        with pytest.raises(dist.DistBackendError, match=f"{shown}|aborted.*tag"):
            call_and_meet()


def test_barrier_is_no_uneven_all_to_all():
    with doomed_group("cpu") as group:
        calls = Calls("cpu", group, odd=False)
        work = dist.barrier(**calls.how) if dist.get_rank() == 1 else calls.uneven()
        with pytest.raises(dist.DistBackendError, match=r"mismatch.*all_to_all_uneven"):
            work.wait()


def test_each_rank_has_its_own_premul_factor(device):
    rank, parts = dist.get_rank(), samples((100,))
    tensor = placed(parts[rank], device)
    dist.all_reduce(tensor, dist._make_nccl_premul_sum(2.0**rank))
    assert_same(tensor, reduced([part * 2.0**r for r, part in enumerate(parts)]))


@pytest.mark.gpu
def test_gpu_messages_whose_tags_are_out_of_order():
    with doomed_group("cuda") as group:
        tensor = torch.ones(2, device="cuda")
        if dist.get_rank() == 0:
            dist.isend(tensor, 1, group, tag=5)
        if dist.get_rank() == 1:
            with pytest.raises(dist.DistBackendError, match=r"tag=7 .*tag=5 "):
                outcome(dist.irecv(tensor, 0, group, tag=7), "cuda")
