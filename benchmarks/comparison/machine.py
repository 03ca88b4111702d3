"""What there is to measure on, and with."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

DEFAULT_BUILD = Path(__file__).resolve().parents[2] / "build" / "default"


@dataclass
class Mpi:
    launcher: str
    program: Path  # symmem-versus-mpi, built against this library.
    is_open_mpi: bool


@dataclass
class Machine:
    build: Path
    gpus: int
    cores: list[int]  # One processor of each core that this process may use.
    libraries: list[Mpi]

    @property
    def symmem(self) -> Path:
        return self.build / "bin" / "symmem"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def mpi_of(build: Path) -> Mpi:
    """The launcher is the one that CMake found beside the library."""
    program = build / "bin" / "symmem-versus-mpi"
    cache = (build / "CMakeCache.txt").read_text()
    launcher = re.search(r"^MPIEXEC_EXECUTABLE:\w+=(.+)$", cache, re.MULTILINE)
    if not launcher or not program.exists():
        raise ValueError(f"there is no {program}; install MPI, and configure and build again")
    banner = output_of(launcher[1], "--version")
    return Mpi(launcher[1], program, "Open MPI" in banner or "OpenRTE" in banner)


def usable_cores() -> list[int]:
    topology = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    processors = sorted(os.sched_getaffinity(0), reverse=True)
    return sorted({Path(topology.format(p)).read_text(): p for p in processors}.values())


def examine(builds: list[Path], with_mpi: bool) -> Machine:
    """The first build supplies the command, and each an MPI library."""
    machine = Machine(builds[0].resolve(), 0, usable_cores(), [])
    if not machine.symmem.exists():
        raise ValueError(f"there is no {machine.symmem}; run make, or name a build with --build")
    devices = json.loads(output_of(machine.symmem, "doctor", "--json", "--no-links"))["devices"]
    machine.gpus = sum(device["device"] != "cpu" for device in devices)
    if with_mpi:
        machine.libraries = [mpi_of(build.resolve()) for build in builds]
    return machine
