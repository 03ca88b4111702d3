"""A rank of the row `pytorch` of siblings.py, which starts it: times `all_to_all_single` with and
without splits, and measures the GPU memory that a process group takes."""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

import symmem
import symmem.torch
from comparison import outputs
from comparison.arguments import size
from comparison.timing import from_all_ranks, of_slowest_rank, take_turns, time_calls

TURNS = 11
CALLS = 20  # Queued one by one and then waited for, so the host's cost shows where it is larger.
SMALL_BYTES = 16 << 10


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def time_all_to_all(group: Any, device: torch.device, size: int) -> Iterator[dict[str, Any]]:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    share = size // 2 // ranks

    def piece(sender: int, receiver: int) -> torch.Tensor:
        generator = torch.Generator(device).manual_seed(sender * ranks + receiver)
        return torch.randn(share, generator=generator, dtype=torch.bfloat16, device=device)

    sent = torch.cat([piece(rank, peer) for peer in range(ranks)])
    expected = torch.cat([piece(peer, rank) for peer in range(ranks)])
    received = torch.empty_like(expected)
    wrong = {False: 0, True: 0}

    def sample(with_splits: bool) -> float:
        splits = [share] * ranks if with_splits else None
        call = partial(dist.all_to_all_single, received, sent, splits, splits, group)
        received.fill_(torch.nan)
        synchronize(device)
        microseconds, _ = time_calls(call, CALLS, wait=partial(synchronize, device))
        wrong[with_splits] += int(received.ne(expected).sum())
        return microseconds

    times = of_slowest_rank(take_turns({way: partial(sample, way) for way in wrong}, TURNS))
    for with_splits, samples in times.items():
        low, median, high = statistics.quantiles(samples, method="inclusive")
        yield {
            "bytes": size,
            "splits": with_splits,
            "time_us": median,
            "spread_us": {"min": min(samples), "p25": low, "p75": high, "max": max(samples)},
            "wrong": sum(from_all_ranks(wrong[with_splits])),
        }


def measure_footprints(old_group: Any, device: torch.device) -> Iterator[dict[str, Any]]:
    """`old_group` makes each call first, and so pays what a process pays once."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    gpus = len(set(from_all_ranks(str(torch.cuda.get_device_properties(device).uuid))))
    sent, received = torch.zeros(2, SMALL_BYTES // 2, dtype=torch.bfloat16, device=device)

    def ring(group: Any) -> None:
        send = dist.P2POp(dist.isend, sent, (rank + 1) % ranks, group)
        receive = dist.P2POp(dist.irecv, received, (rank - 1) % ranks, group)
        for work in dist.batch_isend_irecv([send, receive]):
            work.wait()

    def bytes_of_a_rank() -> float:
        synchronize(device)
        dist.barrier()
        free, total = torch.cuda.mem_get_info(device)
        return float(statistics.fmean(from_all_ranks(total - free)) * gpus / ranks)

    calls = {"all_reduce": lambda group: dist.all_reduce(sent, group=group), "send-recv too": ring}
    for call in calls.values():
        call(old_group)
    before = bytes_of_a_rank()
    group = dist.new_group(backend="symmem")
    for name, call in calls.items():
        call(group)
        yield {"call": name, "bytes": SMALL_BYTES, "group_bytes": round(bytes_of_a_rank() - before)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True)
    parser.add_argument("--sizes", nargs="+", type=size, required=True)
    parser.add_argument("--json", type=outputs.writable, required=True)
    arguments = parser.parse_args()
    device = torch.device(str(symmem.Device(arguments.device)))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo")
    group = dist.new_group(backend="symmem")

    footprints = list(measure_footprints(group, device)) if device.type == "cuda" else []
    results = [found for size in arguments.sizes for found in time_all_to_all(group, device, size)]
    if dist.get_rank() == 0:
        report = {"results": results, "footprints": footprints}
        outputs.replace(arguments.json, json.dumps(report).encode())
    dist.barrier()  # The first rank to exit with 1 has the launcher end the others.
    dist.destroy_process_group()
    return int(any(result["wrong"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
