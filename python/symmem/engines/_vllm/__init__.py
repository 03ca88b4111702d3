"""The plug-in for vLLM."""

from symmem.engines._plugin import is_wanted


def plug_in() -> None:
    if is_wanted("vLLM", "0.36"):
        # Importing a part installs its hooks, and so does that only once.
        from symmem.engines._vllm import groups  # noqa: F401
