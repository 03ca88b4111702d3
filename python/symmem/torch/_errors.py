"""Errors of the calls that need no adapter, as the exceptions that the adapter raises."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import torch
import torch.distributed as dist

import symmem
from symmem._core import _announce_fault

PYTORCH_ERRORS: dict[symmem.ErrorCode, type[Exception]] = {
    "invalid_argument": ValueError,
    "unsupported": NotImplementedError,
    "out_of_memory": torch.OutOfMemoryError,
}


def for_pytorch(error: symmem.Error) -> Exception:
    """The exception to raise at once. After a fault, the program's other groups hold no stream."""
    if error.code not in PYTORCH_ERRORS:
        _announce_fault()
    return PYTORCH_ERRORS.get(error.code, dist.DistBackendError)(f"symmem: {error.code}: {error}")


@contextmanager
def pytorch_errors() -> Iterator[None]:
    try:
        yield
    except symmem.Error as error:
        raise for_pytorch(error) from error


def fail(group: symmem.Group, error: Exception) -> NoReturn:
    """Raises for a collective that has failed, and tells the peers that wait for it."""
    # No peer waits in a group that is suspended.
    if not group.closed and (group.status() or not group.memory_usage().suspended):
        group.abort(str(error))
        # That has let the work behind a failed GPU call run, so the program must hear of that call.
        first = group.status()
        if first is not None and first.code != "aborted":
            error = first
    if isinstance(error, symmem.Error):
        raise for_pytorch(error) from error
    raise error


def require_matrix(tensor: torch.Tensor, name: str, rows: int | None, columns: int | None) -> None:
    shape = tensor.shape
    if len(shape) != 2 or rows not in (None, shape[0]) or columns not in (None, shape[1]):
        wanted = ", ".join("any" if size is None else str(size) for size in (rows, columns))
        raise ValueError(f"{name} must have sizes [{wanted}], not {list(shape)}")
