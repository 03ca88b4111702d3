"""PyTorch's flight recorder, and what it asks of a work."""

import pickle
import threading
import time
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

from observed import eventually, finish, meet, warm_group

pytestmark = pytest.mark.ranks
needs_hook = pytest.mark.skipif(
    not hasattr(c10d, "FlightRecorderHook"), reason="this PyTorch records only its own back ends"
)
SUCCESS, TIMEOUT, COMM_ERROR, UNKNOWN = 0, 1, 2, 100


def entries(group):
    trace = pickle.loads(c10d._dump_fr_trace(backend="symmem"))
    return [entry for entry in trace["entries"] if entry["process_group"][0] == group.group_name]


def states(group):
    return [(entry["state"], entry["retired"]) for entry in entries(group)]


def ring(tensor, group):
    rank, size = dist.get_rank(), dist.get_world_size()
    send = dist.P2POp(dist.isend, tensor, (rank + 1) % size, group)
    receive = dist.P2POp(dist.irecv, torch.empty_like(tensor), (rank - 1) % size, group)
    return dist.batch_isend_irecv([send, receive])


@contextmanager
def recorded_group(device):
    """A group whose calls are timed, and return the works that a recorder would follow."""
    with (
        mock.patch("symmem.torch._c10d.is_recorded", return_value=True),
        mock.patch.dict("os.environ", TORCH_NCCL_ENABLE_TIMING="1"),
        warm_group(device) as group,
    ):
        yield group


def all_reduce(tensor, group, asynchronous):
    options = dist.AllreduceOptions()
    options.asyncOp = asynchronous
    return group.allreduce([tensor], options)


def result_of(work):
    future = work.get_future_result()
    eventually(future.done)
    return future.value()


@needs_hook
def test_finished_calls_are_completed(device):
    rank, tensor = dist.get_rank(), torch.ones(8, device=device)
    with warm_group(device) as group:
        group._enable_collectives_timing()
        dist.all_reduce(tensor, group=group)
        dist.broadcast(tensor, 0, group, async_op=True)  # Nobody waits for it.
        dist.barrier(group)
        for work in ring(tensor, group):
            work.wait()
        if rank < 2:
            (dist.send, dist.recv)[rank](tensor, 1 - rank, group)
        finish(device)
        calls = ["all_reduce", "all_reduce", "broadcast", "barrier", "send", "recv"]
        calls += [["send"], ["recv"], []][rank]
        eventually(lambda: states(group) == [("completed", True)] * len(calls))

        found = entries(group)
        assert [e["profiling_name"].split()[0] for e in found] == [f"symmem:{c}" for c in calls]
        assert [e["collective_seq_id"] for e in found[:4]] == [1, 2, 3, 4]
        assert [e["p2p_seq_id"] for e in found[4:6]] == [1, 2]
        assert all(entry["duration_ms"] > 0 for entry in found[1:])


@needs_hook
def test_open_messages_are_not_completed(device):
    tensor = torch.ones(8, device=device)
    with warm_group(device) as group:
        works = []
        if dist.get_rank() == 0:
            works = [dist.irecv(tensor, 1, group)]
            works += dist.batch_isend_irecv([dist.P2POp(dist.irecv, tensor.clone(), 2, group)])
            time.sleep(0.1)
            assert states(group)[1:] == [("scheduled", False)] * 2
        meet()
        if dist.get_rank() != 0:
            dist.send(tensor, 0, group)
        eventually(lambda: set(states(group)) == {("completed", True)})
        for work in works:
            work.wait()


@needs_hook
@pytest.mark.parametrize("async_op", [False, True])
def test_the_analyser_names_the_absent_rank(device, async_op, tmp_path):
    from torch.distributed.flight_recorder import fr_trace

    rank, tensor = dist.get_rank(), torch.ones(8, device=device)
    c10d._reset_fr_trace("symmem")
    with warm_group(device) as group:
        dist.all_reduce(tensor, group=group, async_op=not async_op)
        eventually(lambda: states(group) == [("completed", True)] * 2)
        stuck = threading.Thread(
            target=lambda: dist.all_reduce(tensor, group=group, async_op=async_op)
        )
        if rank != 1:
            stuck.start()
            eventually(lambda: len(states(group)) == 3)
            time.sleep(0.1)
            assert states(group)[2] == ("scheduled", False)
        (tmp_path / f"trace_{rank}").write_bytes(c10d._dump_fr_trace(backend="symmem"))
        meet()
        if rank == 1:
            stuck.start()
        stuck.join()
        eventually(lambda: states(group) == [("completed", True)] * 3)

    if rank == 0:
        fr_trace.main([str(tmp_path), "--prefix", "trace_", "--output", str(tmp_path / "found")])
        _, found = pickle.loads((tmp_path / "found").read_bytes())
        absent = [(call.collective_seq_id, call.missing_ranks) for call in found.collectives]
        assert absent == [(1, None), (2, None), (3, {1})]
        assert all(call.pass_check for call in found.collectives[:2])


@needs_hook
def test_a_failed_call_is_never_completed(device):
    with warm_group(device) as group:
        dist.all_reduce(torch.ones(8, device=device), group=group)
        finish(device)
        meet()
        with pytest.raises(dist.DistBackendError, match="mismatch"):
            fail(device, group)
        assert states(group)[:3] == [("completed", True)] * 2 + [("scheduled", False)]


def fail(device, group):
    work = dist.all_reduce(
        torch.ones(dist.get_rank() + 1, device=device), group=group, async_op=True
    )
    assert result_of(work) == COMM_ERROR
    work.wait()


def test_the_result_of_a_call_that_a_peer_misses_is_a_timeout(device):
    with recorded_group(device) as group:
        if dist.get_rank() == 0:
            options = dist.AllreduceOptions()
            options.timeout = timedelta(milliseconds=200)
            work = group.allreduce([torch.ones(8, device=device)], options)
            assert result_of(work) == TIMEOUT
            with pytest.raises(dist.DistBackendError, match="timeout"):
                work.wait()
        meet()


def test_the_call_before_a_fault_has_succeeded(device):
    with recorded_group(device) as group:
        before = all_reduce(torch.ones(8, device=device), group, asynchronous=False)
        result = before.get_future_result()
        finish(device)
        meet()
        with pytest.raises(dist.DistBackendError, match="mismatch"):
            fail(device, group)
        assert result.wait() == SUCCESS


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_work_has_a_result_and_a_duration(device, asynchronous):
    tensor = torch.ones(8, device=device)
    with recorded_group(device) as group:
        start = time.monotonic()
        time.sleep(0.3 if dist.get_rank() == 1 else 0)
        work = all_reduce(tensor, group, asynchronous)
        assert result_of(work) == SUCCESS
        assert 0 < work._get_duration() <= 1000 * (time.monotonic() - start)
        durations = [None] * 3
        dist.all_gather_object(durations, work._get_duration())
        assert max(durations[0], durations[2]) > 50
        work.wait()
        assert tensor.tolist() == [3] * 8


def test_messages_have_results(device):
    tensor = torch.ones(8, device=device)
    with recorded_group(device) as group:
        if dist.get_rank() == 0:
            work = dist.irecv(tensor, 1, group)
            time.sleep(0.1)
            assert not work.get_future_result().done()
            with pytest.raises(RuntimeError, match="no duration until it has ended"):
                work._get_duration()
        meet()
        if dist.get_rank() == 1:
            work = dist.isend(tensor, 0, group)
        if dist.get_rank() < 2:
            assert result_of(work) == SUCCESS
        for work in ring(tensor, group):
            assert result_of(work) == SUCCESS
            assert work._get_duration() > 0
            work.wait()


@pytest.mark.skipif(
    not hasattr(dist.Work, "_get_sequence_number"), reason="this PyTorch shows no work's number"
)
def test_collectives_and_messages_are_numbered_apart(device):
    tensor = torch.ones(8, device=device)
    with recorded_group(device) as group:
        works = [all_reduce(tensor, group, asynchronous) for asynchronous in (False, True)]
        works[-1].wait()
        works.append(ring(tensor, group)[0])
        works[-1].wait()
        assert [work._get_sequence_number() for work in works] == [2, 3, 1]


def test_a_call_that_is_not_recorded_makes_no_work(device):
    with (
        mock.patch.dict("os.environ", TORCH_FR_BUFFER_SIZE="0"),
        warm_group(device) as group,
    ):
        assert all_reduce(torch.ones(8, device=device), group, asynchronous=False) is None


@pytest.mark.gpu
def test_results_are_polled_during_a_capture():
    tensor = torch.ones(8, device="cuda")
    with recorded_group("cuda") as group:
        graph = torch.cuda.CUDAGraph()
        earlier = all_reduce(tensor, group, asynchronous=False)
        with torch.cuda.graph(graph):
            assert result_of(earlier) == SUCCESS
            assert all_reduce(tensor, group, asynchronous=False) is None
            captured = all_reduce(tensor, group, asynchronous=True)
            assert result_of(captured) == UNKNOWN
            captured.wait()
        graph.replay()
        assert tensor.tolist() == [27] * 8
