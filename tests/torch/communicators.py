"""What the tests of the communicator and of the engines' plug-ins share."""

from functools import cache
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

from samples import sample
from symmetric import summands

if TYPE_CHECKING:
    from symmem.torch import Communicator

EPSILON = 1e-5


def make(device: str, group: dist.ProcessGroup | None = None, **options: object) -> "Communicator":
    import symmem.torch

    return symmem.torch.Communicator(group or dist.group.WORLD, device, **options)


communicator = cache(make)


def norm_case(
    shape: tuple[int, ...], dtype: torch.dtype, device: str, key: int = 0
) -> tuple[list[torch.Tensor], torch.Tensor, torch.Tensor]:
    """The operands, the exact new residual, and the norm in fp64."""
    mine, total = summands(shape, dtype, key)
    residual, weight = sample(50 + key, shape, dtype), sample(60, shape[-1:], dtype)
    new_residual = total + residual
    norm = torch.rms_norm(new_residual.double(), shape[-1:], weight.double(), EPSILON)
    return [tensor.to(device) for tensor in (mine, residual, weight)], new_residual, norm


def assert_rounded(actual: torch.Tensor, exact: torch.Tensor) -> None:
    kind = torch.finfo(actual.dtype)
    torch.testing.assert_close(
        actual.cpu().double(),
        exact.clamp(kind.min, kind.max),
        rtol=kind.eps / 2 + 2e-5,
        atol=kind.smallest_normal * kind.eps / 2,
    )
