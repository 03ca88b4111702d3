"""Puts symmem in front of the device communicator of each of vLLM's groups."""

import functools
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from torch import Tensor
from vllm.config import get_current_vllm_config_or_none
from vllm.distributed.parallel_state import GroupCoordinator

from symmem.engines._collectives import Collectives
from symmem.engines._plugin import leave, take_over
from symmem.engines._vllm.hooks import around

# The others only send messages, or are used by threads of their own.
SERVED_GROUPS = {"tp", "etp", "dp", "edp", "ep", "dcp", "pcp"}
# These import much of vLLM, so their hooks wait for a group that needs them.
LATER_PARTS = {"tp": "norm", "ep": "experts"}


class SymmemFirst:
    """Goes before a platform's communicator among a class's bases, and passes the rest on to it.

    The arguments have vLLM's names, since callers use them as keywords.
    """

    symmem: Collectives

    @property
    def _vllm(self) -> Any:
        return super()

    def all_reduce(self, input_: Tensor) -> Tensor:
        if self.symmem.can_sum(input_):
            return self.symmem.all_reduce(input_)
        # The CPU's communicator sums in place, which the op that calls this may not.
        return self._vllm.all_reduce(input_.clone())

    def all_gather(self, input_: Tensor, dim: int = -1) -> Tensor:
        if self.symmem.can_move(input_):
            return self.symmem.all_gather(input_, dim)
        return self._vllm.all_gather(input_, dim)

    def reduce_scatter(self, input_: Tensor, dim: int = -1) -> Tensor:
        if self.symmem.can_sum(input_):
            return self.symmem.reduce_scatter(input_, dim)
        return self._vllm.reduce_scatter(input_, dim)

    def all_gatherv(
        self, input_: Tensor | list[Tensor], dim: int = 0, sizes: list[int] | None = None
    ) -> Tensor | list[Tensor]:
        tensors = [input_] if isinstance(input_, Tensor) else input_
        if dim != 0 or not self.symmem.can_move(*tensors):
            return self._vllm.all_gatherv(input_, dim, sizes)
        gathered = [self.symmem.gather_rows(tensor, sizes) for tensor in tensors]
        return gathered[0] if isinstance(input_, Tensor) else gathered

    def reduce_scatterv(
        self, input_: Tensor, dim: int = -1, sizes: list[int] | None = None
    ) -> Tensor:
        if dim in (0, -input_.dim()) and self.symmem.can_sum(input_):
            return self.symmem.scatter_rows(input_, sizes)
        return self._vllm.reduce_scatterv(input_, dim, sizes)

    def reduce_scatterv_into_output(
        self, input_: Tensor, output: Tensor, dim: int = -1, sizes: list[int] | None = None
    ) -> Tensor:
        if dim in (0, -input_.dim()) and self.symmem.can_sum(input_):
            return self.symmem.scatter_rows(input_, sizes, output)
        return self._vllm.reduce_scatterv_into_output(input_, output, dim, sizes)

    def custom_all_gather(self, input_: Tensor) -> None:
        """Declines, and callers then use `all_gather`, which `torch.compile` sees as an op."""

    def custom_reduce_scatter(self, input_: Tensor) -> None:
        """Likewise."""

    def suspend(self) -> None:
        self.symmem.set_suspended(True)
        self._vllm.suspend()

    def resume(self) -> None:
        self._vllm.resume()
        self.symmem.set_suspended(False)

    def destroy(self) -> None:
        self.symmem.close()
        self._vllm.destroy()


@functools.cache
def with_symmem_first(communicator: type) -> type:
    return type(f"Symmem{communicator.__name__}", (SymmemFirst, communicator), {})


def collectives_of(group: GroupCoordinator) -> Collectives | None:
    communicator = group.device_communicator
    return communicator.symmem if isinstance(communicator, SymmemFirst) else None


def kind_of(group: GroupCoordinator) -> str:
    return str(group.unique_name).partition(":")[0]


def ranks_may_change() -> bool:
    config = get_current_vllm_config_or_none()
    parallel = config and config.parallel_config
    return bool(parallel and (parallel.enable_elastic_ep or parallel.enable_fault_tolerance))


@around(GroupCoordinator, "__init__")
def make_group(
    original: Callable[..., None], group: GroupCoordinator, *arguments: Any, **options: Any
) -> None:
    original(group, *arguments, **options)
    communicator, name = group.device_communicator, group.unique_name
    if communicator is None or kind_of(group) not in SERVED_GROUPS:
        return
    if ranks_may_change():
        leave("vLLM", name, group.cpu_group, "its ranks may change")
    elif collectives := take_over("vLLM", name, group.cpu_group, group.device):
        communicator.symmem = collectives
        communicator.__class__ = with_symmem_first(communicator.__class__)
        group.use_custom_op_call = True  # `torch.compile` cannot trace into symmem.
        if part := LATER_PARTS.get(kind_of(group)):
            importlib.import_module(f"{__package__}.{part}")


@around(GroupCoordinator, "graph_capture")
@contextmanager
def graph_capture(
    original: Callable[..., Any], group: GroupCoordinator, *arguments: Any, **options: Any
) -> Iterator[Any]:
    # A scope ends with a collective. vLLM has one there only among tensor-parallel ranks.
    collectives = collectives_of(group) if kind_of(group) == "tp" else None
    with (
        collectives.capture() if collectives else nullcontext(),
        original(group, *arguments, **options) as context,
    ):
        yield context
