"""vLLM has no registry of hooks, so its functions are wrapped where they are."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

Hook = TypeVar("Hook", bound=Callable[..., Any])


def around(owner: Any, name: str) -> Callable[[Hook], Hook]:
    """Has the decorated function called instead, with the original as its first argument."""

    def install(hook: Hook) -> Hook:
        original = getattr(owner, name)

        @functools.wraps(original)
        def hooked(*arguments: Any, **options: Any) -> Any:
            return hook(original, *arguments, **options)

        setattr(owner, name, hooked)
        for module_name, module in list(sys.modules.items()):  # Those that have imported it.
            if module_name.startswith("vllm.") and vars(module).get(name) is original:
                setattr(module, name, hooked)
        return hook

    return install
