"""The timing loop of the Python benchmarks. Ranks meet through PyTorch's default process group."""

import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch.distributed as dist

Key = TypeVar("Key")
Sample = TypeVar("Sample")


def take_turns(
    contenders: Mapping[Key, Callable[[], Sample]], turns: int, samples_a_turn: int = 1
) -> dict[Key, list[Sample]]:
    """Samples the contenders in rotation, so that a slow spell of the machine hits them all. An
    extra first turn warms up, and is left out."""
    samples: dict[Key, list[Sample]] = {key: [] for key in contenders}
    for _ in range(1 + turns):
        for key, sample in contenders.items():
            samples[key] += [sample() for _ in range(samples_a_turn)]
    return {key: taken[samples_a_turn:] for key, taken in samples.items()}


def time_calls(
    call: Callable[[], Any], calls: int = 1, wait: Callable[[], object] | None = None
) -> tuple[float, Any]:
    """Lines the ranks up, and returns the microseconds a call by the host's clock, and the last
    call's result. `wait` follows the calls, on the clock."""
    repeats = itertools.repeat(None, calls)
    dist.barrier()
    start = time.perf_counter_ns()
    for _ in repeats:
        result = call()
    if wait:
        wait()
    return (time.perf_counter_ns() - start) / 1000 / calls, result


def from_all_ranks(value: Sample) -> list[Sample]:
    values = [value] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def of_slowest_rank(times: Mapping[Key, list[float]]) -> dict[Key, list[float]]:
    """For each sample, the longest time of any rank."""
    by_rank = from_all_ranks(times)
    return {
        key: [max(sample) for sample in zip(*(rank[key] for rank in by_rank), strict=True)]
        for key in times
    }
