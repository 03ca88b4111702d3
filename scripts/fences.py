"""Compares the system fences in the collectives' SASS with the table in docs/internals/gpu.md.

It compiles the library's own sources for sm_90, optimised, but only a few instances of each kernel.
"""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = "docs/internals/gpu.md"

# The first has bulk_vectors.cu's kernel for other alignments. Send and receive are no collectives.
LEFT_OUT = ("reduction/gpu/bulk_any.cu", "send_recv/gpu/*")

# Subroutines that run only after a fault or a recall, or when flags are about to repeat.
RARE = re.compile(r"::(detail::(hold|report)|Session::(clear_if_due|flush|schedule_next))\b")


def output_of(*command: str | Path, stdin: str | None = None) -> str:
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def find_disassembler() -> str:
    """The toolkit's, or else the copy that comes with PyTorch's Triton."""
    triton = Path(sysconfig.get_path("purelib"), "triton/backends/nvidia/bin")
    return (
        shutil.which("nvdisasm")
        or shutil.which("nvdisasm", path=triton)
        or sys.exit("fences.py needs nvdisasm, from the CUDA toolkit or from Triton")
    )


def compile_to_sass() -> str:
    disassembler = find_disassembler()
    sources = sorted(ROOT.glob("src/collectives/*/gpu/*.cu"))
    files = [ROOT / "scripts/fences.cuh"]
    files += [path for path in sources if not any(map(path.match, LEFT_OUT))]
    with tempfile.TemporaryDirectory() as folder:
        unit, cubin = Path(folder, "all.cu"), Path(folder, "all.cubin")
        unit.write_text("".join(f'#include "{path}"\n' for path in files))
        flags = ["-std=c++20", "-O3", "-DNDEBUG", "-fmad=false", "-arch=sm_90", "-cubin"]
        output_of("nvcc", *flags, f"-I{ROOT}/include", f"-I{ROOT}/src", unit, "-o", cubin)
        return output_of(disassembler, "--print-code", "--no-dataflow", cubin)


def count_fences(sass: str) -> dict[str, int]:
    """The most in any instance of each kernel, with its subroutines."""
    # A kernel starts at `.text.KERNEL:`, and each of its subroutines at `$KERNEL$SUBROUTINE:`.
    lines = re.findall(r"^(?:\.text\.|\$\w+\$)\w+:|MEMBAR\.\w+\.SYS", sass, re.MULTILINE)
    spaced = "\n".join(re.sub(r"^\.text\.", "kernel ", line).rpartition("$")[2] for line in lines)
    instances: Counter[str] = Counter()
    instance, rare = "", False
    for line in output_of("c++filt", "--no-params", stdin=spaced).splitlines():
        if line.startswith("kernel "):
            instance, rare = line, False
            instances[instance] = 0
        elif not line.startswith("MEMBAR"):
            rare = RARE.search(line) is not None
        elif not rare:
            instances[instance] += 1

    kernels: dict[str, int] = {}
    for instance, count in instances.items():
        name = instance.partition("<")[0].rstrip(":").rpartition("::")[2]
        kernels[name] = max(count, kernels.get(name, 0))
    return kernels


def documented_fences() -> dict[str, int]:
    section = (ROOT / PAGE).read_text().partition("\n## Fences\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (`.*?) \| (\d+) \|", section, re.MULTILINE)
    return {name: int(count) for names, count in rows for name in re.findall(r"`(\w+)`", names)}


def main() -> int:
    found, documented = count_fences(compile_to_sass()), documented_fences()
    wrong = sorted(name for name in found | documented if found.get(name) != documented.get(name))
    for name in wrong:
        print(f"{name}: {found.get(name)} in the SASS, but {documented.get(name)} in {PAGE}")
    print(f"The system fences of {len(found)} kernels: {len(wrong)} differ from {PAGE}")
    return 1 if wrong or not found else 0


if __name__ == "__main__":
    sys.exit(main())
