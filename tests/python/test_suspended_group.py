"""`Group.suspend`, `resume` and `memory_usage`."""

import numpy as np

import symmem
from ranks import on_each, raises, thread_ranks


def test_calls_are_refused_meanwhile_and_right_afterwards() -> None:
    parts = np.random.default_rng(0).integers(-99, 99, (3, 50_000), dtype=np.int32)

    def body(group: symmem.Group) -> None:
        for _ in range(2):
            values = parts[group.rank].copy()
            with raises("invalid_argument", "not suspended"):
                group.resume()
            group.suspend()
            with raises("invalid_argument", "all_reduce: the group is suspended"):
                group.all_reduce(values)
            with raises("invalid_argument", "is suspended"):
                group.suspend()
            group.resume()
            group.all_reduce(values)
            np.testing.assert_array_equal(values, parts.sum(0))

    on_each(thread_ranks(3), body)


def test_usage_follows_buffers_and_suspension(alone: symmem.Group) -> None:
    bare = alone.memory_usage()
    buffer = alone.allocate(1 << 20)
    alone.suspend()
    usage = alone.memory_usage()
    assert (bare.buffers, bare.suspended, usage.suspended) == (0, False, True)
    assert usage.buffers >= 1 << 20
    assert usage.held == bare.held - bare.suspendable + usage.buffers < bare.held + usage.buffers
    assert "suspended=True" in repr(usage)
    del buffer
    assert alone.memory_usage().buffers == 0
