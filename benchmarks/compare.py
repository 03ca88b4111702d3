"""Times symmem beside FlashInfer, vLLM, PyTorch, MPI and itself; writes JSON, a summary and plots.

    python benchmarks/compare.py                                 all that this machine can run
    python benchmarks/compare.py --parts gpu.pytorch --ranks 8   a subset
    python benchmarks/compare.py --load a/results.json b/results.json --out both

The parts, of which `gpu` and `host` name all of theirs:

    gpu.flashinfer  versus_flashinfer.py, at 2, 4 and 8 ranks. It needs FlashInfer's package
    gpu.pytorch     versus_pytorch.py, likewise
    gpu.bandwidth   large calls on all SMs, as a share of the rate of a device copy
    host.mpi        symmem-versus-mpi, at 2 to 16 ranks as far as each has a core
    host.crowded    the same with 4 ranks a core, and Open MPI's mpi_yield_when_idle
    host.allocate   allocating 1 MiB on 8 ranks, beside MPI_Win_allocate_shared
    *.choice        the automatic choice beside every forced one: symmem tune --verify
    *.siblings      siblings.py

A point that is measured twice counts its later time. To add a second MPI library, configure another
build with it, make symmem-versus-mpi there, and give both folders to --build.

The exit status is 1 if a program failed or gave a wrong value.
"""

import argparse
import os
import shlex
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from comparison import inference, outputs, runs, summary
from comparison.arguments import positive, size
from comparison.figures import figures_of
from comparison.machine import DEFAULT_BUILD, examine
from comparison.parts import PARTS, PARTS_WITH_MPI, Plan
from comparison.races import races_of
from flashinfer_comparison import arguments as flashinfer_arguments
from flashinfer_comparison.build import find_package


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    parts = ["gpu", "host", *PARTS]
    add("--parts", nargs="+", type=str.lower, choices=parts, metavar="PART", help=", ".join(parts))
    add("--ranks", nargs="+", type=positive, help="in place of 2, 4, 8 and, on the host, 16")
    add("--sizes", nargs="+", type=size, help="bytes a rank, such as 8 16KiB 4M")
    add("--flashinfer", type=shlex.split, default=[], help="='OPTIONS' of versus_flashinfer.py")
    add("--build", nargs="+", type=Path, default=[DEFAULT_BUILD], help="one for each MPI library")
    add("--load", nargs="+", type=Path, default=[], help="earlier results; runs only --parts")
    add("--out", type=Path, default=Path("build/comparison"), help="a folder (%(default)s)")
    add("--limit", type=positive, default=600, help="seconds for each program (%(default)s)")
    add("--no-plots", action="store_true", help="do without matplotlib")
    add("--dry-run", action="store_true", help="only print the commands")
    return parser.parse_args(words)


def load_all(paths: list[Path]) -> list[runs.Run]:
    loaded = []
    for path in paths:
        try:
            loaded += runs.load(path)
            figures_of(loaded, races_of(loaded))  # Finds damage while its file is known.
        except KeyError as error:
            raise ValueError(f"{path}: the field {error} is missing") from error
        except (ValueError, TypeError, AttributeError, ZeroDivisionError) as error:
            raise ValueError(f"{path}: {error}") from error
    return loaded


def can_run_flashinfer(options: list[str], required: bool) -> bool:
    if flashinfer_arguments.make_parser().parse_args(options).launcher is None:
        try:
            find_package()
        except ValueError as error:
            if required:
                raise
            print(f"{inference.PART} is left out. {error}.")
            return False
    return True


def plan_commands(arguments: argparse.Namespace) -> tuple[Plan, list[tuple[str, list[object]]]]:
    asked = arguments.parts or ["gpu", "host"]
    parts = [part for part in PARTS if part in asked or part.partition(".")[0] in asked]
    machine = examine(arguments.build, with_mpi=not PARTS_WITH_MPI.isdisjoint(parts))
    if machine.gpus == 0 and any(part.startswith("gpu") for part in parts):
        if arguments.parts:
            raise ValueError(f"there is no GPU; `{machine.symmem} doctor` says why")
        print("There is no GPU, so only the host is measured.")
        parts = [part for part in parts if part.startswith("host")]
    named = inference.PART in asked
    if inference.PART in parts and not can_run_flashinfer(arguments.flashinfer, named):
        parts.remove(inference.PART)
    plan = Plan(machine, arguments.ranks, arguments.sizes, arguments.flashinfer)
    commands = [(part, command) for part in parts for command in PARTS[part](plan)]
    if named and not any(part == inference.PART for part, _ in commands):
        raise ValueError(f"{inference.PART} takes 2, 4 or 8 ranks, and whole KiB up to 64 MiB")
    return plan, commands


def publish(done: list[runs.Run], folder: Path) -> list[str]:
    """Returns the lines that state the figures."""
    races = races_of(done)
    figures = figures_of(done, races)
    runs.save(folder / "results.json", done, list(map(asdict, figures)))
    outputs.replace(folder / "summary.md", summary.markdown(done, races, figures).encode())
    return summary.figure_tables(figures)


def use_package_of(build: Path) -> None:
    """A build with SYMMEM_PYTHON holds the package, which the programs then import."""
    folders = [build / "python", os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(str(folder) for folder in folders if folder)


def compare(arguments: argparse.Namespace) -> int:
    if not arguments.no_plots:
        from comparison import inference_plots, plots  # First: their lack wastes no measurement.

    done = load_all(arguments.load)
    measuring = arguments.parts or not arguments.load
    plan, commands = plan_commands(arguments) if measuring else (None, [])
    if arguments.dry_run:
        print(*(runs.as_text(command) for _, command in commands), sep="\n")
        return 0

    results = arguments.out / "results.json"
    if results.exists() and not any(map(results.samefile, arguments.load)):
        raise ValueError(f"{results} exists; add to it with --load, or name another --out")
    arguments.out.mkdir(parents=True, exist_ok=True)
    images = (
        [] if arguments.no_plots else [*arguments.out.glob("*.svg"), *arguments.out.glob("*.png")]
    )
    for path in (results, arguments.out / "summary.md", *images):
        outputs.require_writable(path)

    earlier = len(done)
    if plan:
        use_package_of(plan.machine.build)
        for part, command in commands:
            done.append(runs.perform(part, command, plan.machine.gpus, arguments.limit))
            publish(done, arguments.out)

    failed = summary.failures(done[earlier:])
    print("", *publish(done, arguments.out), *(["Failed:", *failed] if failed else []), sep="\n")
    if not arguments.no_plots:
        for module in (plots, inference_plots):
            module.plot(races_of(done), arguments.out)
    print(f"The results are in {arguments.out}")
    return 1 if failed else 0


def main(words: list[str]) -> int:
    try:
        return compare(parse_arguments(words))
    except ModuleNotFoundError as error:
        print(f"compare.py: {error}; install matplotlib, or pass --no-plots", file=sys.stderr)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"compare.py: {error}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
