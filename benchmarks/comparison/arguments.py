"""Types of command-line arguments."""

import argparse
import re


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+) *(?:([kmg])i?)?b?", text.strip().lower())
    value = int(match[1]) << 10 * " kmg".index(match[2] or " ") if match else 0
    if value == 0 or value % 4 != 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a multiple of 4 bytes, such as 16KiB")
    return value
