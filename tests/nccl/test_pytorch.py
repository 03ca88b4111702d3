"""PyTorch's own NCCL back end, on the preloaded library. Each rank runs this file."""

import copy
import os
import subprocess
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
dist = pytest.importorskip("torch.distributed")
nccl = pytest.importorskip("torch.cuda.nccl")

SIZE = 2
DEVICE = "cuda:0"

pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and dist.is_nccl_available()),
    reason="it needs a GPU, and PyTorch with NCCL",
)


def run_ranks(body: Callable[[int], None], folder: Path, **variables: str) -> list[tuple[int, str]]:
    """Each rank's exit status and output."""
    environment = os.environ | variables
    environment |= {"LD_PRELOAD": os.environ["SYMMEM_TEST_NCCL"], "SYMMEM_TIMEOUT": "60"}
    environment |= {"CUDA_DEVICE_MAX_CONNECTIONS": "8", "OMP_NUM_THREADS": "1"}
    logs = [folder / f"rank-{rank}.log" for rank in range(SIZE)]
    ranks = []
    try:
        for rank, log in enumerate(logs):
            command = [sys.executable, __file__, body.__name__, str(rank), str(folder / "store")]
            with log.open("w") as output:
                ranks.append(
                    subprocess.Popen(command, env=environment, stdout=output, stderr=output)
                )
        statuses = [rank.wait(120) for rank in ranks]
    finally:
        for process in ranks:
            process.kill()
    return list(zip(statuses, [log.read_text(errors="replace") for log in logs], strict=True))


def values_of(rank: int, count: int = 6000):
    """Small whole numbers, so that every sum is exact."""
    generator = torch.Generator().manual_seed(rank)
    return torch.randint(-99, 99, (count,), generator=generator).float().to(DEVICE)


def check_calls(rank: int) -> None:
    mine, theirs = values_of(rank), values_of(1 - rank)
    both = [values_of(0), values_of(1)]

    total = mine.clone()
    dist.all_reduce(total)
    assert torch.equal(total, mine + theirs)

    gathered = torch.full((2 * len(mine),), torch.nan, device=DEVICE)
    dist.all_gather_into_tensor(gathered, mine)
    assert torch.equal(gathered, torch.cat(both))

    part = torch.full((len(mine) // 2,), torch.nan, device=DEVICE)
    dist.reduce_scatter_tensor(part, mine)
    assert torch.equal(part, total.chunk(2)[rank])

    exchanged = torch.full_like(mine, torch.nan)
    dist.all_to_all_single(exchanged, mine)
    assert torch.equal(exchanged, torch.cat([values.chunk(2)[rank] for values in both]))

    swapped = mine.clone()
    messages = [dist.P2POp(call, swapped, 1 - rank) for call in (dist.irecv, dist.isend)]
    for work in dist.batch_isend_irecv(messages):
        work.wait()
    assert torch.equal(swapped, theirs)


def check_replays(rank: int) -> None:
    data, graph = values_of(rank), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        dist.all_reduce(data)
    for _ in range(2):
        graph.replay()
        dist.all_reduce(data)
    assert torch.equal(data, 8 * (values_of(0) + values_of(1)))


def check_training(rank: int) -> None:
    torch.manual_seed(0)
    layers = torch.nn.Linear(32, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)
    alone = torch.nn.Sequential(*layers).to(DEVICE)
    shared = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    batches = torch.randn(20, SIZE, 8, 32).to(DEVICE)
    for model, inputs in ((alone, batches), (shared, batches[:, rank])):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
        for batch in inputs:
            optimizer.zero_grad()
            (model(batch) - batch[..., :1]).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(list(shared.parameters()), list(alone.parameters()))


def work_together(rank: int) -> None:
    check_calls(rank)
    check_replays(rank)
    check_training(rank)
    dist.destroy_process_group()


def lose_a_peer(rank: int) -> None:
    data = torch.ones(1024, device=DEVICE)
    dist.all_reduce(data)
    print("first sum:", data[0].item(), flush=True)
    if rank == 1:
        os._exit(0)
    dist.all_reduce(data)
    print("second sum:", data[0].item(), flush=True)


def test_calls_graphs_and_training_are_right(tmp_path: Path) -> None:
    for status, output in run_ranks(work_together, tmp_path):
        assert status == 0, output


def test_a_sum_with_a_dead_peer_is_never_read(tmp_path: Path) -> None:
    # The survivor ends while its kernel runs, which would take an MPS server with it.
    no_mps = tmp_path / "no-mps"
    no_mps.mkdir()
    (status, output), _ = run_ranks(
        lose_a_peer, tmp_path, CUDA_MPS_PIPE_DIRECTORY=str(no_mps), SYMMEM_HOLD_TIMEOUT="3"
    )
    assert "first sum: 2.0" in output, output
    assert "second sum:" not in output, output
    assert "rank 1 has died" in output, output
    assert status != 0


def main(body: str, rank: int, store: str) -> None:
    assert nccl.unique_id().startswith(b"symmem"), "the library is not preloaded"
    torch.cuda.set_device(DEVICE)
    dist.init_process_group(
        "nccl",
        store=dist.FileStore(store, SIZE),
        rank=rank,
        world_size=SIZE,
        timeout=timedelta(seconds=90),
        device_id=torch.device(DEVICE),
    )
    globals()[body](rank)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
