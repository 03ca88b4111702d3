"""A process group's statistics name the rank that is late."""

import time

import pytest
import torch
import torch.distributed as dist

import symmem
import symmem.torch
from observed import finish, meet, warm_group

pytestmark = pytest.mark.ranks(size=4)
RANKS = [0, 2, 3]
ROUNDS = 60
LATE_SECONDS = 0.005


def totals(statistics, collective):
    rows = [row for row in statistics.collectives if row.collective == collective]
    return sum(row.calls for row in rows), sum(row.bytes for row in rows)


@pytest.mark.parametrize("late", [2, 3])
def test_a_rank_that_is_5_ms_late(device, late):
    tensor = torch.zeros(256, device=device)
    with warm_group(device, RANKS) as group:
        waits = []
        for turn in range(ROUNDS if group else 0):
            before = group.statistics().waited_for
            time.sleep(LATE_SECONDS * (dist.get_rank() == late))
            if work := dist.all_reduce(tensor, group=group, async_op=turn % 2 == 1):
                work.wait()
            finish(device)
            waits.append(torch.tensor(group.statistics().waited_for) - torch.tensor(before))
        if group:
            assert totals(group.statistics(), "all_reduce") == (1 + ROUNDS, 4 + 1024 * ROUNDS)
            # A busy machine makes any rank late now and then, so the median call is judged.
            usual = torch.stack(waits).median(0).values
            if dist.get_rank() != late:
                assert RANKS[usual.argmax()] == late
                assert usual.max() > LATE_SECONDS / 5


def test_messages_and_devices_are_merged(device):
    """A GPU message before the group's first GPU collective goes through a group of two."""
    tensor = torch.zeros(256, device=device)
    with warm_group("cpu", RANKS) as group:
        # A receiver that a busy machine holds up waits less, so the sender is late several times.
        for turn, pause in enumerate((0, 0.2, 0.2, 0.2)):
            if group and turn == 1:
                before = group.statistics()
            meet()
            if dist.get_rank() == 3:
                time.sleep(pause)
                dist.send(tensor, 2, group)
            if dist.get_rank() == 2:
                dist.recv(tensor, 3, group)
            finish(device)
        if group:
            dist.all_reduce(tensor, group=group)
            finish(device)
            after = group.statistics()
            assert isinstance(after, symmem.Statistics)
            assert totals(after, "all_reduce") == (2, 4 + 1024)
        if dist.get_rank() == 2:
            assert after.waited_for[2] - before.waited_for[2] > 0.3
            assert sum(row.bytes for row in after.collectives) >= 4 + 5 * 1024


def test_another_back_end_has_none():
    with (
        warm_group("cpu", backend="gloo") as group,
        pytest.raises(ValueError, match="does not use the back end symmem"),
    ):
        group.statistics()
