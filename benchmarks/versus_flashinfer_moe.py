"""Times a Router's dispatch and combine beside FlashInfer's MoE all-to-all, from CUDA graphs.

    symmem run -n 4 -- python benchmarks/versus_flashinfer_moe.py --json out.json

Tokens have 7168 bf16 values and take 8 of 256 experts, which leave their rows as they are.
The exit status is 1 if a call of symmem's failed or gave a wrong value.
"""

import argparse
import itertools
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from comparison import outputs
from comparison.arguments import positive
from comparison.timing import from_all_ranks
from flashinfer_comparison.arguments import MODES, RANK_COUNTS, existing
from flashinfer_comparison.report import LEGEND, line
from moe_comparison import build, flashinfer
from moe_comparison.batch import Batch
from moe_comparison.ours import Ours, make_group
from pytorch_comparison import report
from pytorch_comparison.contenders import Point, measure
from pytorch_comparison.workspace import Workspace

LAYOUTS = ["flat", "by_expert"]


def parse_arguments() -> argparse.Namespace:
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
    arguments = parser.parse_args()
    if int(os.environ.get("WORLD_SIZE", 0)) not in RANK_COUNTS:
        parser.error("start 2, 4 or 8 ranks, with `symmem run -n RANKS -- python ...` or torchrun")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")
    return arguments


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def find_launcher(space: Workspace, named: Path | None) -> Path:
    """Rank 0 compiles it, if need be, while the others wait."""
    architecture = space.device.properties.architecture
    found = named or (build.launcher_for(architecture) if space.rank == 0 else Path())
    return from_all_ranks(found)[0]


def compare(arguments: argparse.Namespace) -> int:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    os.environ.setdefault("SYMMEM_DRAIN", "at_once")  # The checks wait first, and then ask.
    dist.init_process_group("gloo")
    space = Workspace(1024, arguments.seed)
    library = flashinfer.load(find_launcher(space, arguments.launcher))

    header = report.header(space, arguments.repeats)
    header["format"] = "symmem-versus-flashinfer-moe"
    header["versions"]["flashinfer"] = version = library.peers_flashinfer_version().decode()
    say(f"{report.hardware_line(header)}, FlashInfer {version}\n{LEGEND}")

    rows: list[report.Row] = []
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
            rows.append(row := report.Row(section, label, point.input_bytes, calls, results))
            say(line(label, report.records([row])))
            del contenders, point  # The next point needs their memory.
            torch.cuda.empty_cache()

    if space.rank == 0 and arguments.json:
        outputs.replace(arguments.json, report.to_json(header, rows).encode())
    dist.barrier()  # The first rank to exit with 1 has the launcher end the others.
    dist.destroy_process_group()
    return int(any(result.ours and result.failure for row in rows for result in row.results))


def main() -> int:
    try:
        return compare(parse_arguments())
    except (OSError, ValueError) as error:
        print(f"versus_flashinfer_moe.py: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
