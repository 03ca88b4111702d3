"""Runs the body of a test marked `ranks` on every rank of a torchrun job.

    @pytest.mark.ranks(size=3, backend="symmem")  # The defaults. The back end is the world's.
    @pytest.mark.parametrize("count", [0, 5])
    def test_something(device, count): ...        # `device` is "cpu", and "cuda" under `-m gpu`.

With `engine="vllm"` or `"sglang"`, the ranks can import it, and its plug-in is switched on.

Tests with the same arguments and device share a job. One that fails ends its job. MPS has few
hardware queues to give, so GPU tests run job by job.
"""

import importlib.util
from collections.abc import Iterator
from inspect import signature
from pathlib import Path

import pytest

from installed import engine_variables
from torchrun import Job

jobs: dict[tuple[object, ...], Job] = {}


class WithoutPyTorch(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        pytest.skip("PyTorch is not installed")


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.File | None:
    if importlib.util.find_spec("torch"):
        return None
    return WithoutPyTorch.from_parent(parent, path=module_path)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="session", autouse=True)
def _adapter() -> Iterator[None]:
    """Compiles here, so that no rank's deadline covers it."""
    import symmem.torch

    symmem.torch.load_adapter()
    yield
    for job in jobs.values():
        job.close()


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    def gpu_job(item: pytest.Item) -> str:
        return repr(item.get_closest_marker("ranks")) if item.get_closest_marker("gpu") else ""

    items.sort(key=gpu_job)


def pytest_runtest_setup(item: pytest.Item) -> None:
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("PyTorch finds no GPU")


def shared_job(
    device: str, size: int = 3, backend: str = "symmem", machines: str = "", engine: str = ""
) -> Job:
    key = (device, size, backend, machines, engine)
    if key not in jobs or jobs[key].closed:
        for (other_device, *_), job in jobs.items():
            if device == other_device == "cuda":
                job.close()
        jobs[key] = Job(
            size, backend, device, machines, engine_variables(engine, device) if engine else {}
        )
    return jobs[key]


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> bool | None:
    marker = pyfuncitem.get_closest_marker("ranks")
    if marker is None:
        return None
    device = "cuda" if pyfuncitem.get_closest_marker("gpu") else "cpu"
    body = pyfuncitem.function
    arguments = {name: pyfuncitem.funcargs[name] for name in signature(body).parameters}
    shared_job(device, *marker.args, **marker.kwargs).run(body, **arguments)
    return True
