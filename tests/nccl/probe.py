"""Loads PyTorch and vLLM's NCCL wrapper, and prints as JSON whose NCCL functions they have got."""

import ctypes
import importlib.util
import json
import re
import subprocess
from pathlib import Path
from typing import Any

import torch
import torch.cuda.nccl


class SymbolInfo(ctypes.Structure):
    """What dladdr gives."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def owner_of(function: Any) -> str:
    """The file that holds a function."""
    info = SymbolInfo()
    assert ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), ctypes.byref(info))
    return str(Path(info.file.decode()).resolve())


def bindings_of(library: Path) -> dict[str, str]:
    """Where the loader has pointed each of a library's references to NCCL. It needs LD_BIND_NOW."""
    handle = ctypes.CDLL(library)._handle
    base = ctypes.c_size_t.from_address(handle).value  # A handle is a link_map, which starts so.
    relocations = subprocess.check_output(["readelf", "--relocs", "--wide", library], text=True)
    slots = re.findall(r"^([0-9a-f]+) .* (p?nccl\w+) \+ 0$", relocations, re.MULTILINE)
    return {
        name: owner_of(ctypes.c_void_p.from_address(base + int(offset, 16)))
        for offset, name in slots
    }


def probe_pytorch() -> dict[str, Any]:
    return {
        "owners": bindings_of(Path(torch.__file__).parent / "lib/libtorch_cuda.so"),
        "id": torch.cuda.nccl.unique_id().decode("latin-1"),
    }


def probe_vllm() -> dict[str, Any] | None:
    if importlib.util.find_spec("vllm") is None:
        return None
    from vllm.distributed.device_communicators.pynccl_wrapper import NCCLLibrary

    library = NCCLLibrary()
    refusal = None
    try:
        library.ncclCommSuspend(None, 1)
    except RuntimeError as error:
        refusal = str(error)
    return {
        "wanted": [function.name for function in library.exported_functions],
        "owners": {name: owner_of(function) for name, function in library._funcs.items()},
        "id": bytes(library.ncclGetUniqueId().internal).decode("latin-1"),
        "version": library.ncclGetRawVersion(),
        "refusal": refusal,
    }


if __name__ == "__main__":
    print(json.dumps({"pytorch": probe_pytorch(), "vllm": probe_vllm()}))
