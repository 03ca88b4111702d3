"""Compiles launcher.cu with the installed FlashInfer's MoE all-to-all, once for each version."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from flashinfer_comparison.build import FLAGS, INCLUDES, find_compiler, find_package

SOURCE = Path(__file__).with_name("launcher.cu")
INTERNAL = "csrc/nv_internal"
THEIR_SOURCES = [
    "tensorrt_llm/kernels/moe/communication/moeAlltoAllKernels.cu",
    *(f"cpp/common/{name}.cpp" for name in ("envUtils", "logger", "stringUtils", "tllmException")),
]


def launcher_for(architecture: str) -> Path:
    """`architecture` is such as sm_90."""
    package = find_package()
    flags = [*FLAGS, "-DENABLE_BF16", f"-arch={architecture}"]
    flags.append(f'-DPEERS_FLASHINFER_VERSION="{package.version}"')
    digest = hashlib.sha256(SOURCE.read_bytes() + repr(flags).encode()).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "symmem")
    library = cache / f"flashinfer-moe-{package.version}-{architecture}-{digest}.so"
    if library.exists():
        return library

    includes = [f"-I{package.data / name}" for name in (*INCLUDES, INTERNAL, f"{INTERNAL}/include")]
    sources = [SOURCE, *(package.data / INTERNAL / name for name in THEIR_SOURCES)]
    print(f"Compiling FlashInfer {package.version}'s MoE kernels", file=sys.stderr, flush=True)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        draft = Path(folder, library.name)
        command = [find_compiler(), *flags, *includes, *map(str, sources), "-o", str(draft)]
        if subprocess.run(command, stdout=sys.stderr).returncode != 0:
            raise ValueError(f"{SOURCE.name} does not compile with FlashInfer {package.version}")
        draft.replace(library)
    return library
