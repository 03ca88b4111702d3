"""Times symmem beside FlashInfer's and vLLM's kernels: bf16 tensors, replayed from CUDA graphs.

    symmem run -n 4 -- python benchmarks/versus_flashinfer.py --json out.json

It takes 2, 4 or 8 ranks. symmem is called as an engine calls it: through a Communicator, on
ordinary tensors, inside capture(). The sections are:

    all-reduce  a sum, out of place
    norm        the sum, a residual add and RMSNorm
    chain       that between two matrix products with hidden x hidden / ranks weights. Ranks that
                share a GPU divide those again, so that together they do one GPU's work

The peers' kernels come as source in FlashInfer 0.7.8, and nvcc compiles them into ~/.cache/symmem:

    trtllm_*, ws2  FlashInfer's, with a fused norm. ws2 takes only 2 ranks and --hidden 6144
    pcie_*         FlashInfer's for PCIe, which add in bf16. A second kernel does the norm
    vllm_*         vLLM's, on an input that is mapped already. A second kernel does the norm

At each point a heat finds each peer's fastest kernel and grid, and rejects those that give a wrong
value. The peers wait without a deadline: if one hangs, the program names it, saves and exits.

The exit status is 1 if a call of symmem's failed or gave a wrong value.
"""

import itertools
import os
import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from comparison import outputs
from comparison.sizes import BF16_BYTES, MIB, size_label
from comparison.timing import from_all_ranks
from flashinfer_comparison import build
from flashinfer_comparison.arguments import make_parser
from flashinfer_comparison.job import find_launcher, main, say
from flashinfer_comparison.launcher import Launcher
from flashinfer_comparison.ours import Ours
from flashinfer_comparison.peers import HEAD_START_CYCLES, Peers
from flashinfer_comparison.problems import Chain, Norm, Sum
from flashinfer_comparison.report import FORMAT, LEGEND, OURS, Section, line
from flashinfer_comparison.settings import share_of
from flashinfer_comparison.watchdog import Watchdog
from pytorch_comparison import report
from pytorch_comparison.contenders import Point
from pytorch_comparison.workspace import Workspace

CHAIN_CALLS = 16
STARTED = time.monotonic()


def share_of_sms(space: Workspace, sharers: int) -> int:
    """Under an MPS limit, the device reports only this rank's SMs."""
    percentage = float(os.environ.get("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", 100))
    limited = space.device.supports("mps") and percentage * sharers <= 100
    return share_of(space.device.properties.processors // (1 if limited else sharers), sharers)


def sections(arguments: Namespace) -> list[Section]:
    """The chains take longest, and come last."""
    found = [
        Section(call, hidden, mode)
        for mode in arguments.dependent_launch
        for call in arguments.sections
        for hidden in ([None] if call == "all-reduce" else arguments.hidden)
    ]
    return sorted(found, key=lambda section: section.call == "chain")


def problems(
    arguments: Namespace, space: Workspace, sharers: int, section: Section
) -> Iterator[tuple[str, Sum]]:
    if (hidden := section.hidden) is None:
        for size in arguments.sizes:
            yield size_label(size), Sum(space, (size // BF16_BYTES,))
        return
    # Ranks that share a GPU get smaller products, which take as long as on a GPU of their own.
    inner = hidden // space.ranks // sharers
    for tokens in arguments.tokens:
        shape = (space, tokens, hidden)
        problem = Chain(*shape, inner) if section.call == "chain" else Norm(*shape)
        yield f"{tokens} x {hidden}", problem


def calls_per_graph(space: Workspace, problem: Sum) -> int:
    most = CHAIN_CALLS if isinstance(problem, Chain) else 64
    return max(8, min(most, 128 * MIB // (space.ranks * problem.bytes)))


def out_of_time(seconds: int | None) -> bool:
    """Collective, so that all ranks stop at the same point, with no kernel left waiting."""
    return seconds is not None and any(from_all_ranks(time.monotonic() - STARTED > seconds))


def run(
    arguments: Namespace, peers: Peers, watchdog: Watchdog, sharers: int, rows: list[report.Row]
) -> None:
    space, places = peers.space, itertools.count()
    ours = {
        mode: Ours(space, mode, peers.choices.share, arguments.kernels, arguments.blocks)
        for mode in arguments.dependent_launch
    }
    for section in sections(arguments):
        say(f"\n{space.ranks} ranks, {section} (at {time.monotonic() - STARTED:.1f} s)")
        mode, speedups = section.dependent_launch, []
        for label, problem in problems(arguments, space, sharers, section):
            if next(places) < arguments.skip:
                continue
            if out_of_time(arguments.seconds):
                say(f"Time is up. To go on, pass --skip {arguments.skip + len(rows)}")
                return
            calls = calls_per_graph(space, problem)
            contenders = ours[mode].contenders(problem, calls)
            contenders += peers.contenders(problem, mode == "on", calls)
            point = Point(label, problem.bytes, calls, contenders, HEAD_START_CYCLES)
            results = watchdog.measure(point, arguments.repeats)

            rows.append(row := report.Row(str(section), label, problem.bytes, calls, results))
            say(line(label, report.records([row])))
            speedups += [s for r in results if r.name == OURS and (s := row.speedup(r))]
        if speedups:
            mean = statistics.geometric_mean(speedups)
            say(f"Geometric mean {mean:.2f}x, least {min(speedups):.2f}x")


def compare(arguments: Namespace) -> list[report.Row]:
    # The fused norm takes both its results from one buffer.
    norm_bytes = 2 * max(arguments.tokens) * max(arguments.hidden) * BF16_BYTES
    space = Workspace(max(*arguments.sizes, norm_bytes), arguments.seed)
    gpus = from_all_ranks(space.device.properties.uuid)
    sharers = max(map(gpus.count, gpus))
    share = min(from_all_ranks(share_of_sms(space, sharers)))
    launcher = Launcher(find_launcher(space, arguments.launcher, build.launcher_for), space, share)

    header = report.header(space, arguments.repeats)
    header["format"] = FORMAT
    header["versions"]["flashinfer"] = launcher.version
    header["max_blocks"] = share
    say(f"{report.hardware_line(header)}, FlashInfer {launcher.version}, up to {share} blocks")
    say(LEGEND)
    rows: list[report.Row] = []

    def save() -> None:
        header["rejected_settings"] = peers.rejected
        for setting in peers.rejected:
            say(f"Rejected: {setting}")
        if space.rank == 0 and arguments.json and rows:
            outputs.replace(arguments.json, report.to_json(header, rows).encode())

    def give_up(cause: str) -> None:
        say(f"{cause}. To go on, pass --skip {arguments.skip + len(rows)}")
        save()

    watchdog = Watchdog(space, give_up)
    peers = Peers(space, launcher, share, watchdog)
    try:
        run(arguments, peers, watchdog, sharers, rows)
    finally:  # What was measured before a crash is still worth having.
        save()
    return rows


if __name__ == "__main__":
    sys.exit(main(make_parser(__doc__), compare))
