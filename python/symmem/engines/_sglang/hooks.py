"""SGLang's registry of hooks, with types."""

from collections.abc import Callable
from typing import Any, TypeVar

from sglang.srt.plugins.hook_registry import HookType, plugin_hook

Hook = TypeVar("Hook", bound=Callable[..., Any])


def around(target: str) -> Callable[[Hook], Hook]:
    """Has the decorated function called instead, with the original as its first argument."""
    register: Callable[[Hook], Hook] = plugin_hook(f"sglang.srt.{target}", HookType.AROUND)
    return register
