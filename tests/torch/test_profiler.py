"""PyTorch's profiler shows how long a call has waited, as it does over gloo."""

import time

import pytest
import torch
import torch.distributed as dist
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from observed import finish, meet, warm_group

pytestmark = pytest.mark.ranks
LATE_SECONDS = 0.25


def message(tensor, group):
    if dist.get_rank() < 2:
        (dist.recv, dist.send)[dist.get_rank()](tensor, 1 - dist.get_rank(), group)


# Each call, and the name of its range on rank 0.
CALLS = {
    "synchronous": (lambda t, g: dist.all_reduce(t, group=g), "all_reduce"),
    "waited for": (lambda t, g: dist.broadcast(t, 1, g, async_op=True).wait(), "broadcast"),
    "future": (
        lambda t, g: dist.all_reduce(t, group=g, async_op=True).get_future().wait(),
        "all_reduce",
    ),
    "message": (message, "recv"),
}


def profiled(call, device, group):
    """Rank 0's events and the call's microseconds by the clock, when rank 1 is late."""
    tensor = torch.ones(3, 5, device=device)
    activities = [ProfilerActivity.CPU] + [ProfilerActivity.CUDA] * (device == "cuda")
    if dist.get_rank() != 0:
        meet()
        time.sleep(LATE_SECONDS * (dist.get_rank() == 1))
        call(tensor, group)
        finish(device)
        return None, None
    with profile(activities=activities, record_shapes=True) as profiler:
        start = time.monotonic()
        meet()
        call(tensor, group)
        finish(device)
        elapsed = time.monotonic() - start
    return profiler.events(), 1e6 * elapsed


def assert_waited(event, elapsed):
    assert 1e6 * LATE_SECONDS / 4 < event.time_range.elapsed_us() < 1.05 * elapsed


@pytest.mark.parametrize("kind", CALLS)
def test_a_range_spans_the_wait_as_over_gloo(kind):
    call, name = CALLS[kind]
    for backend in ("gloo", "symmem"):
        with warm_group("cpu", backend=backend) as group:
            events, elapsed = profiled(call, "cpu", group)
        if events:
            (event,) = (event for event in events if event.name == f"{backend}:{name}")
            assert_waited(event, elapsed)
            assert event.input_shapes == [[3, 5]]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", CALLS)
def test_the_kernel_belongs_to_its_call(kind):
    call, name = CALLS[kind]
    with warm_group("cuda") as group:
        events, elapsed = profiled(call, "cuda", group)
    if events:
        ranges = {event.device_type: event for event in events if event.name == f"symmem:{name}"}
        assert ranges.keys() == {DeviceType.CPU, DeviceType.CUDA}
        assert_waited(ranges[DeviceType.CUDA], elapsed)
        (operator,) = (event for event in events if event.name.startswith("c10d::"))
        assert operator.device_time_total > 1e6 * LATE_SECONDS / 4


def test_a_call_may_outlive_the_profiler():
    tensors = [torch.ones(8), torch.ones(8)]
    with warm_group("cpu") as group:
        if dist.get_rank() == 1:
            meet()
        with profile(activities=[ProfilerActivity.CPU]):
            works = [dist.all_reduce(t, group=group, async_op=True) for t in tensors]
            time.sleep(0.05)
        with profile(activities=[ProfilerActivity.CPU]) as later:
            if dist.get_rank() != 1:
                meet()
            for work in works:
                work.wait()
    assert [tensor.tolist() for tensor in tensors] == [[3] * 8] * 2
    assert not [event for event in later.events() if event.name.startswith("symmem:")]
