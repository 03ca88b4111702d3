"""Times what an eager call from Python costs the host: symmem's ops beside PyTorch's own.

    symmem run -n 2 -- python benchmarks/eager_calls.py --json out.json

PyTorch has no symmetric memory on the CPU, so there the other side is gloo's functional all-reduce.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial

import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from torch import Tensor

import symmem
import symmem.torch
from comparison import outputs
from comparison.arguments import positive, size
from comparison.timing import of_slowest_rank, take_turns, time_calls

VERSION = 1  # Changes when a field is removed or changes its meaning.
METHOD = (
    "PyTorch fixes its back end at first use, so each rank has a process for each side, and the "
    "sides take turns. A turn times 100 bf16 calls from an idle device, without waiting for them, "
    "and counts its slowest rank. The figure is the median over turns. Results are checked."
)
SIDES = ("symmem", "pytorch")
CALLS = 100  # Too few to fill the GPU's queue, which would make the host wait.

# Of this side's process: each call, with the value that all of its result must have, if any.
calls: dict[str, tuple[Callable[[], Tensor | None], float | None]] = {}


def start_side(side: str, device_name: str, count: int, store: str) -> list[str]:
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=ranks)
    group, ops = dist.group.WORLD.group_name, torch.ops.symm_mem
    device = torch.device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    ones = torch.ones(count * ranks, dtype=torch.bfloat16, device=device)
    if side == "symmem":
        symmem.torch.use_for_symmetric_memory(device)
    elif device.type == "cpu":
        gloo = torch.ops._c10d_functional
        for name in ("one_shot_all_reduce", "Communicator.all_reduce"):
            calls[name] = lambda: gloo.wait_tensor(gloo.all_reduce(ones, "sum", group)), ranks
        return list(calls)

    x, zeros = (symm_mem.empty(len(ones), dtype=ones.dtype, device=device) for _ in range(2))
    handle = symm_mem.rendezvous(x.fill_(1), group)
    symm_mem.rendezvous(zeros.zero_(), group)
    out, share = torch.zeros_like(ones), torch.zeros_like(ones[:count])
    calls.update(
        one_shot_all_reduce=(lambda: ops.one_shot_all_reduce(x, "sum", group), ranks),
        one_shot_all_reduce_out=(lambda: ops.one_shot_all_reduce_out(x, "sum", group, out), ranks),
        one_shot_all_reduce_copy=(
            lambda: ops.one_shot_all_reduce_copy(x, ones, "sum", group),
            ranks,
        ),
        two_shot_all_reduce_=(lambda: ops.two_shot_all_reduce_(zeros, "sum", group), 0),
        reduce_scatter_out=(lambda: ops.reduce_scatter_out(x, group, False, share), ranks),
        barrier=(lambda: handle.barrier(), None),
    )
    # PyTorch's nearest is its op for an ordinary input.
    calls["Communicator.all_reduce"] = calls["one_shot_all_reduce_copy"]
    if side == "symmem":
        communicator = symmem.torch.Communicator(dist.group.WORLD, device)
        calls["Communicator.all_reduce"] = lambda: communicator.all_reduce(ones), ranks
    return list(calls)


def take_turn(name: str) -> float:
    """Microseconds a call."""
    call, expected = calls[name]
    microseconds, result = time_calls(call, CALLS)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    if result is not None and not result.eq(expected).all():
        raise ValueError(f"{name} gave a wrong result")
    return microseconds


def measure(device: str, count: int, turns: int) -> dict[str, dict[str, list[float]]]:
    with ExitStack() as stack:
        folder = [stack.enter_context(tempfile.TemporaryDirectory())]
        dist.broadcast_object_list(folder)
        stack.callback(dist.barrier)  # Rank 0's folder outlasts every rank's processes.
        spawn = multiprocessing.get_context("spawn")
        sides = {side: stack.enter_context(ProcessPoolExecutor(1, spawn)) for side in SIDES}
        starts = [
            process.submit(start_side, side, device, count, f"{folder[0]}/{side}")
            for side, process in sides.items()
        ]
        ours, theirs = (start.result() for start in starts)
        names = [name for name in ours if name in theirs]

        def turn_of(name: str, side: str) -> float:
            return sides[side].submit(take_turn, name).result()

        contenders = {(name, s): partial(turn_of, name, s) for name in names for s in SIDES}
        times = of_slowest_rank(take_turns(contenders, turns))
        for process in sides.values():
            process.submit(dist.destroy_process_group).result()
        return {name: {side: times[name, side] for side in SIDES} for name in names}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    usual = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", type=str.lower, choices=["cpu", "cuda"], default=usual)
    parser.add_argument("--size", type=size, default=1024, help="input bytes a rank")
    parser.add_argument("--turns", type=positive, default=31)
    parser.add_argument("--json", type=outputs.writable, help="where rank 0 writes all figures")
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start the ranks with `symmem run -n RANKS -- python ...` or torchrun")
    os.environ.setdefault("TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES", "1")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo")

    device, ranks = symmem.Device(arguments.device), dist.get_world_size()
    count = 8 * -(-arguments.size // (16 * ranks))  # PyTorch wants each share aligned.
    times = measure(str(device), count, arguments.turns)
    if dist.get_rank() == 0:
        print(f"{ranks} ranks on {device.properties.name}, host microseconds a call")
        print(f"{'':26}{'symmem':>10}{'PyTorch':>10}{'speed-up':>10}")
        for name, by_side in times.items():
            ours, theirs = map(statistics.median, by_side.values())
            print(f"{name:26}{ours:10.2f}{theirs:10.2f}{theirs / ours:9.2f}x")
        document = {
            "format": "symmem-eager-calls",
            "version": VERSION,
            "method": METHOD,
            "ranks": ranks,
            "bytes": 2 * count * ranks,
            "hardware": device.properties.name,
            "versions": {"symmem": symmem.__version__, "pytorch": str(torch.__version__)},
            "times_us": times,
        }
        if arguments.json:
            outputs.replace(arguments.json, json.dumps(document, indent=1).encode() + b"\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
