"""Times a Router's dispatch and combine beside FlashInfer's MoE all-to-all, from CUDA graphs.

    symmem run -n 4 -- python benchmarks/versus_flashinfer_moe.py --json out.json

Tokens have 7168 bf16 values and take 8 of 256 experts, which leave their rows as they are.
The exit status is 1 if a call of symmem's failed or gave a wrong value.
"""

import argparse
import itertools
import sys
from collections.abc import Iterator
from ctypes import CDLL

import torch

from comparison import outputs
from comparison.arguments import positive
from flashinfer_comparison.arguments import MODES, existing
from flashinfer_comparison.job import find_launcher, main, say
from flashinfer_comparison.report import LEGEND, line
from moe_comparison import build, flashinfer
from moe_comparison.batch import Batch
from moe_comparison.ours import Ours, make_group
from pytorch_comparison import report
from pytorch_comparison.contenders import Point, measure
from pytorch_comparison.workspace import Workspace

LAYOUTS = ["flat", "by_expert"]


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    add("--dependent-launch", nargs="+", choices=MODES, default=MODES, help="on both sides")
    add("--tokens", nargs="+", type=positive, default=[1, 16, 128, 4096], help="of each rank")
    add("--repeats", type=positive, default=11, help="replays of each graph")
    add("--seed", type=positive, default=1)
    add("--launcher", type=existing, help="a library that an earlier run has compiled")
    add("--json", type=outputs.writable, help="where rank 0 writes all figures")
    return parser


def measure_all(
    arguments: argparse.Namespace, space: Workspace, library: CDLL
) -> Iterator[report.Row]:
    groups = {mode: make_group(space, mode) for mode in arguments.dependent_launch}
    for layout, (mode, group) in itertools.product(arguments.layouts, groups.items()):
        space.group = group  # Whose faults the checks look for.
        say(f"\n{(section := f'{layout}, dependent launch {mode}')}")
        for tokens in arguments.tokens:
            batch, label = Batch(space, tokens), f"{tokens} tokens"
            contenders = Ours(group, batch, layout).contenders()
            contenders += flashinfer.FlashInfer(library, batch, layout, mode == "on").contenders()
            calls = max(2, min(32, 2048 // tokens))
            point = Point(label, batch.input.nbytes, calls, contenders)
            results = measure(space, point, arguments.repeats)
            row = report.Row(section, label, point.input_bytes, calls, results)
            say(line(label, report.records([row])))
            yield row
            del contenders, point  # The next point needs their memory.
            torch.cuda.empty_cache()


def compare(arguments: argparse.Namespace) -> list[report.Row]:
    space = Workspace(1024, arguments.seed)
    library = flashinfer.load(find_launcher(space, arguments.launcher, build.launcher_for))

    header = report.header(space, arguments.repeats)
    header["format"] = "symmem-versus-flashinfer-moe"
    header["versions"]["flashinfer"] = version = library.peers_flashinfer_version().decode()
    say(f"{report.hardware_line(header)}, FlashInfer {version}\n{LEGEND}")

    rows: list[report.Row] = []
    try:
        rows.extend(measure_all(arguments, space, library))
    finally:  # What was measured before a crash is still worth having.
        if space.rank == 0 and arguments.json and rows:
            outputs.replace(arguments.json, report.to_json(header, rows).encode())
    return rows


if __name__ == "__main__":
    sys.exit(main(make_parser(), compare))
