"""What the plug-ins share: the switch, the version check, and how a group is taken over."""

import importlib.metadata

import torch
import torch.distributed as dist

from symmem.engines._collectives import Collectives
from symmem.engines._notices import say
from symmem.engines._ops import served_groups
from symmem.torch._c10d import setting

SWITCH = "SYMMEM_ENGINES"


def is_wanted(engine: str, known: str) -> bool:
    """Whether to plug in. The hooks rest on the engine's internals, so other releases are refused.

    SGLang logs a plug-in's exception and carries on without it, hence `SystemExit`.
    """
    try:
        if setting(SWITCH, "off", "on") == "off":
            return False
    except ValueError as error:
        raise SystemExit(f"symmem: {error}") from None
    try:
        found = importlib.metadata.version(engine.lower())
    except importlib.metadata.PackageNotFoundError:
        found = "not an installed release"
    if not found.startswith(f"{known}."):
        raise SystemExit(
            f"symmem: the plug-in is for {engine} {known}, and this is {found}; "
            f"install that release, or unset {SWITCH}"
        )
    return True


def take_over(
    engine: str, name: str, group: dist.ProcessGroup, device: torch.device
) -> Collectives | None:
    """Collective: symmem's calls for one of an engine's groups, if its ranks can share memory."""
    try:
        collectives = Collectives(group, device, engine, name)
    except NotImplementedError as error:
        leave(engine, name, group, str(error))
        return None
    collectives.announce("all-reduce, gathers and scatters")
    served_groups[name] = collectives
    return collectives


def leave(engine: str, name: str, group: dist.ProcessGroup, reason: str) -> None:
    if group.rank() == 0:
        say(f"leaving group {name} to {engine}: {reason}")
