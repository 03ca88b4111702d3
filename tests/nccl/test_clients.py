"""The library beside NVIDIA's, and under the programs that load NVIDIA's. It needs no GPU."""

import ctypes
import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent
OURS = Path(os.environ["SYMMEM_TEST_NCCL"]).resolve()
INVALID_USAGE = 5


@pytest.fixture(scope="module")
def nvidia() -> Path:
    """The prefix of the NCCL that PyTorch has installed."""
    try:
        wheel = importlib.metadata.distribution("nvidia-nccl-cu13")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("it needs NVIDIA's NCCL wheel, which comes with PyTorch")
    return Path(str(wheel.locate_file("nvidia/nccl")))


@pytest.fixture(scope="module")
def preloaded(nvidia: Path) -> dict[str, Any]:
    """What probe.py finds under the preload."""
    variables = {"LD_PRELOAD": str(OURS), "LD_BIND_NOW": "1", "VLLM_TARGET_DEVICE": "cpu"}
    variables |= {"VLLM_NO_USAGE_STATS": "1"}
    output = subprocess.check_output(
        [sys.executable, HERE / "probe.py"], env=os.environ | variables, text=True, timeout=240
    )
    return json.loads(output.splitlines()[-1])


def exports(library: Path) -> set[str]:
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return {line.split()[-1] for line in listing.splitlines()}


def test_every_export_of_nvidias_is_ours_too(nvidia: Path) -> None:
    theirs = exports(nvidia / "lib/libnccl.so.2")
    assert {"ncclAllReduce", "pncclAllReduce"} <= theirs
    assert theirs - exports(OURS) == set()
    assert all(name.startswith(("nccl", "pnccl")) for name in exports(OURS))


def test_a_profilers_name_is_the_same_function() -> None:
    library = ctypes.CDLL(OURS)
    names = [name for name in exports(OURS) if name.startswith("nccl")]
    assert names
    for name in names:
        plain, aliased = (ctypes.cast(library[n], ctypes.c_void_p) for n in (name, "p" + name))
        assert plain.value == aliased.value, name


def test_what_the_header_leaves_out_is_refused_with_a_reason() -> None:
    header = (OURS.parents[1] / "include/nccl.h").read_text()
    library = ctypes.CDLL(OURS)
    library.ncclGetLastError.restype = ctypes.c_char_p
    names = {name for name in exports(OURS) if name.startswith("nccl") and name + "(" not in header}
    no_result = {"ncclLLA2ACalcSlots", "ncclParamDumpAll", "ncclTeamCft", "ncclTeamCftMultimem"}
    assert "ncclDevCommCreate" in names
    for name in names - {"ncclResetDebugInitInternal"}:
        assert library[name]() == INVALID_USAGE or name in no_result
        assert library.ncclGetLastError(None).decode().startswith(name + ": ")


def test_no_call_falls_through_to_nvidias_library_that_was_loaded_first(nvidia: Path) -> None:
    program = """if True:
        import ctypes, sys
        ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
        ours = ctypes.CDLL(sys.argv[2])
        ours.ncclAllReduceConfig(*[None] * 8)
        ours.ncclGetLastError.restype = ctypes.c_char_p
        print(ours.ncclGetLastError(None).decode())
    """
    command = [sys.executable, "-c", program, nvidia / "lib/libnccl.so.2", OURS]
    assert "the communicator is null" in subprocess.check_output(command, text=True, timeout=60)


def test_the_header_has_nvidias_values_layouts_and_signatures(nvidia: Path, tmp_path: Path) -> None:
    if "ncclSetEncryption" not in (nvidia / "include/nccl.h").read_text():
        pytest.skip("it needs NVIDIA's header of 2.32 or later")

    def facts(prefix: Path, *flags: str) -> list[str]:
        folders = [prefix / "include", *os.environ["SYMMEM_TEST_CUDA_INCLUDE"].split(":")]
        flags += tuple(f"-I{folder}" for folder in folders)
        program = tmp_path / "abi"
        subprocess.check_call(["c++", "-std=c++20", *flags, HERE / "abi.cpp", "-o", program])
        return subprocess.check_output([program], text=True).splitlines()

    theirs = facts(nvidia, "-include", "nccl_device/host.h")
    assert len(theirs) > 200
    assert facts(OURS.parents[1], "-DSYMMEM_NCCL_NO_CUDA_HEADERS") == theirs


def test_pytorch_gets_all_its_functions_from_the_preload(preloaded: dict[str, Any]) -> None:
    found = preloaded["pytorch"]
    assert "ncclAllReduce" in found["owners"]
    assert found["owners"] == dict.fromkeys(found["owners"], str(OURS))
    assert found["id"].startswith("symmem")


def test_vllm_gets_all_its_functions_from_the_preload(preloaded: dict[str, Any]) -> None:
    found = preloaded["vllm"]
    if found is None:
        pytest.skip("it needs vLLM, which `make test-torch` installs")
    assert found["owners"] == dict.fromkeys(found["wanted"], str(OURS))
    assert found["id"].startswith("symmem")
    # vLLM wants the first to suspend, and at the second it would need the device API.
    assert 22907 <= found["version"] < 23004
    assert "the communicator is null" in found["refusal"]
