"""Compiles the adapter against the installed PyTorch, which has no stable ABI, and loads it."""

import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import sys
import sysconfig
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

NAME = "symmem_torch"
PACKAGE = Path(__file__).parents[1]
FLAGS = ["-std=c++20", "-O2", "-fvisibility=hidden"]
if torch.version.hip:  # PyTorch sets it only where it finds ROCm's toolkit.
    FLAGS.append("-D__HIP_PLATFORM_AMD__=1")


def read_sources() -> dict[str, bytes]:
    """All that the compiler reads of symmem's, by its path in the build folder."""
    sources = {
        str(path.relative_to(folder.parent)): path.read_bytes()
        for folder in (PACKAGE / "include", PACKAGE / "torch" / "adapter")
        for path in sorted(folder.rglob("*.[ch]pp"))
    }
    # Parsing PyTorch's headers is most of the work, so the files are compiled as two units.
    units: dict[str, bytes] = {}
    for name in sources:
        if name.endswith(".cpp"):
            unit = "symmetric.cpp" if name.startswith("adapter/symmetric/") else "c10d.cpp"
            units[unit] = units.get(unit, b"") + f'#include "{name}"\n'.encode()
    return sources | units


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    root = os.environ.get("TORCH_EXTENSIONS_DIR") or Path(caches, "torch_extensions")
    python = sysconfig.get_config_var("SOABI")
    return Path(root, "symmem", f"{torch.__version__}-{python}").absolute()


def build(sources: dict[str, bytes], library: Path) -> ModuleType:
    """Makes `library` and loads it. The caller holds the cache's lock."""
    from torch.utils import cpp_extension  # Slow to import, and it warns where there is no GPU.

    # pip puts ninja there, and the environment need not be activated.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    print(f"symmem: compiling for PyTorch {torch.__version__}, once", file=sys.stderr, flush=True)
    folder = library.parent / "build"
    # A builder that was killed leaves PyTorch's lock, and perhaps a compiler that still runs.
    if (folder / "lock").exists():
        shutil.rmtree(folder)
    for name, text in sources.items():
        path = folder / name
        if not path.exists() or path.read_bytes() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    # No run path: `symmem._core` has loaded this library, and the adapter must share it.
    (core,) = (PACKAGE / "lib").glob("libsymmem.so.*")
    module: ModuleType = cpp_extension.load(
        NAME,
        [str(folder / name) for name in sources if "/" not in name],
        extra_cflags=FLAGS,
        extra_ldflags=[shlex.quote(str(core))],
        extra_include_paths=[str(folder / "include"), str(folder / "adapter")],
        build_directory=str(folder),
    )
    Path(str(module.__file__)).replace(library)
    return module


def open_library(library: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(NAME, library)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def build_or_open(sources: dict[str, bytes], library: Path) -> ModuleType:
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        with (library.parent / "builder").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The kernel releases it however this process ends.
            if not library.exists():
                return build(sources, library)
    return open_library(library)


def load() -> ModuleType:
    sources = read_sources()
    library = cache_folder() / f"{digest(sources, FLAGS, torch.version.git_version)}.so"
    module = build_or_open(sources, library)
    major, minor = module.built_for
    if not torch.__version__.startswith(f"{major}.{minor}."):
        raise ImportError(
            f"{library} was compiled with the headers of PyTorch {major}.{minor}, and this is "
            f"{torch.__version__}: delete its folder"
        )
    return module


class Adapter:
    """The compiled module. It is loaded at its first use, since only the back ends need it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._module: ModuleType | None = None

    @property
    def loaded(self) -> bool:
        return self._module is not None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect every global must not start a compiler.
            raise AttributeError(name)
        self.load()
        return getattr(self._module, name)

    def load(self) -> None:
        with self._lock:
            self._module = self._module or load()


if torch.__version__ < (2, 11):
    raise ImportError(f"symmem.torch needs PyTorch 2.11 or later, not {torch.__version__}")
adapter = Adapter()


def load_adapter() -> None:
    """Compiles the adapter now, unless it is in the cache, and loads it."""
    adapter.load()
