"""Checks in a wheel what auditwheel does not: run paths, the C++ runtime, and each GPU's code."""

import argparse
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

WITH_KERNELS = ("libsymmem.so.0", "libsymmem_torch_kernels.so", "symmem/nccl/lib/libnccl.so.2")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def linking_faults(binary: Path, package: Path) -> Iterator[str]:
    elf = output("readelf", "--wide", "--dynamic", "--sections", "--dyn-syms", binary)
    for paths in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", elf):
        for path in paths.split(":"):
            folder = Path(path.replace("$ORIGIN", str(binary.parent))).resolve()
            if not folder.is_relative_to(package):
                yield f"{binary.name} has the run path {path!r}, which leaves the package"
    if ".gcc_except_table" in elf and "UND __gxx_personality_v0" not in elf:
        yield f"{binary.name} has a C++ runtime of its own, which counts exceptions apart"


def kernel_faults(library: Path, architectures: list[str]) -> Iterator[str]:
    for kind, without in (("elf", "-virtual"), ("ptx", "-real")):
        wanted = {name.partition("-")[0] for name in architectures if not name.endswith(without)}
        listing = output("cuobjdump", f"--list-{kind}", library)
        found = set(re.findall(r"\.sm_(\w+)\.", listing))
        summary = f"{library.name} has {kind.upper()} for {sorted(found)}"
        print(summary)
        if found != wanted:
            yield f"{summary}, and not for {sorted(wanted)}"


def faults(package: Path, architectures: list[str]) -> Iterator[str]:
    for file in sorted(package.rglob("*")):
        if file.is_file() and file.read_bytes().startswith(b"\x7fELF"):
            yield from linking_faults(file, package)
    for name in WITH_KERNELS if architectures else ():
        yield from kernel_faults(package / "lib" / name, architectures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel")
    parser.add_argument("architectures", help="as CUDAARCHS, in numbers; empty without CUDA")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(arguments.wheel) as wheel:
        wheel.extractall(folder)
        architectures = [name for name in arguments.architectures.split(";") if name]
        found = list(faults(Path(folder, "symmem").resolve(), architectures))
    sys.exit("\n".join(found) or None)


if __name__ == "__main__":
    main()
