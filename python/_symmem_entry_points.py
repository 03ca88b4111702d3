"""PyTorch's entry points. They are outside the package, since every `import torch` loads them."""

import os


def register_backend() -> None:
    """PyTorch calls this when a program first asks for the back end "symmem"."""
    import symmem.torch  # noqa: F401


def drop_in() -> None:
    """PyTorch calls this at the end of its import."""
    if os.environ.get("SYMMEM_TORCH_DROP_IN", "").strip().lower() not in ("", "off"):
        register_backend()
