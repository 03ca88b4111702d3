"""Times symmem beside PyTorch's symmetric-memory kernels: bf16 sums, replayed from CUDA graphs.

    symmem run -n 4 -- python benchmarks/versus_pytorch.py --json out.json

Each section has symmem beside the fastest of these:

    symmetric       PyTorch's one-shot and two-shot all-reduces
    ordinary        the same, with the copies that ordinary memory needs
    reduce-scatter  reduce_scatter_out
    norm            symmem's all-reduce, then PyTorch's add and rms_norm
    allocate        rendezvous of a new tensor, whose empty is off the clock

Before each replay, off the clock, the input is refilled and one call lines the ranks up. A
contender that raises or gives a wrong value shows as FAILED, with the reason under the table.

The exit status is 1 if a call of symmem's failed or gave a wrong value.
"""

import argparse
import os
import sys

import torch
import torch.distributed as dist

from comparison import outputs
from comparison.arguments import positive, size
from comparison.sizes import GPU_SIZES
from pytorch_comparison import allocation, report
from pytorch_comparison.contenders import measure
from pytorch_comparison.sections import NORM_BYTES_PER_TOKEN, SECTIONS
from pytorch_comparison.workspace import Workspace


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    sections = [*SECTIONS, "allocate"]
    parser.add_argument("--sections", nargs="+", choices=sections, default=sections)
    parser.add_argument(
        "--sizes", nargs="+", type=size, default=GPU_SIZES, help="input bytes a rank"
    )
    parser.add_argument(
        "--tokens", nargs="+", type=positive, default=[2**n for n in range(9)], help="for the norm"
    )
    parser.add_argument("--forced", action="store_true", help="also time each of our algorithms")
    parser.add_argument("--repeats", type=positive, default=11, help="replays of each graph")
    parser.add_argument("--seed", type=positive, default=1)
    parser.add_argument("--json", type=outputs.writable, help="where rank 0 writes all figures")
    arguments = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start the ranks with `symmem run -n RANKS -- python ...` or torchrun")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    return arguments


def run(arguments: argparse.Namespace, space: Workspace, rows: list[report.Row]) -> None:
    for name in arguments.sections:
        if name == "allocate":
            space.replace_failed_group()
            rows.append(allocation.measure(space, arguments.repeats))
        else:
            for amount in arguments.tokens if name == "norm" else arguments.sizes:
                space.replace_failed_group()
                point = SECTIONS[name](space, amount, arguments.forced)
                results = measure(space, point, arguments.repeats)
                rows.append(report.Row(name, point.label, point.input_bytes, point.calls, results))
        if space.rank == 0:
            print(f"measured {name}", file=sys.stderr, flush=True)


def main() -> int:
    arguments = parse_arguments()
    os.environ.setdefault("TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES", "1")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo")

    # The fused norm takes both its results from one buffer.
    capacity = max(*arguments.sizes, 2 * max(arguments.tokens) * NORM_BYTES_PER_TOKEN)
    space = Workspace(capacity, arguments.seed)
    header = report.header(space, arguments.repeats)
    rows: list[report.Row] = []
    try:
        run(arguments, space, rows)
    finally:  # What was measured before a crash is still worth having.
        if space.rank == 0:
            print(report.table(header, rows), flush=True)
            if arguments.json and rows:
                outputs.replace(arguments.json, report.to_json(header, rows).encode())

    dist.barrier()  # The first rank to exit with 1 has the launcher end the others.
    dist.destroy_process_group()
    return int(any(result.ours and result.failure for row in rows for result in row.results))


if __name__ == "__main__":
    sys.exit(main())
