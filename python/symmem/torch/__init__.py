"""symmem under PyTorch. What needs the adapter compiles it, once, for the installed PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from symmem.torch import _batches, _c10d, _drop_in, _groups, _statistics  # noqa: F401
from symmem.torch._loader import load_adapter
from symmem.torch._router import Dispatched, Route, Router, Transfer
from symmem.torch._symmetric_memory import use_for_symmetric_memory

if TYPE_CHECKING:
    from symmem.torch._communicator import Communicator
    from symmem.torch._token_switch import TokenSwitch as TokenSwitch

__all__ = [
    "Communicator",
    "Dispatched",
    "Route",
    "Router",
    "Transfer",
    "load_adapter",
    "use_for_symmetric_memory",
]

_IMPORTED_ON_USE = {"Communicator": "_communicator", "TokenSwitch": "_token_switch"}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)
