"""The parts of versus_flashinfer_moe.py."""
