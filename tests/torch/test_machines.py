"""The back end on two machines of uneven size, with gloo between them."""

import os
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist

import test_agreement as agreement
import test_all_to_all as all_to_all
import test_backend_faults as faults
import test_batches as batches
import test_collectives as collectives
import test_control as control
import test_deadlines as deadlines
import test_groups as groups
import test_like_gloo as like_gloo
import test_messages as messages
import test_overlap as overlap
import test_training as training
from torchrun import Job

on_two_machines = pytest.mark.ranks(machines="1,2")


@on_two_machines
@pytest.mark.parametrize("name", collectives.CHECKS)
def test_collective(device, name):
    collectives.test_collective(device, name)


@on_two_machines
@pytest.mark.parametrize(
    "test",
    [
        collectives.test_in_place_as_sharded_training_does_it,
        all_to_all.test_input_and_output_may_overlap,
        groups.test_overlapping_subgroups,
        messages.test_batch_round_a_ring,
        messages.test_open_receive_holds_up_no_collective_and_no_send,
        messages.test_two_ranks_do_not_wait_for_the_rest,
        overlap.test_barrier_holds_every_rank,
        overlap.test_caller_computes_while_a_call_waits_and_the_call_ends_unaided,
        overlap.test_calls_keep_their_order_however_each_rank_makes_them,
        faults.test_abort_from_another_thread_ends_every_wait,
        faults.test_receive_of_another_size,
        faults.test_splits_that_disagree,
        batches.test_what_is_sent_is_what_was_there_before,
    ],
)
def test_as_on_one_machine(device, test):
    test(device)


@on_two_machines
def test_random_splits(device):
    all_to_all.test_random_splits(device, all_to_all.exchange_single)


@on_two_machines
def test_calls_that_only_the_cpu_has():
    messages.test_receives_from_any_source_keep_each_senders_order()
    messages.test_receive_from_any_source_outlives_all_peers_but_the_last()
    like_gloo.test_sparse_sum(2, (3,), torch.float32)
    control.test_monitored_barrier_names_the_late_rank()


@on_two_machines
def test_reductions(device):
    collectives.test_reductions(device, [torch.float32, torch.bfloat16], ["SUM", "AVG", "MIN"])
    collectives.test_reductions(device, collectives.INTEGERS, ["SUM", "PRODUCT", "BXOR"])


@on_two_machines
def test_data_parallel_losses_match_gloo(device):
    training.test_losses_match_gloo(device, training.data_parallel)


@on_two_machines
def test_mistakes_cross_the_network(device):
    faults.test_ranks_that_disagree(device, {"size": (5,)}, "5 x float32")
    faults.test_one_ranks_mistake_reaches_all(device, "no average")


@on_two_machines
@pytest.mark.parametrize("name", ["widened", "uneven all-to-all", "message"])
def test_dtypes_are_compared_across_the_network(device, name):
    agreement.test_difference_is_a_mismatch(device, name)


@on_two_machines
def test_open_messages_have_no_deadline():
    deadlines.test_open_messages_outlast_the_timeout()
    deadlines.test_receives_left_open_fail_no_other_rank()


@on_two_machines
def test_time_while_stopped_does_not_count():
    deadlines.test_time_while_stopped_does_not_count()


@on_two_machines
def test_late_machine_is_named(device):
    with faults.doomed_group(device) as group:
        group.set_timeout(timedelta(seconds=1))
        if dist.get_rank() != 0:
            with pytest.raises(dist.DistBackendError, match=r"timeout.*network for rank 0"):
                faults.all_reduce(torch.ones(4, device=device), group)


@on_two_machines
def test_machine_that_has_left_is_named(device):
    group, tensor = dist.new_group(), torch.ones(4, device=device)
    dist.all_reduce(tensor, group=group)
    dist.barrier()
    if dist.get_rank() != 0:
        with pytest.raises(dist.DistBackendError, match=r"peer_lost.*connection to rank 0"):
            dist.all_reduce(tensor, group=group)
    dist.destroy_process_group(group)


def bytes_sent():
    rows = [line.split() for line in Path("/proc/self/net/dev").read_text().splitlines()]
    return next(int(row[9]) for row in rows if row[0] == "eth0:")


@on_two_machines
def test_machine_sends_a_message_once_however_many_ranks_it_has(device):
    tensor = torch.ones(1 << 20, device=device)
    dist.all_reduce(tensor)
    dist.barrier()
    before = bytes_sent()
    dist.barrier()
    dist.all_reduce(tensor)
    dist.barrier()
    assert bytes_sent() - before == pytest.approx(tensor.nbytes, rel=0.1)


@on_two_machines
def test_only_a_group_that_spans_machines_makes_a_network(device):
    for ranks in ([1, 2], [0, 1]):
        with mock.patch.object(dist, "ProcessGroupGloo", wraps=dist.ProcessGroupGloo) as gloo:
            group = dist.new_group(ranks)
            if dist.get_rank() in ranks:
                dist.all_reduce(torch.ones(1, device=device), group=group)
                assert gloo.called == (0 in ranks)
                dist.destroy_process_group(group)


def collectives_over_nccl():
    """NCCL takes two ranks on one GPU only if they have different host names."""
    with (
        mock.patch.dict(os.environ, SYMMEM_TORCH_NETWORK="nccl"),
        mock.patch.object(dist, "ProcessGroupNCCL", wraps=dist.ProcessGroupNCCL) as nccl,
    ):
        group = dist.new_group()
        values = torch.arange(1 << 20, device="cuda")
        tensor = values * (dist.get_rank() + 1)
        dist.all_reduce(tensor, group=group, async_op=True).wait()
    assert nccl.called
    assert torch.equal(tensor, 3 * values)


@pytest.mark.gpu
def test_nccl_as_the_network():
    job = Job(2, "symmem", "cuda", machines="1,1")
    job.run(collectives_over_nccl)
    job.close()
