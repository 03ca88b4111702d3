"""Runs clang-tidy on source files, CUDA included, and prints each finding once.

Usage: tidy.py BUILD_DIRECTORY FILE...

Nearly all the time goes into other libraries' headers, so files that a unity build may join are
checked as one: those of one target, with the same options and under the same `.clang-tidy`.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# clang reads neither nvcc's options nor all of g++'s, so only those that affect parsing are kept.
PARSING_OPTION = re.compile(r"-I|-D|-isystem|-m")
CUDA_OPTIONS = ["-xcuda", "--cuda-host-only", "--cuda-gpu-arch=sm_90", "-Wno-unknown-cuda-version"]
ROOT = Path(__file__).resolve().parents[1]
SOURCES = ROOT / "src"
HIP_OPTIONS = f"-D__HIP_PLATFORM_AMD__ -isystem {shlex.quote(str(ROOT / 'build/rocm/include'))}"
FINDING = re.compile(r"^(?=\S+:\d+:\d+: (?:error|warning): )", re.MULTILINE)


class Unit(NamedTuple):
    """What the files that are checked together have in common."""

    target: str
    settings: Path
    options: tuple[str, ...]


def unit_of(file: Path, command: str) -> Unit:
    compiler, *words = shlex.split(re.sub(r"-isystem[ =]", "-isystem", command))
    options = ["-std=c++20", *filter(PARSING_OPTION.match, words)]
    target = words[words.index("-o") + 1].partition(".dir/")[0]
    if file.suffix == ".cu":
        toolkit = Path(compiler).resolve().parents[1]
        options += [*CUDA_OPTIONS, f"--cuda-path={toolkit}", f"-isystem{toolkit}/include/cccl"]
    settings = next(folder for folder in file.parents if (folder / ".clang-tidy").exists())
    return Unit(target, settings, tuple(options))


def find_units(build: Path, files: list[Path]) -> dict[Unit, list[Path]]:
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in reversed(entries)}
    units: dict[Unit, list[Path]] = {}
    for file in files:
        if file in commands:
            unit = unit_of(file, commands[file])
        else:  # This configuration leaves it out, so it borrows the nearest file's command.
            kin = (other for other in commands if other.suffix == file.suffix)
            nearest = max(kin, key=lambda other: len(os.path.commonpath([other, file])))
            for_hip = file.parent.name == "amd"  # Such a folder's files belong to one target.
            unit = unit_of(file, f"{commands[nearest]} -I{SOURCES} {HIP_OPTIONS * for_hip}")
            unit = unit._replace(target=str(file.parent if for_hip else file))
        units.setdefault(unit, []).append(file)
    return units


def check(unit: Unit, files: list[Path]) -> subprocess.CompletedProcess[str]:
    *others, last = map(str, files)
    command = ["clang-tidy-22", "--quiet", "--checks=-bugprone-suspicious-include", last, "--"]
    command += [*unit.options, *(f"--include={other}" for other in others)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def main(build: str, *files: str) -> int:
    units = find_units(Path(build), [Path(file).resolve() for file in files])
    largest_first = sorted(units, key=lambda unit: -len(units[unit]))
    seen: set[str] = set()
    failed = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for result in pool.map(lambda unit: check(unit, units[unit]), largest_first):
            failed |= result.returncode != 0
            if result.returncode != 0 and not result.stdout:
                print(result.stderr, end="")
            for finding in FINDING.split(result.stdout):
                if (headline := finding.partition("\n")[0]) not in seen:
                    seen.add(headline)
                    print(finding, end="", flush=True)
    print(f"clang-tidy: {len(files)} files, {'with findings' if failed else 'all clean'}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
