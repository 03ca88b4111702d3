"""symmem under PyTorch. What needs the adapter compiles it, once, for the installed PyTorch."""

from typing import TYPE_CHECKING, Any

from symmem.torch import _batches, _c10d, _drop_in, _groups, _statistics  # noqa: F401
from symmem.torch._communicator import Communicator
from symmem.torch._loader import load_adapter
from symmem.torch._router import Dispatched, Route, Router, Transfer
from symmem.torch._symmetric_memory import use_for_symmetric_memory

if TYPE_CHECKING:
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


def __getattr__(name: str) -> Any:
    if name != "TokenSwitch":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from symmem.torch._token_switch import TokenSwitch

    return TokenSwitch
