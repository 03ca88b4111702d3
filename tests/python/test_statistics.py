"""`Group.statistics`."""

import time

import numpy as np

import symmem
from ranks import TIMEOUT_SECONDS, on_each, raises, thread_ranks


def test_calls_and_bytes_are_counted_by_collective_and_kernel() -> None:
    def body(group: symmem.Group) -> None:
        assert group.statistics().collectives == []
        for count in (5, 7):
            group.all_reduce(np.ones(count, np.float32), kernel="one_shot_staged")
        group.all_reduce(np.ones(3, np.int64), kernel="two_shot_staged")
        group.put_signal(group.rank)

        found = group.statistics().collectives
        assert [(c.collective, c.kernel, c.calls, c.bytes) for c in found] == [
            ("all_reduce", "one_shot_staged", 2, 48),
            ("all_reduce", "two_shot_staged", 1, 24),
            ("put_signal", "", 1, 0),
        ]
        assert all(0 < entry.seconds < TIMEOUT_SECONDS for entry in found)
        assert "collective='put_signal', kernel='', calls=1" in repr(group.statistics())

    on_each(thread_ranks(2), body)


def test_waited_for_grows_in_seconds_while_a_rank_is_absent() -> None:
    groups = thread_ranks(3)
    start = time.monotonic()

    def body(group: symmem.Group) -> None:
        if group.rank == 2:
            while min(other.statistics().waited_for[2] for other in groups[:2]) < 0.05:
                assert time.monotonic() - start < TIMEOUT_SECONDS
                time.sleep(0.005)
        group.barrier()

    on_each(groups, body)
    elapsed = time.monotonic() - start
    for group in groups[:2]:
        waited = group.statistics().waited_for
        assert len(waited) == 3
        assert 0.05 <= waited[2] <= elapsed
        assert waited[group.rank] == 0


def test_a_closed_group_has_none() -> None:
    (group,) = thread_ranks(1)
    group.close()
    with raises("invalid_argument", "closed"):
        group.statistics()
