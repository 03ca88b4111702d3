"""Plug-ins for vLLM and SGLang. The engines load them by entry point."""
