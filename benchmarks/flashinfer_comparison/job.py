"""How a rank of either comparison with FlashInfer begins and ends."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist

from comparison.timing import from_all_ranks
from flashinfer_comparison.arguments import RANK_COUNTS
from pytorch_comparison.report import Row
from pytorch_comparison.workspace import Workspace


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def find_launcher(space: Workspace, named: Path | None, build: Callable[[str], Path]) -> Path:
    """Rank 0 compiles it, if need be, while the others wait."""
    architecture = space.device.properties.architecture
    found = named or (build(architecture) if space.rank == 0 else Path())
    return from_all_ranks(found)[0]


def main(parser: ArgumentParser, compare: Callable[[Namespace], list[Row]]) -> int:
    """Returns the exit status."""
    arguments = parser.parse_args()
    if int(os.environ.get("WORLD_SIZE", 0)) not in RANK_COUNTS:
        parser.error("start 2, 4 or 8 ranks, with `symmem run -n RANKS -- python ...` or torchrun")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")

    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    os.environ.setdefault("SYMMEM_DRAIN", "at_once")  # The checks wait first, and then ask.
    try:
        dist.init_process_group("gloo")
        rows = compare(arguments)
    except (OSError, ValueError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2
    dist.barrier()  # The first rank to exit with 1 has the launcher end the others.
    dist.destroy_process_group()
    return int(any(result.ours and result.failure for row in rows for result in row.results))
