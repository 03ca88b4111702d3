"""Named kernels, host counts, and groups for one kind of call."""

from collections.abc import Callable

import numpy as np
import pytest

import symmem
from ranks import TIMEOUT_SECONDS, on_each, raises, thread_ranks

RANKS = 3


def floats(count: int) -> np.ndarray:
    return np.ones(count, np.float32)


CALLS: dict[str, Callable[[symmem.Group, str], object]] = {
    "all_reduce": lambda g, k: g.all_reduce(floats(6), kernel=k),
    "reduce": lambda g, k: g.reduce(floats(6), root=1, kernel=k),
    "reduce_scatter": lambda g, k: g.reduce_scatter(floats(6), floats(2), kernel=k),
    "all_reduce_rms_norm": lambda g, k: g.all_reduce_rms_norm(
        floats(6), floats(6), floats(3), kernel=k
    ),
    "all_gather": lambda g, k: g.all_gather(floats(2), floats(6), kernel=k),
    "broadcast": lambda g, k: g.broadcast(floats(6), 2, kernel=k),
    "gather": lambda g, k: g.gather(floats(2), floats(6), root=0, kernel=k),
    "scatter": lambda g, k: g.scatter(floats(6), floats(2), root=0, kernel=k),
    "all_to_all": lambda g, k: g.all_to_all(floats(6), kernel=k),
    "all_to_all_uneven": lambda g, k: g.all_to_all_uneven(
        floats(3), floats(3), [1] * RANKS, [1] * RANKS, kernel=k
    ),
    "barrier": lambda g, k: g.barrier(kernel=k),
}


@pytest.mark.parametrize("collective", CALLS)
def test_each_listed_kernel_can_be_forced_and_no_other(collective: str) -> None:
    def body(group: symmem.Group) -> None:
        assert group.last_kernel is None
        kernels = group.kernels(collective)
        assert kernels
        for kernel in kernels:
            ran = CALLS[collective](group, kernel.name.upper().replace("_", "-"))
            assert group.last_kernel == kernel.name
            assert ran == (None if collective == "barrier" else kernel.algorithm)
            assert kernel.max_bytes is None

    groups = thread_ranks(RANKS)
    on_each(groups, body)
    with raises("invalid_argument", f"fastest.*{groups[0].kernels(collective)[0].name}"):
        CALLS[collective](groups[0], "fastest")


def test_bad_kernel_arguments(alone: symmem.Group) -> None:
    with raises("invalid_argument", "not a collective"):
        alone.kernels("everything")
    with raises("invalid_argument", "kernel must be a string"):
        alone.all_reduce(floats(1), kernel=3)


def test_all_to_all_uneven_with_host_counts() -> None:
    counts = np.array([[1, 0, 3], [2, 2, 0], [0, 4, 1]])
    data = np.random.default_rng(0).uniform(1, 30, (RANKS, 5))
    pieces = [np.split(data[rank], np.cumsum(counts[rank])) for rank in range(RANKS)]

    def body(group: symmem.Group) -> None:
        rank, out = group.rank, np.full(8, -1.0)
        group.all_to_all_uneven(data[rank], out, counts[rank].tolist(), tuple(counts[:, rank]))
        expected = np.concatenate([sent[rank] for sent in pieces])
        np.testing.assert_array_equal(out[: len(expected)], expected)
        np.testing.assert_array_equal(out[len(expected) :], -1)

    on_each(thread_ranks(RANKS), body)


def test_host_counts_that_differ_are_a_mismatch() -> None:
    def body(group: symmem.Group) -> None:
        receive = [3, 2] if group.rank == 1 else [2, 2]
        with raises("mismatch", "expected 3 x float32, but rank 0 sent 2 x float32"):
            group.all_to_all_uneven(floats(4), floats(5), [2, 2], receive)

    on_each(thread_ranks(2), body)


def test_counts_of_two_kinds_are_refused(alone: symmem.Group) -> None:
    with raises("invalid_argument", "both be lists"):
        alone.all_to_all_uneven(floats(1), floats(1), [1], np.zeros(1, np.int64))


def test_a_group_for_one_kind_of_call() -> None:
    (group,) = symmem.Group.for_threads(["cpu"], timeout=TIMEOUT_SECONDS, calls="messages")
    with raises("unsupported", "only for messages"):
        group.all_reduce(floats(1))
    received = np.zeros(2, np.float32)
    group.send_recv([(floats(2), 0)], [(received, 0)])
    np.testing.assert_array_equal(received, 1)
    assert group.kernels("all_reduce") == []

    with raises("invalid_argument", "all, collectives, messages"):
        symmem.Group.for_threads(["cpu"], calls="some")
