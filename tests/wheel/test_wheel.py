"""The wheel in SYMMEM_TEST_WHEEL, installed in a new environment in which no compiler is found.

The environment borrows NumPy, pytest and PyTorch from the one that runs these tests.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
WHEEL = Path(os.environ["SYMMEM_TEST_WHEEL"]).absolute()

needs_pytorch = pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is not installed")


def run(*command: str | Path, **options: object) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Environment:
    def __init__(self, folder: Path) -> None:
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.python = folder / "bin" / "python"
        run(sys.executable, "-m", "pip", "--python", self.python, "install", WHEEL)
        (site,) = folder.glob("lib/python*/site-packages")
        (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        self.package = site / "symmem"
        self.without_compiler = os.environ | {
            "PYTHONPATH": "",
            "GLOO_SOCKET_IFNAME": "lo",
            "PATH": str(folder / "bin"),
            "CXX": "c++",
            "TORCH_EXTENSIONS_DIR": str(folder / "extensions"),
        }

    def run(self, *command: str | Path) -> str:
        return run(*command, env=self.without_compiler, cwd=self.folder)

    def path_of(self, part: str) -> Path:
        return Path(self.run("symmem", "paths", part).removesuffix("\n"))

    def on_two_ranks(self, program: str) -> list[str]:
        command = ["python", "-c", textwrap.dedent(program)]
        return self.run("symmem", "run", "-n", "2", "--mps", "off", "--", *command).split()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("wheel") / "with a space")


@pytest.fixture(scope="module")
def nccl(installed):
    if not (installed.package / "lib" / "libsymmem_torch_kernels.so").exists():
        pytest.skip("this wheel was built without CUDA")
    return installed.path_of("nccl")


def test_its_tags():
    assert WHEEL.stem.endswith("-cp310-abi3-manylinux_2_28_x86_64")


def test_the_command_prints_paths_in_the_package(installed):
    paths = dict(line.split(maxsplit=1) for line in installed.run("symmem", "paths").splitlines())
    assert all(Path(path).is_relative_to(installed.package) for path in paths.values())
    for part, file in [
        ("include", "symmem/symmem.hpp"),
        ("lib", "libsymmem.so.0"),
        ("cmake", "symmem-config.cmake"),
    ]:
        assert installed.path_of(part) == Path(paths[part])
        assert (installed.path_of(part) / file).is_file()


def test_the_modules_own_tests_pass(installed):
    """On the stable ABI, the module is compiled otherwise than in a build tree."""
    options = "-q", "-p", "no:cacheprovider", "-m", "not gpu"
    installed.run("python", "-m", "pytest", *options, TESTS / "python")


@needs_pytorch
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_communicator_and_the_router_compile_nothing(installed, device):
    count = "import symmem; print(symmem.Device.count('cuda'))"
    if device == "cuda" and installed.run("python", "-c", count) == "0\n":
        pytest.skip("symmem finds no GPU")
    printed = installed.on_two_ranks(f"""
        import os, torch, torch.distributed as dist, symmem.torch
        dist.init_process_group("gloo")
        mine = torch.full((1, 8), dist.get_rank() + 1.0, device="{device}")
        total = symmem.torch.Communicator(dist.group.WORLD, mine.device).all_reduce(mine)
        sizes = dict(experts=2, top_k=2, hidden=8, max_tokens=1, dtype=torch.float32)
        router = symmem.torch.Router(dist.group.WORLD, mine.device, **sizes)
        route = router.route(torch.tensor([[0, 1]], device=mine.device))
        twice = router.combine(route, router.dispatch(route, total))
        os.write(1, b"%.1f " % twice.mean().item())
        dist.destroy_process_group()
    """)
    assert printed == ["6.0", "6.0"]
    assert not (installed.folder / "extensions").exists()


def test_the_report_runs_from_the_package(installed):
    options = "--device", "cpu", "-n", "2", "--only", "moe", "--parts", "checks,peers"
    installed.run("symmem", "report", *options)
    parts = json.loads((installed.folder / "symmem-report.json").read_text())["parts"]
    assert parts[1]["checks"][0]["status"] == "passed"
    assert "symmem-versus-mpi" in parts[-1]["reason"]  # The package's own script has said so.


def test_its_entry_points_load(installed):
    program = """if True:
        from importlib.metadata import distribution
        for entry in distribution("symmem").entry_points:
            print(entry.group, callable(entry.load()))
    """
    loaded = installed.run("python", "-c", program).splitlines()
    groups = "torch.distributed.backends", "vllm.general_plugins", "sglang.srt.plugins"
    assert {f"{group} True" for group in groups} <= set(loaded)


def test_a_cpp_program_builds_on_its_cmake_package(installed, tmp_path):
    found = f"-Dsymmem_DIR={installed.path_of('cmake')}"
    run("cmake", "-S", TESTS / "package" / "consumer", "-B", tmp_path, "-G", "Ninja", found)
    run("cmake", "--build", tmp_path)
    ranks = "symmem", "run", "-n", "3", "--mps", "off", "--", tmp_path / "consumer", "cpu"
    assert "rank 2 of 3: the sum is 6" in installed.run(*ranks)


def test_exceptions_cross_into_a_program_of_another_compiler(installed, tmp_path):
    library, program = installed.path_of("lib"), tmp_path / "program"
    flags = f"-I{installed.path_of('include')}", f"-L{library}", f"-Wl,-rpath,{library}"
    source = Path(__file__).with_name("exceptions.cpp")
    run("c++", "-std=c++20", source, "-o", program, *flags, "-lsymmem")
    assert installed.run(program) == "caught both, with 0 in flight\n"


def test_the_nccl_library_finds_libsymmem(installed, nccl):
    program = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(open('/proc/self/maps').read())"
    maps = installed.run("python", "-c", program, nccl)
    assert str(installed.path_of("lib") / "libsymmem.so.0") in maps


def test_a_c_program_links_the_nccl_library(installed, nccl, tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("it needs the CUDA toolkit")
    found = f"-Dsymmem_DIR={installed.path_of('cmake')}"
    run("cmake", "-S", TESTS / "nccl" / "consumer", "-B", tmp_path, "-G", "Ninja", found)
    run("cmake", "--build", tmp_path)
    assert "config.blocking is 7" in installed.run(tmp_path / "consumer")


def test_nvcc_links_the_nccl_library_by_its_names(installed, nccl, tmp_path):
    """With a kernel in the program, nvcc's device linker also reads what `-l` names."""
    if not shutil.which("nvcc"):
        pytest.skip("it needs the CUDA toolkit")
    home, program = installed.path_of("nccl-home"), tmp_path / "program"
    (tmp_path / "kernel.cu").write_text("__global__ void kernel() {}")
    sources = TESTS / "nccl" / "consumer" / "consumer.c", tmp_path / "kernel.cu"
    (tmp_path / "nccl").symlink_to(home)  # nvcc splits a linker's options at spaces.
    flags = "-Lnccl/lib", "-lnccl", "-lsymmem_nccl", f"-Xlinker=-rpath={tmp_path}/nccl/lib"
    run("nvcc", "-arch=sm_90", "-c", *sources, "-Inccl/include", cwd=tmp_path)
    run("nvcc", "-arch=sm_90", "consumer.o", "kernel.o", *flags, "-o", program, cwd=tmp_path)
    assert "config.blocking is 7" in installed.run(program)
