"""One peer's part of `symmem report`: compare.py on a short grid.

It prints that program's results.json. If the peer is missing, it says why and exits with 77.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import compare
from comparison.arguments import positive
from comparison.machine import mpi_of, output_of
from flashinfer_comparison.arguments import RANK_COUNTS
from flashinfer_comparison.build import find_compiler, find_package

MISSING = 77
SHORT_GRID = [
    *("--sizes", "16KiB", "512KiB", "4MiB"),
    "--flashinfer=--sections all-reduce norm --tokens 1 32 --hidden 8192 --dependent-launch on",
]
ASK_PYTORCH = """
try:
    import torch, symmem
    print(symmem.Device("cuda").properties.architecture if torch.cuda.is_available() else
          f"! PyTorch {torch.__version__} sees no GPU")
except ImportError as error:
    print("!", error)
"""


def require_pytorch(_build: Path, _ranks: int) -> str:
    """Returns the GPU's architecture. Another process asks, so that this one holds no GPU."""
    answer = output_of(sys.executable, "-c", ASK_PYTORCH).splitlines()[-1]
    if answer.startswith("!"):
        raise ValueError(f"it needs PyTorch and symmem's Python package: {answer[2:]}")
    return answer


def require_flashinfer(build: Path, ranks: int) -> None:
    find_package()
    find_compiler()
    if ranks not in RANK_COUNTS:
        raise ValueError(f"FlashInfer's kernels take 2, 4 or 8 ranks, not {ranks}")
    architecture = require_pytorch(build, ranks)
    if not architecture.startswith("sm_") or int(architecture[3:]) < 90:
        raise ValueError(f"FlashInfer's kernels need sm_90 or later, not {architecture}")


def require_mpi(build: Path, _ranks: int) -> None:
    if not (build / "bin" / "symmem-versus-mpi").exists():
        raise ValueError("it needs symmem-versus-mpi, which `make` builds where MPI is installed")
    if (
        mpi_of(build).is_open_mpi
        and os.geteuid() == 0
        and "OMPI_ALLOW_RUN_AS_ROOT" not in os.environ
    ):
        raise ValueError("Open MPI refuses to run as the superuser")


REQUIREMENTS: dict[str, Callable[[Path, int], object]] = {
    "gpu.pytorch": require_pytorch,
    "gpu.flashinfer": require_flashinfer,
    "host.mpi": require_mpi,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=REQUIREMENTS)
    parser.add_argument("--ranks", type=positive, required=True)
    parser.add_argument("--build", type=Path, required=True, help="the folder above bin/symmem")
    arguments = parser.parse_args()
    compare.use_package_of(arguments.build)
    try:
        REQUIREMENTS[arguments.part](arguments.build, arguments.ranks)
    except (ValueError, subprocess.CalledProcessError) as error:
        print(error, file=sys.stderr)
        return MISSING

    # compare.py ends its launcher as it unwinds.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with os.fdopen(os.dup(1), "wb") as results, tempfile.TemporaryDirectory() as folder:
        os.dup2(2, 1)  # The programs' tables belong in the log.
        words = ["--parts", arguments.part, "--ranks", str(arguments.ranks), *SHORT_GRID]
        code = compare.main(
            [*words, "--build", str(arguments.build), "--out", folder, "--no-plots"]
        )
        if (path := Path(folder, "results.json")).exists():
            results.write(path.read_bytes())
    return code


if __name__ == "__main__":
    sys.exit(main())
