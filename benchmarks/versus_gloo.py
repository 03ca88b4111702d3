"""Times torch.distributed's calls on the back end "symmem" beside gloo: fp32, from Python.

    torchrun --standalone --nproc-per-node 4 benchmarks/versus_gloo.py --json out.json

The exit status is 1 if a result is wrong.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import symmem
import symmem.torch
from comparison import outputs
from comparison.arguments import positive, size
from comparison.timing import of_slowest_rank, take_turns, time_calls

VERSION = 1  # Changes when a field is removed or changes its meaning.
METHOD = (
    "Before each call, off the clock, its input is written afresh and the same barrier lines the "
    "ranks up; after it, its output is checked. Back ends take turns of 10 calls, a call counts "
    "its slowest rank, and the figure is the median over calls."
)
TURN = 10


@dataclass
class Operation:
    call: Callable[[Tensor, Tensor, Any], object]  # Of the output, the input and the group.
    expected: Callable[[list[Tensor]], Tensor]  # Of every rank's input.
    in_place: bool = False
    gathers: bool = False  # A size is then the output's.


def total(inputs: list[Tensor]) -> Tensor:
    return sum(inputs[1:], inputs[0])


OPERATIONS = {
    "all-reduce": Operation(lambda x, _, g: dist.all_reduce(x, group=g), total, in_place=True),
    "all-reduce-async": Operation(
        lambda x, _, g: dist.all_reduce(x, group=g, async_op=True).wait(), total, in_place=True
    ),
    "reduce-scatter": Operation(
        lambda y, x, g: dist.reduce_scatter_tensor(y, x, group=g),
        lambda inputs: total(inputs).tensor_split(len(inputs))[dist.get_rank()],
    ),
    "all-gather": Operation(dist.all_gather_into_tensor, torch.cat, gathers=True),
    "broadcast": Operation(
        lambda x, _, g: dist.broadcast(x, 0, g), lambda inputs: inputs[0], in_place=True
    ),
}


def measure(
    operation: Operation, count: int, groups: dict[str, Any], calls: int
) -> dict[str, list[float]]:
    """Each back end's times in microseconds."""
    ranks = dist.get_world_size()
    count = count // ranks if operation.gathers else count
    # Whole numbers, so that the order of a sum does not matter.
    inputs = [
        torch.randint(1000, (count,), generator=torch.Generator().manual_seed(rank)).float()
        for rank in range(ranks)
    ]
    source, expected = inputs[dist.get_rank()], operation.expected(inputs)
    tensor = torch.empty_like(source)
    output = tensor if operation.in_place else torch.empty_like(expected)

    def time_call(name: str) -> float:
        output.fill_(torch.nan)
        tensor.copy_(source)
        microseconds, _ = time_calls(partial(operation.call, output, tensor, groups[name]))
        if not torch.equal(output, expected):
            sys.exit(f"{name} gave a wrong result on rank {dist.get_rank()}")
        return microseconds

    contenders = {name: partial(time_call, name) for name in groups}
    return of_slowest_rank(take_turns(contenders, -(-calls // TURN), TURN))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    grid = [size(text) for text in ("64", "4K", "64K", "1M", "16M")]
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=list(OPERATIONS))
    parser.add_argument(
        "--sizes", nargs="+", type=size, default=grid, help="bytes of the larger operand"
    )
    parser.add_argument("--calls", type=positive, help="timed calls a point (default: by size)")
    parser.add_argument("--json", type=outputs.writable, help="where rank 0 writes all figures")
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start the ranks with torchrun or `symmem run -n RANKS -- python ...`")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    dist.init_process_group("symmem")
    groups = {name: dist.new_group(backend=name) for name in ("symmem", "gloo")}
    ranks, reports = dist.get_world_size(), dist.get_rank() == 0
    if reports:
        print(f"{ranks} ranks, fp32, median microseconds")
        print(f"{'':18}{'bytes':>10}{'symmem':>12}{'gloo':>12}{'speed-up':>10}")

    rows = []
    for name in arguments.operations:
        for asked in arguments.sizes:
            count = -(-asked // (4 * ranks)) * ranks
            calls = arguments.calls or min(500, max(20, (64 << 20) // asked))
            times = measure(OPERATIONS[name], count, groups, calls)
            quartiles = {key: statistics.quantiles(values) for key, values in times.items()}
            rows.append({"operation": name, "bytes": 4 * count, "quartiles_us": quartiles})
            ours, theirs = quartiles["symmem"][1], quartiles["gloo"][1]
            if reports:
                print(f"{name:18}{4 * count:10}{ours:12.1f}{theirs:12.1f}{theirs / ours:9.2f}x")

    if reports and arguments.json:
        document = {
            "format": "symmem-versus-gloo",
            "version": VERSION,
            "method": METHOD,
            "ranks": ranks,
            "launchers": int(os.environ.get("GROUP_WORLD_SIZE", "1")),
            "cpu": symmem.Device.cpu().properties.name,
            "versions": {"symmem": symmem.__version__, "pytorch": str(torch.__version__)},
            "results": rows,
        }
        outputs.replace(arguments.json, json.dumps(document, indent=1).encode() + b"\n")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
