"""What the plug-ins tell the user. The engines' log settings would hide a logger of ours."""

import functools
import sys


@functools.cache
def say(message: str) -> None:
    """Once for each message."""
    print(f"symmem: {message}", file=sys.stderr, flush=True)
