"""The entry points. They are outside the package, since every `import torch` loads them."""

import os


def is_set(switch: str) -> bool:
    return os.environ.get(switch, "").strip().lower() not in ("", "off")


def register_backend() -> None:
    """PyTorch calls this when a program first asks for the back end "symmem"."""
    import symmem.torch  # noqa: F401


def drop_in() -> None:
    """PyTorch calls this at the end of its import."""
    if is_set("SYMMEM_TORCH_DROP_IN"):
        register_backend()


def vllm() -> None:
    """vLLM calls this in each of its processes."""
    if is_set("SYMMEM_ENGINES"):
        from symmem.engines._vllm import plug_in

        plug_in()


def sglang() -> None:
    """SGLang calls this in each of its processes."""
    if is_set("SYMMEM_ENGINES"):
        from symmem.engines._sglang import plug_in

        plug_in()
