"""`Router` and `Route`, against NumPy."""

import gc
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import symmem
from ranks import on_each, raises, thread_ranks

RANKS, EXPERTS, TOP_K, HIDDEN = 3, 6, 3, 37
TOKENS = [5, 0, 9]
OPTIONS: dict[str, Any] = {
    "experts": EXPERTS,
    "top_k": TOP_K,
    "hidden": HIDDEN,
    "max_tokens": max(TOKENS),
    "dtype": "float32",
}

random = np.random.default_rng(0)
IDS = [np.argsort(random.random((count, EXPERTS + 1)))[:, :TOP_K] - 1 for count in TOKENS]
VALUES = [random.standard_normal((count, HIDDEN), "float32") for count in TOKENS]
WEIGHTS = [random.random((count, TOP_K), "float32") for count in TOKENS]


def on_routers(body: Callable[[symmem.Router, int], None], **options: Any) -> None:
    def run(group: symmem.Group) -> None:
        with symmem.Router(group, **OPTIONS | options) as router:
            body(router, group.rank)

    on_each(thread_ranks(RANKS), run)


def poison(*shape: int, dtype: str = "float32") -> Any:
    return np.full(shape, 113, dtype)


def rows_of(experts: list[int], per_token: list[Any]) -> Any:
    chosen = [
        per_token[rank][np.nonzero(IDS[rank] == expert)[0]]
        for expert in experts
        for rank in range(RANKS)
    ]
    return np.concatenate(chosen)


def weighted_sum(rank: int) -> Any:
    total = np.zeros_like(VALUES[rank])
    for choice in range(TOP_K):
        weight = np.where(IDS[rank][:, choice] >= 0, WEIGHTS[rank][:, choice], np.float32(0))
        total += weight[:, None] * VALUES[rank]
    return total


@pytest.mark.parametrize("placement", [None, [[5], [4, 0, 2], [3, 1]]])
def test_dispatch_and_combine(placement: list[list[int]] | None) -> None:
    def body(router: symmem.Router, rank: int) -> None:
        if placement:
            router.set_map(placement)
        assert router.map == (placement or [[0, 1], [2, 3], [4, 5]])
        route = router.route(IDS[rank])
        rows, tokens = poison(router.max_rows, HIDDEN), poison(TOKENS[rank], HIDDEN)
        router.dispatch(route, VALUES[rank], rows)
        router.combine(route, rows, tokens, WEIGHTS[rank])

        mine = router.map[rank]
        counts = [len(rows_of([expert], VALUES)) for expert in mine] + [0] * (3 - len(mine))
        assert np.from_dlpack(route.counts).tolist() == counts
        assert np.from_dlpack(route.offsets).tolist() == [0, *np.cumsum(counts)]
        np.testing.assert_array_equal(rows[: sum(counts)], rows_of(mine, VALUES))
        assert (rows[sum(counts) :] == 113).all()
        np.testing.assert_array_equal(tokens, weighted_sum(rank))

    on_routers(body, local_experts=3)


def test_flat_rows_come_with_scales_weights_and_experts() -> None:
    scales = [(values[:, :2] * 50).astype("int8") for values in VALUES]

    def body(router: symmem.Router, rank: int) -> None:
        room = router.max_rows
        rows, row_scales = poison(room, 5), poison(room, 2, dtype="int8")
        row_weights, row_experts = poison(room, TOP_K), poison(room, TOP_K, dtype="int32")
        route = router.route(IDS[rank].astype("int32"))
        router.dispatch(
            route,
            VALUES[rank][:, :5].copy(),
            rows,
            scales=scales[rank],
            row_scales=row_scales,
            weights=WEIGHTS[rank],
            row_weights=row_weights,
            row_experts=row_experts,
            row_length=5,
            scale_length=2,
        )
        ids = np.concatenate(IDS)
        here = ids // 2 == rank
        came = here.any(1)
        for actual, expected in [
            (rows, np.concatenate(VALUES)[:, :5]),
            (row_scales, np.concatenate(scales)),
            (row_weights, np.concatenate(WEIGHTS) * here),
            (row_experts, np.where(here, ids % 2, -1)),
        ]:
            np.testing.assert_array_equal(actual[: came.sum()], expected[came])

        values = poison(TOKENS[rank], TOP_K)
        tokens = poison(TOKENS[rank], 5)
        router.combine(route, rows, tokens, row_values=row_weights, values=values, row_length=5)
        np.testing.assert_array_equal(values, WEIGHTS[rank] * (IDS[rank] >= 0))

    on_routers(body, layout="flat")


def test_a_route_lives_in_a_copy_of_its_storage() -> None:
    def body(router: symmem.Router, rank: int) -> None:
        storage = poison(router.route_bytes(TOKENS[rank]), dtype="uint8")
        first = router.route(IDS[rank], storage)
        router.resolve(first)
        expected = rows_of(router.map[rank], VALUES)
        assert np.from_dlpack(first.offsets)[-1] == len(expected)

        route = router.resolved_route(TOKENS[rank], storage.copy())
        storage[:] = 113
        rows = poison(*expected.shape)
        router.dispatch(route, VALUES[rank], rows)
        np.testing.assert_array_equal(rows, expected)

    on_routers(body)


def test_the_halves_keep_their_operands_alive() -> None:
    def body(router: symmem.Router, rank: int) -> None:
        rows, tokens = poison(router.max_rows, HIDDEN), poison(TOKENS[rank], HIDDEN)
        route, source = router.route(IDS[rank].copy()), VALUES[rank].copy()
        watched = weakref.ref(source)
        router.send_dispatch(route, source, rows)
        del source
        assert watched() is not None
        router.receive()
        assert watched() is None
        router.send_combine(route, rows, tokens, WEIGHTS[rank].copy())
        router.receive()
        np.testing.assert_array_equal(tokens, weighted_sum(rank))

    on_routers(body)


def test_counts_outlive_their_route_and_router(alone: symmem.Group) -> None:
    router = symmem.Router(alone, **OPTIONS)
    alone.close()  # The router keeps its rank in the group.
    route = router.route(IDS[0])
    with raises("invalid_argument", "no counts until"):
        _ = route.counts
    router.resolve(route)
    counts = np.from_dlpack(route.counts)
    router.close()
    with raises("invalid_argument", "the router is closed"):
        router.route(IDS[0])
    del route, router
    gc.collect()
    assert counts.tolist() == [(IDS[0] == expert).sum() for expert in range(EXPERTS)]


def test_a_refused_route_leaves_the_group_alone(alone: symmem.Group) -> None:
    router = symmem.Router(alone, **OPTIONS)
    with raises("invalid_argument", "^route: too many tokens"):
        router.route(np.zeros((10, TOP_K), "int64"))
    with raises("invalid_argument", "^route: expert_ids must be an array"):
        router.route([[0, 1, 2]])
    assert alone.status() is None


def test_a_bad_argument_on_one_rank_tells_its_peers() -> None:
    def body(router: symmem.Router, rank: int) -> None:
        route = None if rank == 1 else router.route(IDS[rank])
        with raises("invalid_argument" if rank == 1 else "aborted", "route must be a Route"):
            router.dispatch(route, VALUES[rank], poison(router.max_rows, HIDDEN))

    on_routers(body)


@pytest.mark.gpu
def test_calls_run_on_their_tensors_stream() -> None:
    torch = pytest.importorskip("torch")
    group = thread_ranks(1, "cuda:0")[0]
    router = symmem.Router(group, **OPTIONS)
    ids, values, weights = (torch.from_numpy(x[0]).cuda() for x in (IDS, VALUES, WEIGHTS))
    source, tokens = torch.zeros_like(values), torch.zeros_like(values)
    rows = values.new_zeros(router.max_rows, HIDDEN)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        route = router.route(ids)
        router.send_dispatch(route, source.copy_(values), rows)
        router.receive()
        router.combine(route, rows, tokens, weights)
        group.synchronize()
    np.testing.assert_array_equal(tokens.cpu(), weighted_sum(0))
