"""Times each kind of call beside its sibling on the tuned path, and prints the ratios.

    python benchmarks/siblings.py                               all but the row `pytorch`
    python benchmarks/siblings.py --rows avg alignment --ranks 2 8
    python benchmarks/siblings.py --rows ranks --group-sizes 3

A call is an aligned bf16 sum, out of place, unless its row says otherwise:

    avg           avg, beside sum
    types, bytes  every other type and reduction; the 1-byte types
    ranks         3, 5, 6 and 7 ranks, beside the next of 4 and 8
    alignment     operands one element off, or one element longer
    halves        all-gather and reduce-scatter, beside all-reduce
    uneven, ring  all-to-allv; send and receive in a ring. Both beside all-to-all
    pair          one pair's send among 4 and 8 ranks, beside a group of 2 on as many SMs
    memory        the memory that a new group takes
    pytorch       all_to_all_single with splits, beside none

The exit status is 1 if a job failed or a call gave a wrong value.
"""

import argparse
import json
import signal
import subprocess
import sys
from pathlib import Path

from comparison import outputs
from comparison.arguments import positive, size
from comparison.machine import DEFAULT_BUILD, examine
from comparison.sizes import SIBLING_GROUP_SIZES, SIBLING_RANKS, SIBLING_SIZES
from sibling_comparison import report
from sibling_comparison.jobs import Jobs
from sibling_comparison.table import ROWS, VECTOR_BYTES, Call, footprint_calls

ALL_ROWS = [*ROWS, "memory"]
MEMORY_KINDS = ["symmetric", "ordinary"]
GPU_SAMPLES = 7


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    rows = [*ALL_ROWS, "all"]
    add("--rows", nargs="+", type=str.lower, choices=rows, metavar="ROW", help=", ".join(rows))
    add("--ranks", nargs="+", type=positive, help="for most rows (4)")
    add("--group-sizes", nargs="+", type=positive, help="for the rows ranks and pair (3 to 8)")
    add("--sizes", nargs="+", type=size, help="bytes of the larger operand (16K 512K 32M)")
    add("--memory", nargs="+", type=str.lower, choices=MEMORY_KINDS, default=MEMORY_KINDS)
    add("--device", type=str.lower, help="cpu, cuda or cuda:N (cuda if there is a GPU)")
    add("--max-blocks", type=positive, help="GPU thread blocks a rank")
    add("--samples", type=positive, help=f"of each call (GPU {GPU_SAMPLES}; host by duration)")
    add("--timeout", default="20s", help="the deadline of each wait (%(default)s)")
    add("--build", type=Path, default=DEFAULT_BUILD, help="the folder that holds bin/symmem")
    add("--json", type=outputs.writable, help="where to write all figures")
    parser.set_defaults(
        rows=[row for row in ALL_ROWS if row != "pytorch"],
        ranks=[SIBLING_RANKS],
        group_sizes=SIBLING_GROUP_SIZES,
        sizes=SIBLING_SIZES,
    )
    arguments = parser.parse_args()
    if "all" in arguments.rows:
        arguments.rows = ALL_ROWS
    return arguments


def plan_pairs(arguments: argparse.Namespace) -> list[tuple[str, Call, Call]]:
    """Each with the name of its row."""
    return [
        (name, call, sibling)
        for name, row in ROWS.items()
        if name in arguments.rows
        for ranks in sorted({*(arguments.group_sizes if row.compares_groups else arguments.ranks)})
        for memory in dict.fromkeys(arguments.memory)
        for size in sorted(set(arguments.sizes))
        for call, sibling in row.pairs(Call(ranks, size, memory))
    ]


def prepare_jobs(arguments: argparse.Namespace) -> Jobs:
    machine = examine([arguments.build], with_mpi=False)
    device = arguments.device or ("cuda" if machine.gpus else "cpu")
    options: list[object] = ["--timeout", arguments.timeout]
    if arguments.samples or device != "cpu":
        options += ["--samples", arguments.samples or GPU_SAMPLES]
    if arguments.max_blocks:
        options += ["--max-blocks", arguments.max_blocks]
    gpus = {"cpu": 0, "cuda": machine.gpus}.get(device, 1)
    return Jobs(machine.build, device, gpus, options)


def compare(arguments: argparse.Namespace) -> int:
    pairs = plan_pairs(arguments)
    calls = [call for _, ours, sibling in pairs for call in (sibling, ours)]
    if "memory" in arguments.rows:
        calls += [c for ranks in arguments.ranks for c in footprint_calls(ranks, arguments.sizes)]
    if not calls:
        raise ValueError("these rows have no call at these group sizes and kinds of memory")
    if any(call.bytes < VECTOR_BYTES for call in calls):
        raise ValueError(f"--sizes: the least is {VECTOR_BYTES} bytes for each rank")

    jobs = prepare_jobs(arguments)
    jobs.measure(calls)
    document = report.document(jobs, pairs)
    print(report.text(document))
    if arguments.json:
        outputs.replace(arguments.json, json.dumps(document, indent=1).encode() + b"\n")
    return 1 if jobs.failures else 0


def main() -> int:
    # As an exception, the signal also ends the job in progress.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return compare(parse_arguments())
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"siblings.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
