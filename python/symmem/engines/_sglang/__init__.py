"""The plug-in for SGLang."""

from symmem.engines._plugin import is_wanted


def plug_in() -> None:
    if is_wanted("SGLang", "1.0"):
        # Importing a part registers its hooks, and so does that only once.
        from symmem.engines._sglang import groups  # noqa: F401
