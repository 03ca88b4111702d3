"""The router's mistakes and faults under PyTorch, and carrying on after them."""

import os
import time
from contextlib import closing
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist

from experts import EXPERTS, MAX_TOKENS, TOP_K, even_share, problem
from routers import GAINS, make, scaled, scaling_layer
from samples import assert_same
from symmetric import on_ranks

FAULTS = {
    "unknown expert": lambda r, ids, x: r.dispatch(r.route(torch.full_like(ids, EXPERTS)), x),
    "rows": lambda r, ids, x: r.dispatch(r.route(ids), x, capacity=1),
    r"tokens must have sizes \[7, any\]": lambda r, ids, x: r.dispatch(r.route(ids), x[1:]),
    "must be int32 or int64": lambda r, ids, x: r.dispatch(r.route(ids.float()), x),
    "not resolved": lambda r, ids, x: r.combine(r.route(ids), x),
}


@on_ranks
@pytest.mark.parametrize("cause", FAULTS)
def test_one_ranks_mistake_is_named_on_all(device, cause):
    ids, tokens, _ = problem().operands(device)
    with patch.dict(os.environ, SYMMEM_DRAIN="at_once"):
        router = make(device)

    def call():
        if dist.get_rank() == 0:
            FAULTS[cause](router, ids, tokens)
        else:
            router.dispatch(router.route(ids), tokens)
        router.resolve(router.route(ids))  # A peer may have finished the call before.
        if device == "cuda":
            torch.cuda.synchronize()
            router.check()

    with closing(router):
        dist.barrier()
        with pytest.raises((ValueError, dist.DistBackendError), match=cause):
            call()
        dist.barrier()


@on_ranks
def test_local_refusals_and_close(device):
    router = make(device)
    ids, tokens, _ = problem().operands(device)
    with pytest.raises(ValueError, match="too many tokens"):
        router.route(ids.new_zeros(MAX_TOKENS + 1, TOP_K))
    with pytest.raises(ValueError, match="expert_ids must have sizes"):
        router.route(ids.flatten())
    with pytest.raises(ValueError, match="not resolved"):
        _ = router.route(ids).counts
    router.dispatch(router.route(ids), tokens)
    router.check()
    router.close()
    router.close()
    with pytest.raises(ValueError, match="closed"):
        router.dispatch(router.route(ids), tokens)
    with pytest.raises(ValueError, match="top_k is 0"):
        make(device, top_k=0)


@on_ranks
def test_carries_on_in_a_shrunk_group(device):
    case, rank = problem(16, counts=(7, 10, 0)), dist.get_rank()
    with closing(make(device)) as failed:
        dist.barrier()
        failed.group.abort("rank 2 is leaving")
        survivors = None if rank == 2 else failed.group.shrink()
    if survivors:
        with survivors, closing(make(device, survivors)) as router:
            gains = GAINS[router.map[rank]].to(device)
            assert_same(scaling_layer(router, *case.operands(device), gains), scaled(case))
    dist.barrier()


@pytest.mark.ranks(machines="1,2")
def test_two_machines_give_the_same_bits(device):
    case = problem(17, torch.bfloat16)
    with closing(make(device)) as router:
        assert len(router.group.island) < router.group.size
        gains = GAINS[even_share()].to(device)
        assert_same(scaling_layer(router, *case.operands(device), gains), scaled(case))
        dist.barrier()
        if dist.get_rank() == 2:
            router.group.abort("on purpose")
        start = time.monotonic()
        with pytest.raises(dist.DistBackendError):
            scaling_layer(router, *case.operands(device), gains)
        assert time.monotonic() - start < 30, "the other machine heard only at its deadline"
