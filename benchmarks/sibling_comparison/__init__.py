"""The parts of siblings.py."""
