"""What pip would have installed beside the build tree: our entry points, and the engines."""

import functools
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@functools.cache
def entry_points() -> tempfile.TemporaryDirectory[str]:
    """A folder for PYTHONPATH that declares those of pyproject.toml."""
    folder = tempfile.TemporaryDirectory(prefix="symmem-")
    record = Path(folder.name, "symmem-0.dist-info")
    record.mkdir()
    (record / "METADATA").write_text("Name: symmem\nVersion: 0\n")
    project = (ROOT / "pyproject.toml").read_text()
    entries = re.findall(r'\[project.entry-points."(.+)"\]\n(.+) = "(.+)"', project)
    (record / "entry_points.txt").write_text("".join("[{}]\n{} = {}\n".format(*e) for e in entries))
    return folder


def engine_variables(engine: str, device: str) -> dict[str, str]:
    """For a process in which `engine` runs on "cpu" or "cuda", with the plug-in switched on."""
    wheel = ROOT / "build" / engine
    if not (wheel / engine).is_dir():
        pytest.skip(f"it needs {engine}, which `make test-torch` installs")
    site = entry_points().name
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    return hidden | {
        "PYTHONPATH": os.pathsep.join([site, str(wheel), *sys.path]),
        "SYMMEM_ENGINES": "on",
        "HF_HUB_OFFLINE": "1",
        "VLLM_TARGET_DEVICE": device,
        # Its own communicators refuse ranks that share a GPU.
        "VLLM_DISABLE_PYNCCL": "1",
        "VLLM_ALLREDUCE_USE_SYMM_MEM": "0",
        "VLLM_ALLREDUCE_USE_FLASHINFER": "0",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "SGLANG_HOST_IP": "127.0.0.1",
        "SGLANG_NCCL_SO_PATH": str(Path(site, "absent")),  # As on a machine without GPUs.
        "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",  # It would compile an extension.
        "VLLM_CACHE_ROOT": site,
        "SGLANG_CACHE_DIR": site,
    }
