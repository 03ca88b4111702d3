"""Scripts that do not import symmem reach it through the package's entry points."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from installed import entry_points

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def environment():
    path = os.pathsep.join([entry_points().name, *sys.path])
    return os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"}


def run(command, environment):
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    return result


def train(environment, backend, device, *options):
    launcher = [sys.executable, "-m", "symmem", "run", "-n", "2", *options, "--"]
    script = [sys.executable, HERE / "unedited_script.py", backend, device]
    result = run(launcher + script, environment)
    return json.loads(result.stdout.splitlines()[-1]), result.stderr


@pytest.fixture(scope="module")
def losses_on_gloo(environment):
    report, log = train(environment, "gloo", "cpu")
    assert report["served_by"] == ["gloo"]
    assert "symmem" not in log
    return pytest.approx(report["losses"], 1e-9)


@pytest.mark.parametrize(
    ("backend", "where"),
    [("gloo", "cpu"), ("nccl", "cpu"), pytest.param("nccl", "cuda", marks=pytest.mark.gpu)],
)
def test_unedited_script_runs_on_symmem(environment, losses_on_gloo, backend, where):
    report, log = train(environment, backend, where, "--drop-in")
    assert report == {"name": backend, "served_by": ["symmem"], "losses": losses_on_gloo}
    assert log.count(f'symmem: serving the process groups that ask for "{backend}"') == 1


@pytest.mark.gpu
def test_unedited_script_runs_on_the_preloaded_nccl_library(environment, losses_on_gloo):
    preloaded = environment | {"LD_PRELOAD": os.environ["SYMMEM_TEST_NCCL"]}
    program = "import torch.cuda.nccl as nccl; print(nccl.unique_id()[:6].decode())"
    assert run([sys.executable, "-c", program], preloaded).stdout == "symmem\n"
    report, _ = train(preloaded, "nccl", "cuda")
    assert report["name"] == "nccl"
    assert sorted(report["served_by"]) == ["gloo", "nccl"]
    assert report["losses"] == losses_on_gloo


@pytest.mark.skipif(torch.__version__ < (2, 16), reason="PyTorch has no entry point for back ends")
def test_back_end_loads_when_it_is_first_named(environment):
    program = """
import sys, torch, torch.distributed as dist
assert "symmem" not in sys.modules
dist.init_process_group("symmem", store=dist.HashStore(), rank=0, world_size=1)
print(dist.group.WORLD._get_backend(torch.device("cpu")).name())
"""
    assert run([sys.executable, "-c", program], environment).stdout == "symmem\n"
