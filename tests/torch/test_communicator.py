"""The communicator for inference engines."""

import time
from contextlib import closing
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.autograd import forward_ad

from communicators import EPSILON, assert_rounded, communicator, make, norm_case
from samples import assert_same
from symmetric import captured, group_that_may_fail, keep_calling, on_ranks, settle, summands

pytestmark = on_ranks


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.int32])
def test_all_reduce(device, dtype):
    for shape in [(), (0, 8), (1, 8192), (37, 4099)]:
        mine, total = summands(shape, dtype)
        tensor = mine.to(device, copy=True)
        assert communicator(device).should_use(tensor)
        assert_same(communicator(device).all_reduce(tensor), total)
        assert_same(tensor, mine)


def test_names_its_last_kernel(device):
    with closing(make(device)) as fresh:
        assert fresh.last_kernel is None
        fresh.all_reduce(torch.ones(8, device=device))
        assert fresh.last_kernel == (
            "one_shot_ll" if fresh.device.type == "cuda" else "one_shot_staged"
        )


def test_ranks_may_differ_in_strides(device):
    mine, total = summands((6, 10))
    tensor = mine.to(device)
    if dist.get_rank() == 1:
        tensor = tensor.t().contiguous().t()
    assert_same(communicator(device).all_reduce(tensor), total)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("shape", [(1, 8192), (2, 9, 770)])
@pytest.mark.parametrize("scale", [None, 0.01])
def test_fused_norm(device, dtype, shape, scale):
    operands, new_residual, norm = norm_case(shape, dtype, device)
    before = [tensor.clone() for tensor in operands]
    scales = [] if scale is None else [torch.tensor(scale, device=device)]

    residual, output = communicator(device).all_reduce_rms_norm(*operands, EPSILON, *scales)

    assert_same(residual, new_residual)
    assert output.dtype == (torch.float8_e4m3fn if scales else dtype)
    assert_rounded(output, norm / (scale or 1))
    assert all(map(torch.equal, operands, before))


@pytest.mark.parametrize("call", ["all_reduce", "all_reduce_rms_norm"])
def test_a_backward_pass_is_refused(device, call):
    (tensor, residual, weight), _, _ = norm_case((2, 8), torch.float32, device)
    tensor.requires_grad_()
    if call == "all_reduce":
        result = communicator(device).all_reduce(2 * tensor)
    else:
        _, result = communicator(device).all_reduce_rms_norm(2 * tensor, residual, weight, EPSILON)
    with pytest.raises(RuntimeError, match=f"derivative for symmem::{call} is not implemented"):
        (result + tensor).sum().backward()


def test_a_lazily_negated_tensor_counts_with_its_sign(device):
    mine, total = summands((5,))
    assert_same(communicator(device).all_reduce((-mine).to(device)._neg_view()), total)


def test_forward_mode_is_refused(device):
    tensor = torch.ones(3, device=device)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        communicator(device).all_reduce(forward_ad.make_dual(tensor, tensor))


def test_a_module_can_infer_with_its_parameter_as_the_weight(device):
    (tensor, residual, weight), new_residual, norm = norm_case((2, 8), torch.float32, device)
    with torch.inference_mode():
        operands = tensor, residual, torch.nn.Parameter(weight)
        results = communicator(device).all_reduce_rms_norm(*operands, EPSILON)
    assert_same(results[0], new_residual)
    assert_rounded(results[1], norm)


def test_the_profiler_shows_the_call(device):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        communicator(device).all_reduce(torch.ones(5, device=device))
    assert "symmem::all_reduce" in {event.name for event in profile.events()}


@pytest.mark.parametrize("mistake", ["must be dense", "no tensor of type", "must have sizes"])
def test_a_bad_argument_fails_the_peers_too(device, mistake):
    tensor = torch.ones(2, 8, device=device)
    with group_that_may_fail(device) as group, closing(make(device, group)) as failing:
        if dist.get_rank() == 1:
            call = {
                "must be dense": lambda: failing.all_reduce(tensor.to_sparse()),
                "no tensor of type": lambda: failing.all_reduce(tensor.bool()),
                "must have sizes": lambda: failing.all_reduce_rms_norm(tensor, tensor, tensor, 1),
            }[mistake]
            with pytest.raises(ValueError, match=mistake):
                call()
        with pytest.raises(dist.DistBackendError, match=mistake):
            keep_calling(failing.check)
        settle(device)


def test_set_up_has_a_deadline_and_can_be_tried_again():
    group = dist.new_group()
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match="waited 200 ms for rank 1"):
            make("cpu", group, timeout=0.2)
    dist.barrier()
    calls = group._get_sequence_number_for_group()
    mine, total = summands((5,))
    with closing(make("cpu", group)) as second:
        assert_same(second.all_reduce(mine), total)
    assert group._get_sequence_number_for_group() == calls


@pytest.mark.gpu
@pytest.mark.parametrize("in_a_graph", [False, True])
def test_a_call_waits_for_the_last_ones_stream(in_a_graph):
    """Only rank 0's first stream is late, so without an order its peers would see a mismatch."""
    reducer, side = communicator("cuda"), torch.cuda.Stream()
    (first, first_total), (second, second_total) = summands((8,)), summands((24,), key=1)
    first, second = first.cuda(), second.cuda()

    def calls():
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000 if dist.get_rank() == 0 else 1)
            early = reducer.all_reduce(first)
        late = reducer.all_reduce(second)
        torch.cuda.current_stream().wait_stream(side)
        return early, late

    if in_a_graph:
        graph, results = captured(calls)
        graph.replay()
    else:
        calls()  # Loads the kernels, which would wait for the GPU.
        results = calls()
    assert_same(results[0], first_total)
    assert_same(results[1], second_total)
    reducer.check()


def test_should_use_and_close(device):
    small = make(device, max_bytes=64)
    tensor = torch.ones(16, device=device)
    assert not small.disabled
    assert small.should_use(tensor)
    for other in (tensor.double(), tensor.bool(), tensor.to("meta"), tensor[:2].to_sparse()):
        assert not small.should_use(other)
    settle(device)
    small.close()
    small.close()
    assert small.disabled
    assert not small.should_use(tensor)
    for call in (lambda: small.all_reduce(tensor), small.check, lambda: small.last_kernel):
        with pytest.raises(ValueError, match="closed"):
            call()


@pytest.mark.ranks(machines="1,2")
def test_ranks_that_cannot_share_memory_are_disabled():
    apart = make("cpu")
    assert apart.disabled
    assert "one machine" in apart.disabled_reason
    assert not apart.should_use(torch.ones(1))
    apart.close()


@pytest.mark.parametrize("fault", ["timeout", "mismatch"])
def test_faults(device, fault):
    def call_and_check(count):
        failing.all_reduce(torch.ones(count, device=device))
        for _ in range(1200):
            failing.check()
            time.sleep(0.05)

    timeout = timedelta(seconds=5 if fault == "timeout" else 120)  # It bounds set-up too.
    with (
        group_that_may_fail(device) as group,
        closing(make(device, group, timeout=timeout)) as failing,
    ):
        settle(device)
        if fault == "mismatch" or dist.get_rank() != 2:
            with pytest.raises(dist.DistBackendError, match=fault):
                call_and_check(8 + dist.get_rank() // 2)
        settle(device)


def test_suspend_and_resume(device):
    mine, total = summands((128, 8192))
    tensor = mine.to(device)
    with closing(make(device)) as reducer:
        if device == "cuda":
            with reducer.capture():
                graph, replayed = captured(lambda: reducer.all_reduce(tensor))
        held = reducer.memory_usage().held
        reducer.suspend()
        assert reducer.memory_usage().held < held
        with pytest.raises(ValueError, match="suspended"):
            reducer.all_reduce(tensor)
        reducer.resume()
        if device == "cuda":
            replayed.fill_(torch.nan)
            graph.replay()
            assert_same(replayed, total)
        assert_same(reducer.all_reduce(tensor), total)


def test_statistics(device):
    with closing(make(device)) as reducer:
        for _ in range(3):
            reducer.all_reduce(torch.ones(8, device=device))
        settle(device)
        assert [row.calls for row in reducer.statistics().collectives] == [3]
